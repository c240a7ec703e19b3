// Finds what has each entry's name in the target, and plans the folders. It looks only into real folders.
import type { DiskMap, Scratch } from "../base/scratch.ts";
import { generatorStage, type Stage } from "../base/stages.ts";
import type { FileStat } from "../files/file_system.ts";
import {
  baseName,
  childPath,
  isWithin,
  localPath,
  parentPath,
  type RelativePath,
  ROOT,
} from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { MARKER_NAME } from "../local/restore_marker.ts";
import { type ComparedFile, describeKind, type RestorePolicy } from "./conflicts.ts";
import type { TargetFolders } from "./folders.ts";
import { opensWider } from "./metadata.ts";
import { type Audience, destination, failureReason, type PlannedFile } from "./planned_file.ts";
import { admitsOnly, audienceInside, closedTo, openFolderNotice } from "./privacy.ts";
import type { RestoreReport } from "./report.ts";
import type { SelectedEntry } from "./selection.ts";
import { sidePath } from "./side_names.ts";
import type { Target } from "./target.ts";
import { foldedName } from "./target_names.ts";

/** A folder that the walk is in. */
interface WalkedFolder {
  path: RelativePath;
  to: RelativePath;
  exists: boolean;
  /** What is restored directly into it must be closed to all other users. */
  audience: Audience;
  /** Set if nothing below it is restored. The folder is named, and its files are counted in its place. */
  leftOut?: { as: "kept" | "failed"; files: number };
}

function leftOutFolder(path: RelativePath, as: "kept" | "failed"): WalkedFolder {
  return { path, to: path, exists: false, audience: "everyone", leftOut: { as, files: 0 } };
}

/** Finds the names of a snapshot that lead to one file, where the target ignores case or Unicode form. */
class Collisions {
  #listed?: { folder: RelativePath; names: Set<string> };

  constructor(private readonly root: string, private readonly firstSpellings: DiskMap<string>) {}

  /** For a path that exists in the target. Inodes tell nothing: a FUSE mount gives each spelling its own. */
  earlierName(path: RelativePath): string | undefined {
    const [folder, name] = [parentPath(path), baseName(path)];
    const key = childPath(folder, foldedName(name));
    if (this.firstSpellings.add(key, name)) return undefined;
    const earlier = this.firstSpellings.get(key)!;
    if (this.#listed?.folder !== folder) {
      this.#listed = {
        folder,
        names: new Set(openFileSystem().names(localPath(this.root, folder), Infinity)),
      };
    }
    const { names } = this.#listed;
    return names.has(name) && names.has(earlier) ? undefined : earlier;
  }
}

/** A restore may pass through the folders that lead to its repository, but not enter or replace it. */
function endangersRepository({ repository }: Target, path: RelativePath, isFolder: boolean): boolean {
  return repository !== undefined && (isFolder ? repository === path : isWithin(repository, path));
}

/** Adds the folders to `folders`, and passes on everything else. */
export function lookAtTarget(
  target: Target,
  folders: TargetFolders,
  scratch: Scratch,
  { conflict, snapshotId }: RestorePolicy,
  report: RestoreReport,
): Stage<SelectedEntry[], ComparedFile[]> {
  const way: WalkedFolder[] = [];
  const collisions = new Collisions(target.path, scratch.map());
  const find = (path: RelativePath): FileStat | undefined =>
    openFileSystem().find(localPath(target.path, path));
  // The names of one file share its mode, and any of them may lie in a folder that is too open.
  let linkAudience = target.audience;

  function look(selected: SelectedEntry): ComparedFile | undefined {
    const { path, entry } = selected;
    const isFolder = entry.kind === "directory";
    if (entry.unreadableSince) report.tell({ kind: "unreadable", path, since: entry.unreadableSince });
    if (path === ROOT) {
      return void way.push({ path, to: ROOT, exists: target.found !== undefined, audience: target.audience });
    }
    while (!isWithin(path, way.at(-1)!.path)) way.pop();
    const parent = way.at(-1)!;
    if (selected.unreadableSince && !isFolder) report.counts.unreadable++;
    if (entry.changingSince) {
      report.counts.changing++;
      report.tell({ kind: "changing", path });
    }
    if (parent.leftOut) {
      if (!isFolder && parent.leftOut.files++ > 0) report.counts[parent.leftOut.as]++;
      return undefined;
    }
    const to = parent.to === parent.path ? path : childPath(parent.to, entry.name);
    const file: PlannedFile = to === path ? { path, entry } : { path, renamed: to, entry };
    let problem = path === MARKER_NAME ? "The marker of this restore has that name" : undefined;
    try {
      const found = parent.exists ? find(to) : undefined;
      const twin = found && collisions.earlierName(to);
      if (found && endangersRepository(target, to, isFolder)) problem = "The repository is there";
      if (twin) problem = `This file system cannot tell its name from ${twin}`;
      if (!problem && isFolder) return void way.push(planFolder(selected, file, parent.audience, found));
      if (!problem) return { file: keptPrivate(file, parent.audience), archived: entry, found };
    } catch (error) {
      problem = failureReason(error);
    }
    report.leftOut("failed", path, problem);
    if (isFolder) way.push(leftOutFolder(path, "failed"));
  }

  function keptPrivate(file: PlannedFile, inFolder: Audience): PlannedFile {
    const audience = inFolder === "everyone" && file.entry.hardLink ? linkAudience : inFolder;
    return audience === "everyone" ? file : { ...file, audience, entry: closedTo(audience, file.entry) };
  }

  function planFolder(
    { path, entry, passing }: SelectedEntry,
    folder: PlannedFile,
    above: Audience,
    found?: FileStat,
  ): WalkedFolder {
    const wanted = destination(folder);
    const isInTheWay = (): boolean => found !== undefined && found.kind !== "directory";
    if (isInTheWay() && conflict === "skip") {
      report.leftOut("kept", path, `A ${describeKind(found!)} is where this folder belongs`);
      return leftOutFolder(path, "kept");
    }
    for (let attempt = 1; isInTheWay() && conflict === "keep-both"; attempt++) {
      found = find(folder.renamed = sidePath(wanted, "restored", snapshotId, attempt));
    }
    if (destination(folder) !== wanted) {
      report.notice(path, `its name is taken, so it goes to ${folder.renamed}`);
    }
    if (isInTheWay()) {
      folder.replace = true;
      report.replacing++;
    }
    const exists = found?.kind === "directory";
    const isUsers = exists && !folders.isUnfinished(found!);
    // Others may depend on a folder that is open already. What is restored into that one is closed instead.
    if (!isUsers || admitsOnly(found!, above)) folder.entry = closedTo(above, entry);
    const staysClosed = isUsers && !passing && conflict !== "overwrite" && opensWider(found!, folder.entry);
    if (staysClosed) {
      const message = "keeps its stricter permissions; --conflict overwrite sets those of the snapshot";
      report.remarks(path, [{ kind: "incomplete", message }]);
    }
    if (exists && conflict === "overwrite" && target.resumed) {
      // An earlier run may have moved a file out of this folder's way, and ended before the folder was whole.
      const aside = sidePath(wanted, "replaced", snapshotId, 1);
      const displaced = find(aside);
      if (displaced && displaced.kind !== "directory") folders.displaced.add({ path: wanted, aside });
    }
    const keepsMetadata = staysClosed || (isUsers && passing === true);
    folders.planned.add({ ...folder, exists, keepsMetadata });
    const audience = audienceInside(keepsMetadata ? found! : folder.entry, entry, above);
    if (audience !== "everyone" && above === "everyone") {
      report.notice(path, openFolderNotice(found!, entry, audience));
      if (linkAudience === "everyone") linkAudience = audience;
    }
    return { path, to: destination(folder), exists, audience };
  }

  return generatorStage(async function* (batches) {
    for await (const entries of batches) yield entries.map(look).filter((file) => file !== undefined);
  });
}
