import { existsSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { type FileStat, unlessFileError } from "../../files/file_system.ts";
import { foldersUpFrom } from "../../files/names.ts";
import { FOLDERS } from "../../repository/layout.ts";
import { CACHE_FOLDER } from "../../repository/local_state.ts";
import type { Pass } from "../pass.ts";

/** By what they are called in messages. */
function candidates({ repository: { store, local }, options }: Pass): Record<string, string[]> {
  // The user may have named a folder that holds other things too.
  const isAllOurs = existsSync(local.cacheDirectory) &&
    Deno.readDirSync(local.cacheDirectory).every(({ name }) => name === CACHE_FOLDER);
  return {
    // Any of its folders may be a link to another disk.
    "the repository": store.directory ? ["", ...FOLDERS].map((folder) => join(store.directory!, folder)) : [],
    "firn's cache": [join(local.cacheDirectory, CACHE_FOLDER), ...isAllOurs ? [local.cacheDirectory] : []],
    "firn's history": options.stateFolder ? [options.stateFolder] : [],
  };
}

/** Inodes see through bind mounts. Some systems have none, and a rounded one may be a neighbour's too. */
function identity(path: string, { volume, inode, roundedInode }: FileStat): string {
  return inode === "0" || roundedInode ? path : `${volume} ${inode}`;
}

/** Gives a function that says which of firn's own folders this is, if any. Fails if the source is in one. */
export function ownFolders(pass: Pass, root: string): (path: string, stat: FileStat) => string | undefined {
  const identityAt = (given: string): string | undefined =>
    unlessFileError(() => {
      const path = pass.files.realPath(given);
      return identity(path, pass.files.stat(path));
    });
  const own = new Map<string | undefined, string>();
  for (const [what, paths] of Object.entries(candidates(pass))) {
    for (const path of paths) own.set(identityAt(path), what);
  }
  own.delete(undefined);
  for (const path of foldersUpFrom(root)) {
    const what = own.get(identityAt(path));
    if (what) throw new UsageError("bad-source", `Cannot archive ${root}: it is part of ${what}.`);
  }
  return (path, stat) => own.get(identity(path, stat));
}
