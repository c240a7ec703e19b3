// exFAT and sshfs have no ctime, so an edit that keeps size and mtime leaves no trace in a file's stats. Only a
// full read can find it. A small backup can afford that on every run, and a large one spreads it over some days.
import { crc32 } from "node:zlib";
import { GiB } from "../../base/buffers.ts";
import { DAY } from "../../base/time.ts";
import { sameTime } from "../../files/file_system.ts";
import type { FileItem } from "../items.ts";
import { type CacheRecord, contentIdIn, readAtIn } from "./hashcache.ts";

const BYTES_A_DAY = 1 * GiB;
const MAX_DAYS = 30;
/** Stands for the time of the last read where a file has changed without a trace before. */
const ALWAYS_DUE = 0;

/** Such a file system gives the mtime again, in steps of 10 ms or more. */
function lacksCtime({ remote, ctime, entry }: FileItem): boolean {
  return remote && sameTime(ctime, entry.mtime) && ctime[1] % 10_000_000 === 0;
}

/** Whether a file with unchanged stats has to be read in full now, in a backup of this size. */
export function isDueForRead(item: FileItem, record: CacheRecord, backupBytes: number): boolean {
  if (!lacksCtime(item)) return false;
  const period = Math.min(MAX_DAYS, Math.floor(backupBytes / BYTES_A_DAY)) * DAY;
  // Each file has its own day, so that they do not all fall due at once.
  const round = (time: number): number => Math.floor(time / period + crc32(item.path) / 2 ** 32);
  return period === 0 || round(readAtIn(record) ?? ALWAYS_DUE) !== round(Date.now());
}

/** Returns the time to record for a file that has just been read, if it needs one. */
export function readTimeOf(item: FileItem): number | undefined {
  if (!lacksCtime(item)) return undefined;
  const { earlier, entry } = item;
  const hidesEdits = earlier &&
    (readAtIn(earlier) === ALWAYS_DUE || contentIdIn(earlier) !== entry.content?.id);
  return hidesEdits ? ALWAYS_DUE : Date.now();
}
