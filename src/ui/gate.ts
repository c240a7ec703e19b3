// Who gets in. The page sends a token with each request: the printed one, or one that the password gave it.
// It is no cookie, since browsers send a host's cookies to the programs on all its ports.
import { createHash, randomBytes } from "node:crypto";
import { plural } from "../base/text.ts";
import { DAY, MINUTE, SECOND } from "../base/time.ts";
import type { Listening } from "./listening.ts";
import { type Exchange, HttpError } from "./http_server.ts";

const SESSION_MS = 7 * DAY;
const MAX_SESSIONS = 1000;
const FREE_GUESSES = 3;
const LONGEST_PAUSE_MS = MINUTE;
/** Further clients share one count, so that many addresses do not buy many guesses. */
const MAX_GUESSERS = 20;
const FORGIVEN_AFTER_MS = 60 * MINUTE;

export function randomToken(): string {
  return randomBytes(24).toString("base64url");
}

/** Secrets are compared by their hashes, so that the time it takes tells nothing. */
function digest(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

/** Slows the guessing of a secret. After a few wrong tries, each doubles the pause before the next. */
export class Guesses {
  readonly #clients = new Map<string, { count: number; nextAt: number }>();

  /** Counts a try, or refuses it if it comes too soon. Call the function that it returns if the try was right. */
  admit(client: string, now = performance.now()): () => void {
    for (const [each, { nextAt }] of this.#clients) {
      if (now > nextAt + FORGIVEN_AFTER_MS) this.#clients.delete(each);
    }
    const key = this.#clients.has(client) || this.#clients.size < MAX_GUESSERS ? client : "others";
    const tries = this.#clients.getOrInsert(key, { count: 0, nextAt: now });
    if (now < tries.nextAt) {
      const wait = plural(Math.ceil((tries.nextAt - now) / SECOND), "second");
      throw new HttpError(429, "too-many-tries", `Too many wrong tries. Try again in ${wait}.`);
    }
    const over = ++tries.count - FREE_GUESSES;
    tries.nextAt = now + (over < 0 ? 0 : Math.min(2 ** over * SECOND, LONGEST_PAUSE_MS));
    return () => void this.#clients.delete(key);
  }
}

export class Gate {
  /** When each token ends, by its hash. */
  readonly #tokens = new Map<string, number>();
  readonly #guesses = new Guesses();
  readonly #printed?: string;

  constructor(private readonly listening: Listening) {
    if (!this.hasPassword) this.#tokens.set(digest(this.#printed = randomToken()), Infinity);
  }

  get hasPassword(): boolean {
    return this.listening.password !== undefined;
  }

  address(port: number): string {
    const url = this.listening.url(port);
    if (this.#printed) url.searchParams.set("token", this.#printed);
    return url.href;
  }

  /** Refuses a request that is meant for another server, or that another site has made. */
  checkOrigin({ headers }: Request): void {
    const { tls, proxy, answersTo } = this.listening;
    const own = URL.parse(`${tls ? "https" : "http"}://${headers.get("host") ?? ""}`);
    if (!own || !answersTo(own.hostname.replace(/^\[|\]$/g, ""))) {
      throw new HttpError(
        403,
        "wrong-host",
        "firn does not answer to this name. Open the address that it printed.",
      );
    }
    const origin = headers.get("origin");
    if (origin !== null && origin !== own.origin && origin !== proxy?.origin) {
      throw new HttpError(
        403,
        "wrong-origin",
        "Only firn's own page may ask this. Open the address that it printed.",
      );
    }
  }

  checkToken(request: Request): void {
    if (Date.now() < (this.#tokens.get(this.#tokenOf(request)) ?? 0)) return;
    throw this.hasPassword
      ? new HttpError(401, "needs-password", "Sign in first.")
      : new HttpError(401, "needs-token", "Open the address that `firn ui` printed, with its token.");
  }

  /** Returns a new token for the right password. */
  signIn(password: string, { client, request }: Pick<Exchange, "client" | "request">): string {
    // All of a proxy's requests come from one address, so a stranger's guesses would keep the owner out.
    const forwarded = this.listening.proxy &&
      request.headers.get("x-forwarded-for")?.split(",").at(-1)?.trim();
    const wasRight = this.#guesses.admit(forwarded || client);
    const wanted = this.listening.password;
    if (wanted === undefined || digest(password.trim().normalize()) !== digest(wanted.normalize())) {
      throw new HttpError(403, "wrong-password", "That is not the password.");
    }
    wasRight();
    const token = randomToken();
    this.#tokens.set(digest(token), Date.now() + SESSION_MS);
    if (this.#tokens.size > MAX_SESSIONS) this.#tokens.delete(this.#tokens.keys().next().value!);
    return token;
  }

  signOut(request: Request): void {
    if (this.hasPassword) this.#tokens.delete(this.#tokenOf(request));
  }

  #tokenOf({ headers, url }: Request): string {
    const bearer = /^bearer +(\S+)$/i.exec(headers.get("authorization") ?? "")?.[1];
    return digest(bearer ?? new URL(url).searchParams.get("token") ?? "");
  }
}
