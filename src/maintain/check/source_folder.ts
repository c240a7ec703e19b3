// The folder that a backup is made from, as `check --local` and `repair --from` use it.
import type { Bytes } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import type { Context } from "../../base/context.ts";
import type { DiskSet, Scratch } from "../../base/scratch.ts";
import { isFileError, unlessFileError } from "../../files/file_system.ts";
import { ListedPaths } from "../../files/listed_paths.ts";
import { localPath, type RelativePath, ROOT } from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import type { ChunkId } from "../../format/ids.ts";
import { pointerPath } from "../../format/pointer.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import {
  ContentComparer,
  type ContentVerdict,
  hasShapeOf,
  holdsTime,
  type LocalFile,
} from "../../local/compare.ts";
import type { OnUnreadable } from "../../local/find_chunks.ts";
import { type Place, SideBySide } from "../../local/local.ts";
import { OwnFolders } from "../../local/own_folders.ts";
import type { View } from "../../repository/repository.ts";
import { rootVisit } from "../../repository/tree/tree_reader.ts";

/** A folder of this machine that may still hold what the repository has lost. */
export interface SourceFolder {
  /** Absolute, with no symlink in it. */
  folder: string;
  /** Calls `onChunk` with each listing and chunk list that archiving the folder would make. */
  rebuildListings(onChunk: (id: ChunkId, bytes: Bytes) => void): Promise<void>;
  /** Calls `onPath` with each path that archiving the folder would leave out. */
  findExcluded(onPath: (path: RelativePath) => void): Promise<void>;
  onUnreadable?: OnUnreadable;
}

export type Comparison = "metadata" | "content";

export const LOCAL_STATES = [
  "same",
  "modified",
  /** Other content under the same size and mtime, as bit rot leaves it. */
  "silentlyChanged",
  "metadataOnly",
  "missing",
  /** A pointer stands for the file. */
  "cloudOnly",
  /** A folder counts once. */
  "onlyLocal",
  "unreadable",
  /** The listing or chunk list is lost. */
  "notCompared",
] as const;

export interface LocalDifference {
  path: RelativePath;
  state: typeof LOCAL_STATES[number];
  reason?: string;
}

interface LocalComparison {
  source: SourceFolder;
  snapshot: Snapshot;
  by: Comparison;
  /** Told of every file, and of each folder that is only local or cannot be compared. */
  onFile(file: LocalDifference): void;
}

/** Without `path`, it is about the place that was looked at. */
type FoundState = Omit<LocalDifference, "path"> & { path?: RelativePath };

function stateByMetadata({ stat, entry }: LocalFile): LocalDifference["state"] {
  const isSame = holdsTime(stat.mtime, entry.mtime) && stat.mode === entry.mode && stat.uid === entry.uid &&
    stat.gid === entry.gid;
  return isSame ? "same" : "metadataOnly";
}

function stateByContent(file: LocalFile, verdict: ContentVerdict): FoundState {
  if (verdict === "same") return { state: stateByMetadata(file) };
  if (verdict === "unknown") return { state: "notCompared" };
  if (verdict !== "differs") return { state: "unreadable", reason: verdict.unreadable };
  const { location, stat, entry } = file;
  // A file that was written while it was read has not changed in silence.
  const isStill =
    String(unlessFileError(() => openFileSystem().find(location))?.mtime) === String(stat.mtime);
  return { state: isStill && holdsTime(stat.mtime, entry.mtime) ? "silentlyChanged" : "modified" };
}

class FolderComparer {
  readonly #ownFolders: OwnFolders;
  /** What lies beside the listed paths is no part of the backup. */
  readonly #listed?: ListedPaths;
  #excluded?: DiskSet;

  constructor(
    repository: View,
    private readonly scratch: Scratch,
    private readonly options: LocalComparison,
  ) {
    this.#ownFolders = new OwnFolders(repository);
    const paths = options.snapshot.rules?.paths;
    this.#listed = paths && new ListedPaths(paths as RelativePath[]);
  }

  /** Returns how a place differs, or the file whose content has to tell. Most folders give nothing. */
  async judge(place: Place, hasPointer: boolean): Promise<(FoundState | LocalFile)[]> {
    const { path, stored, file: stat, unknown } = place;
    if (unknown) return [];
    const location = localPath(this.options.source.folder, path);
    if (!stored) {
      const isOwn = stat?.kind === "directory" && this.#ownFolders.nameOf(location, stat);
      if (isOwn || (!stat && !place.pointer)) return [];
      if (this.#listed && !this.#listed.covers(path) && !this.#listed.leadsTo(path)) return [];
      const own = stat ? path : pointerPath(path) as RelativePath;
      return await this.#isExcluded(own) ? [] : [{ path: own, state: "onlyLocal" }];
    }
    const { entry } = stored;
    if (entry.kind === "directory") {
      if (stat?.kind === "directory") return [];
      return [
        ...stat ? [{ state: "onlyLocal" } as const] : [],
        ...entry.size === 0 ? [{ state: "missing" } as const] : [],
      ];
    }
    try {
      if (!stat) return [{ state: entry.kind === "file" && hasPointer ? "cloudOnly" : "missing" }];
      if (!hasShapeOf(location, stat, entry)) return [{ state: "modified" }];
    } catch (error) {
      if (!isFileError(error)) throw error;
      return [{ state: "unreadable", reason: error.reason }];
    }
    const file = { location, stat, entry };
    if (entry.kind !== "file" || entry.size === 0) return [{ state: stateByMetadata(file) }];
    if (this.options.by === "content") return [file];
    return [{ state: holdsTime(stat.mtime, entry.mtime) ? stateByMetadata(file) : "modified" }];
  }

  /** The rules are applied only once there is a name that the snapshot lacks. */
  async #isExcluded(path: RelativePath): Promise<boolean> {
    if (!this.#excluded) {
      const excluded = this.#excluded = this.scratch.set();
      await this.options.source.findExcluded((found) => excluded.add(found));
    }
    return this.#excluded.has(path);
  }
}

/** Compares a folder with a snapshot. Trouble with one path costs only that path. */
export async function compareLocal(
  { signal, workers }: Pick<Context, "signal" | "workers">,
  repository: View,
  options: LocalComparison,
): Promise<void> {
  const { source, snapshot, onFile } = options;
  using scratch = repository.local.newScratch();
  const folders = new FolderComparer(repository, scratch, options);
  const contents = new ContentComparer(repository, workers, scratch);
  const badPointers = scratch.set();
  const sides = new SideBySide(repository, source.folder, {
    enter: ({ stored, unknown }) => stored?.entry.kind === "directory" && !unknown,
    onDamage: (path) => onFile({ path, state: "notCompared" }),
    onUnreadable: ({ reason }, path) => onFile({ path, state: "unreadable", reason }),
    onBadPointer: (path) => badPointers.add(path),
  });
  const pause = pauser(signal);
  for await (const places of sides.walk(sides.at(ROOT, rootVisit(snapshot.root)))) {
    const toRead: (LocalFile & { path: RelativePath })[] = [];
    for (const place of places) {
      const hasPointer = !!place.pointer || (!place.file && badPointers.has(pointerPath(place.path)));
      for (const found of await folders.judge(place, hasPointer)) {
        if ("state" in found) onFile({ path: place.path, ...found });
        else toRead.push({ path: place.path, ...found });
      }
    }
    const verdicts = await contents.compare(toRead);
    toRead.forEach((file, at) => onFile({ path: file.path, ...stateByContent(file, verdicts[at]) }));
    await pause();
  }
}
