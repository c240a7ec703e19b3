import { MIN_CHUNK_BYTES } from "../../format/chunker.ts";
import type { Piece } from "../../format/content.ts";
import type { Lane } from "../../repository/write/chunk_stream.ts";
import { mapInOrder, type Stage } from "../../base/stages.ts";
import type { Batch } from "../items.ts";
import type { Pass } from "../pass.ts";
import type { Segment } from "./file_segments.ts";

export interface FileSegment {
  segment: Segment;
  /** Whether it starts a read of its file. */
  first: boolean;
  lane: Lane;
}

/** Gives the chunks of large files their ids. */
export function hashSegments({ tasks, counts }: Pass): Stage<Batch | FileSegment, Batch> {
  return mapInOrder(tasks.size, async (input: Batch | FileSegment): Promise<Batch> => {
    if ("items" in input) return input;
    const { segment, segment: { hole, lengths }, first, lane } = input;
    const { ids, bytes } = await tasks.run("hash", segment, [segment.bytes.buffer]);
    let at = 0;
    const chunks = lengths.map((length, index) => (
      { id: ids[index], bytes: bytes.subarray(at, at += length), lane, small: length < MIN_CHUNK_BYTES }
    ));
    counts.bytesRead += at;
    const pieces: Piece[] = chunks.map(({ id, bytes }) => ({ id, length: bytes.length }));
    if (hole > 0) pieces.unshift({ length: hole });
    return { items: [{ type: "pieces", first, pieces, chunks }], spent: [bytes] };
  });
}
