import type { Http } from "../net/http.ts";
import type { StoreOptions } from "../store_options.ts";
import type { TokenMethod } from "./account.ts";
import { askAzureCli } from "./azure_cli.ts";

const RENEW_BEFORE_MS = 4 * 60_000;

export interface Token {
  token: string;
  expiresOnTimestamp: number;
}

export interface SignInContext {
  options: StoreOptions;
  http: Http;
  /** The storage account's, which tells the cloud. */
  endpoint: string;
  /** Whatever is put here is kept out of messages. */
  secrets: Set<string>;
}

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
