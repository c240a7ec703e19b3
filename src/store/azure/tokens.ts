import { fromUtf8, KiB } from "../../base/buffers.ts";
import { ChildFailure, readChild } from "../../base/child_process.ts";
import { NetworkFailure } from "../net/pacing.ts";
import { complaintOf } from "../net/sign_in.ts";
import { readVariable, type StoreOptions } from "../store_options.ts";
import {
  type SignInContext,
  signInError,
  STORAGE_RESOURCE,
  type Token,
  type TokenMethod,
} from "./account.ts";

const RENEW_BEFORE_MS = 4 * 60_000;

/** Keeps one access token for all requests, and renews it before it runs out. */
export class Tokens {
  #current?: Token;
  #renewal?: Promise<Token>;
  readonly #proven = new Set<string>();

  constructor(private readonly method: TokenMethod, private readonly context: SignInContext) {}

  async get(stallMs: number): Promise<string> {
    if (!this.#current || this.#current.expiresOnTimestamp - Date.now() < RENEW_BEFORE_MS) {
      this.#renewal ??= this.#signIn(stallMs).finally(() => this.#renewal = undefined);
      this.#current = await this.#renewal;
      this.context.secrets.add(this.#current.token);
    }
    return this.#current.token;
  }

  /** Notes that Azure took the token. */
  prove(token: string): void {
    this.#proven.add(token);
  }

  /** For a token that Azure refused. True if another is worth a try: it worked before, or is replaced. */
  dropIfProven(token: string): boolean {
    if (this.#current?.token !== token) return true;
    // Should the same token be handed out again, its next refusal is final.
    if (!this.#proven.delete(token)) return false;
    this.#current = undefined;
    return true;
  }

  async #signIn(stallMs: number): Promise<Token> {
    if (this.method === "cli") return await askAzureCli(this.context.options);
    const { askEntra } = await import("./entra.ts");
    return await askEntra(this.method, this.context, stallMs);
  }
}

const CLI_TIMEOUT_MS = 60_000;
const MAX_OUTPUT_BYTES = 256 * KiB;

/** Not through `@azure/identity`, whose `az` takes neither our environment nor a cancellation. */
async function askAzureCli({ env, passEnv, signal }: StoreOptions): Promise<Token> {
  const tenant = readVariable(env, "AZURE_TENANT_ID");
  const command = ["az", "account", "get-access-token", "--resource", STORAGE_RESOURCE, "--output", "json"];
  const output = await readChild(tenant ? [...command, "--tenant", tenant] : command, {
    env,
    passEnv,
    signal,
    timeout: CLI_TIMEOUT_MS,
    maxBytes: MAX_OUTPUT_BYTES,
    keepsStderr: true,
  }).catch((error) => {
    throw error instanceof ChildFailure ? explained(error) : error;
  });
  return parseCliToken(fromUtf8(output));
}

function explained(failure: ChildFailure): Error {
  const { kind, message, stderr } = failure;
  if (kind === "start") {
    return signInError(
      `no credentials are set, and the Azure CLI ${message}. Set AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or ` +
        "AZURE_STORAGE_CONNECTION_STRING, install the CLI and run `az login`, or choose a method with --auth.",
    );
  }
  const reason = `the Azure CLI ${complaintOf(failure)}`;
  if (kind === "timeout" || /connection|timed out|temporar/i.test(stderr)) return new NetworkFailure(reason);
  return signInError(`${reason}. Run \`az login\`, or set AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN.`);
}

function parseCliToken(output: string): Token {
  try {
    // Versions before 2.54 give only `expiresOn`, in local time.
    const { accessToken: token, expires_on: seconds, expiresOn } = JSON.parse(output);
    const expiresOnTimestamp = Number(seconds) * 1000 || Date.parse(expiresOn);
    if (typeof token === "string" && expiresOnTimestamp) return { token, expiresOnTimestamp };
  } catch {
    // The parser's message would quote the output, and so perhaps a token.
  }
  throw signInError("the Azure CLI gave no token. Check that `az account get-access-token` works.");
}
