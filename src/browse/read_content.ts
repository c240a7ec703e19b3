// Looking into snapshots without restoring them. This file reads files in a given order, for a stream that cannot
// seek, and tar/ makes a tar stream of those. snapshot_files.ts reads any part of any file. The rest reads no content.
import { type Bytes, MiB } from "../base/buffers.ts";
import { pauser } from "../base/concurrency.ts";
import { DamageError, FirnError } from "../base/errors.ts";
import type { Piece } from "../format/content.ts";
import type { Entry } from "../format/entry.ts";
import type { ChunkId } from "../format/ids.ts";
import { type WindowChunks, WindowReader } from "../repository/read/window_reader.ts";
import type { View } from "../repository/repository.ts";
import type { Visit } from "../repository/tree/tree_reader.ts";
import type { PackStates } from "../retrieval/pack_states.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import { filePlace } from "./file_states.ts";

/** Some of one file. */
export interface Portion<File> {
  file: File;
  first: boolean;
  /** Verified bytes, which last until the next portion is asked for, and the lengths of holes. */
  parts: (Bytes | number)[];
  /** Why it could not be read. There are no parts then. */
  damage?: string;
}

interface Reading<File> {
  portions: AsyncIterable<Portion<File>>;
  /** Lets rehydrated copies go. Call it once all is written, as a rerun would pay for them again. */
  finish(): Promise<void>;
}

/** Each part lasts until the next is asked for. */
export interface ByteStream extends Pick<Reading<never>, "finish"> {
  bytes: AsyncIterable<Uint8Array>;
}

export const NOT_STORED = "Some of its content is missing from the repository.";

export function* zeros(length: number): Generator<Uint8Array> {
  const block = new Uint8Array(Math.min(length, MiB));
  for (let left = length; left > 0; left -= block.length) yield block.subarray(0, left);
}

const WINDOW_BYTES = 32 * MiB;
const WINDOW_PIECES = 8192;

export type FileToRead = Pick<Entry, "content" | "size">;

/** The part of one file that falls into one window. */
interface FileSection<File> {
  file: File;
  first: boolean;
  pieces: Piece[];
  /** Set, with no pieces, where some of the file is known to be gone. */
  missing?: true;
}

/** As much content as is fetched at once. */
interface ContentWindow<File> {
  sections: FileSection<File>[];
  /** The length of each distinct chunk. */
  chunks: Map<ChunkId, number>;
}

/** A file is split only if it is larger than a window, so damage to any other is known before its first byte. */
async function* contentWindows<File extends FileToRead>(
  view: View,
  states: PackStates,
  batches: AsyncIterable<File[]> | Iterable<File[]>,
): AsyncGenerator<ContentWindow<File>> {
  let window: ContentWindow<File> = { sections: [], chunks: new Map() };
  let bytes = 0;
  let count = 0;
  const isFullBefore = (more: number): boolean =>
    count >= WINDOW_PIECES || (bytes > 0 && bytes + more > WINDOW_BYTES);
  const close = (): ContentWindow<File> => {
    const full = window;
    window = { sections: [], chunks: new Map() };
    bytes = count = 0;
    return full;
  };
  for await (const files of batches) {
    for (const file of files) {
      if (isFullBefore(file.size)) yield close();
      let section: FileSection<File> = { file, first: true, pieces: [] };
      window.sections.push(section);
      count++;
      if (file.content?.depth && (await filePlace(view, states, file)).state === "missing") {
        section.missing = true;
        continue;
      }
      for await (const pieces of view.trees.pieces(file)) {
        for (const piece of pieces) {
          if (file.size > WINDOW_BYTES && isFullBefore(piece.id ? piece.length : 0)) {
            yield close();
            window.sections.push(section = { file, first: false, pieces: [] });
          }
          section.pieces.push(piece);
          count++;
          if (!piece.id) continue;
          window.chunks.set(piece.id, piece.length);
          bytes += piece.length;
        }
      }
    }
  }
  yield window;
}

function portionOf<File>(
  { file, first, pieces, missing }: FileSection<File>,
  { chunks, reasons }: WindowChunks,
): Portion<File> {
  const lacking = pieces.find(({ id, length }) => id && chunks.get(id)?.length !== length);
  if (missing || lacking) {
    return { file, first, parts: [], damage: (lacking && reasons.get(lacking.id!)) ?? NOT_STORED };
  }
  return { file, first, parts: pieces.map(({ id, length }) => id ? chunks.get(id)! : length) };
}

/**
 * Resolves once all that the files need is online, and before any of it is read. `files` is called twice,
 * first for the price, and must give the same each time.
 */
export async function readContent<File extends FileToRead>(
  view: View,
  retrieval: Retrieval,
  files: () => AsyncIterable<File[]> | Iterable<File[]>,
  signal: AbortSignal,
): Promise<Reading<File>> {
  view.keys.requireFullKey("read file content");
  const pause = pauser(signal);
  async function* chunkIds(): AsyncGenerator<Iterable<ChunkId>> {
    for await (const { chunks } of contentWindows(view, retrieval.states, files())) {
      yield chunks.keys();
      await pause();
    }
  }
  const reader = await WindowReader.plan(view, view.local.newScratch(), chunkIds(), {
    copiesOf: (id) => retrieval.states.copiesOf(id),
    bringOnline: async (needs) => await retrieval.bringOnline(await retrieval.plan(needs)),
  });

  function* handOver([sections, fetched]: [FileSection<File>[], WindowChunks]): Generator<Portion<File>> {
    using chunks = fetched;
    for (const section of sections) yield portionOf(section, chunks);
  }
  async function* portions(): AsyncGenerator<Portion<File>> {
    let ahead: Promise<[FileSection<File>[], WindowChunks]> | undefined;
    for await (const { sections, chunks } of contentWindows(view, retrieval.states, files())) {
      const ready = await ahead;
      ahead = reader.next(chunks).then((fetched) => [sections, fetched]);
      // The window is awaited in its turn, or never if the reader has had enough by then.
      ahead.catch(() => {});
      if (ready) yield* handOver(ready);
    }
    yield* handOver(await ahead!);
  }
  async function finish(): Promise<void> {
    for (const pack of reader.packs) await retrieval.done(pack);
  }
  return { portions: portions(), finish };
}

export function requireFile({ path, entry: { kind, target } }: Visit): void {
  if (kind === "file") return;
  const what = kind === "directory"
    ? "a folder. `firn ls` lists it, and `firn export` writes it as a tar stream"
    : kind === "symlink"
    ? `a symlink to ${target}. Give the path of the file itself`
    : `a ${kind === "fifo" ? "FIFO" : "device"}, which has no content`;
  throw new FirnError("not-a-file", `${path || "."} is ${what}.`);
}

/** One file's bytes. Resolves once they are online. Damage ends them with an error, before any wrong byte. */
export async function readFile(
  view: View,
  retrieval: Retrieval,
  file: Visit,
  signal: AbortSignal,
): Promise<ByteStream> {
  requireFile(file);
  const { portions, finish } = await readContent(view, retrieval, () => [[file.entry]], signal);
  async function* bytes(): AsyncGenerator<Uint8Array> {
    for await (const { first, parts, damage } of portions) {
      if (damage) {
        throw new DamageError(
          `Cannot read ${file.path}: ${damage}${first ? "" : " The output is incomplete."} ` +
            "`firn find` lists its other versions.",
        );
      }
      for (const part of parts) yield* typeof part === "number" ? zeros(part) : [part];
    }
  }
  return { bytes: bytes(), finish };
}
