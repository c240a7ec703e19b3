import type { RelativePath } from "../files/names.ts";
import type { Remark } from "./placement.ts";
import type { RestoreCounts, RestoreEvent, RestoreOptions, RestoreProgress } from "./restore_options.ts";

/** Counts what becomes of each path, and tells the caller. */
export class Report {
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
    bytes: 0,
    bytesDownloaded: 0,
  };
  readonly progress: RestoreProgress;
  readonly tell: (event: RestoreEvent) => void;

  constructor({ progress, onEvent }: RestoreOptions) {
    this.progress = Object.assign(progress ?? {}, { phase: "Comparing", files: 0, bytes: 0 });
    this.tell = onEvent ?? (() => {});
  }

  /** A file that the plan is to bring is pending until it is restored or has failed. */
  planned(size: number): void {
    this.counts.pending++;
    this.counts.bytes += size;
  }

  startWriting(): void {
    const { pending: totalFiles, bytes: totalBytes } = this.counts;
    Object.assign(this.progress, { phase: "Restoring", files: 0, bytes: 0, totalFiles, totalBytes });
    this.counts.bytes = 0;
  }

  advance(files: number, bytes: number): void {
    this.progress.files! += files;
    this.progress.bytes! += bytes;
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

  notice(path: RelativePath, message: string): void {
    this.tell({ kind: "notice", path, message });
  }

  remarks(path: RelativePath, remarks: readonly Remark[]): void {
    if (remarks.some(({ kind }) => kind === "incomplete")) this.counts.incomplete++;
    for (const remark of remarks) this.tell({ ...remark, path });
  }
}
