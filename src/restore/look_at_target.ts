import { generatorStage, type Stage } from "../base/stages.ts";
import type { FileStat } from "../files/file_system.ts";
import { childPath, isWithin, localPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { MARKER_NAME } from "../local/restore_marker.ts";
import { Collisions } from "./collisions.ts";
import { failureReason } from "./file_failure.ts";
import { isUnfinished } from "./folders.ts";
import type { Job } from "./job.ts";
import { opensWider } from "./metadata.ts";
import { destination, type Placement } from "./placement.ts";
import { sidePath } from "./side_names.ts";
import type { Step } from "./walk_selection.ts";

/** Anything but a folder, with what has its name in the target. */
export interface Sighting {
  file: Placement;
  found?: FileStat;
}

interface OpenFolder {
  path: RelativePath;
  to: RelativePath;
  exists: boolean;
  /** Set if nothing below it is restored. The folder is named, and its files are counted in its place. */
  leftOut?: { as: "kept" | "failed"; files: number };
}

export function findInTarget({ target }: Job, path: RelativePath): FileStat | undefined {
  return openFileSystem().find(localPath(target.path, path));
}

export function describeKind({ kind }: FileStat): string {
  const words: Record<string, string> = {
    directory: "folder",
    fifo: "FIFO",
    block: "device",
    character: "device",
  };
  return words[kind] ?? kind;
}

/** A restore may pass through the folders that lead to its repository, but not enter or replace it. */
function endangersRepository(
  { target: { repository } }: Job,
  path: RelativePath,
  isFolder: boolean,
): boolean {
  return repository !== undefined && (isFolder ? repository === path : isWithin(repository, path));
}

/** Plans the folders, and finds what stands in the place of each file. It looks only into real folders. */
export function lookAtTarget(job: Job): Stage<Step[], Sighting[]> {
  const { report, target } = job;
  const way: OpenFolder[] = [];
  const collisions = new Collisions(job);

  function look(step: Step): Sighting | undefined {
    const { path, entry } = step;
    const isFolder = entry.kind === "directory";
    if (entry.unreadableSince) report.tell({ kind: "unreadable", path, since: entry.unreadableSince });
    if (path === ROOT) return void way.push({ path, to: ROOT, exists: target.found !== undefined });
    while (!isWithin(path, way.at(-1)!.path)) way.pop();
    const parent = way.at(-1)!;
    if (step.unreadableSince && !isFolder) report.counts.unreadable++;
    if (entry.changingSince) {
      report.counts.changing++;
      report.tell({ kind: "changing", path });
    }
    if (parent.leftOut) {
      if (!isFolder && parent.leftOut.files++ > 0) report.counts[parent.leftOut.as]++;
      return undefined;
    }
    const to = parent.to === parent.path ? path : childPath(parent.to, entry.name);
    const file: Placement = to === path ? { path, entry } : { path, renamed: to, entry };
    let problem = path === MARKER_NAME ? "The marker of this restore has that name" : undefined;
    try {
      const found = parent.exists ? findInTarget(job, to) : undefined;
      const twin = found && collisions.earlierName(to);
      if (found && endangersRepository(job, to, isFolder)) problem = "The repository is there";
      if (twin) problem = `This file system cannot tell its name from ${twin}`;
      if (!problem) return isFolder ? void way.push(planFolder(job, step, file, found)) : { file, found };
    } catch (error) {
      problem = failureReason(error);
    }
    report.leftOut("failed", path, problem);
    if (isFolder) way.push({ path, to, exists: false, leftOut: { as: "failed", files: 0 } });
  }

  return generatorStage(async function* (batches) {
    for await (const steps of batches) yield steps.map(look).filter((sighting) => sighting !== undefined);
  });
}

function planFolder(job: Job, { path, passing }: Step, folder: Placement, found?: FileStat): OpenFolder {
  const { options: { conflict = "skip", snapshot }, plan, report } = job;
  const wanted = destination(folder);
  const isInTheWay = (): boolean => found !== undefined && found.kind !== "directory";
  if (isInTheWay() && conflict === "skip") {
    report.leftOut("kept", path, `A ${describeKind(found!)} is where this folder belongs`);
    return { path, to: wanted, exists: false, leftOut: { as: "kept", files: 0 } };
  }
  for (let attempt = 1; isInTheWay() && conflict === "keep-both"; attempt++) {
    found = findInTarget(job, folder.renamed = sidePath(wanted, "restored", snapshot.id, attempt));
  }
  if (destination(folder) !== wanted) {
    report.notice(path, `its name is taken, so it goes to ${folder.renamed}`);
  }
  if (isInTheWay()) folder.replace = true;
  const exists = found?.kind === "directory";
  const isUsers = exists && !isUnfinished(job, found!);
  const staysClosed = isUsers && !passing && conflict !== "overwrite" && opensWider(found!, folder.entry);
  if (staysClosed) {
    const message = "stays more private than in the snapshot; --conflict overwrite opens it";
    report.remarks(path, [{ kind: "incomplete", message }]);
  }
  if (exists && conflict === "overwrite" && job.target.resumed) {
    // An earlier run may have moved a file out of this folder's way, and ended before the folder was whole.
    const aside = sidePath(wanted, "replaced", snapshot.id, 1);
    const displaced = findInTarget(job, aside);
    if (displaced && displaced.kind !== "directory") plan.displaced.add({ path: wanted, aside });
  }
  plan.folders.add({ ...folder, exists, keepsMetadata: staysClosed || (isUsers && passing === true) });
  return { path, to: destination(folder), exists };
}
