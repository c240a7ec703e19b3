// A frame's chunks as its table of contents has them: 32 bytes of id and 4 of length each. A pack of tiny files
// holds thousands, and an object for each would be most of a job's memory.
import { type Bytes, viewOf } from "../base/buffers.ts";
import { BUNDLE_END_BYTES, BUNDLE_HEADER_BYTES, bundledLength, type ChunkRef } from "./bundle.ts";
import type { ChunkPlace } from "./frame.ts";
import { CHUNK_ID_BYTES, type ChunkId } from "./ids.ts";

export const REF_BYTES = CHUNK_ID_BYTES + 4;

export const LAYOUTS = ["chunk", "bundle"] as const;
export type Layout = typeof LAYOUTS[number];

export interface FrameChunks {
  layout: Layout;
  refs: Bytes;
}

export function writeRefs(into: Bytes, chunks: readonly ChunkRef[]): void {
  const view = viewOf(into);
  chunks.forEach(({ id, length }, index) => {
    into.subarray(index * REF_BYTES).setFromHex(id);
    view.setUint32(index * REF_BYTES + CHUNK_ID_BYTES, length, true);
  });
}

/** Tells `visit` where each chunk's id is in `refs`, and where its bytes are in the frame. Gives the frame's length. */
export function placeChunks(
  { layout, refs }: FrameChunks,
  visit?: (idStart: number, offset: number, length: number) => void,
): number {
  const view = viewOf(refs);
  if (layout === "chunk") {
    const length = view.getUint32(CHUNK_ID_BYTES, true);
    visit?.(0, 0, length);
    return length;
  }
  let end = 0;
  for (let at = 0; at < refs.length; at += REF_BYTES) {
    const length = view.getUint32(at + CHUNK_ID_BYTES, true);
    visit?.(at, end + BUNDLE_HEADER_BYTES, length);
    end += bundledLength(length);
  }
  return end + BUNDLE_END_BYTES;
}

export function idAt({ refs }: FrameChunks, idStart: number): ChunkId {
  return refs.subarray(idStart, idStart + CHUNK_ID_BYTES).toHex() as ChunkId;
}

export function chunksOf(frame: FrameChunks): ChunkPlace[] {
  const chunks: ChunkPlace[] = [];
  placeChunks(frame, (idStart, offset, length) => chunks.push({ id: idAt(frame, idStart), offset, length }));
  return chunks;
}
