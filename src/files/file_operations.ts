// What firn builds on any `FileSystem`: its limits, small whole files, a rename that replaces nothing, extended
// attributes that may fail, and the data between holes.
import { formatCount } from "../base/text.ts";
import {
  type Attributes,
  FileError,
  type FileStat,
  type FileSystem,
  isFileError,
  type ReadableFile,
} from "./file_system.ts";

/** In one folder, whose names are sorted in memory. */
export const MAX_NAMES = 10_000_000;

export function tooManyNames(path: string, limit: number): FileError {
  return new FileError("EFBIG", `It holds more than ${formatCount(limit)} names`, "list", path);
}

/** One byte short of 8 PiB. A listing could not give a larger size exactly. */
export const MAX_FILE_BYTES = Number.MAX_SAFE_INTEGER;

export function checkFileSize({ size }: FileStat, path: string): void {
  if (size > MAX_FILE_BYTES) throw new FileError("EFBIG", "It holds 8 PiB or more", "read", path);
}

/** A small regular file that the walk came upon. Anything else, such as a FIFO, fails and cannot hang. */
export function readWholeFile(files: FileSystem, path: string, limit: number): Uint8Array {
  const file = files.open(path);
  try {
    const { kind, size } = file.stat();
    if (kind !== "file") throw new FileError("EINVAL", "It is not a regular file", "read", path);
    if (size > limit) {
      throw new FileError("EFBIG", `It is larger than ${formatCount(limit)} bytes`, "read", path);
    }
    const bytes = new Uint8Array(size);
    return bytes.subarray(0, file.read(bytes, 0));
  } finally {
    file.close();
  }
}

/** `renameIfAbsent` where the system has no such call: a new link cannot replace anything either. */
export function renameByLink(files: FileSystem, from: string, to: string): void {
  try {
    files.makeHardLink(to, from);
  } catch (error) {
    if (!isFileError(error) || error.errno === "EEXIST") throw error;
    // Folders, FAT and many network mounts have no hard links. Looking first is all that is left.
    if (files.find(to)) throw new FileError("EEXIST", "File exists", `rename ${from} to`, to);
    return files.rename(from, to);
  }
  files.remove(from);
}

// Trouble with a file's extended attributes must cost neither its content nor its other attributes.

export interface AttributeReading {
  attributes: Attributes;
  /** Why some may be missing. */
  attributeFault?: string;
}

/** Some of a file's attributes could not be read. */
export class AttributeError extends FileError {
  constructor({ errno, reason, path }: FileError, readonly readable: Attributes) {
    super(errno, reason, "read the extended attributes of", path);
  }
}

export function tryAttributes(read: () => Attributes): AttributeReading {
  try {
    return { attributes: read(), attributeFault: undefined };
  } catch (error) {
    if (!isFileError(error)) throw error;
    return {
      attributes: error instanceof AttributeError ? error.readable : [],
      attributeFault: error.reason,
    };
  }
}

/** A shorter hole counts as data. */
export const MIN_HOLE_BYTES = 65536;

interface DataRun {
  start: number;
  end: number;
}

/**
 * The data at or after `offset`, up to the next hole or to some way past `enough` bytes. It is empty where
 * only a hole is left.
 */
export function dataRun(
  file: ReadableFile,
  { size, allocated }: FileStat,
  offset: number,
  enough: number,
): DataRun {
  if (size - allocated < MIN_HOLE_BYTES) return { start: offset, end: size };
  const runAt = (from: number): DataRun => {
    const run = file.nextData(from);
    return run && run.start < size
      ? { start: run.start, end: Math.min(run.end, size) }
      : { start: size, end: size };
  };
  let { start, end } = runAt(offset);
  if (start - offset < MIN_HOLE_BYTES) start = offset;
  while (end < size && end <= start + enough) {
    const next = runAt(end);
    if (next.start - end >= MIN_HOLE_BYTES) break;
    end = next.end;
  }
  return { start, end };
}

export function hasHoles(file: ReadableFile, stat: FileStat): boolean {
  const { start, end } = dataRun(file, stat, 0, stat.size);
  return end - start < stat.size;
}
