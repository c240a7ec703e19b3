import { sleep } from "../base/concurrency.ts";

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
