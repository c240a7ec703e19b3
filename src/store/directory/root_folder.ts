import { dirname } from "node:path";
import { StoreError } from "../store.ts";
import { type Access, accessOf, grantAccess, PRIVATE_FOLDER } from "./access.ts";
import { syncFolder } from "./publish.ts";
import { hasErrno, unlessMissing } from "./system_errors.ts";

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
