import { Buffer } from "node:buffer";
import {
  type Attributes,
  type FileStat,
  isFileError,
  type MetadataTarget,
  type Timestamp,
  unlessFileError,
} from "../files/file_system.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import type { Remark } from "./placement.ts";

export type Metadata = Pick<Entry, "mode" | "uid" | "gid" | "mtime" | "attributes">;

export const ACCESS_ACL = "system.posix_acl_access";
export const DEFAULT_ACL = "system.posix_acl_default";

/** Both are null on Windows. */
export const USER = Deno.uid();
export const GROUP = Deno.gid();

const SETUID = 0o4000;
const SETGID = 0o2000;
const KEEP_OWNER = 2 ** 32 - 1;
/** FAT keeps times in steps of two seconds, the coarsest there is. */
const COARSEST_STEP_SECONDS = 2;

/** What a file has before its metadata is set. What is not known is set in any case. */
export interface Current extends Partial<Pick<FileStat, "uid" | "gid" | "mode">> {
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
export function setMetadata(target: MetadataTarget, wanted: Metadata, current: Current): Attempted {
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
  const hasOwner = !touched || attempt("set the owner", setOwner, USER === 0 ? "incomplete" : "normal");
  if (USER !== null && current.kind === "file" && mode & (SETUID | SETGID)) {
    // With another owner, these bits would lend the rights of the wrong user.
    const { uid, gid } = current.examine();
    mode &= ~((uid === wanted.uid ? 0 : SETUID) | (gid === wanted.gid ? 0 : SETGID));
    if (mode !== wanted.mode) {
      remarks.push({ kind: "notice", message: "not set-id, as it has another owner" });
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
    owner: hasOwner ? wanted : undefined,
    mode: hasMode ? mode : undefined,
    mtime: hasTime ? wanted.mtime : undefined,
  };
}

function lacksTime(stat: FileStat, mtime: Timestamp | undefined): boolean {
  return mtime !== undefined && Math.abs(stat.mtime[0] - mtime[0]) > COARSEST_STEP_SECONDS;
}

/** Some file systems accept any owner, mode and time, and keep others. */
export function silentLosses(stat: FileStat, { owner, mode, mtime }: Omit<Attempted, "remarks">): Remark[] {
  const lost: string[] = [];
  if (USER === 0 && owner && (stat.uid !== owner.uid || stat.gid !== owner.gid)) lost.push("owner");
  if (USER !== null && mode !== undefined && stat.mode !== mode) lost.push("mode");
  if (lacksTime(stat, mtime)) lost.push("time");
  return lost.map((what) => ({ kind: "incomplete", message: `this file system does not keep the ${what}` }));
}

/** Reads back what was set, and tells all that the file lacks. */
export function confirmMetadata(
  target: MetadataTarget,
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

function holdsTime(actual: Timestamp, wanted: Timestamp): boolean {
  return actual[0] === wanted[0] && Math.abs(actual[1] - wanted[1]) < openFileSystem().timeStep;
}

/** Whether something in the target has this metadata, as far as this user could give it. */
export function hasMetadata(path: string, stat: FileStat, wanted: Metadata, overwrite: boolean): boolean {
  if (!holdsTime(stat.mtime, wanted.mtime)) return false;
  if (USER !== null && stat.kind !== "symlink" && stat.mode !== wanted.mode) return false;
  if (USER === 0 && (stat.uid !== wanted.uid || stat.gid !== wanted.gid)) return false;
  const present = presentAttributes(path);
  return unwantedAttributes(present, wanted, overwrite).length === 0 &&
    (wanted.attributes ?? []).every(([name, value]) => present.some(([a, b]) => a === name && b === value));
}

/** Sets the metadata of something that is in the target already, unless it has it. */
export function updateMetadata(path: string, stat: FileStat, wanted: Metadata, overwrite: boolean): Remark[] {
  if (hasMetadata(path, stat, wanted, overwrite)) return [];
  const files = openFileSystem();
  const unwanted = unwantedAttributes(presentAttributes(path), wanted, overwrite);
  const opened = (wanted.attributes !== undefined || unwanted.length > 0) && openUp(path, stat);
  const target = files.metadata(path);
  const examine = (): FileStat => files.stat(path);
  const current = { ...stat, mode: opened ? undefined : stat.mode, unwanted, examine };
  return confirmMetadata(target, setMetadata(target, wanted, current), examine);
}

/** Lets this user change a read-only file or folder of their own. Gives whether it changed the mode. */
export function openUp(path: string, { kind, uid, mode }: FileStat): boolean {
  const needed = kind === "directory" ? 0o700 : 0o200;
  if (USER === 0 || uid !== USER || (mode & needed) === needed) return false;
  openFileSystem().metadata(path).setMode(mode | needed);
  return true;
}
