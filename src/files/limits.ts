import { formatCount } from "../base/text.ts";
import { FileError, type FileStat } from "./file_system.ts";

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
