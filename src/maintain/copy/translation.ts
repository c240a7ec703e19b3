// What the source's content is called at the destination. With the same secrets, nothing changes. With other
// secrets each chunk has another id, and large files are cut at other places, so that the next archive to the
// destination finds its data there. Those results stay in the destination's cache, so no run reads anything twice.
import { type Bytes, concat, totalLength } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskSet } from "../../base/scratch.ts";
import { sameTime } from "../../files/file_system.ts";
import { cutChunks, DEFAULT_SMALL_FILE_SIZE, MAX_CHUNK_BYTES } from "../../format/chunker.ts";
import type { ChunkRef } from "../../format/bundle.ts";
import type { Content, Piece } from "../../format/content.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import { digestOf } from "../../repository/local_state.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { contentIsStored } from "../../repository/tree/needed_chunks.ts";
import type { View } from "../../repository/repository.ts";
import { pairEntries } from "../../repository/tree/tree_diff.ts";
import { contentKey, type TreeReader } from "../../repository/tree/tree_reader.ts";

/** How `recut` gets at the chunks that it does not know yet. */
export interface Recutter {
  /** Whether this chunk of the destination is on its way there. */
  wasSent(id: ChunkId): boolean;
  /** Returns a chunk of the source. Those that are `next` will probably be read after it. */
  read(chunk: ChunkRef, next: readonly ChunkRef[]): Promise<Bytes>;
  /** Stores a chunk of the destination, which starts in the source's chunk `origin`. */
  store(id: ChunkId, bytes: Bytes, origin: ChunkId): Promise<void>;
}

type HeldChunk = ChunkRef & { bytes?: Bytes };

export class Translation {
  readonly sharesSecrets: boolean;
  /** The destination's. */
  readonly keys: View["keys"];
  readonly #gear: Int32Array;

  /** `trees` are the source's. */
  constructor(
    source: View,
    private readonly destination: View,
    readonly trees: TreeReader,
    private readonly smallFileSize = DEFAULT_SMALL_FILE_SIZE,
  ) {
    this.sharesSecrets = source.config.id === destination.config.id;
    this.keys = destination.keys;
    this.#gear = destination.keys.gearTable();
  }

  /** Whether the file is one chunk on both sides. */
  isOneChunk({ content, size }: Entry): boolean {
    return content?.depth === 0 && (this.sharesSecrets || size < this.smallFileSize);
  }

  /** For chunks that stay whole: the id of each at the destination, if it has a good copy there. */
  storedAs(ids: readonly ChunkId[]): (ChunkId | undefined)[] {
    const { local, index } = this.destination;
    const known = this.sharesSecrets
      ? ids
      : ids.map((id) => local.recall(wholeKey(id)) as ChunkId | undefined);
    const good = index.haveGoodCopies(known.filter((id) => id !== undefined));
    let at = 0;
    return known.map((id) => id !== undefined && good[at++] ? id : undefined);
  }

  learn(chunks: readonly { sourceId: ChunkId; id: ChunkId }[]): void {
    const { local } = this.destination;
    if (this.sharesSecrets) return;
    local.database.transaction(() => {
      for (const { sourceId, id } of chunks) local.remember(wholeKey(sourceId), id, { chunk: id });
    });
  }

  /** Learns what a cache that is new does not know, from a snapshot and its copy. `seen` spares work among many. */
  async learnFrom(
    snapshot: Snapshot,
    copy: Snapshot,
    seen: DiskSet,
    pause: () => Promise<void>,
  ): Promise<void> {
    const { local, trees } = this.destination;
    if (this.sharesSecrets || local.recall(learnedKey(copy))) return;
    const learn = (entry: Entry, other?: Entry): void => {
      if (entry.kind !== "file" || !entry.content || other?.kind !== "file" || !other.content) return;
      if (other.lost || other.size !== entry.size || !sameTime(other.mtime, entry.mtime)) return;
      const { id, depth } = other.content;
      if (!this.isOneChunk(entry)) {
        local.remember(fileKey(entry), JSON.stringify(other.content), { chunk: id });
      } else if (depth === 0) local.remember(wholeKey(entry.content.id), id, { chunk: id });
    };
    await pairEntries([this.trees, trees], [snapshot.root, copy.root], seen, (pairs) => {
      local.database.transaction(() => pairs.forEach((pair) => learn(...pair)));
      return pause();
    });
    local.remember(learnedKey(copy), "yes");
  }

  /** Returns a large file's content at the destination, if `learnFrom` has met the file and all of it is there. */
  async learned(file: Entry): Promise<Content | undefined> {
    const known = this.destination.local.recall(fileKey(file));
    const content: Content | undefined = known && JSON.parse(known);
    return content && await contentIsStored(this.destination, { content, size: file.size })
      ? content
      : undefined;
  }

  /**
   * Yields a file's pieces as the destination cuts them. Without `recutter`, it ends early at the first one that
   * the destination lacks, so that the pieces fall short of the file's size.
   */
  async *recut(file: Entry, recutter?: Recutter): AsyncGenerator<Piece> {
    const ahead: HeldChunk[] = [];
    /** Where the next piece starts in the first of `ahead`. */
    let offset = 0;
    for await (const pieces of withEnd(this.trees.pieces(file))) {
      for (const { id, length } of pieces) {
        if (id) ahead.push({ id, length });
        // A cut depends only on the bytes up to the longest chunk, or to the next hole.
        while (ahead.length > 0 && (!id || totalLength(ahead) - offset >= MAX_CHUNK_BYTES)) {
          const piece = await this.#firstCut(ahead, offset, recutter);
          if (!piece) return;
          yield piece;
          for (offset += piece.length; ahead.length > 0 && offset >= ahead[0].length;) {
            offset -= ahead.shift()!.length;
          }
        }
        if (!id && length > 0) yield { length };
      }
    }
  }

  /** Versions of a large file share most of their chunks, and so most of their cuts. Only the rest is read. */
  async #firstCut(ahead: HeldChunk[], offset: number, recutter?: Recutter): Promise<ChunkRef | undefined> {
    const { local, index, keys } = this.destination;
    const key = `cut ${digestOf(`${offset} ${ahead.map(({ id }) => id)}`)}`;
    const [known, knownLength] = (local.recall(key)?.split(" ") ?? []) as [ChunkId?, string?];
    if (known && (index.hasGoodCopy(known) || recutter?.wasSent(known))) {
      return { id: known, length: Number(knownLength) };
    }
    if (!recutter) return undefined;
    const parts: Bytes[] = [];
    for (let at = 0;; at++) {
      const bytes = ahead[at].bytes ??= await recutter.read(ahead[at], ahead.slice(at + 1));
      parts.push(at === 0 ? bytes.subarray(offset) : bytes);
      const joined = concat(parts);
      const [length] = cutChunks(this.#gear, joined.subarray(0, MAX_CHUNK_BYTES), at === ahead.length - 1);
      if (length === undefined) continue;
      const chunk = joined.subarray(0, length);
      const id = keys.chunkId("data", chunk);
      local.remember(key, `${id} ${length}`, { chunk: id });
      await recutter.store(id, chunk, ahead[0].id);
      return { id, length };
    }
  }
}

export function unlessDamage(error: unknown): void {
  if (!(error instanceof DamageError)) throw error;
}

function learnedKey({ id }: Snapshot): string {
  return `learned ${id}`;
}

function fileKey(file: Entry): string {
  return `file ${contentKey(file)}`;
}

function wholeKey(sourceId: ChunkId): string {
  return `whole ${sourceId.slice(0, 32)}`;
}

/** The end of a file ends a chunk as a hole does, so it is given as a hole of no length. */
async function* withEnd(batches: AsyncIterable<Piece[]>): AsyncGenerator<Piece[]> {
  yield* batches;
  yield [{ length: 0 }];
}
