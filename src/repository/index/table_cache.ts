import { crc32 } from "node:zlib";
import { type Bytes, release, viewOf } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import type { Database } from "../../base/sqlite.ts";
import { CODECS, type FramePlace } from "../../format/frame.ts";
import { chunksOf, placeChunks } from "../../format/bundle.ts";
import type { ChunkId, PackKind, PackName } from "../../format/ids.ts";
import { outlineTable, type TableOutline } from "../../format/table_of_contents.ts";
import { ChunkRows, type RowBatch } from "./chunk_rows.ts";

/** How long rows outlive their pack: until then `repair` can still tell what a lost pack held. */
const KEEP_GONE_MS = 30 * 24 * 3600 * 1000;
const PACKS_PER_QUERY = 1000;

/** Where a chunk lies in its pack is one value of this size. */
const PLACE_BYTES = 28;

export interface CachedCopy {
  pack: number;
  frame: FramePlace;
  offset: number;
  length: number;
}

/** Adds a row for each chunk, with its place. `number` stands for the pack. */
function addRows(rows: ChunkRows, { frames, runKeys }: TableOutline, number: number): void {
  const place = new Uint8Array(PLACE_BYTES);
  const view = viewOf(place);
  for (const frame of frames) {
    view.setFloat64(8, frame.offset, true);
    view.setUint32(16, frame.length, true);
    view.setUint32(20, frame.plainLength, true);
    view.setUint16(24, CODECS.indexOf(frame.codec), true);
    view.setUint16(26, runKeys.indexOf(frame.runKey!), true);
    placeChunks(frame, (idStart, offset, length) => {
      view.setUint32(0, offset, true);
      view.setUint32(4, length, true);
      rows.addFrom(frame.refs, idStart, number, place);
    });
  }
}

/** `runKeys` are those of the pack, end to end. */
function readPlace(place: DataView, pack: number, runKeys: string): CachedCopy {
  const keyStart = place.getUint16(26, true) * 64;
  const frame = {
    offset: place.getFloat64(8, true),
    length: place.getUint32(16, true),
    plainLength: place.getUint32(20, true),
    codec: CODECS[place.getUint16(24, true)],
    runKey: runKeys.slice(keyStart, keyStart + 64) || undefined,
  };
  return { pack, frame, offset: place.getUint32(0, true), length: place.getUint32(4, true) };
}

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
  add(tables: Iterable<TableOutline>, indexed: boolean): void;
  finish(): Promise<void>;
}

/**
 * Tables of contents in SQLite. A row says what a pack holds, which never changes, and nothing about
 * whether the pack exists; so a stale row is harmless, and processes can share them.
 */
export class TableCache {
  /** The data packs whose chunks have no rows yet. */
  #deferred?: PackName[];

  constructor(private readonly database: Database) {}

  /** For a cache that no other process will see: data chunks get their rows only once one is looked up. */
  deferDataChunks(): void {
    this.#deferred ??= [];
  }

  /** A page comes as one JSON text, which is several times as fast as its rows. */
  *packs(): Generator<CachedPack> {
    const query = `SELECT json_group_array(json_array(number, name, size, goneSince)) AS page
      FROM (SELECT * FROM packs WHERE number > ? AND complete ORDER BY number LIMIT ${PACKS_PER_QUERY})`;
    for (let last = 0, count = PACKS_PER_QUERY; count === PACKS_PER_QUERY;) {
      const page: [number, PackName, number, number | null][] = JSON.parse(
        this.database.get<{ page: string }>(query, last)!.page,
      );
      for (const [number, name, size, goneSince] of page) {
        yield { number: last = number, name, size, goneSince };
      }
      count = page.length;
    }
  }

  /** `indexed` says that an `index/` blob holds them. Gives the number of each table's pack. */
  add(tables: readonly TableOutline[], indexed: boolean): number[] {
    using rows = new ChunkRows(this.database, PLACE_BYTES);
    return this.database.transaction(() => {
      const numbers = tables.map((table) => this.#insertTable(table, indexed, rows));
      for (const batch of rows.take()) this.#insertChunks(rows, batch);
      this.#markComplete(numbers);
      return numbers;
    });
  }

  /** Its transactions are short, so other processes go on meanwhile. */
  bulkLoad(): BulkLoad {
    const rows = new ChunkRows(this.database, PLACE_BYTES);
    const numbers: number[] = [];
    const pause = pauser();
    return {
      add: (tables, indexed) =>
        this.database.transaction(() => {
          for (const table of tables) numbers.push(this.#insertTable(table, indexed, rows));
        }),
      finish: async () => {
        for (const batch of rows.take()) {
          this.#insertChunks(rows, batch);
          await pause();
        }
        if (numbers.length > 0) this.#markComplete(numbers);
      },
      [Symbol.dispose]: () => rows[Symbol.dispose](),
    };
  }

  #insertTable(table: TableOutline, indexed: boolean, rows: ChunkRows): number {
    const { number } = this.database.get<{ number: number }>(
      `INSERT INTO packs (name, size, indexed, complete) VALUES (?, ?, ?, 0)
       ON CONFLICT (name) DO UPDATE SET size = excluded.size, indexed = indexed OR excluded.indexed RETURNING number`,
      table.pack,
      table.size,
      Number(indexed),
    )!;
    this.database.run(
      "INSERT OR REPLACE INTO tables VALUES (?, ?, ?, ?)",
      number,
      table.runKeys.join(""),
      crc32(table.bytes),
      table.bytes,
    );
    if (this.#deferred && table.kind === "data") this.#deferred.push(table.pack);
    else addRows(rows, table, number);
    return number;
  }

  #catchUp(): void {
    if (!this.#deferred?.length) return;
    using rows = new ChunkRows(this.database, PLACE_BYTES);
    for (const name of this.#deferred) {
      const { number, bytes } = this.database.get<{ number: number; bytes: Bytes }>(
        "SELECT number, bytes FROM packs JOIN tables ON pack = number WHERE name = ?",
        name,
      )!;
      addRows(rows, outlineTable(bytes), number);
      release(bytes);
    }
    for (const batch of rows.take()) this.#insertChunks(rows, batch);
    this.#deferred = [];
  }

  #insertChunks({ source }: ChunkRows, batch: RowBatch): void {
    this.database.run(`INSERT OR REPLACE INTO chunks SELECT id, value, extra FROM ${source}`, ...batch);
  }

  #markComplete(numbers: readonly number[]): void {
    this.database.run(
      "UPDATE packs SET complete = 1 WHERE number IN (SELECT value FROM json_each(?))",
      JSON.stringify(numbers),
    );
  }

  /** The encoded table of a pack, unless it is missing or has gone bad on this disk. */
  encoded(pack: PackName): Bytes | undefined {
    const row = this.database.get<{ checksum: number; bytes: Bytes }>(
      "SELECT checksum, bytes FROM tables WHERE pack = (SELECT number FROM packs WHERE name = ? AND complete)",
      pack,
    );
    return row?.bytes instanceof Uint8Array && crc32(row.bytes) === row.checksum ? row.bytes : undefined;
  }

  packsHolding(id: ChunkId): { pack: number }[] {
    this.#catchUp();
    return this.database.all("SELECT pack FROM chunks WHERE id = unhex(?)", id);
  }

  /** The same for many chunks in one query. `at` is a chunk's place in `ids`. */
  packsHoldingEach(ids: readonly ChunkId[]): [at: number, pack: number][] {
    this.#catchUp();
    return JSON.parse(
      this.database.get<{ found: string }>(
        `SELECT json_group_array(json_array(key, pack)) AS found
         FROM json_each(?) AS wanted CROSS JOIN chunks ON chunks.id = unhex(wanted.value)`,
        JSON.stringify(ids),
      )!.found,
    );
  }

  copies(id: ChunkId, kind?: PackKind): CachedCopy[] {
    if (kind !== "meta") this.#catchUp();
    return this.database.all<{ pack: number; place: Bytes; runKeys: string }>(
      `SELECT pack, place, runKeys FROM chunks JOIN tables USING (pack)
       WHERE id = unhex(?) AND typeof(place) = 'blob' AND length(place) = ${PLACE_BYTES}`,
      id,
    ).map(({ pack, place, runKeys }) => readPlace(viewOf(place), pack, String(runKeys)));
  }

  unindexed(): PackName[] {
    return this.database.all<CachedPack>("SELECT name FROM packs WHERE NOT indexed").map((pack) => pack.name);
  }

  markIndexed(packs: readonly PackName[]): void {
    this.database.run(
      "UPDATE packs SET indexed = 1 WHERE name IN (SELECT value FROM json_each(?))",
      JSON.stringify(packs),
    );
  }

  /** Notes which packs have left the store or come back, and forgets those long gone. Gives the latter. */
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
      const mark = "UPDATE packs SET goneSince = ? WHERE number = ?";
      for (const { number } of fresh) this.database.run(mark, now, number);
      for (const { number } of returned) this.database.run(mark, null, number);
      for (const pack of expired) this.#forget(pack);
    });
    return expired.map((pack) => pack.name);
  }

  #forget({ name, number }: CachedPack): void {
    const bytes = this.encoded(name);
    for (const { id } of bytes ? outlineTable(bytes).frames.flatMap(chunksOf) : []) {
      this.database.run("DELETE FROM chunks WHERE id = unhex(?) AND pack = ?", id, number);
    }
    this.database.run("DELETE FROM tables WHERE pack = ?", number);
    this.database.run("DELETE FROM packs WHERE number = ?", number);
  }
}
