import { DamageError } from "../../base/errors.ts";
import { type FileStat, isFileError } from "../../files/file_system.ts";
import { MAX_NAMES } from "../../files/limits.ts";
import { childPath, localPath, nameToBytes, type RelativePath } from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import { pointerPath } from "../../format/pointer.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Database } from "../../base/sqlite.ts";
import { checkDepth, childVisit, rootVisit, type Visit } from "../../repository/tree/tree_reader.ts";
import { pauser } from "../../base/concurrency.ts";
import { isOwnFolder } from "../../local/find_chunks.ts";
import { holdsContent } from "../local/holds_content.ts";
import type { Source } from "./source.ts";

export const COMPARISONS = ["metadata", "content"] as const;
export type Comparison = typeof COMPARISONS[number];

export const LOCAL_STATES = [
  "same",
  "modified",
  /** Other content under the same size and mtime, as bit rot leaves it. */
  "silentlyChanged",
  "metadataOnly",
  "missing",
  /** A pointer stands for it. */
  "cloudOnly",
  /** A folder counts once. */
  "onlyLocal",
  "unreadable",
  /** Its listing or chunk list is lost. */
  "notCompared",
] as const;
export type LocalDifference = { path: RelativePath; state: typeof LOCAL_STATES[number]; reason?: string };

interface LocalComparison {
  source: Source;
  snapshot: Snapshot;
  by: Comparison;
  signal?: AbortSignal;
  /** Told of every file, and of each folder that is only local or cannot be compared. */
  onFile(file: LocalDifference): void;
}

class Comparer {
  readonly #files = openFileSystem();
  readonly #pause: () => Promise<void>;
  #excluded?: Database;

  constructor(private readonly repository: Repository, private readonly options: LocalComparison) {
    this.#pause = pauser(options.signal);
  }

  /** `isThere` says that the source has a folder here. Otherwise nothing is looked up, as a symlink may lead away. */
  async directory(visit: Visit, isThere: boolean, depth: number): Promise<void> {
    checkDepth(depth);
    const { source: { folder }, onFile } = this.options;
    const names = new Set(isThere ? this.#files.names(localPath(folder, visit.path), MAX_NAMES) : []);
    for await (const entries of this.repository.trees.listing(visit.entry)) {
      for (const entry of entries) {
        const child = childVisit(visit, entry);
        const hasPointer = entry.kind === "file" && names.delete(pointerPath(entry.name));
        await this.guarded(child, async () => {
          const stat = names.delete(entry.name) ? this.#files.find(localPath(folder, child.path)) : undefined;
          if (entry.kind !== "directory") {
            const state = stat ? await this.#stateOf(child, stat) : hasPointer ? "cloudOnly" : "missing";
            return onFile({ path: child.path, state });
          }
          if (stat && stat.kind !== "directory") onFile({ path: child.path, state: "onlyLocal" });
          if (stat?.kind !== "directory" && entry.size === 0) onFile({ path: child.path, state: "missing" });
          await this.directory(child, stat?.kind === "directory", depth + 1);
        });
        await this.#pause();
      }
    }
    for (const name of [...names].sort()) {
      const path = childPath(visit.path, name);
      if (!isOwnFolder(this.repository, localPath(folder, path)) && !await this.#isExcluded(path)) {
        onFile({ path, state: "onlyLocal" });
      }
    }
  }

  /** Trouble with one path costs only that path. */
  async guarded({ path }: Visit, work: () => Promise<void>): Promise<void> {
    try {
      await work();
    } catch (error) {
      if (isFileError(error)) this.options.onFile({ path, state: "unreadable", reason: error.reason });
      else if (error instanceof DamageError) this.options.onFile({ path, state: "notCompared" });
      else throw error;
    }
  }

  /** The rules are applied only once there is a name that the snapshot lacks. */
  async #isExcluded(path: RelativePath): Promise<boolean> {
    if (!this.#excluded) {
      const excluded = this.#excluded = this.repository.local.scratch(
        "CREATE TABLE excluded (path BLOB PRIMARY KEY) WITHOUT ROWID",
      );
      await this.options.source.findExcluded((found) =>
        excluded.run("INSERT OR IGNORE INTO excluded VALUES (?)", nameToBytes(found))
      );
    }
    return this.#excluded.get("SELECT 1 FROM excluded WHERE path = ?", nameToBytes(path)) !== undefined;
  }

  async #stateOf({ path, entry }: Visit, stat: FileStat): Promise<LocalDifference["state"]> {
    const location = localPath(this.options.source.folder, path);
    if (
      stat.kind !== entry.kind || String(stat.device) !== String(entry.device) ||
      (entry.kind === "file" && stat.size !== entry.size) ||
      (entry.kind === "symlink" && this.#files.readLink(location) !== entry.target)
    ) return "modified";
    const sameMtime = stat.mtime[0] === entry.mtime[0] &&
      Math.abs(stat.mtime[1] - entry.mtime[1]) < this.#files.timeStep;
    if (entry.kind === "file" && entry.size > 0) {
      if (this.options.by === "metadata" && !sameMtime) return "modified";
      if (
        this.options.by === "content" && !await holdsContent(this.repository, location, entry, this.#pause)
      ) {
        // A file that was written while it was read has not changed in silence.
        const isStill = String(this.#files.find(location)?.mtime) === String(stat.mtime);
        return sameMtime && isStill ? "silentlyChanged" : "modified";
      }
    }
    const same = sameMtime && stat.mode === entry.mode && stat.uid === entry.uid && stat.gid === entry.gid;
    return same ? "same" : "metadataOnly";
  }
}

/** Compares a folder with a snapshot. */
export function compareLocal(repository: Repository, options: LocalComparison): Promise<void> {
  const comparer = new Comparer(repository, options);
  const root = rootVisit(options.snapshot.root);
  return comparer.guarded(root, () => comparer.directory(root, true, 0));
}
