import type { RelativePath } from "../files/names.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import type { Workers } from "../base/workers.ts";

export const CONFLICT_POLICIES = ["skip", "overwrite", "keep-both"] as const;
export type ConflictPolicy = typeof CONFLICT_POLICIES[number];

export type RestoreEvent =
  /** Something else has this path, and was left as it is. */
  | { kind: "kept"; path: RelativePath; message: string }
  | { kind: "failed"; path: RelativePath; message: string }
  /** It was restored, but the target could not hold all of it, such as an attribute. */
  | { kind: "incomplete"; path: RelativePath; message: string }
  /** Its content is lost, and its version in another snapshot was restored. */
  | { kind: "substituted"; path: RelativePath; snapshot: string; time: string }
  /** The snapshot holds it, with all below it, as it was before that time. */
  | { kind: "unreadable"; path: RelativePath; since: string }
  /** It changed while it was archived. */
  | { kind: "changing"; path: RelativePath }
  /** Worth the user's attention, though the restore did all that it should. */
  | { kind: "notice"; path: RelativePath; message: string }
  /** Only with `listFiles`. */
  | { kind: "restored"; path: RelativePath };

/** Updated as the restore goes. */
export interface RestoreProgress {
  phase: string;
  files?: number;
  bytes?: number;
  totalFiles?: number;
  totalBytes?: number;
}

export interface RestoreOptions {
  snapshot: Snapshot;
  /** The folder to restore into. It is made if need be. */
  target: string;
  workers: Workers;
  /** The way to archived packs. Without it, none is rehydrated. */
  retrieval?: Retrieval;
  /** Files and folders as the user typed them. By default, all. */
  paths?: readonly string[];
  conflict?: ConflictPolicy;
  /** Takes the nearest intact version of a lost file from another snapshot. */
  substitute?: boolean;
  /** Stands for the flags that chose the snapshot. A rerun with the same ones gets the same snapshot. */
  chosenBy?: string;
  /** Kept in the marker: the target's full path when the restore began. */
  folder?: string;
  dryRun?: boolean;
  listFiles?: boolean;
  signal?: AbortSignal;
  progress?: RestoreProgress;
  onEvent?(event: RestoreEvent): void;
}

/**
 * "Files" are all entries but directories. Each is `restored`, `identical`, `kept`, `failed` or `pending`.
 * A folder counts as one kept or failed path where no file stands for it.
 */
export interface RestoreCounts {
  restored: number;
  identical: number;
  kept: number;
  failed: number;
  /** Of the failed files, those whose content the repository cannot give. */
  lost: number;
  /** Files whose data is not online yet. */
  pending: number;
  /** Identical files that were given the snapshot's mode, owner, time or attributes. */
  metadataOnly: number;
  incomplete: number;
  substituted: number;
  unreadable: number;
  changing: number;
  bytes: number;
  bytesDownloaded: number;
}

export interface RestoreResult {
  /** In a dry run, what a real one would do. */
  counts: RestoreCounts;
  /** Its price was not agreed to, and it wrote nothing. */
  isRefused: boolean;
}
