// Reads a large file a segment at a time. Each call opens it anew, so any worker can take the next one.
import { type Bytes, MiB } from "../../base/buffers.ts";
import { type AttributeReading, dataRun, tryAttributes } from "../../files/file_operations.ts";
import type { FileStat, ReadableFile } from "../../files/file_system.ts";
import { cutChunks } from "../../format/chunker.ts";
import { addToSample, emptySample } from "../hashcache/fingerprint.ts";
import { isUnchanged } from "./source_file.ts";

export const SEGMENT_BYTES = 8 * MiB;

/** Where one read of a file stands. It ends at the size that the file had at the start. */
export interface ReadPosition {
  stat: FileStat;
  attributes: AttributeReading;
  settled: boolean;
  changed: boolean;
  offset: number;
  sample: Bytes;
}

/** A hole, which may be empty, and then whole chunks. */
export interface Segment {
  hole: number;
  bytes: Bytes;
  lengths: number[];
}

export function startReading(file: ReadableFile, stat: FileStat, settled: boolean): ReadPosition {
  return {
    stat,
    attributes: tryAttributes(() => file.attributes()),
    settled,
    changed: false,
    offset: 0,
    sample: emptySample(stat.size),
  };
}

/** Reads the next segment and moves `position` past it. */
export function readSegment(
  file: ReadableFile,
  position: ReadPosition,
  gear: Int32Array,
): Segment & { done: boolean } {
  const { stat, offset } = position;
  const { start, end } = dataRun(file, stat, offset, SEGMENT_BYTES);
  const room = new Uint8Array(Math.min(end - start, SEGMENT_BYTES));
  const bytes = room.subarray(0, file.read(room, start));
  const cutShort = bytes.length < room.length;
  const lengths = cutChunks(gear, bytes, cutShort || start + bytes.length === end);
  addToSample(position.sample, stat.size, bytes, start);
  position.offset = lengths.reduce((sum, length) => sum + length, start);
  const done = cutShort || position.offset === stat.size;
  const hasMore = done && file.read(new Uint8Array(1), position.offset) > 0;
  position.changed ||= cutShort || hasMore || !isUnchanged(stat, file.stat());
  return { hole: start - offset, bytes, lengths, done };
}
