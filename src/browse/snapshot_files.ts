// Random access to the files of a snapshot, for a mount or a web page. It reads what is online or has been
// rehydrated already, and never asks for more.
import { type Bytes, MiB, release } from "../base/buffers.ts";
import { DamageError, OfflineError } from "../base/errors.ts";
import { MINUTE } from "../base/time.ts";
import type { Content } from "../format/content.ts";
import type { ChunkId } from "../format/ids.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import { ChunkCache } from "../repository/read/chunk_cache.ts";
import type { PackSource } from "../repository/read/read_frames.ts";
import type { View } from "../repository/repository.ts";
import type { TreeReader, Visit } from "../repository/tree/tree_reader.ts";
import { isReadable, type PackStates } from "../retrieval/pack_states.ts";
import { isStoreError, StoreError } from "../store/store.ts";
import { NOT_STORED, requireFile } from "./read_content.ts";

const OPEN_FRAME_BYTES = 48 * MiB;
/** Several chunks, as the kernel reads a mounted file only 128 KiB ahead. */
const READ_AHEAD_BYTES = 12 * MiB;

export interface SnapshotFile {
  readonly size: number;
  /**
   * Returns verified bytes, fewer only at the end of the file. Fails with a `DamageError` where they are lost, and
   * with an `OfflineError` where they are in the Archive tier. Calls may overlap.
   */
  readAt(offset: number, length: number): Promise<Bytes>;
}

/** Yields the rest of a file. Each part lasts only until the next is asked for. */
export async function* partsOf(file: SnapshotFile, from: number): AsyncGenerator<Bytes> {
  for (let at = from; at < file.size; at += MiB) {
    const part = await file.readAt(at, MiB);
    yield part;
    release(part);
  }
}

/** A chunk, a hole or a chunk list, with its place in the file. */
interface Span {
  id?: ChunkId;
  start: number;
  length: number;
}

/** Finds the chunks of a range. It reads only the chunk lists on the way there, and keeps the last of each depth. */
class FileLayout {
  readonly #lists = new Map<number, { start: number; spans: Span[] }>();

  constructor(
    private readonly trees: TreeReader,
    private readonly file: { content?: Content; size: number },
  ) {}

  chunksBetween(from: number, to: number): Promise<Span[]> {
    const { content, size } = this.file;
    return this.#within({ id: content?.id, start: 0, length: size }, content?.depth ?? 0, from, to);
  }

  async #within(span: Span, depth: number, from: number, to: number): Promise<Span[]> {
    if (depth === 0 || !span.id) return [span];
    const touched = (await this.#list(span.id, span, depth))
      .filter(({ start, length }) => start < to && start + length > from);
    const chunks: Span[][] = [];
    for (const part of touched) chunks.push(await this.#within(part, depth - 1, from, to));
    return chunks.flat();
  }

  async #list(id: ChunkId, { start, length: size }: Span, depth: number): Promise<Span[]> {
    const known = this.#lists.get(depth);
    if (known?.start === start) return known.spans;
    const pieces = (await Array.fromAsync(this.trees.pieces({ content: { id, depth: 1 }, size }))).flat();
    let end = start;
    const spans = pieces.map(({ id, length }) => ({ id, start: (end += length) - length, length }));
    this.#lists.set(depth, { start, spans });
    return spans;
  }
}

/** The files share one bounded cache of open frames, so an open file holds nothing that needs closing. */
export class RandomAccessReader implements AsyncDisposable {
  readonly #chunks: ChunkCache;
  readonly #readingAhead = new Set<Promise<unknown>>();
  #look?: { at: number; done: Promise<void> };

  constructor(readonly view: View, private readonly states: PackStates) {
    this.#chunks = new ChunkCache(view, {
      capacity: OPEN_FRAME_BYTES,
      copiesOf: (id) => states.copiesOf(id),
      sourceOf: (pack) => this.#sourceOf(pack),
      notStored: () => NOT_STORED,
    });
  }

  /** Takes an entry that a walk of `view.trees` has found, in any snapshot. */
  openEntry(file: Visit): SnapshotFile {
    requireFile(file);
    const { size } = file.entry;
    const layout = new FileLayout(this.view.trees, file.entry);
    let lastEnd = -1;
    return {
      size,
      readAt: async (offset, length) => {
        if (![offset, length].every((number) => Number.isSafeInteger(number) && number >= 0)) {
          throw new RangeError(`Cannot read ${length} bytes at offset ${offset}.`);
        }
        const end = Math.min(offset + length, size);
        if (offset >= end) return new Uint8Array();
        const aheadTo = offset === lastEnd ? Math.min(end + READ_AHEAD_BYTES, size) : end;
        lastEnd = end;
        return await this.#read(layout, offset, end, aheadTo).catch((error) => {
          throw error instanceof DamageError
            ? new DamageError(`Cannot read ${file.path}: ${error.message}`)
            : error;
        });
      },
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await Promise.all(this.#readingAhead);
    this.#chunks[Symbol.dispose]();
  }

  async #read(layout: FileLayout, from: number, to: number, aheadTo: number): Promise<Bytes> {
    const spans = await layout.chunksBetween(from, to);
    // A chunk list that is lost further on must not fail this read.
    const later = aheadTo > to ? await layout.chunksBetween(to, aheadTo).catch(() => []) : [];
    const coming = [...spans.slice(1), ...later];
    const bytes = new Uint8Array(to - from);
    for (const { id, start, length } of spans) {
      const at = Math.max(start, from);
      const part = { start: at - start, end: Math.min(length, to - start), chunkLength: length };
      const reading = id && this.#readChunk(() => this.#chunks.read(id, part));
      while (coming.length > 0 && coming[0].start < at + READ_AHEAD_BYTES) {
        this.#readAhead(coming.shift()!.id);
      }
      if (!reading) continue;
      const chunk = await reading;
      bytes.set(chunk, at - from);
      release(chunk);
    }
    return bytes;
  }

  #readAhead(id: ChunkId | undefined): void {
    const opening = id && this.#readingAhead.size < this.view.store.connections && this.#chunks.prefetch(id);
    if (!opening) return;
    this.#readingAhead.add(opening);
    opening.then(() => this.#readingAhead.delete(opening));
  }

  /** Another job may have brought a pack online since it was listed, so an offline one is worth a new look. */
  async #readChunk(read: () => Promise<Bytes>): Promise<Bytes> {
    for (let isLast = false;; isLast = true) {
      try {
        return await read();
      } catch (error) {
        if (!isStoreError(error, "offline")) throw error;
        if (isLast) throw new OfflineError("offline", `${error.message} \`firn restore\` can bring it back.`);
        await this.#lookAgain();
      }
    }
  }

  /** Listings cost money, so a search through thousands of offline files gets one a minute. */
  #lookAgain(): Promise<void> {
    if (this.#look && performance.now() - this.#look.at < MINUTE) return this.#look.done;
    const done = this.view.index.refresh().then(() => this.states.refresh());
    done.catch(() => this.#look = undefined);
    this.#look = { at: performance.now(), done };
    return done;
  }

  #sourceOf(pack: Pack): PackSource {
    const { state, source } = this.states.locate(pack);
    if (!isReadable(state)) throw new StoreError("offline", `${pack.blob.name} is in the Archive tier.`);
    return { pack, read: (range) => this.states.read(pack, source.name, range) };
  }
}
