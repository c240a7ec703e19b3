// How chunks get from one pack into another, for compaction, repair and copy. It runs on any thread.
import { type Bytes, concat, release } from "../../base/buffers.ts";
import { BUNDLE_END_BYTES, BundleBuilder, bundledLength, type Layout } from "../../format/bundle.ts";
import type { FramePlace } from "../../format/frame.ts";
import { SEAL_OVERHEAD } from "../../format/seal.ts";
import { compress } from "../../format/zstd.ts";
import type { OpenedFrame } from "../read/read_frames.ts";
import type { ChunkBatch, Lane, MovedFrames } from "./chunk_stream.ts";

/** Returns the frame's layout if these distinct chunks are all that it holds. */
function layoutFilledBy({ plainLength }: FramePlace, chunks: readonly Bytes[]): Layout | undefined {
  if (chunks.length === 1 && chunks[0].length === plainLength) return "chunk";
  const bundled = chunks.reduce((sum, { length }) => sum + bundledLength(length), BUNDLE_END_BYTES);
  return bundled === plainLength ? "bundle" : undefined;
}

/** Returns the frame's chunks for the writer to bundle and seal anew. They have a buffer of their own. */
export function looseChunks({ frame, chunks }: OpenedFrame<FramePlace>, lane: Lane): ChunkBatch {
  const own = concat(chunks.map(({ bytes }) => bytes));
  const small = own.length < frame.plainLength;
  let at = 0;
  return {
    chunks: chunks.map(({ id, bytes }) => ({ id, bytes: own.subarray(at, at += bytes.length), lane, small })),
    spent: [own],
  };
}

/**
 * Returns what stores the verified chunks of a frame again. A data frame that they fill moves as it is, so damage
 * cannot spread. Listings are always bundled anew, because each run leaves only a few in a frame.
 */
export function repackFrame(opened: OpenedFrame<FramePlace>, lane: Lane): ChunkBatch | MovedFrames {
  const { frame, frame: { length, codec, runKey }, sealed } = opened;
  const inOrder = opened.chunks.toSorted((a, b) => a.bytes.byteOffset - b.bytes.byteOffset);
  const layout = lane.kind === "data" && layoutFilledBy(frame, inOrder.map(({ bytes }) => bytes));
  if (!layout) return looseChunks({ ...opened, chunks: inOrder }, lane);
  const chunks = inOrder.map(({ id, bytes }) => ({ id, length: bytes.length }));
  const record = { length, codec, runKey, layout, chunks };
  return { lane, frames: [{ record, sealed: new Uint8Array(sealed) }] };
}

/** Returns the size of a new frame with these chunks. */
export function bundledSize(chunks: OpenedFrame<FramePlace>["chunks"], level: number): number {
  const bundle = new BundleBuilder(chunks.reduce((sum, { bytes }) => sum + bundledLength(bytes.length), 0));
  for (const { id, bytes } of chunks) bundle.add(id, bytes);
  const plain = bundle.finish();
  const packed = compress(plain, level);
  const size = packed.length + SEAL_OVERHEAD;
  [plain, packed].forEach(release);
  return size;
}
