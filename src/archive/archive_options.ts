import type { ChildOptions } from "../base/child_process.ts";
import type { Workers } from "../base/workers.ts";
import type { Rule } from "../files/ignore_rules.ts";
import type { RelativePath } from "../files/names.ts";
import type { Scope } from "../files/scope.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Change } from "../repository/tree/tree_diff.ts";
import type { Tier } from "../store/tariff.ts";
import type { HeadStart } from "./walk/head_start.ts";

export type Source =
  /** `path` is absolute, with no symlink in it. */
  | { kind: "folder"; path: string }
  /** The command's output becomes one file of that name. */
  | { kind: "command"; args: readonly string[]; fileName: string; child: ChildOptions };

/** Which paths of a folder are archived. */
export interface Selection {
  /** In order: the last match wins. The default exclusions come before them. */
  exclude?: Rule[];
  scope?: Scope;
  gitignore?: boolean;
  excludeCaches?: boolean;
  /** A folder that holds only firn's history and logs, which change with every run. */
  stateFolder?: string;
  oneFileSystem?: boolean;
  skipSymlinks?: boolean;
}

export type ArchiveEvent =
  /** The snapshot lacks something, or the source was not left as asked. Each makes the run partial. */
  | { kind: "problem"; path: RelativePath; message: string }
  /** Worth the user's attention, though the run did all that it should. */
  | { kind: "warning"; message: string }
  | { kind: "note"; message: string }
  | { kind: "excluded" | "removed"; path: RelativePath; reason: string }
  | { kind: "change"; path: RelativePath; change: Change };

/** Updated as the run goes. The totals are set once the walk has ended. */
export interface ArchiveProgress {
  phase: string;
  files?: number;
  bytes?: number;
  totalFiles?: number;
  totalBytes?: number;
}

export interface ArchiveOptions extends Selection {
  source: Source;
  name: string;
  /** Whether the name was made from the path, and so cannot stand for another tree. */
  namedAfterSource?: boolean;
  workers: Workers;
  /** This machine, unless given. */
  host?: string;
  /** Keeps a history for this host alone, beside those of other hosts under the same name. */
  perHost?: boolean;
  inCi?: boolean;
  /** Whether this machine's record of runs shows that it made the snapshot. For those that name no writer. */
  isInHistory?(snapshotId: string): boolean;
  tags?: readonly string[];
  tier?: Tier;
  packSize?: number;
  /** A file under this size is one chunk, and is bundled with others. */
  smallFileSize?: number;
  /** A zstd level, or 0 for none. */
  compression?: number;
  noCompress?: Rule[];
  noGroup?: Rule[];
  /** What makes a file count as unchanged without a read: all its metadata, a fingerprint, or nothing. */
  trust?: "metadata" | "fingerprint" | "nothing";
  /** Whether to read files that OneDrive, iCloud or the like would first have to download. */
  downloadPlaceholders?: boolean;
  writePointers?: boolean;
  /** Deletes the files that these rules match, or all if there are none, once they are safe. */
  removeLocal?: Rule[];
  /** Absolute paths of files and folders that later runs need, and that are never deleted. */
  keepLocal?: readonly string[];
  /** A file whose first line this is, is never deleted either. */
  keepSecret?: string;
  /** Milliseconds between partial snapshots. */
  partialEvery?: number;
  dryRun?: boolean;
  /** Overrides the guards. */
  force?: boolean;
  /** Whether to send an event for each path that is changed or excluded. */
  listPaths?: boolean;
  headStart?: HeadStart;
  signal?: AbortSignal;
  progress?: ArchiveProgress;
  /** Milliseconds until anyone looks at `progress`. */
  totalsAfter?: number;
  onEvent?(event: ArchiveEvent): void;
}

/** "Files" are all entries but directories. The classes from `added` to `unchanged`, with `kept`, sum to them. */
export interface ArchiveCounts {
  files: number;
  directories: number;
  bytes: number;
  added: number;
  modified: number;
  metadataOnly: number;
  unchanged: number;
  /** Files that could not be read, and keep their earlier entry. */
  kept: number;
  deleted: number;
  /** `kept`, and the paths that could not be read and have no earlier entry. */
  unreadable: number;
  excluded: number;
  /** Of the deleted files, those that are still in the source but that the rules now leave out. */
  dropped: number;
  cloudOnly: number;
  lost: number;
  /** Files that were stored while they changed. */
  changing: number;
  /** Files whose content was taken from the hashcache, and those that were read. */
  reused: number;
  rehashed: number;
  /** Files that had to be read only because their inode or ctime has changed. */
  reread: number;
  pointersWritten: number;
  removed: number;
  bytesRemoved: number;
  problems: number;
  bytesRead: number;
  /** Of content that the repository lacked, before compression. */
  bytesNew: number;
  bytesUploaded: number;
  bytesOffline: number;
}

/** A mount point that the snapshot holds as an empty folder. */
export interface SkippedMount {
  path: RelativePath;
  reason: "one-file-system" | "kernel";
}

export interface ArchiveResult extends Pick<Snapshot, "massChange" | "wholeVersions"> {
  skippedMounts: SkippedMount[];
  /** Set by a dry run: the machine whose history the snapshot would join. */
  machine?: string;
  status: "created" | "unchanged";
  /** The new snapshot, or the one that still holds. A dry run creates none. */
  snapshot?: Snapshot;
  counts: ArchiveCounts;
}
