// Turns entries in walk order into listings, from the bottom up. It needs only the keys, so anything that makes a
// tree can use it: an archive, or a job that rewrites a snapshot.
import type { Bytes } from "../../base/buffers.ts";
import { lockstepStage, type Stage } from "../../base/stages.ts";
import { type Entry, sameContent } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Keyring } from "../../format/keyring.ts";
import { ListingBuilder } from "../../format/listing.ts";
import { type ChunkBatch, META_LANE, type NewChunk } from "../write/chunk_stream.ts";

export interface LeaveFolder {
  type: "leave";
  /** Set by `buildListings`: the folder's entry with its listing, unless the folder was left out. */
  listed?: Entry;
}

export interface FolderTerms {
  passedThrough?: boolean;
  /** The folder's last entry, whose mtime stands as long as its listing does. */
  earlier?: Entry;
}

/** A folder's items lie between its `enter` and its `leave`, in the order of their names' bytes. */
export type TreeItem =
  /** The entry gets its listing at the `leave`. A folder that is only `passedThrough` is left out if it is empty. */
  | ({ type: "enter"; entry: Entry } & FolderTerms)
  | LeaveFolder
  /** An entry that is complete. A `subtree` is a folder that already has its listing. */
  | { type: "file" | "entry" | "subtree"; entry: Entry };

interface TreeBatch extends ChunkBatch {
  items: readonly TreeItem[];
}

export interface Listings<Batch> extends Stage<Batch, Batch> {
  /** Resolves when the outermost folder is left. The stream fails if it ends before that. */
  root: Promise<Entry>;
  isFinished(): boolean;
  /** Returns the tree as if it ended here, and the chunks that this takes. The stage can go on afterwards. */
  soFar(): { root: Entry; chunks: NewChunk[] };
}

/** Returns a function that adds a listing or chunk list to `chunks`, and returns its id. */
export function metaChunksInto(chunks: NewChunk[], keys: Keyring): (bytes: Bytes) => ChunkId {
  return (bytes) => {
    const id = keys.chunkId("meta", bytes);
    chunks.push({ id, bytes, lane: META_LANE, small: true });
    return id;
  };
}

/** Passes each batch on, with the chunks of the listings that it has completed added to its own. */
export function buildListings<Batch extends TreeBatch>(keys: Keyring): Listings<Batch> {
  const gear = keys.gearTable();
  const chunks: NewChunk[] = [];
  const store = metaChunksInto(chunks, keys);
  const open: { entry: Entry; listing: ListingBuilder; isWanted: boolean; earlier?: Entry }[] = [];
  const root = Promise.withResolvers<Entry>();
  let isFinished = false;

  function list(entry: Entry): void {
    const folder = open.at(-1);
    if (folder) {
      folder.listing.add(entry);
      folder.isWanted = true;
      return;
    }
    if (isFinished || entry.kind !== "directory") throw new Error("A tree has one root, which is a folder.");
    isFinished = true;
    root.resolve(entry);
  }

  function add(item: TreeItem): void {
    if (item.type === "enter") {
      open.push({
        entry: item.entry,
        listing: new ListingBuilder(gear, store),
        isWanted: !item.passedThrough,
        earlier: item.earlier,
      });
    } else if (item.type === "leave") {
      const { entry, listing, isWanted, earlier } = open.pop()!;
      if (!isWanted && open.length > 0) return;
      item.listed = Object.assign(entry, listing.build());
      if (earlier && sameContent(earlier, entry)) entry.mtime = earlier.mtime;
      list(entry);
    } else list(item.entry);
  }

  return {
    ...lockstepStage<Batch, Batch>(async function* (batches) {
      for await (const batch of batches) {
        for (const item of batch.items) add(item);
        yield { ...batch, chunks: batch.chunks.concat(chunks.splice(0)) };
      }
      if (!isFinished || open.length > 0) throw new Error("The tree ended inside a folder.");
    }),
    root: root.promise,
    isFinished: () => isFinished,
    soFar: () => ({
      root: open.reduceRight<Entry | undefined>(
        (inner, { entry, listing }) => ({ ...entry, ...listing.build(inner) }),
        undefined,
      )!,
      chunks: chunks.splice(0),
    }),
  };
}
