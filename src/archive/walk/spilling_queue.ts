import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import type { Batch } from "../items.ts";

const BATCHES_IN_MEMORY = 2;

/** First in, first out. What does not fit in memory waits on disk. */
export class SpillingQueue {
  readonly #inMemory: Batch[] = [];
  #database?: Database;
  #spilled = 0;

  constructor(private readonly local: LocalState) {}

  /** Whether the next batch would go to disk. */
  get isFull(): boolean {
    return this.#spilled > 0 || this.#inMemory.length === BATCHES_IN_MEMORY;
  }

  push(batch: Batch): void {
    if (!this.isFull) {
      this.#inMemory.push(batch);
      return;
    }
    this.#database ??= this.local.scratch("PRAGMA cache_size = -500; CREATE TABLE queue (batch TEXT)");
    this.#database.run("INSERT INTO queue VALUES (?)", JSON.stringify(batch));
    this.#spilled++;
  }

  shift(): Batch | undefined {
    if (this.#inMemory.length > 0 || this.#spilled === 0) return this.#inMemory.shift();
    this.#spilled--;
    const sql = "DELETE FROM queue WHERE rowid = (SELECT min(rowid) FROM queue) RETURNING batch";
    return JSON.parse(this.#database!.get<{ batch: string }>(sql)!.batch);
  }

  close(): void {
    this.#database?.close();
  }
}
