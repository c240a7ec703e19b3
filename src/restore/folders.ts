// The folders below the target: made before any file is written, and given their metadata after the last.
import type { DiskList, Scratch } from "../base/scratch.ts";
import { yieldToEvents } from "../base/stages.ts";
import { type FileStat, unlessFileError } from "../files/file_system.ts";
import { baseName, childPath, parentPath, type RelativePath, ROOT } from "../files/names.ts";
import type { RestorePolicy } from "./conflicts.ts";
import { type FolderCursor, moveAside, pathIn } from "./folder_cursor.ts";
import { makeWritable, setFolderMode, updateMetadata, USER } from "./metadata.ts";
import { destination, type PlannedFile, tryOnPath } from "./planned_file.ts";
import type { RestoreReport } from "./report.ts";
import { isTemporaryName } from "./side_names.ts";
import type { Target } from "./target.ts";

/** Private, and sticky so that a rerun can tell it from a private folder of the user's. */
const UNFINISHED_MODE = 0o1700;

export interface PlannedFolder extends PlannedFile {
  exists: boolean;
  keepsMetadata: boolean;
}

export class TargetFolders {
  /** In walk order. */
  readonly planned: DiskList<PlannedFolder>;
  /** Files that gave way to a folder. */
  readonly displaced: DiskList<{ path: RelativePath; aside: RelativePath }>;
  /** Folders that keep their own metadata, with the mode that they had. */
  readonly #madeWritable: DiskList<{ path: RelativePath; mode: number }>;

  constructor(
    private readonly target: Target,
    scratch: Scratch,
    private readonly policy: RestorePolicy,
    private readonly report: RestoreReport,
    private readonly signal: AbortSignal,
  ) {
    this.planned = scratch.list();
    this.displaced = scratch.list();
    this.#madeWritable = scratch.list();
  }

  /** Whether an earlier run made this folder. Only on Linux is `mkdir` sure to heed the sticky bit. */
  isUnfinished({ mode }: FileStat): boolean {
    const bits = Deno.build.os === "linux" ? 0o1777 : 0o777;
    return this.target.resumed && (mode & bits) === (UNFINISHED_MODE & bits);
  }

  /** New folders are private, and all are writable, until `finish`. */
  make(): Promise<void> {
    const { blocked } = this.target;
    return this.#forEach(this.planned.batches(), (planned, cursor) => {
      const path = destination(planned);
      const reason = blocked.get(parentPath(path)) ??
        tryOnPath(() => planned.exists ? this.#prepare(planned, cursor) : this.#create(planned, cursor));
      if (!reason) return;
      blocked.set(path, reason);
      this.report.leftOut("failed", planned.path, reason);
    });
  }

  /**
   * Removes the temporary files that earlier runs left. It walks the target, not the plan, as they may have
   * restored another snapshot.
   */
  async sweepTemporaries(paths: readonly RelativePath[]): Promise<void> {
    const { target } = this;
    using cursor = target.cursor();
    const sweep = (path: RelativePath): RelativePath[] => {
      const below: RelativePath[] = [];
      // What cannot be entered was not written into either.
      tryOnPath(() => {
        const folder = cursor.enter(path);
        for (const name of folder.files.names(folder.path, Infinity)) {
          const local = pathIn(folder, name);
          if (folder.files.find(local)?.kind === "directory") below.push(childPath(path, name));
          else if (isTemporaryName(target.token, name) && !target.isAwaited(path)) folder.files.remove(local);
        }
      });
      return below;
    };
    new Set(paths.filter((path) => path !== ROOT).map(parentPath)).forEach(sweep);
    for (let left = [...paths], folder; (folder = left.pop()) !== undefined;) {
      for (const below of sweep(folder)) left.push(below);
      await yieldToEvents();
      this.signal.throwIfAborted();
    }
  }

  /** Syncs the folders and gives them their metadata, the deepest first, once nothing more is written. */
  async finish(): Promise<void> {
    const { target, report } = this;
    const attempt = (path: RelativePath, what: string, work: () => void): void => {
      const reason = tryOnPath(work);
      if (reason) report.remarks(path, [{ kind: "incomplete", message: `cannot set ${what} (${reason})` }]);
    };
    await this.#forEach(this.#madeWritable.batches("backward"), ({ path, mode }, cursor) => {
      attempt(path, "the mode", () => setFolderMode(cursor.enter(path), mode));
    });
    const overwrite = this.policy.conflict === "overwrite";
    await this.#forEach(this.planned.batches("backward"), (planned, cursor) => {
      const path = destination(planned);
      if (target.blocked.has(path)) return;
      attempt(path, "its metadata", () => {
        const folder = cursor.enter(path);
        target.volumes.syncFolder(folder);
        if (planned.keepsMetadata) return;
        report.remarks(
          path,
          updateMetadata(folder.files, folder.path, folder.stat, planned.entry, overwrite),
        );
      });
    });
  }

  #create(planned: PlannedFolder, cursor: FolderCursor): void {
    const path = destination(planned);
    const parent = cursor.enter(parentPath(path));
    if (planned.replace) this.displaced.add({ path, aside: moveAside(parent, path, this.policy.snapshotId) });
    parent.files.makeDirectory(pathIn(parent, path), UNFINISHED_MODE);
    if (parentPath(path) === ROOT) this.target.newTopFolders.add(path);
  }

  #prepare(planned: PlannedFolder, cursor: FolderCursor): void {
    const path = destination(planned);
    const folder = cursor.enter(path);
    const stat = { ...folder.stat };
    this.target.volumes.add(folder);
    const tooOpen = planned.keepsMetadata || USER === null ? 0 : stat.mode & ~planned.entry.mode & 0o077;
    // The folder closes now, or its new files would lie open until the end. `finish` tells of a refusal.
    if (tooOpen) unlessFileError(() => setFolderMode(folder, stat.mode &= ~tooOpen));
    if (makeWritable(folder.files, folder.path, stat) && planned.keepsMetadata) {
      this.#madeWritable.add({ path, mode: stat.mode });
    }
  }

  /** A file that gave way to a folder is deleted only if its replacement is whole. */
  removeDisplaced(): Promise<void> {
    const { failed, pending } = this.report.counts;
    return this.#forEach(this.displaced.batches(), ({ path, aside }, cursor) => {
      const remove = (): void => {
        const folder = cursor.enter(parentPath(aside));
        folder.files.remove(pathIn(folder, aside));
      };
      if (failed + pending > 0 || tryOnPath(remove)) {
        this.report.notice(path, `what had this name is now ${baseName(aside)}`);
      }
    });
  }

  async #forEach<Item>(
    batches: Iterable<Item[]>,
    work: (item: Item, cursor: FolderCursor) => void,
  ): Promise<void> {
    for (const items of batches) {
      using cursor = this.target.cursor();
      for (const item of items) work(item, cursor);
      await yieldToEvents();
      this.signal.throwIfAborted();
    }
  }
}
