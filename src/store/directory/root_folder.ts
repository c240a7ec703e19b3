import fs from "node:fs";
import { dirname, join } from "node:path";
import { StoreError } from "../store.ts";
import { hasErrno, syncFolder, unlessMissing } from "./publish.ts";

/** A repository's own folder. Tells a blob that is absent from a disk that has been taken away. */
export class RootFolder {
  /** Cleared once a write here could not be synced. */
  hasSyncedAll = true;
  #device?: number;
  readonly #folders = new Map<string, Promise<void>>();

  constructor(readonly path: string) {}

  /** Whether it is there. Fails if it was there earlier and has gone, or left only its mount point. */
  async exists(): Promise<boolean> {
    const info = await unlessMissing(Deno.stat(this.path));
    this.#device ??= info?.dev;
    if (this.#device !== info?.dev) throw this.#missing("has vanished");
    return info !== undefined;
  }

  /** Takes note of the folder before the first request, so that `exists` can later miss it. */
  async notice(): Promise<void> {
    if (this.#device === undefined) await this.exists();
  }

  async create(): Promise<void> {
    if (!await this.exists()) await makeWithParents(this.path);
    else if (!(await Deno.stat(this.path)).isDirectory) throw new Error("it is not a folder");
    await this.exists();
  }

  /** Makes a folder below the root, durably. Never makes the root. */
  async ensure(folder: string): Promise<void> {
    if (folder === this.path) {
      if (!await this.exists()) throw this.#missing("does not exist");
      return;
    }
    await this.ensure(dirname(folder));
    // A folder that another write has just made may not be durable yet, so that write is waited for.
    if (!this.#folders.has(folder) || !await unlessMissing(Deno.stat(folder))) {
      this.#folders.set(folder, accessOf(this.path).then((access) => makeFolder(folder, access)));
    }
    await this.#folders.get(folder);
  }

  #missing(state: string): StoreError {
    return new StoreError("unreachable", `The folder ${this.path} ${state}. Check that its disk is mounted.`);
  }
}

async function makeWithParents(folder: string): Promise<void> {
  const parent = dirname(folder);
  if (parent !== folder && !await unlessMissing(Deno.stat(parent))) await makeWithParents(parent);
  await makeFolder(folder);
}

async function makeFolder(folder: string, access?: Access): Promise<void> {
  await Deno.mkdir(folder, { mode: PRIVATE_FOLDER }).then(() => grantAccess(folder, access), (error) => {
    if (!hasErrno(error, "EEXIST")) throw error;
  });
  // A parent that we may write to but not read cannot be opened to sync it.
  await syncFolder(dirname(folder)).catch((error) => {
    if (!hasErrno(error, "EACCES")) throw error;
  });
}

// Who may use the blobs and folders of a directory repository. They follow the repository's own folder, so that
// a run by root or by one member of a group locks nobody else out.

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
