// What flows from a source to the listings. Items come in walk order: each folder's names in the order of their
// bytes, between its `enter` and its `leave`. Each stage narrows the type, until only `TreeItem`s are left.
import type { Bytes } from "../base/buffers.ts";
import type { FileStat } from "../files/file_system.ts";
import type { RelativePath } from "../files/names.ts";
import type { Piece } from "../format/content.ts";
import type { Entry, EntryKind } from "../format/entry.ts";
import type { FolderTerms, LeaveFolder } from "../repository/tree/build_listings.ts";
import type { ChunkBatch, Lane, NewChunk } from "../repository/write/chunk_stream.ts";
import type { CachedFile, CacheRecord } from "./hashcache/hashcache.ts";
import type { FolderEvidence, Subtree, SubtreeTotals } from "../format/subtree.ts";

/** How a read ended. After an `unsettled` one, a later write might leave ctime as it is. */
export type ReadOutcome = "read" | "unsettled" | "changing";

/** The states of a file that needs no more reading. */
export type Known = "reused" | ReadOutcome;

/** `unconfirmed` becomes `reused` if the file's fingerprint matches, and `unread` if not. */
export type ReadState = "unread" | "unconfirmed" | Known;

/** A regular file of a local folder. */
export interface FileItem<State extends ReadState = ReadState> extends CachedFile {
  type: "file";
  path: RelativePath;
  state: State;
  lane: Lane;
  /** Whether it is on a network, FUSE or FAT file system. */
  remote: boolean;
  /** Set where its stats prove nothing, so that it is always read. */
  unreliable?: true;
  /** Why its entry may lack some of its extended attributes. */
  attributeFault?: string;
  /** What the hashcache said of it, if size and mtime are still the same. */
  earlier?: CacheRecord;
  /** Set once it has been read. */
  fingerprint?: string;
  /** All its bytes, if it is small and has just been read. */
  chunk?: NewChunk;
  /** Set where its content is that of the segments before it. */
  inPieces?: true;
  /** The entry in the pointer beside it, or "taken" where something else has that name. */
  pointer?: string;
  /** Whether `--remove-local` is to delete it. */
  remove?: true;
}

/** A file whose content can be read once, from start to end. Its entry gets its size and content from that. */
export interface StreamItem {
  type: "stream";
  path: RelativePath;
  entry: Entry;
  /** It is read to its end before the next item is looked at. */
  content: AsyncIterable<Uint8Array>;
  lane?: Lane;
  /** For content with no mtime of its own: its last entry, whose mtime stands as long as the content does. */
  earlier?: Entry;
}

export type Item<State extends ReadState = ReadState> =
  | FileItem<State>
  /** A folder that is only `passedThrough` is left out if it ends up empty. One `onTheWay` only leads to listed paths. */
  | (
    & { type: "enter"; path: RelativePath; entry: Entry; onTheWay?: boolean; attributeFault?: string }
    & FolderTerms
  )
  /** With `evidence`, the folder may be taken whole next time, provided that all its `items` come through. */
  | (LeaveFolder & { evidence?: FolderEvidence; items?: number })
  /** A folder that the repository already holds, with all below it. `record` is set if the cache said so. */
  | { type: "subtree"; entry: Entry; totals: SubtreeTotals; record?: Subtree }
  /** An entry that needs no reading. Unless it was `streamed` or `trusted`, its content should be stored already. */
  | {
    type: "entry";
    path: RelativePath;
    entry: Entry;
    attributeFault?: string;
    streamed?: Pick<StreamItem, "earlier">;
    /** Set where the source answers for its content, as a folder does for what it has read or taken from the cache. */
    trusted?: true;
    /** All its bytes, if it is small. */
    chunk?: NewChunk;
  }
  /**
   * With `placeholder`, the entry of a file that could be read only by downloading it. With `claim`, what a pointer
   * that was written under other secrets says of its file.
   */
  | { type: "unreadable"; path: RelativePath; reason: string; placeholder?: Entry; claim?: Entry };

export interface Batch<Member> {
  items: Member[];
  /** The buffers behind the items' chunks. */
  spent?: Bytes[];
}

/** A hole, which may be empty, and then whole chunks. */
export interface Segment {
  hole: number;
  bytes: Bytes;
  lengths: number[];
}

/** The next stretch of a large file, which comes before the file's item. */
export interface FileSegment {
  segment: Segment;
  /** Whether it starts a read. Any segments before it are then from a read that was given up. */
  first: boolean;
  lane: Lane;
}

/** A segment whose chunks have their ids. A piece with no chunk beside it is a hole, or is stored already. */
export interface HashedSegment extends ChunkBatch {
  first: boolean;
  pieces: Piece[];
}

/** What a source gives. */
export type SourceBatch = Batch<Item<Known> | StreamItem> | FileSegment | HashedSegment;

/** Every file in it has its content. The chunks that may be new travel beside the items. */
export interface ContentBatch<Member = Item<Known>> extends Batch<Member>, ChunkBatch {
  /** How much has been read of files whose items are still to come. */
  unfinishedBytes?: number;
  unfinishedFiles?: number;
}

/** Nothing in it is unreadable, so listings can be built from it. */
export type CompleteBatch = ContentBatch<Exclude<Item<Known>, { type: "unreadable" }>>;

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
