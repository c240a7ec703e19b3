// Plays Microsoft Entra ID, GitHub's OIDC service and a managed identity's endpoint, on loopback.
import { certificates } from "./certificates.ts";

export const TENANT = "11111111-1111-1111-1111-111111111111";
export const CLIENT = "22222222-2222-2222-2222-222222222222";
export const CLIENT_SECRET = "client~secret.of-the-test";
const GITHUB_TOKEN = "github-request-token";
const IDENTITY_HEADER = "identity-header-secret";

interface SignInRequest {
  service: "entra" | "github" | "identity";
  /** The query and the form. */
  fields: Record<string, string>;
}

export class SignInServer implements AsyncDisposable {
  readonly requests: SignInRequest[] = [];
  /** The access tokens that are still good. Clear it to expire them. */
  readonly tokens = new Set<string>();
  /** Seconds. A token of under four minutes is renewed before each request. */
  lifetime = 3600;
  /** Which requests, counted from 1, get a 503. */
  failing = new Set<number>();
  readonly #unusedAssertions = new Set<string>();
  readonly #secure = this.#listen(certificates());
  readonly #plain = this.#listen({});

  /** For the proxy's `acceptsToken`. */
  readonly accepts = (token: string) => this.tokens.has(token);

  /** Goes with `--ca-file`. */
  readonly entraEnv = {
    AZURE_AUTHORITY_HOST: `https://127.0.0.1:${this.#secure.addr.port}`,
    AZURE_TENANT_ID: TENANT,
    AZURE_CLIENT_ID: CLIENT,
  };
  readonly githubEnv = {
    ...this.entraEnv,
    ACTIONS_ID_TOKEN_REQUEST_URL: `${this.entraEnv.AZURE_AUTHORITY_HOST}/github?api-version=2.0`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: GITHUB_TOKEN,
  };
  /** Must be in the environment of the process itself: it keeps the library from the instance metadata address. */
  readonly identityEnv = {
    IDENTITY_ENDPOINT: `http://127.0.0.1:${this.#plain.addr.port}/identity`,
    IDENTITY_HEADER,
  };

  async [Symbol.asyncDispose]() {
    await Promise.all([this.#secure.shutdown(), this.#plain.shutdown()]);
  }

  #listen({ cert, key }: { cert?: string; key?: string }) {
    const options = { hostname: "127.0.0.1", port: 0, onListen() {}, ...cert ? { cert, key } : {} };
    return Deno.serve(options, async (request) => {
      const { status, headers, body } = await this.#answer(request);
      if (!body || !request.headers.get("accept-encoding")?.includes("gzip")) {
        return new Response(body, { status, headers });
      }
      const compressed = body.pipeThrough(new CompressionStream("gzip"));
      return new Response(compressed, { status, headers: [...headers, ["content-encoding", "gzip"]] });
    });
  }

  async #answer(request: Request) {
    const { origin, pathname, searchParams } = new URL(request.url);
    if (pathname.endsWith("/openid-configuration")) {
      const base = `${origin}/${TENANT}/oauth2/v2.0`;
      return Response.json({
        issuer: `${origin}/${TENANT}/v2.0`,
        token_endpoint: `${base}/token`,
        authorization_endpoint: `${base}/authorize`,
        jwks_uri: `${base}/keys`,
      });
    }
    const service = pathname === "/github" ? "github" : pathname === "/identity" ? "identity" : "entra";
    const fields = Object.fromEntries([...searchParams, ...new URLSearchParams(await request.text())]);
    if (this.failing.has(this.requests.push({ service, fields }))) return new Response(null, { status: 503 });
    if (service === "github") {
      if (request.headers.get("authorization") !== `Bearer ${GITHUB_TOKEN}`) {
        return new Response(null, { status: 401 });
      }
      const value = `assertion-${crypto.randomUUID()}`;
      this.#unusedAssertions.add(value);
      return Response.json({ value });
    }
    const isKnown = service === "identity"
      ? request.headers.get("x-identity-header") === IDENTITY_HEADER
      : this.#knowsClient(fields);
    if (isKnown) return this.#issueToken();
    // It quotes the secret, as a careless server might.
    const error_description = `AADSTS7000215: Invalid client secret ${fields.client_secret}. Trace ID: 1`;
    return Response.json({ error: "invalid_client", error_description }, { status: 401 });
  }

  /** Each of GitHub's assertions is good once, which stands for its few minutes of life. */
  #knowsClient({ client_id, client_secret, client_assertion }: Record<string, string>) {
    if (client_id !== CLIENT) return false;
    if (client_assertion === undefined) return client_secret === CLIENT_SECRET;
    return !client_assertion.startsWith("assertion-") || this.#unusedAssertions.delete(client_assertion);
  }

  #issueToken() {
    const token = `token-${crypto.randomUUID()}`;
    this.tokens.add(token);
    return Response.json({
      access_token: token,
      token_type: "Bearer",
      expires_in: this.lifetime,
      expires_on: String(Math.floor(Date.now() / 1000) + this.lifetime),
      resource: "https://storage.azure.com",
    });
  }
}
