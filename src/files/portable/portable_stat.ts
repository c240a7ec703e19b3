import type { BigIntStats, Stats } from "node:fs";
import { isDevice, kindOfMode, modeFromWindows, PERMISSION_BITS, unpackDevice } from "../file_mode.ts";
import type { FileStat, Timestamp } from "../file_system.ts";
import { WINDOWS } from "./windows.ts";

/** A symlink or a junction. On Windows, `isSymbolicLink` is also true of deduplicated and OneDrive files. */
export function isLink(stats: Stats | BigIntStats): boolean {
  return stats.isSymbolicLink() && !stats.isFile() && !stats.isDirectory();
}

export function toFileStat(stats: BigIntStats): FileStat {
  // On Windows, the mode says "file" or "folder" of a link too.
  const kind = isLink(stats) ? "symlink" : kindOfMode(Number(stats.mode));
  const mode = Number(stats.mode) & PERMISSION_BITS;
  const stat: FileStat = {
    kind,
    mode: WINDOWS ? modeFromWindows(kind, mode) : mode,
    uid: Number(stats.uid),
    gid: Number(stats.gid),
    size: Number(stats.size),
    allocated: WINDOWS ? Number(stats.size) : Number(stats.blocks) * 512,
    mtime: toTimestamp(Number(stats.mtimeMs)),
    ctime: toTimestamp(Number(stats.ctimeMs)),
    inode: String(stats.ino),
    volume: Number(stats.dev),
    links: Number(stats.nlink),
    mountRoot: false,
  };
  if (!Number.isSafeInteger(Number(stats.ino))) stat.roundedInode = true;
  if (isDevice(kind)) stat.device = unpackDevice(Number(stats.rdev));
  return stat;
}

function toTimestamp(milliseconds: number): Timestamp {
  const seconds = Math.floor(milliseconds / 1000);
  return [seconds, (milliseconds - seconds * 1000) * 1e6];
}
