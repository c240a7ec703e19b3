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
