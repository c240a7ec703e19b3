// The layer between any store and its network. A back end wraps each of its requests in `Network.run`, and says
// which of its failures may pass. It then has retries, a limit on connections, rate limits and a watchdog.
import { createHash } from "node:crypto";
import { sleep, Slots } from "../../base/concurrency.ts";
import { formatCount } from "../../base/text.ts";
import { StoreError } from "../store.ts";
import type { RetryEvent, StoreOptions, Timing } from "../store_options.ts";
import { NetworkFailure, StallFailure, Traffic } from "./pacing.ts";

const DEFAULT_TIMING: Timing = { firstWait: 200, stall: 60_000, firstContact: 10_000 };
const DEFAULT_RETRY_FOR = 15 * 60_000;
const LONGEST_WAIT = 30_000;
const TIMER_SLACK = 2;
const FIRST_CONTACT_TRIES = 5;
const MOST_STALL_DOUBLINGS = 3;

export const DEFAULT_CONNECTIONS = 8;

/** What a back end tells the network layer about its server. */
export interface Backend {
  /** Returns whether another try may help. For a `NetworkFailure` it always may. */
  isTransient?(error: unknown): boolean;
  /** Returns how many milliseconds the server has asked to be left alone. */
  retryAfter?(error: Error): number;
  /** Takes the secrets out of a message. */
  redact?(message: string): string;
  /** What to check when the server has never answered. */
  firstContactAdvice: string;
}

/** One try at a request. */
export interface RequestAttempt {
  /** How long no byte may move. Give it to a `Watchdog`, or to `Http`, which has one. */
  stallMs: number;
  /** Says that this attempt gained something that the next will keep, so that the outage is over. */
  advance(): void;
}

/** The one place where requests are tried again, and where their number at once is capped. */
export class Network {
  readonly connections: number;
  /** Pass every byte through its limits, as `Http` does when it is given them. */
  readonly traffic: Traffic;
  /** The back end sets it. Until the server has answered once, silence is more likely a wrong name than an outage. */
  hasAnswered = false;
  readonly #slots: Slots;
  readonly #timing: Timing;
  /** Once an outage has outlasted `retryFor`, the requests that tidy up do not each wait as long again. */
  #gaveUp = false;
  #quietUntil = 0;

  constructor(
    private readonly options: StoreOptions,
    private readonly backend: Backend,
  ) {
    this.connections = options.connections ?? DEFAULT_CONNECTIONS;
    this.traffic = new Traffic(options);
    this.#slots = new Slots(this.connections);
    this.#timing = { ...DEFAULT_TIMING, ...options.timing };
  }

  /** `action` completes "Cannot …". A failure that is not transient is thrown as it came. */
  async run<T>(action: string, work: (attempt: RequestAttempt) => Promise<T>): Promise<T> {
    const { signal, retryFor = DEFAULT_RETRY_FOR } = this.options;
    let failures = 0;
    let stalls = 0;
    let failingSince = 0;
    const advance = (): void => {
      failures = 0;
    };
    while (true) {
      try {
        const result = await this.#slots.run(() => {
          signal.throwIfAborted();
          return work({ stallMs: this.#stallLimit(stalls), advance });
        });
        this.#gaveUp = false;
        return result;
      } catch (error) {
        signal.throwIfAborted();
        if (!this.#isTransient(error)) throw error;
        const reason = this.#redact(`Cannot ${action}: ${error.message}.`);
        if (failures++ === 0) failingSince = performance.now();
        if (error instanceof StallFailure) stalls++;
        const remainingMs = Math.round(failingSince + retryFor - performance.now());
        this.#gaveUp ||= remainingMs <= 0;
        if (this.#gaveUp || (!this.hasAnswered && (stalls > 0 || failures >= FIRST_CONTACT_TRIES))) {
          throw new StoreError("unreachable", `${reason} ${this.#advice(error)}`);
        }
        const backoff = Math.min(this.#timing.firstWait * 2 ** (failures - 1), LONGEST_WAIT);
        const asked = this.hasAnswered ? this.backend.retryAfter?.(error) ?? 0 : 0;
        const waitMs = Math.ceil(Math.min(Math.max(asked, backoff * (1 + Math.random()) / 2), remainingMs));
        this.#announce({ reason, waitMs, remainingMs });
        await sleep(waitMs, signal);
      }
    }
  }

  #isTransient(error: unknown): error is Error {
    return error instanceof NetworkFailure || !!this.backend.isTransient?.(error);
  }

  #redact(message: string): string {
    return this.backend.redact?.(message) ?? message;
  }

  /** An outage fails all connections at once. One notice speaks for them until its own wait is over. */
  #announce(event: RetryEvent): void {
    const now = performance.now();
    if (!this.hasAnswered || now < this.#quietUntil) return;
    this.#quietUntil = now + Math.min(event.waitMs, LONGEST_WAIT) - TIMER_SLACK;
    this.options.onRetry?.(event);
  }

  /** Buffers along the way can hide a slow link's progress, so each stall buys the next attempt more time. */
  #stallLimit(stalls: number): number {
    const { stall, firstContact } = this.#timing;
    return this.hasAnswered ? stall * 2 ** Math.min(stalls, MOST_STALL_DOUBLINGS) : firstContact;
  }

  #advice(error: Error): string {
    if (/certificate|UnknownIssuer/i.test(error.message)) {
      return "For a private CA, add it to the system's store, or pass --ca-file.";
    }
    return this.hasAnswered
      ? "firn kept trying for as long as --retry-for allows. Run the same command again to carry on."
      : this.backend.firstContactAdvice;
  }
}

/** Of a few thousand names each. */
const MAX_PAGES = 20_000;

/** Follows a listing's continuation markers to its end, and fails where a server would never reach one. */
export async function* followPages<Item>(
  subject: string,
  readPage: (marker?: string) => Promise<{ items: Item[]; marker?: string } | undefined>,
): AsyncGenerator<Item[]> {
  const seen = new Set<string>();
  for (let marker: string | undefined;;) {
    const page = await readPage(marker);
    if (page?.items.length) yield page.items;
    if (!(marker = page?.marker)) return;
    const digest = createHash("sha256").update(marker).digest("base64");
    if (seen.has(digest) || seen.add(digest).size === MAX_PAGES) {
      const reason = seen.size === MAX_PAGES
        ? `sends more than ${formatCount(MAX_PAGES)} pages`
        : "repeats a page";
      throw new StoreError("store-failed", `Cannot list ${subject}: the server ${reason}.`);
    }
  }
}
