import { CHUNK_ID_BYTES, type ChunkId } from "../../format/ids.ts";
import { type Bytes, MiB, release, viewOf } from "../../base/buffers.ts";
import type { Database } from "../../base/sqlite.ts";

const BUFFER_BYTES = MiB;
/** Enough for one pass over a table of 100 million chunks. */
const MAX_BATCH_BYTES = 32 * MiB;
const VALUE_BYTES = 8;
const SCHEMA = `
  PRAGMA cache_size = -500;
  CREATE TABLE parts (firstByte INTEGER, records BLOB);
  CREATE INDEX inOrder ON parts (firstByte)`;

/** The two parameters of `ChunkRows.source`. */
export type RowBatch = [records: Bytes, values: string];

/**
 * Rows on their way into a table that is keyed by chunk id. Ids are random, so in a large table each row would
 * cost a page. These come out in batches that each touch one stretch of it. SQLite's own sorter cannot be
 * interrupted, and maps all that it sorts into memory.
 */
export class ChunkRows implements Disposable {
  /** How many have been added since the last `take`. */
  size = 0;
  /** SQL for the rows of a `RowBatch`, with the columns `id` and `value`. */
  readonly source: string;
  readonly #width: number;
  readonly #id = new Uint8Array(CHUNK_ID_BYTES);
  #records = new Uint8Array();
  #view = viewOf(this.#records);
  #used = 0;
  #spilled?: Database;

  /** Many rows wait in a scratch of `database`. A row keeps the first `idBytes` of its id, a multiple of 4. */
  constructor(private readonly database: Database, private readonly idBytes = CHUNK_ID_BYTES) {
    const width = this.#width = idBytes + VALUE_BYTES;
    this.source = `(SELECT substr(?1, key * ${width} + 1, ${idBytes}) AS id, value FROM json_each(?2))`;
  }

  /** `value` is an integer. */
  add(id: ChunkId, value: number): void {
    this.#id.setFromHex(id);
    this.addFrom(this.#id, 0, value);
  }

  /** As `add`, for an id that lies in `bytes`. */
  addFrom(bytes: Uint8Array, idStart: number, value: number): void {
    if (this.#used + this.#width > BUFFER_BYTES) this.#spill();
    const at = this.#claim(this.#width);
    const records = this.#records;
    for (let byte = 0; byte < this.idBytes; byte++) records[at + byte] = bytes[idStart + byte];
    this.#view.setFloat64(at + this.idBytes, value);
    this.size++;
  }

  /** Yields all the rows and forgets them. A batch lasts until the next, and none may be added meanwhile. */
  *take(): Generator<RowBatch> {
    if (this.#spilled) this.#spill();
    // A batch takes all the rows with one first byte, so that their stretch of the table is written once.
    const limit = Math.min(BUFFER_BYTES + this.size * this.#width / 256, MAX_BATCH_BYTES);
    const query = "SELECT records FROM parts ORDER BY firstByte";
    for (const { records } of this.#spilled?.iterate<{ records: Bytes }>(query) ?? []) {
      if (this.#used + records.length > limit) yield* this.#batch();
      const at = this.#claim(records.length);
      this.#records.set(records, at);
      release(records);
    }
    if (this.#used > 0) yield* this.#batch();
    this[Symbol.dispose]();
  }

  [Symbol.dispose](): void {
    this.#spilled?.close();
    this.#spilled = undefined;
    this.size = this.#used = 0;
    this.#resize(0);
  }

  /** Returns where the next `length` bytes go. */
  #claim(length: number): number {
    this.#used += length;
    if (this.#used > this.#records.length) {
      this.#resize(this.#width * Math.ceil(this.#used * 1.5 / this.#width));
    }
    return this.#used - length;
  }

  #resize(length: number): void {
    this.#records = new Uint8Array(this.#records.buffer.transfer(length));
    this.#view = viewOf(this.#records);
  }

  *#batch(): Generator<RowBatch> {
    const records = this.#takeSorted();
    const view = viewOf(records);
    const values: number[] = [];
    for (let at = this.idBytes; at < records.length; at += this.#width) values.push(view.getFloat64(at));
    yield [records, JSON.stringify(values)];
    release(records);
  }

  #spill(): void {
    const spilled = this.#spilled ??= this.database.scratch(SCHEMA);
    const records = this.#takeSorted();
    for (let start = 0, end = 0; start < records.length; start = end) {
      while (records[end] === records[start]) end += this.#width;
      spilled.run("INSERT INTO parts VALUES (?, ?)", records[start], records.subarray(start, end));
    }
    release(records);
  }

  /**
   * Empties the buffer. The first four bytes of each id decide the order. A row that repeats the one before it is
   * dropped, as the versions of a folder name mostly the same chunks.
   */
  #takeSorted(): Bytes {
    const [count, words] = [this.#used / this.#width, this.#width / 4];
    // Each pair is sorted as one little-endian number: the row below, and the start of its id above.
    const pairs = new Uint32Array(2 * count);
    for (let row = 0; row < count; row++) {
      pairs[2 * row] = row;
      pairs[2 * row + 1] = this.#view.getUint32(row * this.#width);
    }
    new BigUint64Array(pairs.buffer).sort();
    const [from, sorted] = [new Int32Array(this.#records.buffer), new Int32Array(count * words)];
    let end = 0;
    for (let at = 0; at < count; at++) {
      const start = pairs[2 * at] * words;
      let differs = end === 0;
      for (let word = 0; word < words; word++) {
        sorted[end + word] = from[start + word];
        differs ||= sorted[end + word] !== sorted[end - words + word];
      }
      if (differs) end += words;
    }
    this.#used = 0;
    return new Uint8Array(sorted.buffer, 0, 4 * end);
  }
}
