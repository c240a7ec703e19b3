import {
  type FileStat,
  type FileSystem,
  type FolderSignature,
  unlessFileError,
} from "../../files/file_system.ts";
import { childPath, localPath, type RelativePath } from "../../files/names.ts";
import type { Subtree, SubtreeCache } from "../hashcache/subtree_cache.ts";
import { isUnchanged, millisecondsUntilSettled } from "../read/source_file.ts";

export interface Probe {
  /** Undefined where a later change might not show in it. */
  signature?: FolderSignature;
  /** Set if nothing in the folder or below it has changed. */
  unchanged?: Subtree;
  /** What was learnt of its subfolders before a change turned up, so that none is probed twice. */
  below?: Map<string, Probe>;
}

interface ProbeSetting {
  files: FileSystem;
  subtrees: SubtreeCache;
  /** The source's absolute path. */
  root: string;
}

function signatureOf(
  { files, root }: ProbeSetting,
  path: RelativePath,
  withStats: boolean,
): FolderSignature | undefined {
  const now = Date.now();
  // The walk will meet the same fault, and say what it is.
  const signature = unlessFileError(() => files.signature(localPath(root, path), withStats));
  return signature && millisecondsUntilSettled(signature.newest, now) <= 0 ? signature : undefined;
}

/** Whether the probe saw this very folder. Since then it may have changed, or its disk been swapped. */
export function isProbeOf({ signature }: Probe, stat: FileStat): boolean {
  return signature?.folder.volume === stat.volume && isUnchanged(signature.folder, stat);
}

/**
 * Compares a subtree with its record, if it has one that `fits`, up to the first change. It enters only the
 * folders that the walk did, so it needs no rules. It yields after each folder.
 */
export function* probe(
  setting: ProbeSetting,
  path: RelativePath,
  fits: (record: Subtree) => boolean,
): Generator<void, Probe> {
  const record = setting.subtrees.read(path);
  // A folder with no record is about to be walked, and need not be looked at twice.
  const signature = signatureOf(setting, path, !record);
  yield;
  if (!record || record.signature !== signature?.digest || !fits(record)) return { signature };
  const below = new Map<string, Probe>();
  for (const [name, stamp] of record.subfolders) {
    const child = yield* probe(setting, childPath(path, name), (other) => other.stamp === stamp);
    below.set(name, child);
    if (!child.unchanged) return { signature, below };
  }
  return { signature, unchanged: record };
}
