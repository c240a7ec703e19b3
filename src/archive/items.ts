// What flows from the walk to the listings, always in walk order.
import type { FileStat, Timestamp } from "../files/file_system.ts";
import type { RelativePath } from "../files/names.ts";
import type { Piece } from "../format/content.ts";
import type { Entry, EntryKind } from "../format/entry.ts";
import type { Lane, NewChunk } from "../repository/write/chunk_stream.ts";
import type { Bytes } from "../base/buffers.ts";
import type { CacheRecord } from "./hashcache/cache_record.ts";
import type { FolderEvidence, Subtree } from "./hashcache/subtree_cache.ts";

/** How a read ended. After an `unsettled` one, a later write might leave ctime as it is. */
export type ReadOutcome = "read" | "unsettled" | "changing";

/** A regular file of the source. Its entry has content once it is `reused` or has been read. */
export interface FileItem {
  type: "file";
  path: RelativePath;
  entry: Entry;
  /** `unconfirmed` is `reused` if its fingerprint matches. */
  state: "unread" | "unconfirmed" | "reused" | ReadOutcome;
  ctime: Timestamp;
  inode: string;
  lane: Lane;
  /** Whether it is on a network, FUSE or FAT file system. */
  remote: boolean;
  /** Set where its stats prove nothing, so that it is always read. */
  unreliable?: true;
  /** Why its entry may lack some of its extended attributes. */
  attributeFault?: string;
  /** What the hashcache says of it, or is to say. */
  record?: CacheRecord;
  /** Set once it has been read. */
  fingerprint?: string;
  /** All its bytes, if it is small and has just been read. */
  chunk?: NewChunk;
  /** Set where its content is that of the `pieces` items before it. */
  inPieces?: true;
  /** For a command's output: its last entry, whose mtime stands for as long as the content does. */
  earlier?: Entry;
  /** The entry in the pointer beside it, or "taken" where something else has that name. */
  pointer?: string;
  /** Whether `--remove-local` is to delete it. */
  remove?: true;
}

export type Item =
  | FileItem
  /** A folder's items lie between these two. One only `passedThrough` is left out if it ends up empty. */
  | { type: "enter"; path: RelativePath; entry: Entry; passedThrough?: boolean; attributeFault?: string }
  /** With `evidence`, the folder may be taken whole next time, provided that all its `items` come through. */
  | { type: "leave"; evidence?: FolderEvidence; items?: number }
  /** A folder in which nothing has changed. */
  | { type: "subtree"; subtree: Subtree }
  /** An entry that needs no reading. Any content is what the repository should already hold. */
  | { type: "entry"; path: RelativePath; entry: Entry; attributeFault?: string }
  /** With `placeholder`, the entry of a file that could be read only by downloading it. */
  | { type: "unreadable"; path: RelativePath; reason: string; placeholder?: Entry }
  /** The next stretch of a large file. With `first`, any pieces before it are from a read that was given up. */
  | { type: "pieces"; first: boolean; pieces: Piece[]; chunks: NewChunk[] };

export interface Batch {
  items: Item[];
  /** The buffers behind the items' chunks. */
  spent?: Bytes[];
}

export const ITEMS_PER_BATCH = 512;

export function entryOf(name: string, { kind, mode, uid, gid, mtime, size, device }: FileStat): Entry {
  return {
    name,
    kind: kind as EntryKind,
    mode,
    uid,
    gid,
    mtime,
    size: kind === "file" ? size : 0,
    content: undefined,
    attributes: undefined,
    device,
  };
}
