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
