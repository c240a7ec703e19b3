// firn's own folders, which may lie inside a user's. No job reads, compares or deletes what is in them.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { type FileStat, identityOf, unlessFileError } from "../files/file_system.ts";
import { foldersUpFrom } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { FOLDERS } from "../repository/layout.ts";
import { CACHE_FOLDER, isCacheFolder, RELEASED_CACHE_FOLDER } from "../repository/local_state.ts";

export interface OwnPlaces {
  /** The repository's folder, if it is on this machine. */
  store: { directory?: string };
  local: { cacheDirectory: string };
}

function identityAt(given: string): string | undefined {
  const files = openFileSystem();
  return unlessFileError(() => {
    const path = files.realPath(given);
    return identityOf(files.stat(path)) ?? path;
  });
}

/** The names that tell a repository of firn or restic, and of borg. Both have a file named `config`. */
const REPOSITORY_SIGNS = [["keys", "snapshots"], ["keys", "data"], ["keys", "backup"], ["data", "README"]];

/** Whether a folder with these names holds backups, though it may not be the repository of this job. */
export function looksLikeRepository(folder: string, names: readonly string[]): boolean {
  const has = (...signs: string[]): boolean => signs.every((name) => names.includes(name));
  if (has("kopia.repository.f") || has("keys", "snapshots", "meta")) return true;
  return REPOSITORY_SIGNS.some((signs) => has("config", ...signs)) &&
    openFileSystem().find(`${folder}/config`)?.kind === "file";
}

export class OwnFolders {
  /** By identity: what the folder is called in messages. */
  readonly #names = new Map<string | undefined, string>();

  /** `stateFolder` holds only firn's history and logs. `settingsFiles` are such as the config and the passphrase. */
  constructor(
    { store: { directory }, local: { cacheDirectory } }: OwnPlaces,
    stateFolder?: string,
    settingsFiles: readonly string[] = [],
  ) {
    // The user may have named a folder that holds other things too.
    const isAllOurs = existsSync(cacheDirectory) &&
      Deno.readDirSync(cacheDirectory).every(({ name }) => isCacheFolder(name));
    const folders = {
      // Any of its folders may be a link to another disk.
      "the repository": directory ? ["", ...FOLDERS].map((folder) => join(directory, folder)) : [],
      "firn's cache": [CACHE_FOLDER, RELEASED_CACHE_FOLDER, ...isAllOurs ? [""] : []].map((name) =>
        join(cacheDirectory, name)
      ),
      "firn's history": stateFolder ? [stateFolder] : [],
      "part of firn's settings": settingsFiles,
    };
    for (const [name, paths] of Object.entries(folders)) {
      for (const path of paths) this.#names.set(identityAt(path), name);
    }
    this.#names.delete(undefined);
  }

  /** Which of them this folder is, such as "the repository". */
  nameOf(path: string, stat: FileStat): string | undefined {
    return this.#names.get(identityOf(stat) ?? path);
  }

  /** Which of them holds this folder, or is it. */
  around(folder: string): string | undefined {
    return [...foldersUpFrom(folder)].map((path) => this.#names.get(identityAt(path))).find(Boolean);
  }
}
