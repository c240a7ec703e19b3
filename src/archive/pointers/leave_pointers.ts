// Writes pointers and deletes the files that they stand for. It runs once the snapshot is committed.
import { yieldToEvents } from "../../base/stages.ts";
import { FileError, isFileError, isSyncUnsupported, unlessFileError } from "../../files/file_system.ts";
import { parentPath, ROOT } from "../../files/names.ts";
import { encodePointer, pointerPath } from "../../format/pointer.ts";
import { contentIsStored } from "../../repository/tree/needed_chunks.ts";
import type { Pass } from "../pass.ts";
import type { PlannedPointer } from "./pointer_plan.ts";
import { readPointer } from "./read_pointer.ts";
import { isNeededLocally } from "./removable.ts";
import { FileRemover } from "./remove_file.ts";
import { writePointer } from "./write_pointer.ts";

const DISK_FULL = "the disk is full. Free a few KiB, and run this again";
const NOT_DURABLE = "no file was deleted: the repository's file system cannot sync, " +
  "so a power cut could lose what was stored. Use --remove-local with a repository on another disk";
const CANNOT_SYNC = "this file system cannot sync, so a power cut could lose a pointer";

/** Runs a step that gives or throws its reason for failing. */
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

function placePointer(pass: Pass, file: PlannedPointer): string | undefined {
  const { files, repository, counts } = pass;
  const location = pass.locate(file.path);
  return file.obstacle ?? reasonFrom(() => {
    // A pointer beside nothing would bring back a file that was deleted on purpose.
    if (!files.find(location)) return "it has gone since it was read";
    const replace = readPointer(pass, file.path).entry !== undefined;
    const bytes = encodePointer(file.entry, repository.keys);
    writePointer(files, pointerPath(location), bytes, file.entry, { replace, sync: file.remove === true });
    counts.pointersWritten++;
  });
}

/** Gives the reason if it leaves the file. */
async function removeFile(
  pass: Pass,
  file: PlannedPointer,
  remover: FileRemover,
): Promise<string | undefined> {
  if (!file.entry.cloudOnly) return "it is in use, or was changed a moment ago or by a clock that is ahead";
  if (!await contentIsStored(pass.repository, file.entry)) return "the repository has no good copy of it";
  return reasonFrom(() => remover.remove(pass.locate(file.path), file));
}

async function removeFiles(
  pass: Pass,
  folder: string,
  ready: PlannedPointer[],
  remover: FileRemover,
): Promise<void> {
  if (ready.length > 0) pass.files.syncDirectory(folder);
  for (const file of ready) {
    const reason = await removeFile(pass, file, remover);
    if (reason) pass.problem(file.path, `it was not deleted: ${reason}`);
    else countRemoval(pass, file);
  }
}

export function countRemoval({ counts, options }: Pass, { path, size }: PlannedPointer): void {
  counts.removed++;
  counts.bytesRemoved += size;
  if (options.listPaths) options.onEvent?.({ kind: "removed", path, reason: "its pointer stands for it" });
}

async function leaveInFolder(pass: Pass, group: PlannedPointer[], remover: FileRemover): Promise<void> {
  const { files } = pass;
  const folder = pass.locate(parentPath(group[0].path));
  if (files.realPath(folder) !== folder) {
    throw new FileError("ELOOP", "Its folder has become a link", "use", folder);
  }
  const { mtime, volume } = files.stat(folder);
  if (pass.options.removeLocal && pass.unreliableVolumes.has(volume)) {
    throw new FileError(
      "EIO",
      "Its mount lists names twice, so the wrong file could be deleted",
      "use",
      folder,
    );
  }
  const ready: PlannedPointer[] = [];
  try {
    for (const file of group) {
      let reason = placePointer(pass, file);
      if (reason === DISK_FULL && ready.length > 0) {
        await removeFiles(pass, folder, ready.splice(0), remover);
        reason = placePointer(pass, file);
      }
      if (reason) pass.problem(file.path, `no pointer was written, and the file stays: ${reason}`);
      else if (file.remove && !isNeededLocally(pass, file.path)) ready.push(file);
    }
    await removeFiles(pass, folder, ready, remover);
  } finally {
    // To firn the folder holds what it did, so the next run should find no change.
    unlessFileError(() => files.metadata(folder).setMtime(mtime));
  }
}

/** Writes the pointers that are missing or out of date, and deletes the files that `--remove-local` chose. */
export async function leavePointers(pass: Pass): Promise<void> {
  const { options, progress, counts } = pass;
  if (options.writePointers) {
    Object.assign(progress, { phase: "Writing pointers", files: 0, totalFiles: undefined });
  }
  // Deleting must not rest on a cache.
  if (options.removeLocal) {
    await pass.repository.index.reloadOnce();
    await pass.repository.index.refresh();
  }
  const mayRemove = !options.removeLocal || (await pass.repository.store.isDurable?.() ?? true);
  if (!mayRemove) pass.problem(ROOT, NOT_DURABLE);
  const remover = new FileRemover(pass.files);
  for (const group of pass.pointers.groups()) {
    if (!mayRemove) { for (const file of group) file.remove = undefined; }
    await yieldToEvents();
    options.signal?.throwIfAborted();
    try {
      await leaveInFolder(pass, group, remover);
    } catch (error) {
      if (!isFileError(error)) throw error;
      pass.problem(parentPath(group[0].path), `its files were left as they are: ${describe(error)}`);
    }
    progress.files += group.length;
    counts.cloudOnly -= group.filter(({ entry }) => entry.cloudOnly).length;
  }
  // The snapshot had to mark files before they went. The summary tells what did.
  counts.cloudOnly += counts.removed;
}
