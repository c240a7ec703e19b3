// Where a chunk lies in its pack, as one value of a fixed size.
import { CODECS, type FramePlace } from "../format/frame.ts";
import { placeChunks } from "../format/frame_chunks.ts";
import type { TableOutline } from "../format/table_of_contents.ts";
import { viewOf } from "../base/buffers.ts";
import type { ChunkRows } from "./chunk_rows.ts";

export const PLACE_BYTES = 28;

export interface CachedCopy {
  pack: number;
  frame: FramePlace;
  offset: number;
  length: number;
}

/** Adds a row for each chunk, with its place. `number` stands for the pack. */
export function addRows(rows: ChunkRows, { frames, runKeys }: TableOutline, number: number): void {
  const place = new Uint8Array(PLACE_BYTES);
  const view = viewOf(place);
  for (const frame of frames) {
    view.setFloat64(8, frame.offset, true);
    view.setUint32(16, frame.length, true);
    view.setUint32(20, frame.plainLength, true);
    view.setUint16(24, CODECS.indexOf(frame.codec), true);
    view.setUint16(26, runKeys.indexOf(frame.runKey!), true);
    placeChunks(frame, (idStart, offset, length) => {
      view.setUint32(0, offset, true);
      view.setUint32(4, length, true);
      rows.addFrom(frame.refs, idStart, number, place);
    });
  }
}

/** `runKeys` are those of the pack, end to end. */
export function readPlace(place: DataView, pack: number, runKeys: string): CachedCopy {
  const keyStart = place.getUint16(26, true) * 64;
  const frame = {
    offset: place.getFloat64(8, true),
    length: place.getUint32(16, true),
    plainLength: place.getUint32(20, true),
    codec: CODECS[place.getUint16(24, true)],
    runKey: runKeys.slice(keyStart, keyStart + 64) || undefined,
  };
  return { pack, frame, offset: place.getUint32(0, true), length: place.getUint32(4, true) };
}
