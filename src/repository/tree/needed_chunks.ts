// The chunks that trees need: all of them as a set on disk, or only whether each has a good copy.
import { release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import { DamageError } from "../../base/errors.ts";
import type { Database } from "../../base/sqlite.ts";
import { placeChunks } from "../../format/bundle.ts";
import type { Content, Piece } from "../../format/content.ts";
import type { Entry } from "../../format/entry.ts";
import { CHUNK_ID_BYTES, type ChunkId, type PackKind } from "../../format/ids.ts";
import type { TableView } from "../../format/table_of_contents.ts";
import { ChunkRows } from "../index/chunk_rows.ts";
import type { View } from "../repository.ts";
import { type DistinctVisit, rootVisit, type TreeReader } from "./tree_reader.ts";

// `need` is the length times 4, plus META and PENDING. Only within `assign` is it ever null.
const SCHEMA = "CREATE TABLE needed (id BLOB PRIMARY KEY, need INTEGER, holder INTEGER) WITHOUT ROWID";

const META = 2, PENDING = 1;
/** Versions of a folder name the same chunks again and again, which must not fill the disk. */
const MAX_APPENDED = 16_000_000;
const ROWS_PER_QUERY = 30_000;

interface NeededChunk {
  id: ChunkId;
  kind: PackKind;
  /** 0 for a chunk list, whose length nothing records. */
  length: number;
  /** Whether only pending snapshots need it. */
  pending: boolean;
}

/** Cuts all possible ids into about that many ranges, and at most 256. Each includes both of its ends. */
function* idRanges(count: number): Generator<[Uint8Array, Uint8Array]> {
  const step = Math.ceil(256 / (count + 1));
  const highest = new Uint8Array(CHUNK_ID_BYTES).fill(255);
  for (let first = 0; first < 256; first += step) {
    yield [Uint8Array.of(first), highest.with(0, Math.min(first + step - 1, 255))];
  }
}

const OPENED_SCHEMA = "CREATE TABLE opened (key TEXT PRIMARY KEY, pending INTEGER) WITHOUT ROWID";

/** A listing or chunk list that cannot be read, so that what lies below it is unknown. */
export interface Gap extends DistinctVisit {
  /** The chunk list that failed, or else the listing's content id. */
  id: ChunkId;
  error: DamageError;
}

interface Marking {
  /** Whether the trees are those of pending snapshots. */
  pending: boolean;
  /** May hear of a chunk many times. `length` is 0 for a chunk list. */
  onChunk(id: ChunkId, kind: PackKind, length: number): void;
  onGap(gap: Gap): void;
  /** Awaited after each batch of entries and each chunk list. */
  pause(): Promise<void>;
}

function packKindOf({ kind }: Entry): PackKind {
  return kind === "directory" ? "meta" : "data";
}

/** Names the chunks of trees. Over all of them, each distinct listing and chunk list is read once. */
class TreeMarker {
  /** It keeps a table of its own in `database`. */
  constructor(private readonly database: Database, private readonly trees: TreeReader) {
    database.exec(OPENED_SCHEMA);
  }

  async mark(roots: readonly Entry[], marking: Marking): Promise<void> {
    const { pending, onChunk, onGap, pause } = marking;
    const walk = this.trees.walkDistinct(roots, {
      isNew: (key) => this.#open(key, pending),
      onDamage: (folder, error) => onGap({ ...folder, id: folder.entry.content!.id, error }),
    });
    for await (const visits of walk) {
      for (const visit of visits) {
        const { content, size } = visit.entry;
        if (content?.depth) await this.#markList(visit, content, size, marking);
        else if (content) onChunk(content.id, packKindOf(visit.entry), size);
      }
      await pause();
    }
  }

  /** Forgets what has been read. */
  reopen(): void {
    this.database.exec("DELETE FROM opened");
  }

  /** Whether it is yet to be read. What only pending snapshots led to is read again for a real one. */
  #open(key: string, pending: boolean): boolean {
    const sql = `INSERT INTO opened VALUES (?, ?)
      ON CONFLICT DO UPDATE SET pending = 0 WHERE pending > excluded.pending`;
    return this.database.run(sql, key, Number(pending)) > 0;
  }

  async #markList(
    visit: DistinctVisit,
    { id, depth }: Content,
    size: number,
    marking: Marking,
  ): Promise<void> {
    const { entry } = visit;
    const { pending, onChunk, onGap, pause } = marking;
    if (!this.#open(`${id} ${entry.kind} ${depth} ${size}`, pending)) return;
    onChunk(id, "meta", 0);
    let pieces: Piece[];
    try {
      // One level at a time, so that the lists which versions of a large file share are passed over.
      pieces = (await Array.fromAsync(this.trees.pieces({ content: { id, depth: 1 }, size }))).flat();
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      return onGap({ ...visit, id, error });
    }
    for (const piece of pieces) {
      if (!piece.id) continue;
      if (depth > 1) await this.#markList(visit, { id: piece.id, depth: depth - 1 }, piece.length, marking);
      else onChunk(piece.id, packKindOf(entry), piece.length);
    }
    await pause();
  }
}

/** The chunks that some trees need, and for each a holder: a number that the caller gives to a pack. */
export class NeededChunks implements Disposable {
  readonly #database: Database;
  readonly #marker: TreeMarker;
  readonly #pause: () => Promise<void>;
  readonly #appended: ChunkRows;
  readonly #offered: ChunkRows;
  #lastOffered = 0;

  constructor({ local, trees }: Pick<View, "local" | "trees">, signal?: AbortSignal) {
    this.#database = local.newScratch().sql(SCHEMA);
    this.#marker = new TreeMarker(this.#database, trees);
    this.#appended = new ChunkRows(this.#database);
    this.#offered = new ChunkRows(this.#database);
    this.#pause = pauser(signal);
  }

  /** Adds trees, going on past damage. `onGap` hears of each gap once. Many in one call are faster. */
  mark(roots: readonly Entry[], onGap: (gap: Gap) => void, pending = false): Promise<void> {
    return this.#marker.mark(roots, {
      pending,
      onGap,
      onChunk: (id, kind, length) => this.#add(id, kind, length, pending),
      pause: async () => {
        if (this.#appended.size > MAX_APPENDED) await this.#sortInWithPauses();
        await this.#pause();
      },
    });
  }

  /** Has `mark` read every listing and chunk list again, as when a gap may have closed. */
  reopen(): void {
    this.#marker.reopen();
  }

  remove(ids: Iterable<ChunkId>): void {
    for (const id of ids) this.#sorted.run("DELETE FROM needed WHERE id = unhex(?)", id);
  }

  /** In the order of their ids. */
  [Symbol.iterator](): Generator<NeededChunk> {
    return this.#chunks("");
  }

  /**
   * Offers a pack as the holder of its chunks, under a number from 1. That takes effect with `assign`. Returns how
   * many chunks it has. The table cannot be used afterwards.
   */
  offer(table: TableView | undefined, holder: number): number {
    const before = this.#offered.size;
    this.#lastOffered = Math.max(this.#lastOffered, holder);
    for (const frame of table?.frames ?? []) {
      placeChunks(frame, (idStart) => this.#offered.addFrom(frame.refs, idStart, holder));
    }
    if (table) release(table.bytes);
    return this.#offered.size - before;
  }

  /** Gives each needed chunk the lowest holder that offered it. Returns how many chunks each holder has. */
  async assign(): Promise<Uint32Array> {
    await this.#sortInWithPauses();
    const stretches = idRanges(this.#offered.size / ROWS_PER_QUERY);
    for (const batch of this.#offered.take()) {
      this.#database.run(
        `INSERT INTO needed SELECT id, NULL, value FROM ${this.#offered.source} WHERE true
         ON CONFLICT DO UPDATE SET holder = excluded.holder WHERE holder NOT BETWEEN 1 AND excluded.holder`,
        ...batch,
      );
      await this.#pause();
    }
    const counts = new Uint32Array(this.#lastOffered + 1);
    for (const range of stretches) {
      this.#database.run("DELETE FROM needed WHERE id BETWEEN ? AND ? AND need IS NULL", ...range);
      const { holders } = this.#database.get<{ holders: string }>(
        "SELECT json_group_array(holder) AS holders FROM needed WHERE id BETWEEN ? AND ?",
        ...range,
      )!;
      for (const holder of JSON.parse(holders)) counts[holder]++;
      await this.#pause();
    }
    return counts;
  }

  /** Gives the needed ones among the chunks another holder. */
  handOver(ids: readonly ChunkId[], holder: number): void {
    const sql = "UPDATE needed SET holder = ? WHERE id IN (SELECT unhex(value) FROM json_each(?))";
    this.#sorted.run(sql, holder, JSON.stringify(ids));
  }

  /** The needed ones among the chunks, each with its holder, or 0. */
  holders(ids: readonly ChunkId[]): Map<ChunkId, number> {
    // In order, they read each page once. One JSON text is several times as fast as rows.
    ids = ids.toSorted();
    const { found } = this.#sorted.get<{ found: string }>(
      `SELECT json_group_array(json_array(key, holder)) AS found
       FROM json_each(?) AS wanted CROSS JOIN needed ON needed.id = unhex(wanted.value)`,
      JSON.stringify(ids),
    )!;
    const holders = new Map<ChunkId, number>();
    for (const [at, holder] of JSON.parse(found)) holders.set(ids[at], holder);
    return holders;
  }

  /** The needed chunks that have no holder, or one above `lastHolder`. */
  unclaimed(lastHolder = Number.MAX_SAFE_INTEGER): Generator<NeededChunk> {
    return this.#chunks("WHERE holder NOT BETWEEN 1 AND ?", lastHolder);
  }

  [Symbol.dispose](): void {
    this.#database.close();
  }

  get #sorted(): Database {
    if (this.#appended.size > 0) Array.from(this.#sortIn());
    return this.#database;
  }

  async #sortInWithPauses(): Promise<void> {
    for (const _ of this.#sortIn()) await this.#pause();
  }

  /** Takes a step for each batch. */
  *#sortIn(): Generator<void> {
    for (const batch of this.#appended.take()) {
      this.#database.run(
        `INSERT INTO needed SELECT id, value, 0 FROM ${this.#appended.source} WHERE true
         ON CONFLICT DO UPDATE SET need = need - ${PENDING} WHERE need & ${PENDING} > excluded.need & ${PENDING}`,
        ...batch,
      );
      yield;
    }
  }

  *#chunks(condition: string, ...values: number[]): Generator<NeededChunk> {
    const query = `SELECT lower(hex(id)) AS id, need FROM needed ${condition}`;
    for (const { id, need } of this.#sorted.iterate<{ id: ChunkId; need: number }>(query, ...values)) {
      yield {
        id,
        kind: need & META ? "meta" : "data",
        length: Math.floor(need / 4),
        pending: !!(need & PENDING),
      };
    }
  }

  #add(id: ChunkId, kind: PackKind, length: number, pending: boolean): void {
    // No chunk is longer than a frame, whatever a listing says.
    const need = Math.min(length, 2 ** 32) * 4 + (kind === "meta" ? META : 0) + (pending ? PENDING : 0);
    this.#appended.add(id, need);
  }
}

/** Whether every chunk of a file, or of one directory's listing, has a good copy. */
export async function contentIsStored(
  { index, trees }: View,
  entry: Pick<Entry, "content" | "size">,
): Promise<boolean> {
  if (!entry.content) return true;
  if (!index.hasGoodCopy(entry.content.id)) return false;
  if (entry.content.depth === 0) return true;
  let listsAreGood = true;
  try {
    for await (const pieces of trees.pieces(entry, (id) => listsAreGood &&= index.hasGoodCopy(id))) {
      if (!pieces.every(({ id }) => !id || index.hasGoodCopy(id))) return false;
    }
  } catch (error) {
    if (error instanceof DamageError) return false;
    throw error;
  }
  return listsAreGood;
}

/** Whether every chunk below a root has a good copy, apart from entries that are marked as lost. */
export async function treeIsStored(view: View, root: Entry): Promise<boolean> {
  let readable = true;
  for await (const visits of view.trees.walk(rootVisit(root), { onDamage: () => readable = false })) {
    const entries = visits.map(({ entry }) => entry).filter(({ content, lost }) => content && !lost);
    if (view.index.haveGoodCopies(entries.map(({ content }) => content!.id)).includes(false)) return false;
    for (const entry of entries) {
      if (entry.content!.depth > 0 && !await contentIsStored(view, entry)) return false;
    }
  }
  return readable;
}

/** Whether every chunk of many trees has a good copy, or else is `excused`. What the trees share is read once. */
export async function treesAreStored(
  { index, local, trees }: View,
  roots: readonly Entry[],
  excused: (id: ChunkId) => boolean,
  signal?: AbortSignal,
): Promise<boolean> {
  using scratch = local.newScratch();
  const [unchecked, pause] = [[] as ChunkId[], pauser(signal)];
  let isWhole = true;
  await new TreeMarker(scratch.sql(""), trees).mark(roots, {
    pending: false,
    onChunk: (id) => unchecked.push(id),
    onGap: ({ id }) => isWhole &&= excused(id),
    pause(): Promise<void> {
      // In the order of a walk, neighbours share a slice of the index.
      const ids = unchecked.splice(0);
      isWhole &&= index.haveGoodCopies(ids).every((isGood, at) => isGood || excused(ids[at]));
      return pause();
    },
  });
  return isWhole;
}
