// Content of any length becomes chunks in three stages: streams are cut into segments, as large files already are,
// the segments are hashed on workers, and their chunks are joined into each file's content.
import { type Bytes, totalLength } from "../../base/buffers.ts";
import { lockstepStage, mapInOrder, mapStage, type Stage } from "../../base/stages.ts";
import type { TaskRunner } from "../../base/workers.ts";
import { MAX_CHUNK_BYTES, MIN_CHUNK_BYTES } from "../../format/chunker.ts";
import { ContentBuilder, type Piece } from "../../format/content.ts";
import { sameContent } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Keyring } from "../../format/keyring.ts";
import { metaChunksInto } from "../../repository/tree/build_listings.ts";
import { DATA_LANE, type NewChunk } from "../../repository/write/chunk_stream.ts";
import type { Batch, ContentBatch, FileSegment, HashedSegment, Item, Known, SourceBatch } from "../items.ts";
import type { ArchiveCounts } from "../report.ts";
import type { ReadTasks } from "./read_tasks.ts";
import { SEGMENT_BYTES } from "./source_file.ts";

type Segmented = Batch<Item<Known>> | FileSegment | HashedSegment;

/** Bytes, or the length of a hole. */
export type ContentPart = Uint8Array | number;

/** Yields content in segments, and returns its length. Knowing the `expected` length saves memory. */
export async function* segmentsOf(
  tasks: TaskRunner<ReadTasks>,
  content: AsyncIterable<ContentPart>,
  lane = DATA_LANE,
  expected = Infinity,
): AsyncGenerator<FileSegment, number> {
  let room = new Uint8Array(), used = 0, hole = 0, size = 0;
  async function cut(last: boolean): Promise<FileSegment> {
    const request = { bytes: room.subarray(0, used), last };
    const { bytes, lengths } = await tasks.run("cut", request, [room.buffer]);
    const taken = lengths.reduce((sum, length) => sum + length, 0);
    const segment = { segment: { hole, bytes, lengths }, first: size === 0, lane };
    size += hole + taken;
    [room, used, hole] = [last ? new Uint8Array() : newRoom(), bytes.length - taken, 0];
    room.set(bytes.subarray(taken));
    return segment;
  }
  function newRoom(): Bytes {
    return new Uint8Array(Math.min(SEGMENT_BYTES, Math.max(MAX_CHUNK_BYTES, expected - size)));
  }
  for await (const part of content) {
    if (typeof part === "number") {
      if (used > 0) yield await cut(true);
      hole += part;
      continue;
    }
    for (let at = 0; at < part.length;) {
      if (room.length === 0) room = newRoom();
      else if (used === room.length) yield await cut(false);
      const fitting = part.subarray(at, at + room.length - used);
      room.set(fitting, used);
      used += fitting.length;
      at += fitting.length;
    }
  }
  yield await cut(true);
  return size;
}

/** Reads each stream to its end, and leaves its segments and its entry in its place. */
export function cutStreams(
  tasks: TaskRunner<ReadTasks>,
  counts: ArchiveCounts,
): Stage<SourceBatch, Segmented> {
  return lockstepStage(async function* (batches) {
    for await (const batch of batches) {
      if (!("items" in batch)) {
        yield batch;
        continue;
      }
      const ready: Item<Known>[] = [];
      for (const item of batch.items) {
        if (item.type !== "stream") {
          ready.push(item);
          continue;
        }
        if (ready.length > 0) yield { items: ready.splice(0) };
        const { path, entry, earlier } = item;
        entry.size = yield* segmentsOf(tasks, item.content, item.lane);
        counts.rehashed++;
        ready.push({ type: "entry", path, entry, streamed: { earlier } });
      }
      yield { items: ready, spent: batch.spent };
    }
  });
}

/** Returns the chunks that lie end to end in `bytes`, as a segment. */
export function hashedSegment(
  { ids, bytes }: { ids: readonly ChunkId[]; bytes: Bytes },
  { segment: { hole, lengths }, first, lane }: FileSegment,
): HashedSegment {
  let at = 0;
  const chunks = lengths.map((length, index) => (
    { id: ids[index], bytes: bytes.subarray(at, at += length), lane, small: length < MIN_CHUNK_BYTES }
  ));
  const pieces: Piece[] = chunks.map(({ id, bytes }) => ({ id, length: bytes.length }));
  if (hole > 0) pieces.unshift({ length: hole });
  return { first, pieces, chunks, spent: [bytes] };
}

/** Gives the chunks of large files their ids. */
export function hashSegments(
  tasks: TaskRunner<ReadTasks>,
  counts: ArchiveCounts,
): Stage<Segmented, Batch<Item<Known>> | HashedSegment> {
  return mapInOrder(tasks.size, async (input: Segmented) => {
    if (!("segment" in input)) return input;
    const { segment } = input;
    const hashed = hashedSegment(await tasks.run("hash", segment, [segment.bytes.buffer]), input);
    counts.bytesRead += totalLength(hashed.chunks.map(({ bytes }) => bytes));
    return hashed;
  });
}

/** Gives each large file and stream its content, and takes all chunks out of the items, in their order. */
export function joinSegments(keys: Keyring): Stage<Batch<Item<Known>> | HashedSegment, ContentBatch> {
  const chunks: NewChunk[] = [];
  let content: ContentBuilder | undefined;
  let unfinishedBytes = 0;
  return mapStage((input): ContentBatch => {
    if ("pieces" in input) {
      if (input.first) [content, unfinishedBytes] = [new ContentBuilder(metaChunksInto(chunks, keys)), 0];
      for (const piece of input.pieces) {
        content!.add(piece);
        unfinishedBytes += piece.length;
      }
      return {
        items: [],
        chunks: [...chunks.splice(0), ...input.chunks],
        spent: input.spent,
        unfinishedBytes,
      };
    }
    for (const item of input.items) {
      if (item.type === "file") {
        if (item.chunk) chunks.push(item.chunk);
        // The item would keep its chunk alive until the next full collection.
        item.chunk = undefined;
        if (item.inPieces) item.entry.content = content!.finish();
      } else if (item.type === "entry" && item.chunk) chunks.push(item.chunk);
      else if (item.type === "entry" && item.streamed) {
        const { entry, streamed: { earlier } } = item;
        entry.content = content!.finish();
        if (earlier && sameContent(earlier, entry)) entry.mtime = earlier.mtime;
      }
    }
    return { ...input, chunks: chunks.splice(0) };
  });
}
