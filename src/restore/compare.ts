import { type FileStat, isFileError } from "../files/file_system.ts";
import { baseName, localPath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { mapInOrder, type Stage } from "../base/stages.ts";
import { tryOnPath } from "./file_failure.ts";
import type { Job } from "./job.ts";
import { describeKind, findInTarget, type Sighting } from "./look_at_target.ts";
import { withRightContent } from "./match_content.ts";
import { hasMetadata, opensWider } from "./metadata.ts";
import { destination } from "./placement.ts";
import { sidePath } from "./side_names.ts";

/** A file to write or, if `identical` is set, one that is there already. */
export interface Verdict extends Sighting {
  identical?: "wholly" | "in-content";
  /** It differs only in metadata, which may not be changed in place. */
  sameContent?: true;
}

/** Finds which files are in the target already, by their content, and settles conflicts. */
export function compareWithTarget(job: Job): Stage<Sighting[], Verdict[]> {
  return mapInOrder(job.tasks.size + 1, async (sightings: Sighting[]) => {
    const taken = sightings.filter(({ found }) => found);
    const leftOut = taken.length > 0 ? await settleConflicts(job, taken) : undefined;
    job.report.advance(sightings.length, taken.reduce((sum, { file }) => sum + file.entry.size, 0));
    return leftOut ? sightings.filter((sighting) => !leftOut.has(sighting)) : sightings;
  });
}

/** Gives the files that are not to be restored. */
async function settleConflicts(job: Job, taken: Verdict[]): Promise<Set<Verdict>> {
  const { options: { conflict = "skip", snapshot, dryRun }, report } = job;
  const differing = await markIdentical(job, taken);
  if (conflict === "overwrite") {
    for (const { file, found } of differing) {
      file.replace = true;
      if (dryRun && found!.kind === "directory") {
        report.notice(file.path, "this folder would be deleted, with all in it");
      }
    }
    return new Set();
  }
  if (conflict === "skip") {
    for (const { file, found, sameContent } of differing) {
      const other = found!.placeholder
        ? "A file is there whose content is only in the cloud, so it was not compared"
        : `A ${found!.kind === file.entry.kind ? "different " : ""}${describeKind(found!)} is there`;
      report.leftOut(
        "kept",
        file.path,
        sameContent ? "Its content is the same, but not its metadata" : other,
      );
    }
    return new Set(differing);
  }
  const wanted = new Map(differing.map((verdict) => [verdict, destination(verdict.file)]));
  const failed = new Set<Verdict>();
  for (let attempt = 1, left = differing; left.length > 0; attempt++) {
    for (const verdict of left) {
      const path = verdict.file.renamed = sidePath(wanted.get(verdict)!, "restored", snapshot.id, attempt);
      verdict.found = undefined;
      const reason = tryOnPath(() => verdict.found = findInTarget(job, path));
      if (reason && failed.add(verdict)) report.leftOut("failed", verdict.file.path, reason);
    }
    left = await markIdentical(job, left.filter(({ found }) => found));
  }
  for (const { file } of differing.filter((verdict) => !failed.has(verdict))) {
    report.notice(file.path, `its name is taken, so it goes to ${baseName(file.renamed!)}`);
  }
  return failed;
}

/** Gives the others. */
async function markIdentical(job: Job, verdicts: Verdict[]): Promise<Verdict[]> {
  const overwrite = job.options.conflict === "overwrite";
  const alike = verdicts
    .map((verdict) => ({
      verdict,
      entry: verdict.file.entry,
      local: localPath(job.target.path, destination(verdict.file)),
    }))
    .filter(({ verdict, entry, local }) => unlessUnreadable(() => looksAlike(local, verdict.found!, entry)));
  for (const { verdict, entry, local } of await withRightContent(job, alike)) {
    const found = verdict.found!;
    if (unlessUnreadable(() => hasMetadata(local, found, entry, overwrite))) verdict.identical = "wholly";
    // Another name of it may be outside the target, and a closed file may have been closed on purpose.
    else if (found.links === 1 && (overwrite || !opensWider(found, entry))) verdict.identical = "in-content";
    else verdict.sameContent = true;
  }
  return verdicts.filter(({ identical }) => !identical);
}

function looksAlike(local: string, found: FileStat, { kind, size, target, device }: Entry): boolean {
  // To compare a placeholder would download it.
  if (found.kind !== kind || found.placeholder) return false;
  if (kind === "symlink") return openFileSystem().readLink(local) === target;
  return kind === "file" ? found.size === size : String(found.device) === String(device);
}

function unlessUnreadable(test: () => boolean): boolean {
  try {
    return test();
  } catch (error) {
    if (isFileError(error)) return false;
    throw error;
  }
}
