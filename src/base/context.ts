// What every job is given, and the only way in which it reports. The terminal, the history and the web page
// all listen here, so no job prints or knows who is watching.
import type { Workers } from "./workers.ts";

/** A job changes its fields as it goes, and whoever shows progress reads them now and then. */
export interface Progress {
  phase: string;
  files?: number;
  /** The bytes of work done in this phase, from which the rate follows. */
  bytes?: number;
  /** Set once they are known. */
  totalFiles?: number;
  totalBytes?: number;
  /** What goes over the line for this work. Its total may be an estimate. */
  transfer?: { verb: "uploaded" | "downloaded"; bytes: number; totalBytes?: number };
}

/** A sentence for the user. A warning always shows, a note unless the user wants quiet, a detail on request. */
export interface Notice {
  kind: "warning" | "note" | "detail";
  message: string;
}

export interface Context<Event = never> {
  signal: AbortSignal;
  workers: Workers;
  progress: Progress;
  emit(event: Event | Notice): void;
}

/** Starts a phase, with none of the counts of the one before. */
export function startPhase(
  { progress }: Pick<Context, "progress">,
  phase: string,
  counts: Partial<Progress> = {},
): void {
  const none = {
    files: undefined,
    bytes: undefined,
    totalFiles: undefined,
    totalBytes: undefined,
    transfer: undefined,
  };
  Object.assign(progress, none, counts, { phase });
}
