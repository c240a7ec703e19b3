// How fast a transfer may go, and how slow: a rate limit, and a watchdog that cuts one that has stalled.
import { sleep } from "../../base/concurrency.ts";

/** Time that went unused may be made up for this long, so that late timers do not lower the rate. */
const BURST_MS = 50;

/** One budget of bytes a second for all the transfers that share it. */
export class RateLimit {
  /** Move at most this many bytes between two calls of `take`, so that the flow is even. */
  readonly sliceSize: number;
  /** The bytes that have been let through. */
  moved = 0;
  #paidUntil = 0;

  constructor(private readonly bytesPerSecond: number = Infinity) {
    this.sliceSize = Math.ceil(bytesPerSecond / 20);
  }

  async take(bytes: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const now = performance.now();
    this.#paidUntil = Math.max(this.#paidUntil, now - BURST_MS) + bytes / this.bytesPerSecond * 1000;
    if (this.#paidUntil > now) await sleep(this.#paidUntil - now, signal);
    this.moved += bytes;
  }
}

/** Paces and counts the bytes that go to and from one store. */
export class Traffic {
  readonly upload: RateLimit;
  readonly download: RateLimit;
  /** About what `upload.moved` will be once all that has been read so far is stored. The writer keeps it. */
  uploadDue = 0;

  constructor({ uploadLimit, downloadLimit }: { uploadLimit?: number; downloadLimit?: number }) {
    this.upload = new RateLimit(uploadLimit);
    this.download = new RateLimit(downloadLimit);
  }
}

/** A request that got no whole reply. It may or may not have taken effect. */
export class NetworkFailure extends Error {}

/** A transfer that the watchdog cut. */
export class StallFailure extends NetworkFailure {}

/** Its signal fires when it has not been fed for `limitMs`, or with `parent`. */
export class Watchdog {
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;
  /** Rejects when the signal fires. */
  readonly fired: Promise<never>;
  readonly #follow = (): void => this.#controller.abort(this.parent.reason);
  #fedAt = performance.now();
  #pauses = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(private readonly limitMs: number, private readonly parent: AbortSignal) {
    parent.throwIfAborted();
    parent.addEventListener("abort", this.#follow);
    this.fired = new Promise((_, reject) => this.signal.onabort = () => reject(this.signal.reason));
    this.fired.catch(() => {});
    this.#check();
  }

  feed(): void {
    this.#fedAt = performance.now();
  }

  /** Time spent on a wait of our own making is no stall. */
  async excuse(wait: Promise<void> | void): Promise<void> {
    this.#pauses++;
    await wait;
    this.#pauses--;
    this.feed();
  }

  /** Also ends whatever still waits on the signal. */
  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
    this.parent.removeEventListener("abort", this.#follow);
    this.#controller.abort("done");
  }

  #check(): void {
    if (this.#pauses > 0) this.feed();
    const left = this.#fedAt + this.limitMs - performance.now();
    if (left > 0) this.#timer = setTimeout(() => this.#check(), left);
    else this.#controller.abort(new StallFailure(`nothing moved for ${this.limitMs / 1000} s`));
  }
}
