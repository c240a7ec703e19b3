// How one source file is opened and read, and how a change during the read shows. It runs on a worker.
import { type Bytes, MiB } from "../../base/buffers.ts";
import { sleepSync } from "../../base/concurrency.ts";
import { type AttributeReading, checkFileSize, dataRun, tryAttributes } from "../../files/file_operations.ts";
import {
  type FileStat,
  type FileSystem,
  isFileError,
  type ReadableFile,
  sameTime,
  type Timestamp,
  toMilliseconds,
} from "../../files/file_system.ts";
import { cutChunks } from "../../format/chunker.ts";
import type { ReadOutcome, Segment } from "../items.ts";
import { addToSample, emptySample } from "./fingerprint.ts";

/** A file that changes while it is read is read this many more times. */
export const REREADS = 5;

export type ReadFailure = { outcome: "gone" } | { outcome: "failed"; reason: string };

export type FileIdentity = Pick<FileStat, "size" | "mtime" | "ctime" | "inode">;

/** A file as it was when it was read. `size` is the number of bytes that were. */
export interface FileReading extends FileIdentity, AttributeReading, Pick<FileStat, "mode" | "uid" | "gid"> {
  outcome: ReadOutcome;
  fingerprint: string;
}

export function isUnchanged(before: FileIdentity, after: FileIdentity): boolean {
  return before.size === after.size && before.inode === after.inode && sameTime(before.mtime, after.mtime) &&
    sameTime(before.ctime, after.ctime);
}

/** A write in the same clock tick as the last one leaves ctime as it was. Some clocks tick in two seconds. */
const TICK_MS = { fine: 25, coarse: 3000 };
/** Nor does a write to a mapped page that is still dirty, which a page is not for this long. */
const DIRTY_PAGE_MS = 600_000;

export function millisecondsUntilSettled(ctime: Timestamp, now = Date.now()): number {
  return toMilliseconds(ctime) + (ctime[1] === 0 ? TICK_MS.coarse : TICK_MS.fine) - now;
}

/** Whether a process on this machine may write to the file at any moment. */
export function isBeingWritten(files: FileSystem, file: ReadableFile, path: string): boolean {
  return file.hasWriter() && !files.isRemote(path);
}

/** Call it before reading: whether any later write will show in ctime. If `patient`, waits a tick for that. */
export function isSettled(
  files: FileSystem,
  file: ReadableFile,
  path: string,
  stat: FileStat,
  patient: boolean,
): boolean {
  const wait = millisecondsUntilSettled(stat.ctime);
  if (wait < -DIRTY_PAGE_MS) return true;
  if (patient && wait > 0 && wait <= TICK_MS.coarse) sleepSync(wait + 1);
  return millisecondsUntilSettled(stat.ctime) <= 0 && !isBeingWritten(files, file, path);
}

export function readingOf(
  { mode, uid, gid, mtime, ctime, inode }: FileStat,
  outcome: ReadOutcome,
  size: number,
  { attributes, attributeFault }: AttributeReading,
  fingerprint: string,
): FileReading {
  return { outcome, mode, uid, gid, size, mtime, ctime, inode, attributes, attributeFault, fingerprint };
}

const REPLACED: ReadFailure = {
  outcome: "failed",
  reason: "Something that is not a regular file took its place during the run",
};

/** Opens a regular file for `read`, and turns trouble with it into a result. */
export function withSourceFile<Result>(
  files: FileSystem,
  path: string,
  read: (file: ReadableFile, stat: FileStat) => Result,
): Result | ReadFailure {
  try {
    const file = files.open(path);
    try {
      const stat = file.stat();
      checkFileSize(stat, path);
      return stat.kind === "file" ? read(file, stat) : REPLACED;
    } finally {
      file.close();
    }
  } catch (error) {
    if (!isFileError(error)) throw error;
    if (error.errno === "ENOENT" || error.errno === "ENOTDIR") return { outcome: "gone" };
    return error.errno === "ELOOP" ? REPLACED : { outcome: "failed", reason: error.reason };
  }
}

// A large file is read a segment at a time. Each call opens it anew, so any worker can take the next one.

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
