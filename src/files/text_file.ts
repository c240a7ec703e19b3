import { Buffer } from "node:buffer";
import { UsageError } from "../base/errors.ts";
import { formatCount } from "../base/text.ts";
import { readWholeFile } from "./file_operations.ts";
import { isFileError, systemReason } from "./file_system.ts";
import { requireUtf8 } from "./names.ts";
import { openFileSystem } from "./open_file_system.ts";

const BLOCK_BYTES = 65536;

/**
 * Reads a file that a user wrote, or a pipe. `what` is such as "the scope file", and `limit` is in bytes. `accept` may
 * refuse the open file with a `UsageError`.
 */
export function readTextFile(
  path: string,
  what: string,
  limit: number,
  accept?: (info: Deno.FileInfo) => void,
): string {
  if (!path.isWellFormed() && !accept) return readByBytes(path, what, limit);
  const blocks: Uint8Array[] = [];
  let size = 0;
  try {
    using file = Deno.openSync(requireUtf8(path, what));
    accept?.(file.statSync());
    const block = new Uint8Array(BLOCK_BYTES);
    // A pipe has no size to ask for, so the limit is held while reading.
    for (let count; size <= limit && (count = file.readSync(block)) !== null; size += count) {
      blocks.push(block.slice(0, count));
    }
  } catch (error) {
    if (error instanceof UsageError) throw error;
    throw unreadable(path, what, `${systemReason(error)}. Check the path`);
  }
  if (size > limit) {
    throw unreadable(
      path,
      what,
      `It is larger than ${formatCount(limit)} bytes. Shorten it, or check the path`,
    );
  }
  return decodeText(Buffer.concat(blocks), path);
}

/** Deno cannot open a path that is not UTF-8. */
function readByBytes(path: string, what: string, limit: number): string {
  const files = openFileSystem();
  try {
    return decodeText(readWholeFile(files, files.realPath(path), limit), path);
  } catch (error) {
    throw isFileError(error) ? unreadable(path, what, `${error.reason}. Check the path`) : error;
  }
}

function unreadable(path: string, what: string, reason: string): UsageError {
  return new UsageError("unreadable-input", `Cannot read ${what} ${path}: ${reason}.`);
}

/** Drops a byte-order mark. `origin` names the text in an error. */
export function decodeText(bytes: Uint8Array, origin: string): string {
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    // UTF-16 without a byte-order mark can be valid UTF-8, with NUL between its letters.
    if (!text.includes("\0")) return text;
  } catch {
    // Reported below.
  }
  throw new UsageError(
    "not-utf8",
    `Cannot read ${origin}: it is not UTF-8 text. Save it as UTF-8, not as UTF-16 or another encoding.`,
  );
}

/** A final line end leaves an empty last line. */
export function splitLines(text: string): string[] {
  return text.split(/\r\n|\n|\r/);
}
