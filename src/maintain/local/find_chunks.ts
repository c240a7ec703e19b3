import { DamageError } from "../../base/errors.ts";
import { dataRun } from "../../files/data_runs.ts";
import { isFileError, type ReadableFile } from "../../files/file_system.ts";
import { localPath } from "../../files/names.ts";
import { cutChunks, MAX_CHUNK_BYTES, MIN_CHUNK_BYTES } from "../../format/chunker.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import { rootVisit, type Visit } from "../../repository/tree_reader.ts";
import { type Bytes, release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import { filesBelow, type OnUnreadable, openRegular, readAt } from "./files.ts";
import type { WantedChunks } from "./wanted_chunks.ts";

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
  /** In a buffer of its own. */
  bytes: Bytes;
  /** Whether it is a whole file, and so belongs in a bundle. */
  small: boolean;
}

/** Bytes that may be a chunk. They hold good only until the next are asked for. */
type Candidate = Omit<LocalChunk, "id">;

function* cut(file: ReadableFile, gear: Int32Array, start: number, end: number): Generator<Candidate> {
  while (start < end) {
    const asked = Math.min(end - start, 4 * MAX_CHUNK_BYTES);
    const bytes = readAt(file, start, asked);
    if (bytes.length < asked) end = start + bytes.length;
    let at = 0;
    for (const length of cutChunks(gear, bytes, start + bytes.length === end)) {
      yield { bytes: bytes.subarray(at, at += length), small: false };
    }
    release(bytes);
    start += at;
  }
}

/** The size under which a file is one chunk is an option of each run, so a small file is tried both ways. */
function* everyReading(path: string, gear: Int32Array, wanted: WantedChunks): Generator<Candidate> {
  using file = openRegular(path);
  if (!file) return;
  const stat = file.stat();
  const { size } = stat;
  if (wanted.hasLength(size)) yield { bytes: readAt(file, 0, size), small: true };
  for (let start, end = 0; end < size;) {
    ({ start, end } = dataRun(file, stat, end, size));
    yield* cut(file, gear, start, end);
  }
}

async function* atStoredOffsets(
  { trees }: Repository,
  { folder, wanted }: LocalSearch,
  { path, entry }: Visit,
): AsyncGenerator<Candidate> {
  let offset = 0;
  for await (const pieces of trees.pieces(entry)) {
    for (const { id, length } of pieces) {
      if (id && wanted.has(id)) {
        using file = openRegular(localPath(folder, path));
        if (!file) return;
        const bytes = readAt(file, offset, length);
        yield { bytes, small: length === entry.size };
        release(bytes);
      }
      offset += length;
    }
  }
}

/** For each file worth a look, the bytes in it that may be a wanted chunk. */
async function* filesToTry(
  repository: Repository,
  search: LocalSearch,
): AsyncGenerator<Iterable<Candidate> | AsyncIterable<Candidate>> {
  const { folder, wanted, snapshots, onUnreadable } = search;
  const seen = repository.local.scratch("CREATE TABLE seen (id BLOB PRIMARY KEY) WITHOUT ROWID");
  const enter = ({ entry: { content } }: Visit): boolean =>
    content !== undefined && seen.run("INSERT OR IGNORE INTO seen VALUES (unhex(?))", content.id) > 0;
  for (const { root } of snapshots.toSorted((a, b) => b.time.localeCompare(a.time))) {
    for await (const visits of repository.trees.walk(rootVisit(root), { enter, onDamage: () => {} })) {
      for (const visit of visits) {
        const { kind, content } = visit.entry;
        if (kind !== "file" || !content || (content.depth === 0 && !wanted.has(content.id))) continue;
        yield atStoredOffsets(repository, search, visit);
      }
    }
  }
  seen.close();
  const gear = repository.keys.gearTable();
  for (const { path, stat: { size, allocated } } of filesBelow(repository, folder, onUnreadable)) {
    const isOneChunk = size <= MIN_CHUNK_BYTES && allocated >= size;
    yield isOneChunk && !wanted.hasLength(size) ? [] : everyReading(path, gear, wanted);
  }
}

/** Finds wanted data chunks, by their ids, in the files of a folder, whatever those are called now. */
export async function* findLocalChunks(
  repository: Repository,
  search: LocalSearch,
): AsyncGenerator<LocalChunk> {
  const { wanted, signal, onUnreadable } = search;
  if (wanted.size === 0) return;
  const pause = pauser(signal);
  for await (const candidates of filesToTry(repository, search)) {
    try {
      for await (const { bytes, small } of candidates) {
        const id = wanted.hasLength(bytes.length) && repository.keys.chunkId("data", bytes);
        if (id && wanted.take(id)) yield { id, bytes: bytes.slice(), small };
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
