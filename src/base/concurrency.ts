// Waiting, and running a bounded number of things at once.
import { setTimeout } from "node:timers/promises";
import { yieldToEvents } from "./stages.ts";

/** Rejects with the signal's own reason. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(ms, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Blocks the thread, for code that cannot await. */
export function sleepSync(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

const PAUSE_EVERY_MS = 50;

/** For a long loop to await at each turn: now and then it lets progress be shown and an interrupt be heard. */
export function pauser(signal?: AbortSignal): () => Promise<void> {
  let pausedAt = performance.now();
  return async () => {
    if (performance.now() - pausedAt < PAUSE_EVERY_MS) return;
    await yieldToEvents();
    signal?.throwIfAborted();
    pausedAt = performance.now();
  };
}

/** Lets a fixed number of tasks run at once, in the order of their coming. */
export class Slots {
  readonly #waiting = new Set<() => void>();

  constructor(private free: number) {}

  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.#waiting.add(resolve));
    try {
      return await task();
    } finally {
      this.add();
    }
  }

  /** Makes room for one more task. */
  add(): void {
    const [next] = this.#waiting;
    if (this.#waiting.delete(next)) next();
    else this.free++;
  }
}

/** Background tasks, a bounded number at a time. The first failure is thrown by the next call. */
export class TaskGroup {
  readonly #running = new Set<Promise<void>>();
  #failure?: { error: unknown };

  constructor(private readonly limit: number) {}

  /** Waits for room, then starts the task and returns without waiting for it. */
  async start(task: () => Promise<unknown>): Promise<void> {
    while (this.#running.size >= this.limit) await Promise.race(this.#running);
    if (this.#failure) throw this.#failure.error;
    const running: Promise<void> = task()
      .catch((error) => this.#failure ??= { error })
      .then(() => void this.#running.delete(running));
    this.#running.add(running);
  }

  /** Waits until no task is running, whatever their results. */
  async settle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }

  async finish(): Promise<void> {
    await this.settle();
    if (this.#failure) throw this.#failure.error;
  }
}

/** Runs a task for each item, up to `limit` at once. It fails only once no task is under way. */
export async function runForEach<Item>(
  items: Iterable<Item>,
  limit: number,
  task: (item: Item) => Promise<unknown>,
): Promise<void> {
  const group = new TaskGroup(limit);
  try {
    for (const item of items) await group.start(() => task(item));
  } finally {
    await group.finish();
  }
}

/** Stops waiting once the signal aborts, for work that cannot be cancelled, such as a read of the terminal. */
export async function interruptible<Result>(
  work: () => Promise<Result>,
  signal: AbortSignal,
): Promise<Result> {
  signal.throwIfAborted();
  const { promise, reject } = Promise.withResolvers<never>();
  const stop = (): void => reject(signal.reason);
  signal.addEventListener("abort", stop);
  try {
    return await Promise.race([work(), promise]);
  } finally {
    signal.removeEventListener("abort", stop);
  }
}
