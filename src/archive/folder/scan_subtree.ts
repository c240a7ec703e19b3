// Finds the subtrees in which nothing has changed, from one signature for each folder and without any rule.
import { yieldToEvents } from "../../base/stages.ts";
import {
  type FileStat,
  type FileSystem,
  type FolderSignature,
  unlessFileError,
} from "../../files/file_system.ts";
import { childPath, localPath, type RelativePath, ROOT } from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import type { Subtree } from "../../format/subtree.ts";
import { type PathSelection, rootContext } from "../../local/path_filter.ts";
import type { LocalState } from "../../repository/local_state.ts";
import { SubtreeCache } from "../hashcache/subtree_cache.ts";
import { isUnchanged, millisecondsUntilSettled } from "../read/source_file.ts";

export interface SubtreeScan {
  /** Undefined where a later change might not show in it. */
  signature?: FolderSignature;
  /** Set if nothing in the folder or below it has changed. */
  unchanged?: Subtree;
  /** What was learnt of its subfolders before a change turned up, so that none is scanned twice. */
  below?: Map<string, SubtreeScan>;
}

interface ScanSetting {
  files: FileSystem;
  subtrees: SubtreeCache;
  /** The source's absolute path. */
  root: string;
}

function signatureOf(
  { files, root }: ScanSetting,
  path: RelativePath,
  withStats: boolean,
): FolderSignature | undefined {
  const now = Date.now();
  // The walk will meet the same fault, and say what it is.
  const signature = unlessFileError(() => files.signature(localPath(root, path), withStats));
  return signature && millisecondsUntilSettled(signature.newest, now) <= 0 ? signature : undefined;
}

/** Whether the scan saw this very folder. Since then it may have changed, or its disk been swapped. */
export function isScanOf({ signature }: SubtreeScan, stat: FileStat): boolean {
  return signature?.folder.volume === stat.volume && isUnchanged(signature.folder, stat);
}

/**
 * Compares a subtree with its record, if it has one that `fits`, up to the first change. It enters only the
 * folders that the walk did, so it needs no rules. It yields after each folder.
 */
export function* compareSubtree(
  setting: ScanSetting,
  path: RelativePath,
  fits: (record: Subtree) => boolean,
): Generator<void, SubtreeScan> {
  const record = setting.subtrees.read(path);
  // A folder with no record is about to be walked, and need not be looked at twice.
  const signature = signatureOf(setting, path, !record);
  yield;
  if (!record || record.signature !== signature?.digest || !fits(record)) return { signature };
  const below = new Map<string, SubtreeScan>();
  for (const [name, stamp] of record.subfolders) {
    const child = yield* compareSubtree(setting, childPath(path, name), (other) => other.stamp === stamp);
    below.set(name, child);
    if (!child.unchanged) return { signature, below };
  }
  return { signature, unchanged: record };
}

const FOLDERS_PER_TURN = 64;
/** A run may wait hours for its store, and its snapshot must be of the source as it is afterwards. */
const FRESH_FOR_MS = 10_000;

/** Scans the source while the passphrase is stretched and the store is listed. Scanning needs neither. */
export class EarlyScan implements Disposable {
  readonly #began = Date.now();
  #steps?: Generator<void, SubtreeScan>;
  #result?: SubtreeScan;

  /** It takes over `local`. `onChange` is told if the source turns out to need walking. */
  constructor(
    private readonly local: LocalState,
    root: string,
    name: string,
    selection: PathSelection,
    private readonly onChange?: () => void,
  ) {
    const subtrees = new SubtreeCache(local.database, name, true);
    // With no record there is nothing to compare yet. The repository may turn out to have one.
    if (!this.#hasRecord(subtrees)) {
      onChange?.();
      return;
    }
    const context = rootContext(selection);
    this.#steps = compareSubtree(
      { files: openFileSystem(), subtrees, root },
      ROOT,
      (record) => record.context === context,
    );
    // The walk will meet the same fault, where it can be dealt with.
    this.#advance().catch(() => this.#steps = undefined);
  }

  /** The rest of the root's scan. Undefined if it has failed, is stale, or has been taken before. */
  take(): Iterator<void, SubtreeScan> | undefined {
    const steps = this.#steps;
    const value = this.#result;
    this.#steps = undefined;
    if (!steps || Date.now() - this.#began > FRESH_FOR_MS) return undefined;
    return value ? { next: () => ({ done: true, value }) } : steps;
  }

  #hasRecord(subtrees: SubtreeCache): boolean {
    try {
      return subtrees.row(ROOT) !== undefined;
    } catch {
      // The walk will meet the same fault.
      return false;
    }
  }

  async #advance(): Promise<void> {
    for (let count = 0; !this.#result; count++) {
      if (count % FOLDERS_PER_TURN === 0) await yieldToEvents();
      if (!this.#steps) return;
      this.#result = this.#steps.next().value ?? undefined;
    }
    if (!this.#result.unchanged) this.onChange?.();
  }

  [Symbol.dispose](): void {
    this.#steps = undefined;
    this.local.close();
  }
}
