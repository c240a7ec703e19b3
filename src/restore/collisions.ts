import { baseName, localPath, parentPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Job } from "./job.ts";

/** Finds the names of a snapshot that lead to one file, where the target ignores case or Unicode form. */
export class Collisions {
  #listed?: { folder: RelativePath; names: Set<string> };

  constructor(private readonly job: Job) {}

  /** For a path that exists in the target. Inodes tell nothing: a FUSE mount gives each spelling its own. */
  earlierName(path: RelativePath): string | undefined {
    const { plan, target } = this.job;
    const [folder, name] = [parentPath(path), baseName(path)];
    const earlier = plan.claim(JSON.stringify([folder, name.normalize().toUpperCase().toLowerCase()]), name);
    if (earlier === undefined) return undefined;
    if (this.#listed?.folder !== folder) {
      this.#listed = {
        folder,
        names: new Set(openFileSystem().names(localPath(target.path, folder), Infinity)),
      };
    }
    const { names } = this.#listed;
    return names.has(name) && names.has(earlier) ? undefined : earlier;
  }
}
