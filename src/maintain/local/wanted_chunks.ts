import type { ChunkId } from "../../format/ids.ts";
import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";

/** The chunks that a search has yet to find. */
export class WantedChunks {
  #size = 0;
  readonly #database: Database;

  constructor(local: LocalState) {
    this.#database = local.scratch(`
      CREATE TABLE wanted (id BLOB PRIMARY KEY, length INTEGER) WITHOUT ROWID;
      CREATE INDEX lengths ON wanted (length)`);
  }

  get size(): number {
    return this.#size;
  }

  add(id: ChunkId, length: number): void {
    this.#size += this.#database.run("INSERT OR IGNORE INTO wanted VALUES (unhex(?), ?)", id, length);
  }

  has(id: ChunkId): boolean {
    return this.#database.get("SELECT 1 FROM wanted WHERE id = unhex(?)", id) !== undefined;
  }

  /** Bytes of any other length need not be read or hashed. */
  hasLength(length: number): boolean {
    return this.#database.get("SELECT 1 FROM wanted WHERE length = ? LIMIT 1", length) !== undefined;
  }

  /** Strikes the chunk off, and gives whether it was wanted. */
  take(id: ChunkId): boolean {
    const taken = this.#database.run("DELETE FROM wanted WHERE id = unhex(?)", id);
    this.#size -= taken;
    return taken > 0;
  }
}
