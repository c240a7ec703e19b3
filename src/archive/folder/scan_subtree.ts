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
  /** What was learnt of its subfolders, so that none is scanned twice. The rules above them may have changed. */
  below?: Map<string, SubtreeScan>;
}

interface ScanSetting {
  files: FileSystem;
  subtrees: Pick<SubtreeCache, "read">;
  /** The source's absolute path. */
  root: string;
  /** Is asked once a change has turned up: whether to go on past it. */
  hasTime?(): boolean;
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
 * Compares a subtree with its record, if it has one that `fits`, up to the first change, or further while it
 * `hasTime`. It enters only the folders that the last walk did, so it needs no rules. It yields after each folder.
 */
export function* compareSubtree(
  setting: ScanSetting,
  path: RelativePath,
  fits: (record: Subtree) => boolean,
): Generator<void, SubtreeScan> {
  const record = setting.subtrees.read(path);
  // A folder with no record is about to be walked, and need not be looked at twice.
  const signature = signatureOf(setting, path, !record && !setting.hasTime?.());
  yield;
  if (!record || !signature || !fits(record)) return { signature };
  let isSame = record.signature === signature.digest;
  // What has been mounted there since may be no part of the backup.
  if (!isSame && signature.folder.mountRoot && path !== ROOT) return { signature };
  const below = new Map<string, SubtreeScan>();
  for (const [name, stamp] of record.subfolders) {
    if (!isSame && !setting.hasTime?.()) break;
    const child = yield* compareSubtree(setting, childPath(path, name), (other) => other.stamp === stamp);
    below.set(name, child);
    isSame &&= child.unchanged !== undefined;
  }
  return isSame ? { signature, unchanged: record } : { signature, below };
}

const FOLDERS_PER_TURN = 64;
/** What is found past a change stays in memory until the walk gets there. */
const MAX_FOLDERS_AHEAD = 10_000;
/** A run may wait hours for its store, and its snapshot must be of the source as it is afterwards. */
const FRESH_FOR_MS = 10_000;

/** Scans the source while the passphrase is stretched and the store is listed. Scanning needs neither. */
export class EarlyScan implements Disposable {
  readonly #began = Date.now();
  #steps?: Generator<void, SubtreeScan>;
  #result?: SubtreeScan;
  #scanned = 0;
  #hasMetChange = false;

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
    const hasTime = (): boolean => {
      this.#hasMetChange = true;
      return this.#steps !== undefined && this.#scanned < MAX_FOLDERS_AHEAD;
    };
    this.#steps = compareSubtree(
      { files: openFileSystem(), subtrees: { read: subtrees.readAhead() }, root, hasTime },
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
    if (!value && this.#hasMetChange) this.onChange?.();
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
    while (!this.#result) {
      await yieldToEvents();
      const steps = this.#steps;
      if (!steps) return;
      for (const end = this.#scanned + FOLDERS_PER_TURN; !this.#result && this.#scanned < end;) {
        this.#result = steps.next().value ?? undefined;
        this.#scanned++;
      }
    }
    if (!this.#result.unchanged) this.onChange?.();
  }

  [Symbol.dispose](): void {
    this.#steps = undefined;
    this.local.close();
  }
}
