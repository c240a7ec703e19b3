// The trees of snapshots. A folder's content is a listing of its entries, and a large file's is a list of chunks.
// `TreeReader` finds and walks entries. The other files here build trees, compare them, and name their chunks.
import { type Bytes, MiB } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import { inBatches } from "../../base/sorting.ts";
import { childPath, compareNames, type RelativePath, ROOT, splitPath } from "../../files/names.ts";
import { decodeChunkList, type Piece } from "../../format/content.ts";
import { decodeEntry, type Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import { firstWholeLine, ListingParser, MAX_TREE_DEPTH } from "../../format/listing.ts";

/** Where listings and chunk lists come from. */
export interface MetadataSource {
  /** Returns the chunk, checked against its id. Fails with a `DamageError`. */
  read(id: ChunkId): Promise<Bytes>;
}

/** An entry where it stands in a snapshot. */
export interface Visit {
  path: RelativePath;
  entry: Entry;
  /** The entry's own mark, or that of a folder above it. */
  unreadableSince?: string;
}

export function rootVisit(root: Entry): Visit {
  return { path: ROOT, entry: root, unreadableSince: root.unreadableSince };
}

export function childVisit(parent: Visit, entry: Entry): Visit {
  const unreadableSince = entry.unreadableSince ?? parent.unreadableSince;
  return { path: childPath(parent.path, entry.name), entry, unreadableSince };
}

/** In place of a stored listing. */
type MadeUpListing = NonNullable<Entry["content"]> & { only?: Entry };

/** Returns a folder that is in no snapshot and holds just this entry. It can be read and compared, but not stored. */
export function folderHolding(only: Entry): Entry {
  const { mode, uid, gid, mtime } = only;
  const content: MadeUpListing = { id: "made up" as ChunkId, depth: 0, only };
  return { name: "", kind: "directory", mode, uid, gid, mtime, size: 1, content };
}

export function isMadeUp({ content }: Entry): boolean {
  return content !== undefined && "only" in content;
}

/** Entries with the same key have the same bytes, or the same listing. */
export function contentKey({ content }: Entry): string {
  return `${content?.id} ${content?.depth}`;
}

export function checkDepth(depth: number): void {
  if (depth > MAX_TREE_DEPTH) throw new DamageError(`Folders nest over ${MAX_TREE_DEPTH} deep.`);
}

/** Steps through one listing in order. */
export class ListingCursor {
  #batch: Entry[] = [];
  #at = 0;

  constructor(private readonly batches: AsyncIterator<Entry[]>) {}

  /** The next entry, without passing it. Undefined at the end. */
  async peek(): Promise<Entry | undefined> {
    while (this.#at === this.#batch.length) {
      const { done, value } = await this.batches.next();
      if (done) return undefined;
      [this.#batch, this.#at] = [value, 0];
    }
    return this.#batch[this.#at];
  }

  /** As `peek`, without the wait. Undefined if the entry has yet to be read. */
  peekReady(): Entry | undefined {
    return this.#batch.at(this.#at);
  }

  /** Passes the entry that `peek` gave. */
  skip(): void {
    this.#at++;
  }

  /** Passes all entries before `name`, and gives the one of that name. */
  async seek(name: string): Promise<Entry | undefined> {
    for (let entry; (entry = await this.peek()); this.skip()) {
      const order = compareNames(entry.name, name);
      if (order >= 0) return order === 0 ? entry : undefined;
    }
    return undefined;
  }
}

interface WalkOptions {
  /** Whether to go into a directory, which is visited either way. */
  enter?(directory: Visit): boolean;
  /** Told of a listing that cannot be read to its end; the walk then goes on. Without it, the walk fails. */
  onDamage?(directory: Visit, error: DamageError): void;
}

/** An entry that `walkDistinct` has met, and the first of the roots that leads to it. */
export interface DistinctVisit extends Pick<Visit, "path" | "entry"> {
  root: Entry;
}

interface DistinctWalk {
  /** Returns whether a listing's `contentKey` is new, as the `add` of a `DiskSet` does. */
  isNew(key: string): boolean;
  /** Told of a listing that cannot be read to its end. The walk then goes on. */
  onDamage?(directory: DistinctVisit, error: DamageError): void;
}

const VISITS_PER_BATCH = 512;
/** Each keeps a frame of its own run open. */
const ROOTS_AT_ONCE = 6;
/** What the versions of one folder may hold in memory: decoded lines, and entries that wait for their turn. */
const SHARED_LINE_BYTES = 2 * MiB;
const MOST_WAITING = 8192;

interface DecodedLine {
  line: string;
  entry: Entry;
}

/**
 * Decodes versions of a listing that take turns, whole or chunk by chunk. A line that the turn before had too gives
 * the very same entry.
 */
export class SharedLines {
  #turn?: typeof decodeEntry;
  #earlier: DecodedLine[] = [];
  #current: DecodedLine[] = [];
  #at = 0;
  #bytes = 0;
  readonly #repeated = new Set<Entry>();

  /** Returns the `decodeEntry` for one version. */
  decoder(): typeof decodeEntry {
    const decode = (line: string): Entry => {
      if (this.#turn !== decode) this.#startTurn(decode, this.#current);
      return this.#decode(line);
    };
    return decode;
  }

  isRepeated(entry: Entry): boolean {
    return this.#repeated.has(entry);
  }

  clear(): void {
    this.#startTurn(undefined, []);
  }

  #startTurn(turn: typeof decodeEntry | undefined, earlier: DecodedLine[]): void {
    [this.#turn, this.#earlier, this.#current, this.#at, this.#bytes] = [turn, earlier, [], 0, 0];
    this.#repeated.clear();
  }

  #decode(line: string): Entry {
    const earlier = this.#earlier;
    let decoded = earlier.at(this.#at);
    if (decoded?.line === line) {
      this.#repeated.add(decoded.entry);
      this.#at++;
    } else {
      const { name } = (decoded = { line, entry: decodeEntry(line) }).entry;
      while (this.#at < earlier.length && compareNames(earlier[this.#at].entry.name, name) <= 0) this.#at++;
    }
    if ((this.#bytes += line.length) <= SHARED_LINE_BYTES) this.#current.push(decoded);
    return decoded.entry;
  }
}

/** Reads snapshots' trees. What is missing or malformed fails with a `DamageError`. */
export class TreeReader {
  constructor(private readonly metadata: MetadataSource) {}

  /** The chunks and holes of an entry's content, in order. `onList` hears of each chunk list on the way. */
  async *pieces(
    { content, size }: Pick<Entry, "content" | "size">,
    onList?: (id: ChunkId) => void,
  ): AsyncGenerator<Piece[]> {
    if (!content) return;
    if (content.depth === 0) return yield [{ id: content.id, length: size }];
    onList?.(content.id);
    const list = decodeChunkList(await this.metadata.read(content.id), size);
    if (content.depth === 1) return yield list;
    for (const { id, length } of list) {
      if (id) yield* this.pieces({ content: { id, depth: content.depth - 1 }, size: length }, onList);
      else yield [{ length }];
    }
  }

  /** A directory's entries, sorted by the bytes of their names. With `from`, most of those before it are skipped. */
  async *listing(directory: Entry, from?: string, decode = decodeEntry): AsyncGenerator<Entry[]> {
    const { only }: Partial<MadeUpListing> = directory.content ?? {};
    if (only) return yield [only];
    let parser = new ListingParser(decode);
    let left = directory.size;
    for await (const pieces of this.pieces(directory)) {
      const first = from === undefined ? undefined : await this.#lastLineUpTo(from, pieces);
      if (first) parser = new ListingParser(decode);
      for (const [at, { id, length }] of pieces.entries()) {
        left -= length;
        if (first && at < first.piece) continue;
        const chunk = id && await this.metadata.read(id);
        if (chunk?.length !== length) {
          throw new DamageError("A list of files has a hole or the wrong length.");
        }
        yield parser.parse(at === first?.piece ? chunk.subarray(first.start) : chunk, left === 0);
      }
    }
  }

  /** Searches by halves for the last chunk whose first whole line is not past `name`. Undefined for the first. */
  async #lastLineUpTo(name: string, pieces: Piece[]): Promise<{ piece: number; start: number } | undefined> {
    let found;
    for (let [low, high] = [1, pieces.length]; low < high;) {
      const piece = (low + high) >> 1;
      const { id } = pieces[piece];
      // Damage that lies past the name must not keep it from being found.
      const line = id && await this.metadata.read(id).then(firstWholeLine)
        .catch((error) => error instanceof DamageError ? undefined : Promise.reject(error));
      if (line && compareNames(line.name, name) <= 0) {
        [found, low] = [{ piece, start: line.start }, piece + 1];
      } else high = piece;
    }
    return found;
  }

  cursor(directory: Entry, decode = decodeEntry): ListingCursor {
    return new ListingCursor(this.listing(directory, undefined, decode));
  }

  async find(root: Entry, path: RelativePath): Promise<Visit | undefined> {
    let visit = rootVisit(root);
    for (const name of splitPath(path)) {
      const entry = visit.entry.kind === "directory" &&
        await new ListingCursor(this.listing(visit.entry, name)).seek(name);
      if (!entry) return undefined;
      visit = childVisit(visit, entry);
    }
    return visit;
  }

  /** `start` and all below it, each directory before its entries. */
  async *walk(start: Visit, { enter, onDamage }: WalkOptions = {}): AsyncGenerator<Visit[]> {
    const open: { directory: Visit; cursor: ListingCursor }[] = [];
    let batch: Visit[] = [];
    const visit = (next: Visit): void => {
      batch.push(next);
      if (next.entry.kind !== "directory" || enter?.(next) === false) return;
      checkDepth(open.push({ directory: next, cursor: this.cursor(next.entry) }) - 1);
    };
    visit(start);
    for (let top; (top = open.at(-1));) {
      let entry: Entry | undefined;
      try {
        entry = top.cursor.peekReady() ?? await top.cursor.peek();
      } catch (error) {
        if (!onDamage || !(error instanceof DamageError)) throw error;
        onDamage(top.directory, error);
      }
      if (entry) {
        top.cursor.skip();
        visit(childVisit(top.directory, entry));
      } else open.pop();
      if (batch.length < VISITS_PER_BATCH) continue;
      yield batch;
      batch = [];
    }
    if (batch.length > 0) yield batch;
  }

  /**
   * Yields the roots and the entries below them, in no fixed order, and reads each distinct listing once. The
   * versions of a folder are read together, so an entry that they share is mostly decoded and yielded only once.
   */
  async *walkDistinct(roots: readonly Entry[], walk: DistinctWalk): AsyncGenerator<DistinctVisit[]> {
    for (const together of inBatches(roots, ROOTS_AT_ONCE)) {
      const batch = together.map((root): DistinctVisit => ({ path: ROOT, entry: root, root }));
      const open = [{ reading: this.#readVersions([...batch], walk, batch), below: [] as DistinctVisit[][] }];
      for (let top; (top = open.at(-1));) {
        const versions = top.below.pop();
        if (versions) {
          checkDepth(open.push({ reading: this.#readVersions(versions, walk, batch), below: [] }) - 1);
        } else {
          const { done, value } = await top.reading.next();
          if (done) open.pop();
          else top.below = value.reverse();
        }
        if (batch.length >= VISITS_PER_BATCH) yield batch.splice(0);
      }
      if (batch.length > 0) yield batch;
    }
  }

  /** Adds the entries of one folder's versions to `batch`. Whenever it stops, it yields subfolders to go into. */
  async *#readVersions(
    versions: readonly DistinctVisit[],
    { isNew, onDamage }: DistinctWalk,
    batch: DistinctVisit[],
  ): AsyncGenerator<DistinctVisit[][]> {
    const unread = versions.filter(({ entry }) => entry.content && isNew(contentKey(entry)));
    const lines = unread.length > 1 ? new SharedLines() : undefined;
    const below = new Map<string, DistinctVisit[]>();
    for (const folder of unread) {
      const { path, root } = folder;
      try {
        for await (const entries of this.listing(folder.entry, undefined, lines?.decoder())) {
          for (const entry of entries) {
            if (lines?.isRepeated(entry)) continue;
            const visit = { path: childPath(path, entry.name), entry, root };
            batch.push(visit);
            if (entry.kind === "directory") below.getOrInsert(entry.name, []).push(visit);
          }
          if (batch.length < MOST_WAITING) continue;
          yield [...below.values()];
          below.clear();
        }
      } catch (error) {
        if (!(error instanceof DamageError)) throw error;
        // Some of its lines were decoded but never yielded, so they must not count as repeated.
        lines?.clear();
        onDamage?.(folder, error);
      }
    }
    lines?.clear();
    if (below.size > 0) yield [...below.values()];
  }
}

export type Finder = (path: RelativePath) => Promise<Entry | undefined>;

/** Finds entries of a snapshot, with any mark of a folder above. Asked in walk order, it reads no listing twice. */
export function finderIn(trees: TreeReader, root: Entry): Finder {
  const open: { folder: Entry; cursor: ListingCursor }[] = [];
  return async (path) => {
    let entry: Entry | undefined = root;
    let since = entry.unreadableSince;
    for (const [depth, name] of splitPath(path).entries()) {
      if (entry?.kind !== "directory") return undefined;
      if (open[depth]?.folder !== entry) {
        open[depth] = { folder: entry, cursor: trees.cursor(entry) };
      }
      entry = await open[depth].cursor.seek(name);
      since = entry?.unreadableSince ?? since;
    }
    return entry && { ...entry, unreadableSince: since };
  };
}
