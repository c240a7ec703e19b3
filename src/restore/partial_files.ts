// A file of several chunks grows under a temporary name that a rerun finds again.
import { childPath, parentPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { tryOnPath } from "./file_failure.ts";
import { FolderGuard } from "./folder_guard.ts";
import type { Job } from "./job.ts";
import { USER } from "./metadata.ts";
import { fileFailed } from "./outcomes.ts";
import { destination, type Placement } from "./placement.ts";
import { partialLocation, temporaryName } from "./side_names.ts";

export function partialPath({ target }: Job, file: Placement): RelativePath {
  const path = destination(file);
  return childPath(parentPath(path), temporaryName(target.token, `${file.entry.content!.id} ${path}`));
}

/** Gives the reason if the work failed. */
function tryOnPartial(
  { target, blocked }: Job,
  path: RelativePath,
  work: (local: string) => void,
): string | undefined {
  return tryOnPath(() => {
    new FolderGuard(target.path, blocked).enter(parentPath(path));
    work(partialLocation(target.path, target.staging, path));
  });
}

/** What an earlier run left. With another name or owner it is stale: it may lead outside, or be read by others. */
export function findPartial(job: Job, path: RelativePath): "none" | "stale" | "usable" {
  const files = openFileSystem();
  let found: "none" | "stale" | "usable" = "none";
  if (!job.target.resumed) return found;
  tryOnPartial(job, path, (local) => {
    const stat = files.find(local);
    if (!stat) return;
    const isOurs = stat.kind === "file" && stat.links === 1 && (stat.mode & 0o200) !== 0 &&
      (stat.uid === (USER ?? stat.uid) || files.isRemote(local));
    found = isOurs ? "usable" : "stale";
  });
  return found;
}

/**
 * Makes the file before its first part is written, and gives whether all is well. It is made only here and only
 * once: were it made again after going missing, the parts written so far would be holes.
 */
export function startPartial(job: Job, id: number): boolean {
  const large = job.plan.largeFiles.get(id);
  if (!large || large.partial === "usable") return true;
  job.plan.largeFiles.setPartial(id, "usable");
  const files = openFileSystem();
  const reason = tryOnPartial(job, large.temporary, (local) => {
    if (large.partial === "stale") files.remove(local);
    files.create(local, 0o600).close();
  });
  if (reason) fileFailed(job, giveUpLargeFile(job, id)!, reason);
  return !reason;
}

/** Takes a large file out of the plan, with what was written of it. Undefined if that has been done before. */
export function giveUpLargeFile(job: Job, id: number): Placement | undefined {
  const large = job.plan.largeFiles.remove(id);
  if (!large) return undefined;
  job.plan.chunks.dropPartsOf(id);
  if (job.target.isBegun) tryOnPartial(job, large.temporary, (local) => openFileSystem().remove(local));
  return large.file;
}
