import fs from "node:fs";
import { dirname, join } from "node:path";
import {
  accessFrom,
  type FolderAccess,
  folderMissing,
  grantFor,
  type Ownership,
  PRIVATE_FOLDER,
} from "./layout.ts";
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
    if (this.#device !== info?.dev) throw folderMissing(this.path, "has vanished");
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
      if (!await this.exists()) throw folderMissing(this.path, "does not exist");
      return;
    }
    await this.ensure(dirname(folder));
    // A folder that another write has just made may not be durable yet, so that write is waited for.
    if (!this.#folders.has(folder) || !await unlessMissing(Deno.stat(folder))) {
      this.#folders.set(folder, folderAccessOf(this.path).then((access) => makeFolder(folder, access)));
    }
    await this.#folders.get(folder);
  }
}

async function makeWithParents(folder: string): Promise<void> {
  const parent = dirname(folder);
  if (parent !== folder && !await unlessMissing(Deno.stat(parent))) await makeWithParents(parent);
  await makeFolder(folder);
}

async function makeFolder(folder: string, access?: FolderAccess): Promise<void> {
  await Deno.mkdir(folder, { mode: PRIVATE_FOLDER }).then(() => grantAccess(folder, access), (error) => {
    if (!hasErrno(error, "EEXIST")) throw error;
  });
  // A parent that we may write to but not read cannot be opened to sync it.
  await syncFolder(dirname(folder)).catch((error) => {
    if (!hasErrno(error, "EACCES")) throw error;
  });
}

const KEEP = 2 ** 32 - 1;

/** Undefined on Windows, where new files inherit from their folder anyway. */
export async function folderAccessOf(root: string): Promise<FolderAccess | undefined> {
  if (Deno.build.os === "windows") return undefined;
  const folder = await Deno.stat(root) as Ownership;
  const config = folder.uid === 0 ? await unlessMissing(Deno.lstat(join(root, "config"))) : undefined;
  return accessFrom(folder, config?.uid ?? undefined);
}

/** Gives a new, private file or folder the repository's owner and group, as far as this user and disk can. */
export function grantAccess(path: string, access: FolderAccess | undefined): void {
  if (!access || !grantFor(access, Deno.uid()!, false)) return;
  let descriptor: number | undefined;
  try {
    // The owner may change the folder meanwhile, and root must not give away what a link leads to.
    descriptor = fs.openSync(path, fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    const stat = fs.fstatSync(descriptor);
    if (!stat.isDirectory() && stat.nlink > 1) return;
    const { uid, gid, mode } = grantFor(access, Deno.uid()!, stat.isDirectory())!;
    const givesAway = uid !== Deno.uid();
    if (givesAway || stat.gid !== gid) fs.fchownSync(descriptor, givesAway ? uid : KEEP, gid);
    fs.fchmodSync(descriptor, mode);
  } catch (error) {
    // Some file systems have no owners, and a user outside the group cannot choose it. The file stays private.
    if (!(error instanceof Error && "code" in error)) throw error;
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}
