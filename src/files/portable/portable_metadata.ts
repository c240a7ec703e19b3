import fs from "node:fs";
import type { BigIntStats, Stats } from "node:fs";
import {
  FileError,
  type FileStat,
  isDevice,
  kindOfMode,
  type MetadataTarget,
  modeFromWindows,
  PERMISSION_BITS,
  systemReason,
  type Timestamp,
  unpackDevice,
} from "../file_system.ts";
import { illegalWindowsName, setReadOnly, whileWritable, WINDOWS } from "./windows.ts";

/** Sets metadata by path, on a symlink itself and never on its target. */
export class PortableMetadata implements MetadataTarget {
  constructor(protected readonly path: string) {}

  setOwner(uid: number, gid: number): void {
    if (WINDOWS) throw unsupported("set the owner of", this.path);
    attempt("set the owner of", this.path, () => fs.lchownSync(this.path, uid, gid));
  }

  setAttribute(name: string): void {
    throw unsupported(`set the attribute ${name} of`, this.path);
  }

  removeAttribute(name: string): void {
    throw unsupported(`remove the attribute ${name} of`, this.path);
  }

  setMode(mode: number): void {
    attempt("set the mode of", this.path, () => {
      const stats = fs.lstatSync(this.path);
      // On a folder, the read-only flag of Windows means only that it has an icon or a view of its own.
      if (WINDOWS && stats.isFile()) setReadOnly(this.path, (mode & 0o200) === 0);
      else if (!WINDOWS && !isLink(stats)) fs.chmodSync(this.path, mode);
    });
  }

  setMtime([seconds, nanoseconds]: Timestamp): void {
    const mtime = new Date(seconds * 1000 + Math.floor(nanoseconds / 1e6));
    const set = (): void => {
      // The call that spares a symlink's target takes no time before 1970.
      if (seconds >= 0) fs.lutimesSync(this.path, new Date(), mtime);
      else if (isLink(fs.lstatSync(this.path))) {
        throw unsupported("set a time before 1970 on", this.path);
      } else Deno.utimeSync(this.path, new Date(), mtime);
    };
    attempt("set the time of", this.path, () => whileWritable(this.path, set));
  }
}

/** Runs a call on `path`, and words its failure as a `FileError`. */
export function attempt<T>(action: string, path: string, call: () => T): T {
  checkPath(path, action);
  try {
    return call();
  } catch (error) {
    throw asFileError(error, action, path);
  }
}

export function asFileError(error: unknown, action: string, path: string): FileError {
  if (error instanceof FileError) return error;
  const code = error instanceof Deno.errors.InvalidData ? "EILSEQ" : (error as { code?: string }).code;
  return new FileError(code ?? "EIO", systemReason(error), action, path);
}

/** Refuses a path that would reach the system as some other path. */
export function checkPath(path: string, action: string): void {
  checkText(path, action, path);
  const illegal = WINDOWS ? illegalWindowsName(path) : undefined;
  if (illegal) throw new FileError("EINVAL", `Windows does not allow the name ${illegal}`, action, path);
}

export function checkText(text: string, action: string, path: string): void {
  if (text.includes("\0")) throw new FileError("EINVAL", "A name cannot hold a NUL byte", action, path);
  if (!text.isWellFormed()) {
    throw new FileError(
      "EILSEQ",
      "On this system firn can only use names that are valid Unicode",
      action,
      path,
    );
  }
}

export function unsupported(action: string, path: string): FileError {
  return new FileError("ENOTSUP", "firn cannot do that on this system", action, path);
}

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
