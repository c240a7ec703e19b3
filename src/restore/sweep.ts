import { childPath, localPath, parentPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { yieldToEvents } from "../base/stages.ts";
import { tryOnPath } from "./file_failure.ts";
import { FolderGuard } from "./folder_guard.ts";
import type { Job } from "./job.ts";
import { isTemporaryName } from "./side_names.ts";

/**
 * Removes the temporary files that earlier runs left. It walks the target, not the plan, as they may have
 * restored another snapshot.
 */
export async function sweepTemporaries(job: Job, paths: readonly RelativePath[]): Promise<void> {
  const { target, blocked, options } = job;

  const files = openFileSystem();
  const guard = new FolderGuard(target.path, blocked);
  /** Gives the folders in it. */
  const sweep = (folder: RelativePath): RelativePath[] => {
    const below: RelativePath[] = [];
    // What cannot be entered was not written into either.
    tryOnPath(() => {
      guard.enter(folder);
      for (const name of files.names(localPath(target.path, folder), Infinity)) {
        const path = childPath(folder, name);
        const local = localPath(target.path, path);
        if (files.find(local)?.kind === "directory") below.push(path);
        else if (isTemporaryName(target.token, name) && !target.isAwaited(folder)) files.remove(local);
      }
    });
    return below;
  };
  new Set(paths.filter((path) => path !== ROOT).map(parentPath)).forEach(sweep);
  for (let left = [...paths], folder; (folder = left.pop()) !== undefined;) {
    for (const below of sweep(folder)) left.push(below);
    await yieldToEvents();
    options.signal?.throwIfAborted();
  }
}
