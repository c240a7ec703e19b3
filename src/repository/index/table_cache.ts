// The tables of contents that this machine has seen, and the rows by which a chunk is found in them.
import { crc32 } from "node:zlib";
import { type Bytes, MiB, release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import { corruptionError, type Database } from "../../base/sqlite.ts";
import { type FrameChunks, placeChunks } from "../../format/bundle.ts";
import type { ChunkId, PackKind, PackName } from "../../format/ids.ts";
import { type TableView, viewTable } from "../../format/table_of_contents.ts";
import { ChunkRows, type RowBatch } from "./chunk_rows.ts";
import {
  type CachedCopy,
  isIntact,
  joinSlices,
  MOST_SLICES,
  OpenSlice,
  sliceTable,
  type StoredSlice,
} from "./table_slices.ts";

/** How long rows outlive their pack: until then `repair` can still tell what a lost pack held. */
const KEEP_GONE_MS = 30 * 24 * 3600 * 1000;
const PACKS_PER_QUERY = 1000;

/** A row in `chunks` has this much of an id. Among 100 million chunks, one look-up in 40 reads a slice in vain. */
const KEY_BYTES = 4;
const OPEN_SLICE_BYTES = 8 * MiB;
/** A pack gets its number from `unfinished`, and stays there until its chunks have their rows. */
const IS_FINISHED = "number NOT IN (SELECT number FROM unfinished)";

export interface CachedPack {
  /** Stands for the pack in this database, and is never used again. */
  number: number;
  name: PackName;
  size: number;
  goneSince: number | null;
}

/** Adds any number of tables in near linear time. None of them counts until `finish` has ended. */
export interface BulkLoad extends Disposable {
  /** If it fails, the load must not be finished: the numbers of its packs will be given out again. */
  add(tables: Iterable<TableView>, indexed: boolean): void;
  finish(): Promise<void>;
}

type Range = [first: number, last: number];

/** Returns the ids that a pack's slices can have. */
function slicesOf(pack: number): Range {
  return [pack * MOST_SLICES, (pack + 1) * MOST_SLICES - 1];
}

function keyOf(id: ChunkId): string {
  return id.slice(0, 2 * KEY_BYTES);
}

/** The checksum covers the name, so that one pack's table cannot pass for another's. */
function checksumOf(pack: PackName, table: Bytes): number {
  return crc32(table, crc32(pack));
}

function addRows(rows: ChunkRows, frames: readonly FrameChunks[], slice: number): void {
  for (const frame of frames) placeChunks(frame, (idStart) => rows.addFrom(frame.refs, idStart, slice));
}

/**
 * Tables of contents in SQLite. A table says what a pack holds, which never changes, and nothing about
 * whether the pack exists; so a stale one is harmless, and processes can share them.
 *
 * A row in `chunks` only says which slice to look in. The answer comes from the slice, which has a checksum,
 * the whole id and the pack's name. So a damaged row can hide a chunk, but cannot make one up.
 */
export class TableCache {
  /** Set while data chunks get no rows: the first slice that may lack them. */
  #deferredFrom?: number;
  /** The least recently used first. */
  readonly #open = new Map<number, OpenSlice>();
  #openBytes = 0;
  #lastUsed?: OpenSlice;

  constructor(private readonly database: Database) {}

  /** For a cache that no other process will see: data chunks get their rows only once one is looked up. */
  deferDataChunks(): void {
    this.#deferredFrom ??= Infinity;
  }

  /** By name. A page comes as one JSON text, which is several times as fast as its rows. */
  *packs(): Generator<CachedPack> {
    const query = `SELECT json_group_array(json_array(number, name, size, goneSince)) AS page
      FROM (SELECT * FROM packs WHERE name > ? AND ${IS_FINISHED} ORDER BY name LIMIT ${PACKS_PER_QUERY})`;
    for (let last = "", count = PACKS_PER_QUERY; count === PACKS_PER_QUERY;) {
      const page: [number, PackName, number, number | null][] = JSON.parse(
        this.database.get<{ page: string }>(query, last)!.page,
      );
      for (const [number, name, size, goneSince] of page) {
        // Whoever pairs these with a listing would take all that follow for missing.
        if (!(name > last)) throw corruptionError("its packs are out of order");
        yield { number, name: last = name, size, goneSince };
      }
      count = page.length;
    }
  }

  /** The names of the packs that no index blob is known to hold. They may be marked meanwhile. */
  *unindexed(): Generator<PackName> {
    const query =
      `SELECT name FROM packs WHERE name > ? AND NOT indexed ORDER BY name LIMIT ${PACKS_PER_QUERY}`;
    for (let last = "", count = PACKS_PER_QUERY; count === PACKS_PER_QUERY;) {
      const page = this.database.all<CachedPack>(query, last);
      for (const { name } of page) yield last = name;
      count = page.length;
    }
  }

  /** `indexed` says that an `index/` blob holds them. Returns the number of each table's pack. */
  add(tables: readonly TableView[], indexed: boolean): number[] {
    using rows = new ChunkRows(this.database, KEY_BYTES);
    return this.database.transaction(() => {
      const numbers = tables.map((table) => this.#insertTable(table, indexed, rows));
      for (const batch of rows.take()) this.#insertChunks(rows, batch);
      for (const number of numbers) this.#markComplete([number, number]);
      return numbers;
    });
  }

  /** A load's transactions are short, so other processes go on meanwhile. */
  bulkLoad(): BulkLoad {
    const rows = new ChunkRows(this.database, KEY_BYTES);
    const added: Range[] = [];
    const pause = pauser();
    return {
      add: (tables, indexed) =>
        this.database.transaction(() => {
          for (const table of tables) {
            const number = this.#insertTable(table, indexed, rows);
            const range = added.at(-1);
            if (range?.[1] === number - 1) range[1] = number;
            else added.push([number, number]);
          }
        }),
      finish: async () => {
        for (const batch of rows.take()) {
          this.#insertChunks(rows, batch);
          await pause();
        }
        if (added.length > 0) {
          this.database.transaction(() => added.forEach((range) => this.#markComplete(range)));
        }
      },
      [Symbol.dispose]: () => rows[Symbol.dispose](),
    };
  }

  /** The encoded table of a pack, unless it is missing or has gone bad on this disk. */
  encoded(pack: PackName): Bytes | undefined {
    const slices = this.database.all<StoredSlice & { whole: number }>(
      `SELECT start, slices.checksum, bytes, packs.checksum AS whole FROM packs CROSS JOIN slices
       ON id BETWEEN number * ${MOST_SLICES} AND (number + 1) * ${MOST_SLICES} - 1
       WHERE name = ? AND ${IS_FINISHED} ORDER BY id`,
      pack,
    );
    if (slices.length === 0 || !slices.every(isIntact)) return undefined;
    const table = joinSlices(slices.map(({ bytes }) => bytes));
    for (const { bytes } of slices) if (bytes !== table) release(bytes);
    return checksumOf(pack, table) === slices[0].whole ? table : undefined;
  }

  /** Each copy in a cached table, whether or not its pack still exists. */
  copies(id: ChunkId, kind?: PackKind): CachedCopy[] {
    if (kind !== "meta") this.#catchUp();
    return this.database.all<{ slice: number }>("SELECT slice FROM chunks WHERE key = unhex(?)", keyOf(id))
      .flatMap(({ slice }) => this.#openSlice(slice)?.find(id) ?? []);
  }

  /** The same for many chunks in one query. `at` is a chunk's place in `ids`. */
  *copiesOfEach(ids: readonly ChunkId[]): Generator<[at: number, copy: CachedCopy]> {
    this.#catchUp();
    const found: [at: number, slice: number][] = JSON.parse(
      this.database.get<{ found: string }>(
        `SELECT json_group_array(json_array(wanted.key, slice + 0)) AS found
         FROM json_each(?) AS wanted CROSS JOIN chunks ON chunks.key = unhex(wanted.value)`,
        JSON.stringify(ids.map(keyOf)),
      )!.found,
    );
    for (const [at, slice] of found) {
      const copy = this.#openSlice(slice)?.find(ids[at]);
      if (copy) yield [at, copy];
    }
  }

  markIndexed(packs: readonly PackName[]): void {
    if (packs.length === 0) return;
    this.database.run(
      "UPDATE packs SET indexed = 1 WHERE name IN (SELECT value FROM json_each(?))",
      JSON.stringify(packs),
    );
  }

  /** Notes which packs have left the store or come back, and forgets those long gone. Returns the latter. */
  trackAbsence(
    gone: readonly CachedPack[],
    returned: readonly CachedPack[],
    keepFor = KEEP_GONE_MS,
  ): PackName[] {
    const now = Date.now();
    const fresh = gone.filter((pack) => pack.goneSince === null);
    const expired = gone.filter((pack) => now - (pack.goneSince ?? now) >= keepFor);
    if (fresh.length + returned.length + expired.length === 0) return [];
    this.database.transaction(() => {
      const mark = "UPDATE packs SET goneSince = ? WHERE name = ?";
      for (const { name } of fresh) this.database.run(mark, now, name);
      for (const { name } of returned) this.database.run(mark, null, name);
      for (const pack of expired) this.#forget(pack);
    });
    return expired.map((pack) => pack.name);
  }

  /** A pack that is loaded again keeps its number, unless damage has given it that of another. */
  #numberFor(pack: PackName): number {
    const known = this.database.get<CachedPack>("SELECT number FROM packs WHERE name = ?", pack)?.number;
    if (known !== undefined && this.#openSlice(slicesOf(known)[0])?.pack === pack) {
      this.#deleteSlices(known);
      return known;
    }
    // With RETURNING, SQLite would make a temporary table for each row.
    this.database.run("INSERT INTO unfinished DEFAULT VALUES");
    return this.database.get<CachedPack>("SELECT last_insert_rowid() AS number")!.number;
  }

  #insertTable(table: TableView, indexed: boolean, rows: ChunkRows): number {
    const number = this.#numberFor(table.pack);
    this.database.run(
      `INSERT INTO packs (name, number, size, checksum, indexed) VALUES (?1, ?2, ?3, ?4, ?5)
       ON CONFLICT DO UPDATE SET number = ?2, size = ?3, checksum = ?4, indexed = indexed OR ?5`,
      ...[table.pack, number, table.size, checksumOf(table.pack, table.bytes), Number(indexed)],
    );
    let [id] = slicesOf(number);
    const isDeferred = this.#deferredFrom !== undefined && table.kind === "data";
    if (isDeferred) this.#deferredFrom = Math.min(this.#deferredFrom!, id);
    for (const [{ start, checksum, bytes }, frames] of sliceTable(table)) {
      this.database.run("INSERT INTO slices VALUES (?, ?, ?, ?)", id, start, checksum, bytes);
      if (!isDeferred) addRows(rows, frames, id);
      this.#close(id++);
    }
    return number;
  }

  #catchUp(): void {
    if ((this.#deferredFrom ?? Infinity) === Infinity) return;
    using rows = new ChunkRows(this.database, KEY_BYTES);
    const query = "SELECT * FROM slices WHERE id >= ?";
    for (const slice of this.database.iterate<StoredSlice & { id: number }>(query, this.#deferredFrom!)) {
      if (!isIntact(slice)) continue;
      const { kind, frames } = viewTable(slice.bytes);
      if (kind === "data") addRows(rows, frames, slice.id);
      release(slice.bytes);
    }
    for (const batch of rows.take()) this.#insertChunks(rows, batch);
    this.#deferredFrom = Infinity;
  }

  #insertChunks({ source }: ChunkRows, batch: RowBatch): void {
    this.database.run(`INSERT OR IGNORE INTO chunks SELECT id, value FROM ${source}`, ...batch);
  }

  #markComplete(numbers: Range): void {
    this.database.run("DELETE FROM unfinished WHERE number BETWEEN ? AND ?", ...numbers);
  }

  /** Undefined for a slice that is missing or has gone bad. */
  #openSlice(id: number): OpenSlice | undefined {
    let slice = this.#open.get(id);
    if (slice && slice === this.#lastUsed) return slice;
    if (slice) this.#open.delete(id);
    else {
      const stored = this.database.get<StoredSlice>("SELECT * FROM slices WHERE id = ?", id);
      if (!stored || !isIntact(stored)) return undefined;
      slice = new OpenSlice(stored);
      this.#openBytes += slice.weight;
      for (const oldest of this.#open.keys()) {
        if (this.#openBytes <= OPEN_SLICE_BYTES) break;
        this.#close(oldest);
      }
    }
    this.#open.set(id, slice);
    return this.#lastUsed = slice;
  }

  #close(id: number): void {
    this.#openBytes -= this.#open.get(id)?.weight ?? 0;
    this.#open.delete(id);
  }

  #deleteSlices(pack: number): void {
    this.database.run("DELETE FROM slices WHERE id BETWEEN ? AND ?", ...slicesOf(pack));
  }

  #forget({ name, number }: CachedPack): void {
    const bytes = this.encoded(name);
    const sql = "DELETE FROM chunks WHERE key = ? AND slice BETWEEN ? AND ?";
    for (const frame of bytes ? viewTable(bytes).frames : []) {
      placeChunks(
        frame,
        (at) => this.database.run(sql, frame.refs.subarray(at, at + KEY_BYTES), ...slicesOf(number)),
      );
    }
    this.#deleteSlices(number);
    this.database.run("DELETE FROM packs WHERE name = ?", name);
  }
}
