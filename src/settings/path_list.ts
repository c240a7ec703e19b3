// The list that `--files-from` reads: one path on each line, or paths that end with NUL, as from `find -print0`.
// It is read as a stream, because it may name millions of files.
import { Buffer } from "node:buffer";
import { KiB } from "../base/buffers.ts";
import { UsageError } from "../base/errors.ts";
import { formatCount } from "../base/text.ts";
import { systemReason } from "../files/file_system.ts";
import { unquoted } from "../files/ignore_pattern.ts";
import { nameFromBytes, requireUtf8 } from "../files/names.ts";

export interface ByteReader {
  readSync(into: Uint8Array): number | null;
}

const MAX_LISTED_PATHS = 5_000_000;
/** No system has a longer path, so the first block shows how the paths are separated. */
const BLOCK_BYTES = 128 * KiB;
const [NUL, NEWLINE, RETURN] = [0, 10, 13];

function badList(origin: string, problem: string): UsageError {
  return new UsageError("bad-list", `Cannot read the list of paths in ${origin}: ${problem}.`);
}

/** Each block but the last is full. */
function* blocksOf(reader: ByteReader): Generator<Buffer> {
  for (let count: number | null = 0; count !== null;) {
    const block = Buffer.allocUnsafe(BLOCK_BYTES);
    let size = 0;
    while (size < BLOCK_BYTES && (count = reader.readSync(block.subarray(size))) !== null) size += count;
    yield block.subarray(0, size);
  }
}

/** Without its mark, UTF-16 shows by a NUL beside each letter. */
function isUtf16(start: Buffer): boolean {
  return /^(\xff\xfe|\xfe\xff|\0?([^\0]\0){2,}[\r\n]|\0?([^\0]\0){8})/.test(start.toString("latin1", 0, 32));
}

/** Yields each entry, and whether it is a line that a person may have written. */
function* entriesOf(reader: ByteReader, origin: string): Generator<[text: string, isLine: boolean]> {
  let separator: number | undefined;
  let rest: Buffer = Buffer.alloc(0);
  for (let block of blocksOf(reader)) {
    if (separator === undefined) {
      if (isUtf16(block)) throw badList(origin, "it is UTF-16 text. Save it as UTF-8");
      if (block.toString("latin1", 0, 3) === "\xef\xbb\xbf") block = block.subarray(3);
      separator = [NUL, NEWLINE, RETURN].find((byte) => block.includes(byte)) ?? NEWLINE;
    }
    if (separator !== NUL && block.includes(NUL)) throw badList(origin, "it mixes lines and NUL bytes");
    rest = Buffer.concat([rest, block]);
    for (let end; (end = rest.indexOf(separator)) >= 0; rest = rest.subarray(end + 1)) {
      yield [nameFromBytes(rest.subarray(0, end)), separator !== NUL];
    }
    if (rest.length >= BLOCK_BYTES) throw badList(origin, "it has a line that is too long to be a path");
  }
  // `echo` ends even a list of NULs with a line end.
  yield [nameFromBytes(rest), true];
}

/** Returns the path that a line stands for, or "" for a comment. A name that exists as it is written wins. */
function pathOnLine(line: string, exists: (path: string) => boolean): string {
  const tidy = line.trimStart().startsWith("#") ? "" : unquoted(line.trim());
  if (tidy === line) return line;
  return [line, line.replace(/\r$/, "")].find((path) => path !== "" && exists(path)) ?? tidy;
}

/** Yields the paths as they are written. The file "-" is `input`. */
export function* readPathList(
  file: string,
  input: ByteReader | undefined,
  exists: (path: string) => boolean,
): Generator<string> {
  const origin = file === "-" ? "standard input" : file;
  if (file === "-" && !input) throw badList(origin, "this run has none. Name a file");
  let count = 0;
  try {
    using opened = file === "-" ? undefined : Deno.openSync(requireUtf8(file, "the list of paths"));
    for (const [text, isLine] of entriesOf(opened ?? input!, origin)) {
      if (++count > MAX_LISTED_PATHS + 1) {
        throw badList(
          origin,
          `it has over ${formatCount(MAX_LISTED_PATHS)} lines. List their folders instead`,
        );
      }
      const path = isLine ? pathOnLine(text, exists) : text;
      if (path !== "") yield path;
    }
  } catch (error) {
    throw error instanceof UsageError ? error : badList(origin, systemReason(error));
  }
}
