// Who may use the blobs and folders of a directory repository. They follow the repository's own folder, so that
// a run by root or by one member of a group locks nobody else out.
import fs from "node:fs";
import { join } from "node:path";
import { unlessMissing } from "./system_errors.ts";

export const PRIVATE_FOLDER = 0o700;
export const PRIVATE_FILE = 0o600;
const SETGID = 0o2000;
const KEEP = 2 ** 32 - 1;

export interface Access {
  uid: number;
  gid: number;
  /** The bits of a folder's mode that are for its group. */
  groupBits: number;
}

/** Undefined on Windows, where new files inherit from their folder anyway. */
export async function accessOf(root: string): Promise<Access | undefined> {
  if (Deno.build.os === "windows") return undefined;
  const { uid, gid, mode } = await Deno.stat(root) as { uid: number; gid: number; mode: number };
  // A user may keep a repository in a folder of root's that is open to them, such as the top of a disk.
  const config = uid === 0 ? await unlessMissing(Deno.lstat(join(root, "config"))) : undefined;
  // Mode 755 is what `mkdir` gives, and no wish to share. A group that has more than everyone was meant.
  const isShared = (mode >> 3 & ~mode & 0o7) !== 0;
  return { uid: config?.uid ?? uid, gid, groupBits: isShared ? mode & (SETGID | 0o070) : 0 };
}

/** Gives a new, private file or folder the repository's owner and group, as far as this user and disk can. */
export function grantAccess(path: string, access: Access | undefined): void {
  const givesAway = Deno.uid() === 0 && access?.uid !== 0;
  if (!access || !givesAway && access.groupBits === 0) return;
  let descriptor: number | undefined;
  try {
    // The owner may change the folder meanwhile, and root must not give away what a link leads to.
    descriptor = fs.openSync(path, fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    const stat = fs.fstatSync(descriptor);
    if (!stat.isDirectory() && stat.nlink > 1) return;
    if (givesAway || stat.gid !== access.gid) {
      fs.fchownSync(descriptor, givesAway ? access.uid : KEEP, access.gid);
    }
    const { groupBits } = access;
    fs.fchmodSync(
      descriptor,
      stat.isDirectory() ? PRIVATE_FOLDER | groupBits : PRIVATE_FILE | groupBits & 0o060,
    );
  } catch (error) {
    // Some file systems have no owners, and a user outside the group cannot choose it. The file stays private.
    if (!(error instanceof Error && "code" in error)) throw error;
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}
