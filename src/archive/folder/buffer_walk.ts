// Lets the walk run ahead of the reading.
import type { Progress } from "../../base/context.ts";
import type { Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import { generatorStage, type Stage, yieldToEvents } from "../../base/stages.ts";
import type { Batch, Item } from "../items.ts";

const BATCHES_IN_MEMORY = 2;

/** First in, first out. What does not fit in memory waits on disk. */
class SpillingQueue<Value> {
  readonly #inMemory: Value[] = [];
  #database?: Database;
  #spilled = 0;

  /** It takes over `scratch`. */
  constructor(private readonly scratch: Scratch) {}

  /** Whether the next batch would go to disk. */
  get isFull(): boolean {
    return this.#spilled > 0 || this.#inMemory.length === BATCHES_IN_MEMORY;
  }

  push(batch: Value): void {
    if (!this.isFull) {
      this.#inMemory.push(batch);
      return;
    }
    this.#database ??= this.scratch.sql("PRAGMA cache_size = -500; CREATE TABLE queue (batch TEXT)");
    this.#database.run("INSERT INTO queue VALUES (?)", JSON.stringify(batch));
    this.#spilled++;
  }

  shift(): Value | undefined {
    if (this.#inMemory.length > 0 || this.#spilled === 0) return this.#inMemory.shift();
    this.#spilled--;
    const sql = "DELETE FROM queue WHERE rowid = (SELECT min(rowid) FROM queue) RETURNING batch";
    return JSON.parse(this.#database!.get<{ batch: string }>(sql)!.batch);
  }

  close(): void {
    this.scratch[Symbol.dispose]();
  }
}

/** Lets the walk finish while the rest of the chain is still reading, so that the totals are known early. */
export function bufferWalk<Walked extends Batch<Item>>(
  scratch: Scratch,
  progress: Progress,
  totalsAfter?: number,
): Stage<Walked, Walked> {
  const queue = new SpillingQueue<Walked>(scratch);
  let state: "filling" | "full" | "stopped" | { error: unknown } = "filling";
  let arrival = Promise.withResolvers<void>();
  let departure = Promise.withResolvers<void>();
  let totalsAreDue = false;

  async function fill(input: AsyncIterable<Walked>): Promise<void> {
    let totalFiles = 0, totalBytes = 0;
    for await (const batch of input) {
      if (state === "stopped") return;
      for (const item of batch.items) {
        if (item.type === "subtree") {
          totalFiles += item.totals.files;
          totalBytes += item.totals.bytes;
        }
        if (item.type !== "file" && item.type !== "entry") continue;
        totalFiles++;
        totalBytes += item.entry.size;
      }
      queue.push(batch);
      arrival.resolve();
      // Spilling takes time, and nobody sees the totals of a run that ends before its progress is first shown.
      while (queue.isFull && state === "filling" && !totalsAreDue) {
        await (departure = Promise.withResolvers()).promise;
      }
      // The stages behind take what they can first, so that a run with little to read spills nothing.
      await yieldToEvents();
    }
    Object.assign(progress, { phase: "Archiving", totalFiles, totalBytes });
    state = "full";
  }

  return generatorStage(async function* (input) {
    const timer = setTimeout(() => {
      totalsAreDue = true;
      departure.resolve();
    }, totalsAfter);
    fill(input).catch((error) => state = { error }).finally(() => arrival.resolve());
    try {
      while (true) {
        if (typeof state === "object") throw state.error;
        const batch = queue.shift();
        departure.resolve();
        if (batch) yield batch;
        else if (state === "full") return;
        else await (arrival = Promise.withResolvers()).promise;
      }
    } finally {
      state = "stopped";
      clearTimeout(timer);
      departure.resolve();
      queue.close();
    }
  });
}
