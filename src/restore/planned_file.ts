// What the plan and the workers say to each other. All of it survives JSON.
import { FirnError } from "../base/errors.ts";
import { isFileError } from "../files/file_system.ts";
import { baseName, type RelativePath } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import type { ChunkId } from "../format/ids.ts";
import { isStaged } from "./side_names.ts";

/** Who may get at something: all users, its owner alone, or also the group with this id. */
export type Audience = "everyone" | "owner" | number;

/** An entry on its way into the target. */
export interface PlannedFile {
  /** In the snapshot. */
  path: RelativePath;
  /** In the target, where that differs. */
  renamed?: RelativePath;
  entry: Entry;
  /** Set if `entry` has been closed to all other users. */
  audience?: Audience;
  /** The file may take the place of what has its name. */
  replace?: true;
  /** The same for the names that are to share one file. */
  linkGroup?: string;
  /** Set when the entry is from another snapshot, with the ids of the contents that proved lost. */
  substitute?: { snapshot: string; time: string; lost: string[] };
}

export function destination({ path, renamed }: PlannedFile): RelativePath {
  return renamed ?? path;
}

/** One chunk of a large file, which has several. */
export interface FilePart {
  largeFile: number;
  at: number;
  length: number;
}

/** Each file of one chunk goes through JSON and SQLite on its way to a worker. A tuple takes half the time. */
type PackedFile = [
  path: RelativePath,
  mode: number,
  uid: number,
  gid: number,
  seconds: number,
  nanoseconds: number,
  size: number,
];

/** Where a chunk goes. */
export type ChunkUse = FilePart | PlannedFile | PackedFile;

/** How many fields every entry with content has. */
const ENTRY_FIELDS = 8;

export function packFile(file: PlannedFile): PlannedFile | PackedFile {
  const { path, entry } = file;
  // Fields are counted, so that whatever the tuple has no place for keeps a file out of it.
  if (Object.keys(file).length !== 2 || Object.keys(entry).length !== ENTRY_FIELDS) return file;
  return [path, entry.mode, entry.uid, entry.gid, entry.mtime[0], entry.mtime[1], entry.size];
}

export function unpackFile(packed: PlannedFile | PackedFile, id: ChunkId): PlannedFile {
  if (!Array.isArray(packed)) return packed;
  const [path, mode, uid, gid, seconds, nanoseconds, size] = packed;
  const mtime = [seconds, nanoseconds] as const;
  return {
    path,
    entry: { name: baseName(path), kind: "file", mode, uid, gid, mtime, size, content: { id, depth: 0 } },
  };
}

/** The file in which the parts of a large file are gathered. */
export interface PartialFile {
  temporary: RelativePath;
  /** The owner that the file system gave it. With another, it is not the file that this restore made. */
  uid: number;
}

/** Work that needs no download. */
export type LocalWork =
  | { action: "make" | "update"; file: PlannedFile }
  | { action: "finish"; file: PlannedFile; partial: PartialFile }
  | { action: "link"; file: PlannedFile; existing: RelativePath };

/** Something to say about a path that was restored. */
export interface Remark {
  kind: "incomplete" | "notice";
  message: string;
}

/** What a task did. Files that went as planned are only counted, unless someone needs to hear of them. */
export interface WriteOutcome {
  placed: number;
  bytes: number;
  /** Files with the right content that could not be given all their metadata. */
  notUpdated: number;
  notable: PlannedFile[];
  failed: { file: PlannedFile; reason: string }[];
  remarks: { path: RelativePath; remarks: Remark[] }[];
  /** Each part of a large file, with the reason if it could not be written. */
  parts: { largeFile: number; length: number; reason?: string }[];
}

/** Why a path failed, by its kind, on a file system that lacks that kind. */
export const CANNOT_HOLD: Record<string, string> = {
  symlink: "This file system cannot hold symlinks",
  fifo: "This file system cannot hold FIFOs",
  block: "This file system cannot hold devices",
  character: "This file system cannot hold devices",
};

/** Returns why one path cannot be restored. Throws for trouble that would hit every other path too. */
export function failureReason(error: unknown): string {
  if (!isFileError(error)) throw error;
  if (error.errno === "ENOSPC" || error.errno === "EDQUOT") {
    const place = isStaged(error.path)
      ? "cache, where firn puts large files together for this target,"
      : "target";
    throw new FirnError(
      "target-full",
      `The ${place} is full: ${error.reason}. Make room, and run the same command again to carry on.`,
    );
  }
  // exFAT and SMB refuse these characters, in words that do not tell why.
  const refused = /["*:<>?\\|](?=[^/]*$)/.exec(error.path)?.[0];
  if (refused && /^(No such file|Invalid argument)/.test(error.reason)) {
    return `This file system does not allow ${refused} in a name`;
  }
  return error.errno === "EEXIST"
    ? "Its name is taken, by a new file or by a name that this file system treats as the same"
    : error.reason;
}

/** Runs work on one path, and returns the reason if it failed. */
export function tryOnPath(work: () => void): string | undefined {
  try {
    work();
    return undefined;
  } catch (error) {
    return failureReason(error);
  }
}
