import { sleep, Slots } from "../../base/concurrency.ts";
import { StallFailure } from "../net/watchdog.ts";
import { StoreError } from "../store.ts";
import type { RetryEvent, StoreOptions, Timing } from "../store_options.ts";
import { isTransient, Refusal } from "./failures.ts";

const DEFAULT_TIMING: Timing = { firstWait: 200, stall: 60_000, firstContact: 10_000 };
const DEFAULT_RETRY_FOR = 15 * 60_000;
const LONGEST_WAIT = 30_000;
const TIMER_SLACK = 2;
const FIRST_CONTACT_TRIES = 5;
const MOST_STALL_DOUBLINGS = 3;

export interface Attempt {
  stallMs: number;
  /** Says that this attempt gained something that the next will keep, so that the outage is over. */
  advance(): void;
}

/** The one place where requests are tried again, and where their number at once is capped. */
export class Retry {
  /** Until Azure has answered once, silence is more likely a wrong name than an outage. */
  hasAnswered = false;
  readonly #slots: Slots;
  readonly #timing: Timing;
  /** Once an outage has outlasted `retryFor`, the requests that tidy up do not each wait as long again. */
  #gaveUp = false;
  #quietUntil = 0;

  constructor(
    private readonly options: StoreOptions,
    connections: number,
    private readonly report: (event: RetryEvent) => void,
  ) {
    this.#slots = new Slots(connections);
    this.#timing = { ...DEFAULT_TIMING, ...options.timing };
  }

  /** `action` completes "Cannot …". A failure that is not transient is thrown as it came. */
  async run<T>(action: string, work: (attempt: Attempt) => Promise<T>): Promise<T> {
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
        if (!isTransient(error)) throw error;
        if (failures++ === 0) failingSince = performance.now();
        if (error instanceof StallFailure) stalls++;
        const remainingMs = Math.round(failingSince + retryFor - performance.now());
        this.#gaveUp ||= remainingMs <= 0;
        if (this.#gaveUp || (!this.hasAnswered && (stalls > 0 || failures >= FIRST_CONTACT_TRIES))) {
          throw new StoreError("unreachable", `Cannot ${action}: ${error.message}. ${this.#advice(error)}`);
        }
        const backoff = Math.min(this.#timing.firstWait * 2 ** (failures - 1), LONGEST_WAIT);
        const asked = error instanceof Refusal && this.hasAnswered ? error.retryAfterMs : 0;
        const waitMs = Math.ceil(Math.min(Math.max(asked, backoff * (1 + Math.random()) / 2), remainingMs));
        this.#announce({ reason: `Cannot ${action}: ${error.message}.`, waitMs, remainingMs });
        await sleep(waitMs, signal);
      }
    }
  }

  /** An outage fails all connections at once. One notice speaks for them until its own wait is over. */
  #announce(event: RetryEvent): void {
    const now = performance.now();
    if (!this.hasAnswered || now < this.#quietUntil) return;
    this.#quietUntil = now + Math.min(event.waitMs, LONGEST_WAIT) - TIMER_SLACK;
    this.report(event);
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
      ? "It kept failing for as long as --retry-for allows. Run again to carry on."
      : "Check the account's name, the network and HTTPS_PROXY.";
  }
}
