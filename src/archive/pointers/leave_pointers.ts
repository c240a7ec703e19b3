// After the commit: writes pointers, and deletes the files that they stand for.
//
// A file goes only after these steps, in this order. pointer_plan.ts has chosen it and read its older packs back. Its
// snapshot is committed, and its pointer and folder are synced. A new index shows a good copy of each of its chunks.
// And pointer_files.ts finds it as it was read.
import { type Context, startPhase } from "../../base/context.ts";
import { yieldToEvents } from "../../base/stages.ts";
import { FileError, isFileError, isSyncUnsupported, unlessFileError } from "../../files/file_system.ts";
import { parentPath, ROOT } from "../../files/names.ts";
import type { Keyring } from "../../format/keyring.ts";
import { encodePointer, pointerPath } from "../../format/pointer.ts";
import type { View } from "../../repository/repository.ts";
import { contentIsStored } from "../../repository/tree/needed_chunks.ts";
import type { SourceFiles } from "../folder/source_files.ts";
import type { ArchiveCounts, Reporter } from "../report.ts";
import { FileRemover, writePointer } from "./pointer_files.ts";
import { isNeededLocally, type PlannedPointer, type PointerPlan } from "./pointer_plan.ts";

const DISK_FULL = "the disk is full. Free a few KiB, and run this again";
const NOT_DURABLE = "no file was deleted: the repository's file system cannot sync, " +
  "so a power cut could lose what was stored. Use --remove-local with a repository on another disk";
const CANNOT_SYNC = "this file system cannot sync, so a power cut could lose a pointer";

/** Runs a step that returns or throws its reason for failing. */
function reasonFrom(step: () => string | undefined): string | undefined {
  try {
    return step();
  } catch (error) {
    if (!isFileError(error)) throw error;
    return describe(error);
  }
}

function describe(error: FileError): string {
  if (error.errno === "ENOSPC") return DISK_FULL;
  return error.message.startsWith("Cannot sync ") && isSyncUnsupported(error) ? CANNOT_SYNC : error.reason;
}

function placePointer(
  source: SourceFiles,
  keys: Keyring,
  counts: ArchiveCounts,
  file: PlannedPointer,
): string | undefined {
  const { files } = source;
  const location = source.locate(file.path);
  return file.obstacle ?? reasonFrom(() => {
    // A pointer beside nothing would bring back a file that was deleted on purpose.
    if (!files.find(location)) return "it has gone since it was read";
    const replace = source.readPointer(file.path).entry !== undefined;
    const bytes = encodePointer(file.entry, keys);
    writePointer(files, pointerPath(location), bytes, file.entry, { replace, sync: file.remove === true });
    counts.pointersWritten++;
  });
}

function countRemoval(report: Reporter, { path, size }: PlannedPointer): void {
  report.counts.removed++;
  report.counts.bytesRemoved += size;
  report.list({ kind: "removed", path, reason: "its pointer stands for it" });
}

/** Returns the reason if it leaves the file. */
async function removeFile(
  view: View,
  remover: FileRemover,
  location: string,
  file: PlannedPointer,
): Promise<string | undefined> {
  if (!file.entry.cloudOnly) return "it is in use, has just changed, or is dated in the future";
  if (!await contentIsStored(view, file.entry)) return "the repository has no good copy of it";
  return reasonFrom(() => remover.remove(location, file));
}

async function leaveInFolder(
  view: View,
  { source, removesFiles }: PointerPlan,
  group: PlannedPointer[],
  remover: FileRemover,
  report: Reporter,
): Promise<void> {
  const { files } = source;
  const folder = source.locate(parentPath(group[0].path));
  if (files.realPath(folder) !== folder) {
    throw new FileError("ELOOP", "Its folder has become a link", "use", folder);
  }
  const { mtime, volume } = files.stat(folder);
  if (removesFiles && source.unreliableVolumes.has(volume)) {
    throw new FileError(
      "EIO",
      "Its mount lists names twice, so the wrong file could be deleted",
      "use",
      folder,
    );
  }
  const ready: PlannedPointer[] = [];
  async function removeReady(): Promise<void> {
    if (ready.length > 0) files.syncDirectory(folder);
    for (const file of ready.splice(0)) {
      const reason = await removeFile(view, remover, source.locate(file.path), file);
      if (reason) report.problem(file.path, `it was not deleted: ${reason}`);
      else countRemoval(report, file);
    }
  }
  try {
    for (const file of group) {
      let reason = placePointer(source, view.keys, report.counts, file);
      if (reason === DISK_FULL && ready.length > 0) {
        await removeReady();
        reason = placePointer(source, view.keys, report.counts, file);
      }
      if (reason) report.problem(file.path, `no pointer was written, and the file stays: ${reason}`);
      else if (file.remove && !isNeededLocally(source, file.path)) ready.push(file);
    }
    await removeReady();
  } finally {
    // To firn the folder holds what it did, so the next run should find no change.
    unlessFileError(() => files.metadata(folder).setMtime(mtime));
  }
}

/** Writes the pointers that are missing or out of date, and deletes the files that `--remove-local` chose. */
export async function leavePointers(
  { signal, progress }: Pick<Context, "signal" | "progress">,
  view: View,
  plan: PointerPlan,
  report: Reporter,
): Promise<void> {
  const { counts } = report;
  if (plan.writesAll) startPhase({ progress }, "Writing pointers", { files: 0 });
  // Deleting must not rest on a cache.
  if (plan.removesFiles) {
    await view.index.reloadOnce();
    await view.index.refresh();
  }
  const mayRemove = !plan.removesFiles || (await view.store.isDurable?.() ?? true);
  if (!mayRemove) report.problem(ROOT, NOT_DURABLE);
  const remover = new FileRemover(plan.source.files, plan.scratch);
  for (const group of plan.groups()) {
    if (!mayRemove) { for (const file of group) file.remove = undefined; }
    await yieldToEvents();
    signal.throwIfAborted();
    try {
      await leaveInFolder(view, plan, group, remover, report);
    } catch (error) {
      if (!isFileError(error)) throw error;
      report.problem(parentPath(group[0].path), `its files were left as they are: ${describe(error)}`);
    }
    if (progress.files !== undefined) progress.files += group.length;
    counts.cloudOnly -= group.filter(({ entry }) => entry.cloudOnly).length;
  }
  // The snapshot had to mark files before they went. The summary tells what did.
  counts.cloudOnly += counts.removed;
}

/** Counts what `leavePointers` would do, for a dry run. */
export function forecastPointers(plan: PointerPlan, report: Reporter): void {
  for (const file of plan.files()) {
    report.counts.pointersWritten++;
    if (file.entry.cloudOnly) countRemoval(report, file);
  }
}
