// What becomes of each path, as events and as counts.
import type { Context } from "../base/context.ts";
import type { RelativePath } from "../files/names.ts";
import type { PlannedFile, Remark } from "./planned_file.ts";

export type RestoreEvent =
  /** Something else has this path, and was left as it is. */
  | { kind: "kept"; path: RelativePath; message: string }
  | { kind: "failed"; path: RelativePath; message: string }
  /** The path was restored, but the target could not hold all of it, such as an attribute. */
  | { kind: "incomplete"; path: RelativePath; message: string }
  /** Its content is lost, and its version in another snapshot was restored. */
  | { kind: "substituted"; path: RelativePath; snapshot: string; time: string }
  /** The snapshot holds it, with all below it, as it was before that time. */
  | { kind: "unreadable"; path: RelativePath; since: string }
  /** The file changed while it was archived. */
  | { kind: "changing"; path: RelativePath }
  /** Worth the user's attention, though the restore did all that it should. */
  | { kind: "notice"; path: RelativePath; message: string }
  /** The snapshot lacks it, and `--delete` is about to ask. A folder goes with all its `files`. */
  | { kind: "to-delete"; path: RelativePath; isFolder: boolean; files: number }
  /** Only with `listFiles`. */
  | { kind: "restored"; path: RelativePath };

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
  /** Files in the target that the snapshot lacks, though its backup would have taken them. */
  extra: number;
  /** The extra files that were deleted. */
  deleted: number;
  /** With `--delete`: the files and whole folders that it must leave alone. */
  spared: number;
  bytes: number;
  bytesDownloaded: number;
}

/** Counts what becomes of each path, and tells the caller. */
export class RestoreReport {
  readonly counts: RestoreCounts = {
    restored: 0,
    identical: 0,
    kept: 0,
    failed: 0,
    lost: 0,
    pending: 0,
    metadataOnly: 0,
    incomplete: 0,
    substituted: 0,
    unreadable: 0,
    changing: 0,
    extra: 0,
    deleted: 0,
    spared: 0,
    bytes: 0,
    bytesDownloaded: 0,
  };
  /** How many things in the target the plan is to replace. */
  replacing = 0;

  constructor(
    private readonly context: Pick<Context<RestoreEvent>, "progress" | "emit">,
    private readonly options: { dryRun?: boolean; listFiles?: boolean },
  ) {
    Object.assign(context.progress, { phase: "Comparing", files: 0, bytes: 0 });
  }

  tell(event: RestoreEvent): void {
    if (event.kind !== "restored" || this.options.listFiles) this.context.emit(event);
  }

  /** A file that the plan is to bring is pending until it is restored or has failed. */
  planned({ path, entry: { size } }: PlannedFile): void {
    if (this.options.dryRun) this.tell({ kind: "restored", path });
    this.counts.pending++;
    this.counts.bytes += size;
  }

  startWriting(): void {
    const { pending: totalFiles, bytes: totalBytes } = this.counts;
    Object.assign(this.context.progress, { phase: "Restoring", files: 0, bytes: 0, totalFiles, totalBytes });
    this.counts.bytes = 0;
  }

  advance(files: number, bytes: number): void {
    this.context.progress.files! += files;
    this.context.progress.bytes! += bytes;
  }

  restored(files: number, bytes: number): void {
    this.counts.pending -= files;
    this.counts.restored += files;
    this.counts.bytes += bytes;
  }

  plannedFileFailed(path: RelativePath, message: string): void {
    this.counts.pending--;
    this.leftOut("failed", path, message);
  }

  leftOut(kind: "kept" | "failed", path: RelativePath, message: string): void {
    this.counts[kind]++;
    this.tell({ kind, path, message });
  }

  substituted(path: RelativePath, snapshot: string, time: string): void {
    this.counts.substituted++;
    this.tell({ kind: "substituted", path, snapshot, time });
  }

  warn(message: string): void {
    this.context.emit({ kind: "warning", message });
  }

  notice(path: RelativePath, message: string): void {
    this.tell({ kind: "notice", path, message });
  }

  remarks(path: RelativePath, remarks: readonly Remark[]): void {
    if (remarks.some(({ kind }) => kind === "incomplete")) this.counts.incomplete++;
    for (const remark of remarks) this.tell({ ...remark, path });
  }
}
