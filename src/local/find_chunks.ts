// Searches a folder for chunks that a repository needs. A file that cannot be read costs only that file.
import type { Bytes } from "../base/buffers.ts";
import { pauser } from "../base/concurrency.ts";
import { DamageError } from "../base/errors.ts";
import type { DiskMap, Scratch } from "../base/scratch.ts";
import type { Database } from "../base/sqlite.ts";
import { dataRun, MAX_NAMES } from "../files/file_operations.ts";
import {
  FileError,
  type FileStat,
  isFileError,
  type ReadableFile,
  unlessFileError,
} from "../files/file_system.ts";
import { childPath, localPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { ChunkRef } from "../format/bundle.ts";
import { cutChunks, MIN_CHUNK_BYTES } from "../format/chunker.ts";
import { MAX_FRAME_BYTES } from "../format/frame.ts";
import type { ChunkId } from "../format/ids.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { View } from "../repository/repository.ts";
import type { Visit } from "../repository/tree/tree_reader.ts";
import { OwnFolders } from "./own_folders.ts";

export interface LocalSearch {
  /** Absolute. */
  folder: string;
  /** What is found is struck off. */
  wanted: WantedChunks;
  /** Their paths are tried first, which spares reading the whole folder where files have not moved. */
  snapshots: readonly Snapshot[];
  signal?: AbortSignal;
  onUnreadable?: OnUnreadable;
}

export interface LocalChunk {
  id: ChunkId;
  /** The bytes last only until the next chunk is asked for. */
  bytes: Bytes;
  /** Whether it is a whole file, and so belongs in a bundle. */
  small: boolean;
  /** Where it was found. */
  path: string;
  offset: number;
}

/** Bytes that may be a chunk. All of a search are read into one buffer. */
type Candidate = Omit<LocalChunk, "id">;

function* cut(
  file: ReadableFile,
  buffer: Bytes,
  gear: Int32Array,
  start: number,
  end: number,
): Generator<Omit<Candidate, "path">> {
  while (start < end) {
    const asked = Math.min(end - start, buffer.length);
    const bytes = readAt(file, start, buffer.subarray(0, asked));
    if (bytes.length < asked) end = start + bytes.length;
    let at = 0;
    for (const length of cutChunks(gear, bytes, start + bytes.length === end)) {
      yield { offset: start + at, bytes: bytes.subarray(at, at += length), small: false };
    }
    start += at;
  }
}

/** The size under which a file is one chunk is an option of each run, so a small file is tried both ways. */
function* everyReading(
  path: string,
  buffer: Bytes,
  gear: Int32Array,
  wanted: WantedChunks,
): Generator<Candidate> {
  using file = openRegular(path);
  if (!file) return;
  const stat = file.stat();
  const { size } = stat;
  if (wanted.hasLength(size)) {
    yield { bytes: readAt(file, 0, buffer.subarray(0, size)), small: true, path, offset: 0 };
  }
  for (let start, end = 0; end < size;) {
    ({ start, end } = dataRun(file, stat, end, size));
    for (const candidate of cut(file, buffer, gear, start, end)) yield { ...candidate, path };
  }
}

async function* atStoredOffsets(
  { trees }: View,
  { folder, wanted }: LocalSearch,
  { path, entry }: Visit,
  buffer: Bytes,
): AsyncGenerator<Candidate> {
  let offset = 0;
  for await (const pieces of trees.pieces(entry)) {
    for (const { id, length } of pieces) {
      if (id && wanted.has(id)) {
        using file = openRegular(localPath(folder, path));
        if (!file) return;
        const bytes = readAt(file, offset, buffer.subarray(0, length));
        yield { bytes, small: length === entry.size, path: localPath(folder, path), offset };
      }
      offset += length;
    }
  }
}

/** For each file worth a look, the bytes in it that may be a wanted chunk. */
async function* filesToTry(
  repository: View,
  search: LocalSearch,
): AsyncGenerator<Iterable<Candidate> | AsyncIterable<Candidate>> {
  const { folder, wanted, snapshots, onUnreadable } = search;
  using scratch = repository.local.newScratch();
  const seen = scratch.set();
  // The system gives it memory only as far as it is used.
  const buffer = new Uint8Array(MAX_FRAME_BYTES);
  const roots = snapshots.toSorted((a, b) => b.time.localeCompare(a.time)).map(({ root }) => root);
  for await (const visits of repository.trees.walkDistinct(roots, { isNew: (key) => seen.add(key) })) {
    for (const visit of visits) {
      const { kind, content } = visit.entry;
      if (kind !== "file" || !content || (content.depth === 0 && !wanted.has(content.id))) continue;
      yield atStoredOffsets(repository, search, visit, buffer);
    }
  }
  const gear = repository.keys.gearTable();
  for (const { path, stat: { size, allocated } } of filesBelow(repository, folder, onUnreadable)) {
    const isOneChunk = size <= MIN_CHUNK_BYTES && allocated >= size;
    yield isOneChunk && !wanted.hasLength(size) ? [] : everyReading(path, buffer, gear, wanted);
  }
}

/** Finds wanted data chunks, by their ids, in the files of a folder, whatever those are called now. */
export async function* findLocalChunks(
  repository: View,
  search: LocalSearch,
): AsyncGenerator<LocalChunk> {
  const { wanted, signal, onUnreadable } = search;
  if (wanted.size === 0) return;
  const pause = pauser(signal);
  for await (const candidates of filesToTry(repository, search)) {
    try {
      for await (const { bytes, ...place } of candidates) {
        const id = wanted.hasLength(bytes.length) && repository.keys.chunkId("data", bytes);
        if (id && wanted.take(id)) yield { id, bytes, ...place };
        if (wanted.size === 0) return;
        await pause();
      }
    } catch (error) {
      if (isFileError(error)) onUnreadable?.(error);
      // Without its chunk list a file gives no hint, and is cut like any other.
      else if (!(error instanceof DamageError)) throw error;
    }
    await pause();
  }
}

/** The chunks that a search has yet to find. */
export class WantedChunks {
  #size = 0;
  readonly #database: Database;

  constructor(scratch: Scratch) {
    this.#database = scratch.sql(`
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

  /** Strikes the chunk off, and returns whether it was wanted. */
  take(id: ChunkId): boolean {
    const taken = this.#database.run("DELETE FROM wanted WHERE id = unhex(?)", id);
    this.#size -= taken;
    return taken > 0;
  }
}

/** The places of chunks in a folder's files, for a job that reads them in an order of its own. */
export class LocalChunks implements Disposable {
  readonly #scratch: Scratch;
  readonly #places: DiskMap<[path: string, offset: number, length: number]>;

  private constructor(private readonly view: View, private readonly onUnreadable?: OnUnreadable) {
    this.#scratch = view.local.newScratch();
    this.#places = this.#scratch.map();
  }

  static async find(
    view: View,
    chunks: Iterable<ChunkRef>,
    search: Omit<LocalSearch, "wanted">,
  ): Promise<LocalChunks> {
    const found = new LocalChunks(view, search.onUnreadable);
    const wanted = new WantedChunks(found.#scratch);
    for (const { id, length } of chunks) wanted.add(id, length);
    for await (const { id, bytes, path, offset } of findLocalChunks(view, { ...search, wanted })) {
      found.#places.add(id, [path, offset, bytes.length]);
    }
    return found;
  }

  has(id: ChunkId): boolean {
    return this.#places.has(id);
  }

  /** Returns the chunk in a buffer of its own, or undefined if its file has changed since. */
  read(id: ChunkId): Bytes | undefined {
    const place = this.#places.get(id);
    const bytes = place && orSkip(() => {
      using file = openRegular(place[0]);
      return file && readAt(file, place[1], new Uint8Array(place[2]));
    }, this.onUnreadable);
    return bytes && this.view.keys.chunkId("data", bytes) === id ? bytes : undefined;
  }

  [Symbol.dispose](): void {
    this.#scratch[Symbol.dispose]();
  }
}

export type OnUnreadable = (error: FileError) => void;

/** Undefined if the work fails on a file. One that is simply not there is no news. */
function orSkip<Result>(work: () => Result, onUnreadable?: OnUnreadable): Result | undefined {
  return unlessFileError(work, (error) => {
    if (!isFileError(error, "ENOENT", "ENOTDIR")) onUnreadable?.(error);
  });
}

/** Every regular file below `folder`. Symlinks are not followed, and placeholders are left out. */
function* filesBelow(
  repository: View,
  folder: string,
  onUnreadable?: OnUnreadable,
): Generator<{ path: string; stat: FileStat }> {
  const files = openFileSystem();
  const own = new OwnFolders(repository);
  const waiting: RelativePath[] = [ROOT];
  for (let directory; (directory = waiting.pop()) !== undefined;) {
    const here = localPath(folder, directory);
    for (const name of orSkip(() => files.names(here, MAX_NAMES), onUnreadable) ?? []) {
      const path = `${here}/${name}`;
      const stat = orSkip(() => files.stat(path), onUnreadable);
      if (stat?.kind === "directory" && !own.nameOf(path, stat)) waiting.push(childPath(directory, name));
      else if (stat?.kind === "file" && !stat.placeholder) yield { path, stat };
    }
  }
}

/** Undefined where there is no regular file. */
function openRegular(path: string): (ReadableFile & Disposable) | undefined {
  const files = openFileSystem();
  const stat = files.find(path);
  if (stat?.kind !== "file") return undefined;
  if (stat.placeholder) throw new FileError("ENODATA", "Its content is only in the cloud", "read", path);
  const file = files.open(path);
  return Object.assign(file, { [Symbol.dispose]: () => file.close() });
}

/** Returns the part of `into` that was filled, which is short where the file ends sooner. */
function readAt(file: ReadableFile, offset: number, into: Bytes): Bytes {
  return into.subarray(0, file.read(into, offset));
}
