// What the plan and the workers say to each other. All of it survives JSON.
import type { RelativePath } from "../files/names.ts";
import type { ChunkPlace } from "../format/bundle.ts";
import type { Entry } from "../format/entry.ts";

/** An entry on its way into the target. */
export interface Placement {
  /** In the snapshot. */
  path: RelativePath;
  /** In the target, where that differs. */
  renamed?: RelativePath;
  entry: Entry;
  /** It may take the place of what has its name. */
  replace?: true;
  /** The same for the names that are to share one file. */
  linkGroup?: string;
  /** Set when the entry is from another snapshot, with the ids of the contents that proved lost. */
  substitute?: { snapshot: string; time: string; lost: string[] };
}

export function destination({ path, renamed }: Placement): RelativePath {
  return renamed ?? path;
}

/** A stretch of a file of several chunks, which grows under a temporary name. */
export interface Part {
  /** The file's row in the plan. */
  file: number;
  temporary: RelativePath;
  at: number;
  length: number;
}

/** Where a chunk goes, and how fetching it has gone so far. */
export type ChunkUse = ({ whole: Placement } | { part: Part }) & {
  /** The copies that proved damaged. */
  damaged?: string[];
  attempts?: number;
};

export type ChunkWrite = ChunkUse & { chunk: ChunkPlace };

/** Something to say about a path that was restored. */
export interface Remark {
  kind: "incomplete" | "notice";
  message: string;
}

/** Why a path failed, by its kind, on a file system that lacks that kind. */
export const CANNOT_HOLD: Record<string, string> = {
  symlink: "This file system cannot hold symlinks",
  fifo: "This file system cannot hold FIFOs",
  block: "This file system cannot hold devices",
  character: "This file system cannot hold devices",
};

/** What a task did. Files that went as planned are only counted, unless someone needs to hear of them. */
export interface Outcome {
  placed: number;
  bytes: number;
  /** Files with the right content that could not be given all their metadata. */
  notUpdated: number;
  notable: Placement[];
  failed: { file: Placement; reason: string }[];
  remarks: { path: RelativePath; remarks: Remark[] }[];
}

export function emptyOutcome(): Outcome {
  return { placed: 0, bytes: 0, notUpdated: 0, notable: [], failed: [], remarks: [] };
}
