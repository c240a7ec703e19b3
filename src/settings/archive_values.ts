// The values of `archive`'s options, for flags and the config file alike. Each parser throws a UsageError.
import { UsageError } from "../base/errors.ts";
import { isEntryName } from "../format/entry.ts";
import { GiB, KiB, MiB } from "../base/buffers.ts";
import { parseCount, parseDuration, parseSize } from "./quantities.ts";

const MAX_LABEL_LENGTH = 8192;

function refuse(text: string, problem: string): never {
  throw new UsageError("bad-value", `"${text.slice(0, 80)}" ${problem}.`);
}

export function parsePackSize(text: string): number {
  const size = parseSize(text);
  return size >= 64 * KiB && size <= 4 * GiB ? size : refuse(text, "is not a size from 64KiB to 4GiB");
}

export function parseSmallFileSize(text: string): number {
  const size = parseSize(text);
  return size <= 4 * MiB ? size : refuse(text, "is over 4MiB, the size of the largest chunk");
}

/** Levels above 19 take more memory than a small machine has. */
export function parseCompression(text: string): number {
  return /^\s*(none|off)\s*$/i.test(text) ? 0 : parseCount(text, 0, 19);
}

export function parsePartialEvery(text: string): number {
  return parseDuration(text) || refuse(text, "is no time at all. Write it like 6h");
}

/** A backup's name, or a tag. */
export function parseLabel(text: string): string {
  if (text.trim() === "") refuse(text, "is empty");
  return text.length <= MAX_LABEL_LENGTH
    ? text
    : refuse(text, `is longer than ${MAX_LABEL_LENGTH} characters`);
}

export function parseFileName(text: string): string {
  return isEntryName(text) ? text : refuse(text, "is not a plain file name, such as dump.sql");
}
