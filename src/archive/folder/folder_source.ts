// A local folder as a source: the chain that walks it and reads what has changed, and the guards that keep a
// missing or half-there folder from becoming the latest snapshot.
import { FirnError, SkippedError, UsageError } from "../../base/errors.ts";
import { type FileSystem, isFileError, unlessFileError } from "../../files/file_system.ts";
import { foldersUpFrom, localPath, type RelativePath } from "../../files/names.ts";
import { pointerPath } from "../../format/pointer.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { recordOf } from "../../local/path_filter.ts";
import { MARKER_NAME } from "../../local/restore_marker.ts";
import { rootVisit, type TreeReader } from "../../repository/tree/tree_reader.ts";
import { compareWithHashcache, type Trust } from "../hashcache/backup_cache.ts";
import type { BackupHistory } from "../history.ts";
import type { Batch, Item } from "../items.ts";
import { SeenOwners } from "../owners.ts";
import { PointerPlan } from "../pointers/pointer_plan.ts";
import { confirmFingerprints, readLargeFiles, readSmallFiles, SourceReader } from "../read/read_files.ts";
import type { ArchiveCounts } from "../report.ts";
import type { Attempt, Source, SourceReading } from "../source.ts";
import { bufferWalk } from "./buffer_walk.ts";
import { sourceWasUnmounted } from "./mounts.ts";
import { EarlyScan } from "./scan_subtree.ts";
import { SourceFiles } from "./source_files.ts";
import { type FolderWalkOptions, walkFolder } from "./walk.ts";

export interface FolderOptions extends Omit<FolderWalkOptions, "takesSubtrees" | "earlyScan"> {
  trust?: Trust;
  /** A file under this size is one chunk, and is bundled with others. */
  smallFileSize?: number;
  /** Absolute paths of files and folders that later runs need, and that are never deleted. */
  keepLocal?: readonly string[];
  /** Milliseconds until anyone looks at the progress. */
  totalsAfter?: number;
}

type WalkUses = "view" | "history" | "checksIndex" | "force" | "dryRun" | "report" | "cache";
type FolderUses = WalkUses | "mirror" | "tasks" | "scratch" | "progress";

/** `root` is absolute, with no symlink in it. */
export function folderSource(root: string, options: FolderOptions): Source<FolderUses> {
  const { selection, trust = "metadata", writePointers = false, smallFileSize, totalsAfter } = options;
  const removesFiles = options.removeLocal !== undefined;
  const rules = recordOf(selection);
  const { paths } = selection;
  let owners: SeenOwners | undefined;
  let earlyScan: EarlyScan | undefined;

  function walk(
    { view, history, checksIndex, force, dryRun, report, cache }: Pick<Attempt, WalkUses>,
    source: SourceFiles,
  ): ReadableStream<Batch<Item<"unread">>> {
    const takesSubtrees = !checksIndex && trust !== "nothing" && !writePointers && !report.listsPaths;
    return walkFolder(source, { view, history, force, dryRun, report, cache }, {
      ...options,
      takesSubtrees,
      earlyScan,
    });
  }

  function read(attempt: Pick<Attempt, FolderUses>): SourceReading {
    const { view, history, checksIndex, force, cache, mirror, tasks, report, progress, scratch } = attempt;
    const source = new SourceFiles(root, view.keys, options.keepLocal);
    const reader = new SourceReader(source, tasks, cache.hardLinks, report);
    const lastBytes = history.parent?.counts.bytes ?? 0;
    const seen = owners = new SeenOwners();
    const walked = walk(attempt, source);
    const fill = trust === "nothing" ? undefined : mirror?.fillAhead<Batch<Item<"unread">>>();
    const trusted = !fill && cache.files.isEmpty ? "nothing" : trust;
    return {
      items: (fill ? walked.pipeThrough(fill) : walked)
        .pipeThrough(
          compareWithHashcache(
            cache.files,
            trusted,
            lastBytes,
            report.counts,
            checksIndex ? view : undefined,
          ),
        )
        .pipeThrough(bufferWalk(view.local.newScratch(), progress, totalsAfter))
        .pipeThrough(confirmFingerprints(source, tasks))
        .pipeThrough(readSmallFiles(reader, removesFiles, smallFileSize))
        .pipeThrough(readLargeFiles(reader)),
      onListed(items): void {
        for (const item of items) {
          if (item.type === "subtree") seen.addAll(item.record!);
          else if (item.type !== "leave") seen.add(item.entry);
        }
      },
      tooLarge: selection.excludeLargerThan === undefined ? undefined : source.tooLarge,
      mounts: source.mounts,
      skippedMounts: source.skippedMounts,
      pointers: new PointerPlan(source, scratch, writePointers, removesFiles),
      checkTree: (counts) => checkWalkedTree(source, view.trees, history, counts, force),
      stillHas({ path, entry }): boolean {
        const [{ files }, location] = [source, source.locate(path)];
        return unlessFileError(() => files.find(location) ?? files.find(pointerPath(location)))?.kind ===
          entry.kind;
      },
    };
  }

  return {
    describe: () => ({
      kind: "folder",
      path: root,
      paths,
      rules,
      owners: () => owners?.names(),
      removesFiles,
    }),
    read,
    walk: (attempt) => walk(attempt, new SourceFiles(root, attempt.view.keys)),
    // A folder with listed paths in it has no record that a scan could start from.
    scanEarly: paths
      ? undefined
      : (local, backup, onChange) => earlyScan = new EarlyScan(local, root, backup, selection, onChange),
  };
}

function exists(files: FileSystem, path: string): boolean {
  return unlessFileError(() => files.find(path)) !== undefined;
}

/** Returns the folder's real path. */
export function findSource(files: FileSystem, given: string): string {
  try {
    const path = files.realPath(given);
    if (files.stat(path).kind === "directory") return path;
  } catch (error) {
    if (!isFileError(error)) throw error;
    throw new SkippedError(
      "source-missing",
      `Cannot archive ${given}: ${error.reason}. Check the path, and that its disk is mounted.`,
    );
  }
  throw new UsageError(
    "bad-source",
    `Cannot archive ${given}: it is not a folder. Give the folder that holds it.`,
  );
}

/** The guards that need no repository. */
export function checkSource(files: FileSystem, root: string, sentinels: readonly RelativePath[]): void {
  const missing = sentinels.find((sentinel) => !exists(files, localPath(root, sentinel)));
  if (missing !== undefined) {
    throw new SkippedError(
      "sentinel-missing",
      `The sentinel ${missing} is not in ${root}, so its disk may not be mounted. To archive it anyway, pass --force.`,
    );
  }
  for (const folder of foldersUpFrom(root)) {
    const marker = localPath(folder, MARKER_NAME as RelativePath);
    if (!exists(files, marker)) continue;
    throw new SkippedError(
      "unfinished-restore",
      `A restore into ${folder} has not finished, so files may be missing. Finish the restore, or delete ` +
        `${marker}, or pass --force.`,
    );
  }
}

/** A disk that is unmounted mid-run makes its files vanish, which must not pass for their deletion. */
function checkStillMounted(source: SourceFiles): void {
  for (const [path, volume] of source.mounts) {
    const location = source.locate(path);
    if (volume === undefined || unlessFileError(() => source.files.stat(location))?.volume === volume) {
      continue;
    }
    throw new FirnError(
      "source-vanished",
      `${location} was unmounted or removed during the run, so no snapshot was made. Run the archive again.`,
    );
  }
}

/** Tells an emptied source that holds only the likes of `lost+found` from one that the rules have emptied. */
async function hasLostItsFiles(source: SourceFiles, trees: TreeReader, last?: Snapshot): Promise<boolean> {
  const { files } = source;
  if (!last) return false;
  for await (const visits of trees.walk(rootVisit(last.root), { onDamage() {} })) {
    const earlier = visits.filter(({ entry }) => entry.kind !== "directory");
    if (earlier.length === 0) continue;
    const paths = earlier.map(({ path }) => source.locate(path));
    return !paths.some((path) => exists(files, path) || exists(files, pointerPath(path)));
  }
  return false;
}

/** The guards that need the whole walk. */
async function checkWalkedTree(
  source: SourceFiles,
  trees: TreeReader,
  { parent, earlier }: BackupHistory,
  counts: ArchiveCounts,
  force: boolean,
): Promise<void> {
  const { root } = source;
  const filesAreGone = (): Promise<boolean> => hasLostItsFiles(source, trees, earlier.at(0));
  if (source.sawVanishing) checkStillMounted(source);
  if (counts.files === 0) {
    if (source.excludedByRules === 0 || await filesAreGone()) return;
    throw new FirnError(
      "nothing-selected",
      `The rules leave out every file of ${root}. Add --dry-run -v to see which rule leaves out each path.`,
    );
  }
  // Programs go on writing to a mount point whose disk has gone. What they leave there is not the source.
  if (force || !parent || !sourceWasUnmounted(source.mounts, parent)) return;
  if (counts.files * 2 > parent.counts.files && !await filesAreGone()) return;
  throw new SkippedError(
    "source-unmounted",
    `The disk that held ${root} is not mounted, and the files of the last snapshot are missing. ` +
      `Mount it. If the files are gone for good, pass --force.`,
  );
}
