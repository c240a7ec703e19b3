import { type FileStat, isFileError } from "../../files/file_system.ts";
import { MAX_NAMES } from "../../files/file_operations.ts";
import { baseName, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import type { Pass } from "../pass.ts";
import { isUnchanged } from "../read/source_file.ts";

export const LISTED_BUT_MISSING = "Its folder lists it, but the file system says that it does not exist";

/**
 * Tells a name that was deleted during the run from one that the file system only fails to find, as network
 * mounts do with names that they cannot encode. The first has gone from its folder's listing.
 */
export class MissingNames {
  /** One listing serves all the missing names of a folder. */
  #last?: { folder: RelativePath; stat: FileStat; names: Set<string> };

  constructor(private readonly pass: Pass) {}

  isStillListed(path: RelativePath): boolean {
    if (path === ROOT) return false;
    const { files } = this.pass;
    const [folder, name] = [parentPath(path), baseName(path)];
    const last = this.#last?.folder === folder ? this.#last : undefined;
    if (last && !last.names.has(name)) return false;
    try {
      const location = this.pass.locate(folder);
      const stat = files.stat(location);
      if (last && isUnchanged(last.stat, stat)) return true;
      this.#last = { folder, stat, names: new Set(files.names(location, MAX_NAMES)) };
      return this.#last.names.has(name);
    } catch (error) {
      if (!isFileError(error)) throw error;
      return error.errno === "ENOENT" ? this.isStillListed(folder) : error.errno !== "ENOTDIR";
    }
  }
}
