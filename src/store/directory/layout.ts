// The rules of a repository that is a folder, whether it is on this machine or reached over SFTP.
import { StoreError } from "../store.ts";

/** Unfinished writes lie beside their blob, as `.firn-<random>.tmp`, or in a folder `.firn-<name>.tmp`. */
export function isUnfinished(name: string): boolean {
  return name.startsWith(".firn-") && name.endsWith(".tmp");
}

export function unfinishedName(id: string = crypto.randomUUID()): string {
  return `.firn-${id}.tmp`;
}

export type ScanTarget = "blobs" | "unfinished";

/** Returns what a scan does with an entry of `folder`. An unfinished folder counts as one thing. */
export function scanStep(
  wanted: ScanTarget,
  folder: string,
  entry: string,
  isFolder: boolean,
): "list" | "enter" | "skip" {
  if (folder + entry === "lost+found") return "skip";
  if (isUnfinished(entry)) return wanted === "unfinished" ? "list" : "skip";
  // No folder is named like a blob, and a look at each of millions would take minutes.
  if (wanted === "unfinished" && /^[0-9a-f]{32}$/.test(entry)) return "skip";
  return isFolder ? "enter" : wanted === "blobs" ? "list" : "skip";
}

export function folderMissing(location: string, state: "has vanished" | "does not exist"): StoreError {
  return new StoreError("unreachable", `The folder ${location} ${state}. Check that its disk is mounted.`);
}

// Who may use the blobs and folders. They follow the repository's own folder, so that a run by root or by one
// member of a group locks nobody else out.

export const PRIVATE_FOLDER = 0o700;
export const PRIVATE_FILE = 0o600;
const SETGID = 0o2000;

export interface Ownership {
  uid: number;
  gid: number;
  mode: number;
}

export interface FolderAccess {
  uid: number;
  gid: number;
  /** The bits of a folder's mode that are for its group. */
  groupBits: number;
}

/** `configUid` is the owner of the repository's `config`, if it has one. */
export function accessFrom({ uid, gid, mode }: Ownership, configUid: number | undefined): FolderAccess {
  // Mode 755 is what `mkdir` gives, and no wish to share. A group that has more than everyone was meant.
  const isShared = (mode >> 3 & ~mode & 0o7) !== 0;
  // A user may keep a repository in a folder of root's that is open to them, such as the top of a disk.
  return { uid: uid === 0 ? configUid ?? uid : uid, gid, groupBits: isShared ? mode & (SETGID | 0o070) : 0 };
}

/** Returns what a private file or folder that `maker` has made must become, or undefined if it stays as it is. */
export function grantFor(access: FolderAccess, maker: number, isFolder: boolean): Ownership | undefined {
  const { uid, gid, groupBits } = access;
  const givesAway = maker === 0 && uid !== 0;
  if (!givesAway && groupBits === 0) return undefined;
  const mode = isFolder ? PRIVATE_FOLDER | groupBits : PRIVATE_FILE | groupBits & 0o060;
  return { uid: givesAway ? uid : maker, gid, mode };
}
