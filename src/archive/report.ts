// What an archive tells its caller: events as it goes, and counts at the end.
import type { Context } from "../base/context.ts";
import type { DiskSet, Scratch } from "../base/scratch.ts";
import type { RelativePath } from "../files/names.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Change } from "../repository/tree/tree_diff.ts";

export type ArchiveEvent =
  /** The snapshot lacks something, or the source was not left as asked. Each makes the run partial. */
  | { kind: "problem"; path: RelativePath; message: string }
  | PathEvent;

/** What became of one path. These are sent only on request. */
export type PathEvent =
  | { kind: "excluded" | "removed"; path: RelativePath; reason: string }
  | { kind: "change"; path: RelativePath; change: Change };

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
  /** Files that had to be read only because their inode or ctime has changed, or they have no ctime. */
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
  reason: "one-file-system" | "kernel" | "firn";
}

/** The files that `--exclude-larger-than` has left out. */
export interface TooLargeFiles {
  files: number;
  bytes: number;
  /** Only a few, the largest first. */
  largest: { path: RelativePath; size: number }[];
}

function noCounts(): ArchiveCounts {
  return {
    files: 0,
    directories: 0,
    bytes: 0,
    added: 0,
    modified: 0,
    metadataOnly: 0,
    unchanged: 0,
    kept: 0,
    deleted: 0,
    unreadable: 0,
    excluded: 0,
    dropped: 0,
    cloudOnly: 0,
    lost: 0,
    changing: 0,
    reused: 0,
    rehashed: 0,
    reread: 0,
    pointersWritten: 0,
    removed: 0,
    bytesRemoved: 0,
    problems: 0,
    bytesRead: 0,
    bytesNew: 0,
    bytesUploaded: 0,
    bytesOffline: 0,
  };
}

/** Sends a run's events and keeps its counts. Each warning is sent once, however many attempts meet it. */
export class Reporter {
  /** Those of the current attempt. */
  counts: ArchiveCounts = noCounts();
  #said?: DiskSet;

  constructor(
    private readonly context: Pick<Context<ArchiveEvent>, "emit">,
    private readonly scratch: Scratch,
    readonly listsPaths = false,
  ) {}

  /** Starts the counts anew, apart from the work that is already done. */
  startAttempt(): void {
    const { bytesRead, bytesNew } = this.counts;
    this.counts = { ...noCounts(), bytesRead, bytesNew };
  }

  problem(path: RelativePath, message: string): void {
    this.counts.problems++;
    if (this.#isNews(path, message)) this.context.emit({ kind: "problem", path, message });
  }

  /** For what is worth the user's attention, though the run did all that it should. */
  warn(message: string): void {
    if (this.#isNews(message)) this.context.emit({ kind: "warning", message });
  }

  note(message: string): void {
    this.context.emit({ kind: "note", message });
  }

  list(event: PathEvent): void {
    if (this.listsPaths) this.context.emit(event);
  }

  #isNews(...words: string[]): boolean {
    return (this.#said ??= this.scratch.set()).add(digestOf(JSON.stringify(words)));
  }
}
