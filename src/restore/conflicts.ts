// Finds which files are in the target already, by their content, and settles what happens to those that differ.
import { mapInOrder, type Stage } from "../base/stages.ts";
import { type FileStat, unlessFileError } from "../files/file_system.ts";
import { baseName, localPath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { type ContentComparer, hasShapeOf } from "../local/compare.ts";
import { hasMetadata, opensWider, wouldLendRights } from "./metadata.ts";
import { destination, type PlannedFile, tryOnPath } from "./planned_file.ts";
import type { RestoreReport } from "./report.ts";
import { sidePath } from "./side_names.ts";

export type ConflictPolicy = "skip" | "overwrite" | "keep-both";

export interface RestorePolicy {
  conflict: ConflictPolicy;
  /** Part of the name of a file that has to give way. */
  snapshotId: string;
  dryRun?: boolean;
  deletes?: boolean;
}

/** Anything but a folder, with what has its name in the target. */
export interface ComparedFile {
  file: PlannedFile;
  /** The entry as the snapshot has it. That of `file` may be more private. */
  archived: Entry;
  found?: FileStat;
  /** Set for a file that is there already. */
  identical?: "wholly" | "in-content";
  /** The file differs only in metadata, which may not be changed in place. */
  sameContent?: true;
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

function reasonToKeep({ file, found, sameContent }: ComparedFile): string {
  if (sameContent) return "Its content is the same, but not its metadata";
  if (found!.placeholder) return "A file is there whose content is only in the cloud, so it was not compared";
  return `A ${found!.kind === file.entry.kind ? "different " : ""}${describeKind(found!)} is there`;
}

/** Passes on the files that are to be written or are identical. `root` is the target. */
export function settleConflicts(
  root: string,
  comparer: ContentComparer,
  { conflict, snapshotId, dryRun, deletes }: RestorePolicy,
  report: RestoreReport,
): Stage<ComparedFile[], ComparedFile[]> {
  const overwrite = conflict === "overwrite";

  /** Marks the files that are identical, and returns those that differ. */
  async function compare(files: ComparedFile[]): Promise<ComparedFile[]> {
    const alike = files.map((compared) => ({
      compared,
      location: localPath(root, destination(compared.file)),
      stat: compared.found!,
      entry: compared.file.entry,
    })).filter(({ location, stat, entry }) =>
      !stat.placeholder && unlessFileError(() => hasShapeOf(location, stat, entry))
    );
    const verdicts = await comparer.compare(alike);
    for (const { compared, location, stat, entry } of alike.filter((_, at) => verdicts[at] === "same")) {
      const has = (wanted: Entry): boolean =>
        !!unlessFileError(() => hasMetadata(location, stat, wanted, overwrite));
      // Another name of it may be outside the target, and a closed file may have been closed on purpose.
      const mayChange = stat.links === 1 && (overwrite || !opensWider(stat, entry)) &&
        !wouldLendRights(stat, entry);
      if (has(entry) || (compared.archived !== entry && has(compared.archived))) {
        compared.identical = "wholly";
      } else if (mayChange) compared.identical = "in-content";
      else compared.sameContent = true;
    }
    return files.filter(({ identical }) => !identical);
  }

  /** Finds each file a name that is free or holds the same, and returns the files for which that failed. */
  async function renameAll(differing: ComparedFile[]): Promise<ComparedFile[]> {
    const wanted = new Map(differing.map((compared) => [compared, destination(compared.file)]));
    const failed = new Set<ComparedFile>();
    for (let attempt = 1, left = differing; left.length > 0; attempt++) {
      for (const compared of left) {
        const path = compared.file.renamed = sidePath(wanted.get(compared)!, "restored", snapshotId, attempt);
        compared.found = undefined;
        const reason = tryOnPath(() => compared.found = openFileSystem().find(localPath(root, path)));
        if (reason && failed.add(compared)) report.leftOut("failed", compared.file.path, reason);
      }
      left = await compare(left.filter(({ found }) => found));
    }
    for (const { file } of differing.filter((compared) => !failed.has(compared))) {
      report.notice(file.path, `its name is taken, so it goes to ${baseName(file.renamed!)}`);
    }
    return [...failed];
  }

  /** Returns the files that are not to be restored. */
  async function settle(differing: ComparedFile[]): Promise<ComparedFile[]> {
    if (conflict === "keep-both") return await renameAll(differing);
    for (const compared of differing) {
      const { file, found } = compared;
      if (overwrite) {
        file.replace = true;
        report.replacing++;
      } else report.leftOut("kept", file.path, reasonToKeep(compared));
      if (overwrite && dryRun && found!.kind === "directory") {
        report.notice(
          file.path,
          `this folder would be deleted, with everything in it${deletes ? " that --delete may remove" : ""}`,
        );
      }
    }
    return overwrite ? [] : differing;
  }

  return mapInOrder(comparer.threads + 1, async (files: ComparedFile[]) => {
    const taken = files.filter(({ found }) => found);
    const leftOut = taken.length > 0 ? new Set(await settle(await compare(taken))) : undefined;
    report.advance(files.length, taken.reduce((sum, { file }) => sum + file.entry.size, 0));
    return leftOut ? files.filter((compared) => !leftOut.has(compared)) : files;
  });
}
