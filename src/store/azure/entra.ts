// Signing in through Microsoft Entra ID. Its library is large, so this file is loaded only when it is needed.
import {
  ClientAssertionCredential,
  ClientSecretCredential,
  ManagedIdentityCredential,
  type TokenCredential,
  type TokenCredentialOptions,
} from "@azure/identity";
import { AsyncLocalStorage } from "node:async_hooks";
import { Buffer } from "node:buffer";
import { constants, createHash, createPrivateKey, type KeyObject, sign } from "node:crypto";
import { messageOf } from "../../base/errors.ts";
import { systemReason } from "../../files/file_system.ts";
import { askGitHub, type Send, sendSignIn } from "../net/sign_in.ts";
import { StoreError } from "../store.ts";
import { type Environment, readVariable } from "../store_options.ts";
import {
  cloudOf,
  NO_SDK_PROXY,
  type SignInContext,
  signInError,
  STORAGE_RESOURCE,
  type Token,
  type TokenMethod,
} from "./account.ts";

type EntraMethod = Exclude<TokenMethod, "cli">;

/** For a managed identity, the library keeps the first client that it is given for the life of the process. */
const currentSend = new AsyncLocalStorage<Send>();

/** Gets a new access token from Microsoft Entra ID. */
export async function askEntra(method: EntraMethod, context: SignInContext, stallMs: number): Promise<Token> {
  // The library wraps each failure in words of its own, which hide whether another try could help.
  let outage: unknown;
  // A managed identity's endpoint answers only this machine, and over plain HTTP.
  const direct = method === "managed-identity";
  const send: Send = (request) =>
    sendSignIn(context.http, { ...request, stallMs, direct }).catch((error) =>
      Promise.reject(outage = error)
    );
  try {
    const credential = await chooseCredential(method, context, send);
    return (await currentSend.run(send, () => credential.getToken(`${STORAGE_RESOURCE}.default`)))!;
  } catch (error) {
    if (outage || error instanceof StoreError) throw outage ?? error;
    const reason = messageOf(error).replace(/Error\(s\):.*?Description: /, "").split(/\n|Trace ID/)[0].trim()
      .slice(0, 400).replace(/\.$/, "");
    throw signInError(`--auth ${method} failed: ${reason}. Check the identity's settings.`);
  }
}

async function chooseCredential(
  method: EntraMethod,
  context: SignInContext,
  send: Send,
): Promise<TokenCredential> {
  const { options: { env }, endpoint, secrets } = context;
  const cloud = cloudOf(endpoint);
  const options = {
    authorityHost: readVariable(env, "AZURE_AUTHORITY_HOST") ?? cloud.authority,
    disableInstanceDiscovery: true,
    retryOptions: { maxRetries: 0 },
    httpClient: libraryClient(),
    proxyOptions: NO_SDK_PROXY,
  };
  if (method === "managed-identity") return managedIdentity(env, secrets, options);

  const need = (name: string): string => {
    const value = readVariable(env, name);
    if (!value) throw signInError(`--auth ${method} needs ${name}, which is not set.`);
    return value;
  };
  const secret = (value: string): string => {
    secrets.add(value);
    return value;
  };
  const [tenant, client] = [need("AZURE_TENANT_ID"), need("AZURE_CLIENT_ID")];
  const withAssertion = (assertion: string): TokenCredential =>
    new ClientAssertionCredential(tenant, client, () => Promise.resolve(secret(assertion)), options);
  if (method === "github-oidc") {
    return withAssertion(await askGitHub(cloud.audience, { need, send, fail: signInError }, secrets));
  }
  const certificatePath = readVariable(env, "AZURE_CLIENT_CERTIFICATE_PATH");
  const tokenFile = readVariable(env, "AZURE_FEDERATED_TOKEN_FILE");
  if (readVariable(env, "AZURE_CLIENT_SECRET") || !(certificatePath || tokenFile)) {
    return new ClientSecretCredential(tenant, client, secret(need("AZURE_CLIENT_SECRET")), options);
  }
  if (!certificatePath) return withAssertion((await Deno.readTextFile(tokenFile!)).trim());
  const file = { path: certificatePath, password: readVariable(env, "AZURE_CLIENT_CERTIFICATE_PASSWORD") };
  const tokenUrl = new URL(`/${tenant}/oauth2/v2.0/token`, options.authorityHost).href;
  return withAssertion(certificateAssertion(file, client, tokenUrl));
}

function managedIdentity(
  env: Environment,
  secrets: Set<string>,
  options: TokenCredentialOptions,
): TokenCredential {
  // The library reads the process's own variables. Without these it would turn to the instance metadata address.
  for (const name of ["IDENTITY_ENDPOINT", "IDENTITY_HEADER"]) {
    if (env[name] && env[name] !== Deno.env.get(name)) {
      throw signInError(`${name} must be set in the environment that firn starts in.`);
    }
  }
  if (env.IDENTITY_HEADER) secrets.add(env.IDENTITY_HEADER);
  return new ManagedIdentityCredential({ ...options, clientId: readVariable(env, "AZURE_CLIENT_ID") });
}

/** Sends the library's requests our way, for the proxy, the CA, the watchdog and cancellation. */
function libraryClient(): TokenCredentialOptions["httpClient"] {
  return {
    async sendRequest(request) {
      const { method, url, headers } = request;
      const send = currentSend.getStore()!;
      const reply = await send({ method, url, headers: headers.toJSON(), body: request.body as string });
      // The library does not export its class for headers, so the request's are filled anew.
      for (const [name] of [...headers]) headers.delete(name);
      for (const [name, value] of Object.entries(reply.headers)) headers.set(name, String(value));
      return { request, status: reply.status, headers, bodyAsText: reply.text };
    },
  };
}

const LIFETIME_SECONDS = 600;

interface ClientCertificate {
  /** A PEM file that holds the certificate and its private key. */
  path: string;
  password?: string;
}

/**
 * Proves to `tokenUrl` that we hold the client's certificate. `ClientCertificateCredential` cannot:
 * it hands the whole file to `createPrivateKey`, which in Deno takes a lone key only.
 */
function certificateAssertion(file: ClientCertificate, client: string, tokenUrl: string): string {
  const { certificate, key } = readCertificate(file);
  const now = Math.floor(Date.now() / 1000);
  const header = {
    alg: "PS256",
    typ: "JWT",
    "x5t#S256": createHash("sha256").update(certificate).digest("base64url"),
  };
  const claims = {
    aud: tokenUrl,
    iss: client,
    sub: client,
    jti: crypto.randomUUID(),
    nbf: now,
    exp: now + LIFETIME_SECONDS,
  };
  const encode = (part: object): string => Buffer.from(JSON.stringify(part)).toString("base64url");
  const signed = `${encode(header)}.${encode(claims)}`;
  const signature = sign("sha256", Buffer.from(signed), {
    key,
    padding: constants.RSA_PKCS1_PSS_PADDING,
    saltLength: 32,
  });
  return `${signed}.${signature.toString("base64url")}`;
}

function readCertificate({ path, password }: ClientCertificate): { certificate: Uint8Array; key: KeyObject } {
  try {
    const text = Deno.readTextFileSync(path);
    const certificate = /-----BEGIN CERTIFICATE-----([^-]+)/.exec(text)?.[1];
    const key = /-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END [A-Z ]*PRIVATE KEY-----/s.exec(text)?.[0];
    if (!certificate || !key) throw new Error("it must hold a certificate and its private key, in PEM form");
    return {
      certificate: Buffer.from(certificate, "base64"),
      key: createPrivateKey({ key, passphrase: password }),
    };
  } catch (error) {
    throw signInError(
      `${path} cannot be used: ${systemReason(error)}. ` +
        "Check AZURE_CLIENT_CERTIFICATE_PATH and AZURE_CLIENT_CERTIFICATE_PASSWORD.",
    );
  }
}
