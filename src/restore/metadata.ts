// Owners, modes, times and attributes: setting them, and telling what a file system did not keep.
import { Buffer } from "node:buffer";
import { ACCESS_ACL, DEFAULT_ACL } from "../files/acl.ts";
import {
  type Attributes,
  FileError,
  type FileStat,
  type FolderFiles,
  type HeldFile,
  isFileError,
  type MetadataTarget,
  type OpenFolder,
  type Timestamp,
  unlessFileError,
} from "../files/file_system.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { holdsTime } from "../local/compare.ts";
import type { Remark } from "./planned_file.ts";

export type Metadata = Pick<Entry, "mode" | "uid" | "gid" | "mtime" | "attributes">;

/** Both are null on Windows. */
export const USER = Deno.uid();
export const GROUP = Deno.gid();

const SETUID = 0o4000;
const SETGID = 0o2000;
/** As a uid or gid, it leaves the present one. */
export const KEEP_OWNER = 2 ** 32 - 1;
/** FAT keeps times in steps of two seconds, the coarsest there is. */
const COARSEST_STEP_SECONDS = 2;

/** What a file has before its metadata is set. What is not known is set in any case. */
interface CurrentMetadata extends Partial<Pick<FileStat, "uid" | "gid" | "mode">> {
  kind: FileStat["kind"];
  /** The attributes that must go. */
  unwanted: readonly string[];
  examine(): FileStat;
}

/** What was refused, and what the file should have now. Only `confirmMetadata` can tell whether it does. */
export interface Attempted extends Partial<Pick<Metadata, "mode" | "mtime">> {
  remarks: Remark[];
  owner?: Pick<Metadata, "uid" | "gid">;
}

/** Sets all that can be set. */
export function setMetadata(target: MetadataTarget, wanted: Metadata, current: CurrentMetadata): Attempted {
  const remarks: Remark[] = [];
  const attempt = (
    what: string,
    set: () => void,
    kind: Remark["kind"] | "normal" = "incomplete",
  ): boolean => {
    try {
      set();
      return true;
    } catch (error) {
      if (!isFileError(error)) throw error;
      if (kind !== "normal") remarks.push({ kind, message: `cannot ${what} (${error.reason})` });
      return false;
    }
  };
  let { mode } = wanted;
  let touched = USER !== null && !((current.uid ?? USER) === wanted.uid && current.gid === wanted.gid);
  // Only root may give files away, but anyone may choose among their own groups.
  const setOwner = (): void => target.setOwner(USER === 0 ? wanted.uid : KEEP_OWNER, wanted.gid);
  const isOwned = !touched || attempt("set the owner", setOwner, USER === 0 ? "incomplete" : "normal");
  if (USER !== null && current.kind === "file" && mode & (SETUID | SETGID)) {
    // With another owner, these bits would lend the rights of the wrong user.
    const { uid, gid } = current.examine();
    mode &= ~((uid === wanted.uid ? 0 : SETUID) | (gid === wanted.gid ? 0 : SETGID));
    if (mode !== wanted.mode) {
      remarks.push({
        kind: "notice",
        message: "its setuid or setgid bit is left off, because it has another owner",
      });
    }
  }
  for (const name of current.unwanted) {
    attempt(`remove the attribute ${name}`, () => target.removeAttribute(name));
  }
  // An ACL may take away the right to set the other attributes.
  const attributes = wanted.attributes?.toSorted(([a], [b]) => +(a === ACCESS_ACL) - +(b === ACCESS_ACL));
  for (const [name, value] of attributes ?? []) {
    touched = true;
    const done = attempt(
      `set the attribute ${name}`,
      () => target.setAttribute(name, Buffer.from(value, "base64")),
    );
    // Beside an ACL the group bits are only its mask. Alone, they would give the group all that anyone had.
    if (!done && name === ACCESS_ACL) mode &= ~0o070;
  }
  const hasMode = current.kind !== "symlink" &&
    (!touched && current.mode === mode || attempt("set the mode", () => target.setMode(mode)));
  const hasTime = attempt("set the time", () => target.setMtime(wanted.mtime));
  return {
    remarks,
    owner: isOwned ? wanted : undefined,
    mode: hasMode ? mode : undefined,
    mtime: hasTime ? wanted.mtime : undefined,
  };
}

function hasOwner(stat: FileStat, { uid, gid }: Pick<Metadata, "uid" | "gid">): boolean {
  return (uid === stat.uid || uid === KEEP_OWNER) && (gid === stat.gid || gid === KEEP_OWNER);
}

function lacksTime(stat: FileStat, mtime: Timestamp | undefined): boolean {
  return mtime !== undefined && Math.abs(stat.mtime[0] - mtime[0]) > COARSEST_STEP_SECONDS;
}

/** Some file systems accept any owner, mode and time, and keep others. */
export function silentLosses(stat: FileStat, { owner, mode, mtime }: Omit<Attempted, "remarks">): Remark[] {
  const lost: string[] = [];
  if (USER === 0 && owner && !hasOwner(stat, owner)) lost.push("owner");
  if (USER !== null && mode !== undefined && stat.mode !== mode) lost.push("mode");
  if (lacksTime(stat, mtime)) lost.push("time");
  return lost.map((what) => ({ kind: "incomplete", message: `this file system does not keep the ${what}` }));
}

/** Reads back what was set, and tells all that the file lacks. */
export function confirmMetadata(
  target: Pick<MetadataTarget, "setMtime">,
  attempted: Attempted,
  examine: () => FileStat,
): Remark[] {
  let stat = examine();
  if (lacksTime(stat, attempted.mtime)) {
    // Closing the file may have moved its time, or the file system wants both times at once.
    unlessFileError(() => target.setMtime(attempted.mtime!, [Math.floor(Date.now() / 1000), 0]));
    stat = examine();
  }
  return [...attempted.remarks, ...silentLosses(stat, attempted)];
}

/** rclone's mount has no attributes, and says so with EIO. */
function presentAttributes(path: string): Attributes {
  const files = openFileSystem();
  try {
    return files.attributes(path);
  } catch (error) {
    if (isFileError(error, "EIO") && files.isRemote(path)) return [];
    throw error;
  }
}

/** Other attributes may be the user's own work, or the system's labels. */
function unwantedAttributes(present: Attributes, wanted: Metadata, overwrite: boolean): string[] {
  return present.map(([name]) => name).filter((name) =>
    (name === ACCESS_ACL || name === DEFAULT_ACL || overwrite && name !== "security.selinux") &&
    !wanted.attributes?.some(([kept]) => kept === name)
  );
}

/** Whether the wanted mode lets in users whom the present one keeps out. */
export function opensWider(stat: FileStat, wanted: Metadata): boolean {
  return USER !== null && stat.kind !== "symlink" && (wanted.mode & ~stat.mode & 0o077) !== 0;
}

/** Whether something in the target has this metadata, as far as this user could give it. */
export function hasMetadata(path: string, stat: FileStat, wanted: Metadata, overwrite: boolean): boolean {
  if (!holdsTime(stat.mtime, wanted.mtime)) return false;
  if (USER !== null && stat.kind !== "symlink" && stat.mode !== wanted.mode) return false;
  if (USER === 0 && !hasOwner(stat, wanted)) return false;
  const present = presentAttributes(path);
  return unwantedAttributes(present, wanted, overwrite).length === 0 &&
    (wanted.attributes ?? []).every(([name, value]) => present.some(([a, b]) => a === name && b === value));
}

/** Whether to give the file this metadata would make a set-id program of what another user could write. */
export function wouldLendRights(stat: FileStat, wanted: Metadata): boolean {
  return USER === 0 && stat.kind === "file" && (wanted.mode & (SETUID | SETGID)) !== 0 && stat.uid !== 0 &&
    stat.uid !== wanted.uid;
}

export function changedMeanwhile(path: string): FileError {
  return new FileError("EAGAIN", "It changed during the restore", "update", path);
}

/**
 * Throws unless `path` is the only name of the file that has been opened, as another name may be outside the
 * target. The name is looked up again, because a planted link can be removed right after it was opened.
 */
export function requireOnlyName(files: FolderFiles, path: string, opened: FileStat): void {
  const named = files.stat(path);
  if (opened.links > 1 || named.links > 1 || named.inode !== opened.inode) throw changedMeanwhile(path);
}

/** Holds something in the target to change it in place. */
export function holdAlone(files: FolderFiles, path: string, kind: FileStat["kind"]): HeldFile {
  using onFailure = new DisposableStack();
  const held = onFailure.use(files.hold(path));
  const stat = held.stat();
  if (stat.kind !== kind) throw changedMeanwhile(path);
  if (kind !== "directory") requireOnlyName(files, path, stat);
  onFailure.move();
  return held;
}

/** Sets the metadata of something that is in the target already, unless it has it. */
export function updateMetadata(
  files: FolderFiles,
  path: string,
  stat: FileStat,
  wanted: Metadata,
  overwrite: boolean,
): Remark[] {
  if (hasMetadata(path, stat, wanted, overwrite)) return [];
  const unwanted = unwantedAttributes(presentAttributes(path), wanted, overwrite);
  const opened = (wanted.attributes !== undefined || unwanted.length > 0) && makeWritable(files, path, stat);
  using held = holdAlone(files, path, stat.kind);
  const examine = (): FileStat => held.stat();
  if (wanted.mode & (SETUID | SETGID) && wouldLendRights(examine(), wanted)) throw changedMeanwhile(path);
  const current = { ...stat, mode: opened ? undefined : stat.mode, unwanted, examine };
  return confirmMetadata(held, setMetadata(held, wanted, current), examine);
}

export function setFolderMode({ files, path }: OpenFolder, mode: number): void {
  using held = files.hold(path);
  held.setMode(mode);
}

/** Lets this user change a read-only file or folder of their own. Returns whether it changed the mode. */
export function makeWritable(files: FolderFiles, path: string, { kind, uid, mode }: FileStat): boolean {
  const needed = kind === "directory" ? 0o700 : 0o200;
  if (USER === 0 || uid !== USER || (mode & needed) === needed) return false;
  using held = holdAlone(files, path, kind);
  held.setMode(mode | needed);
  return true;
}
