import type { FileStat } from "../files/file_system.ts";
import { baseName, localPath, parentPath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { yieldToEvents } from "../base/stages.ts";
import { tryOnPath } from "./file_failure.ts";
import { FolderGuard } from "./folder_guard.ts";
import type { Job } from "./job.ts";
import { openUp, updateMetadata } from "./metadata.ts";
import { destination } from "./placement.ts";
import type { PlannedFolder } from "./plan.ts";
import { moveAside } from "./replace.ts";

/** Private, and sticky so that a rerun can tell it from a private folder of the user's. */
const UNFINISHED_MODE = 0o1700;

/** Only on Linux is `mkdir` sure to heed the sticky bit. */
export function isUnfinished({ target }: Job, { mode }: FileStat): boolean {
  const bits = Deno.build.os === "linux" ? 0o1777 : 0o777;
  return target.resumed && (mode & bits) === (UNFINISHED_MODE & bits);
}

async function forEachFolder(
  { plan, target, blocked, options }: Job,
  order: "forward" | "backward",
  work: (folder: PlannedFolder, guard: FolderGuard) => void,
): Promise<void> {
  for (const folders of plan.folders.batches(order)) {
    const guard = new FolderGuard(target.path, blocked);
    for (const folder of folders) work(folder, guard);
    await yieldToEvents();
    options.signal?.throwIfAborted();
  }
}

/** New folders are private, and all are writable, until `finishFolders`. */
export function makeFolders(job: Job): Promise<void> {
  const { plan, target, blocked, report, options } = job;
  return forEachFolder(job, "forward", (folder, guard) => {
    const path = destination(folder);
    const local = localPath(target.path, path);
    const reason = blocked.get(parentPath(path)) ?? tryOnPath(() => {
      if (folder.exists) {
        const { stat } = guard.enter(path);
        target.volumes.add(local, stat);
        if (openUp(local, stat) && folder.keepsMetadata) plan.borrowed.add({ path, mode: stat.mode });
        return;
      }
      guard.enter(parentPath(path));
      if (folder.replace) {
        plan.displaced.add({ path, aside: moveAside(target.path, path, options.snapshot.id) });
      }
      openFileSystem().makeDirectory(local, UNFINISHED_MODE);
    });
    if (!reason) return;
    blocked.set(path, reason);
    report.leftOut("failed", folder.path, reason);
  });
}

/** Syncs folders and gives them their metadata, the deepest first, once nothing more is written into them. */
export async function finishFolders(job: Job): Promise<void> {
  const { target, blocked, report, options } = job;
  settleDisplaced(job);
  giveBack(job);
  await forEachFolder(job, "backward", (folder, guard) => {
    const path = destination(folder);
    if (blocked.has(path)) return;
    const local = localPath(target.path, path);
    const reason = tryOnPath(() => {
      const { stat } = guard.enter(path);
      target.volumes.syncFolder(local, stat);
      if (folder.keepsMetadata) return;
      report.remarks(path, updateMetadata(local, stat, folder.entry, options.conflict === "overwrite"));
    });
    if (reason) {
      report.remarks(path, [{ kind: "incomplete", message: `cannot set its metadata (${reason})` }]);
    }
  });
}

/** A file that gave way to a folder is deleted only if its replacement is whole. */
function settleDisplaced({ plan, target, blocked, report }: Job): void {
  const isWhole = report.counts.failed + report.counts.pending === 0;
  for (const batch of plan.displaced.batches()) {
    const guard = new FolderGuard(target.path, blocked);
    for (const { path, aside } of batch) {
      const remove = (): void => {
        guard.enter(parentPath(aside));
        openFileSystem().remove(localPath(target.path, aside));
      };
      if (!isWhole || tryOnPath(remove)) report.notice(path, `what had this name is now ${baseName(aside)}`);
    }
  }
}

function giveBack({ plan, target, blocked, report }: Job): void {
  for (const batch of plan.borrowed.batches("backward")) {
    const guard = new FolderGuard(target.path, blocked);
    for (const { path, mode } of batch) {
      const reason = tryOnPath(() => {
        guard.enter(path);
        openFileSystem().metadata(localPath(target.path, path)).setMode(mode);
      });
      if (reason) report.remarks(path, [{ kind: "incomplete", message: `cannot set the mode (${reason})` }]);
    }
  }
}
