// What flows from a producer of chunks to the store.
import type { Bytes } from "../../base/buffers.ts";
import type { ChunkRef, Layout } from "../../format/bundle.ts";
import type { ChunkId, GroupId, PackKind } from "../../format/ids.ts";
import type { FrameRecord } from "../../format/table_of_contents.ts";

/** Which packs a chunk may share. */
export interface Lane {
  kind: PackKind;
  compress: boolean;
  /** Data chunks of one group share packs with no others. Its chunks must come one after another. */
  group?: GroupId;
}

export const DATA_LANE: Lane = { kind: "data", compress: true };
export const META_LANE: Lane = { kind: "meta", compress: true };

export interface NewChunk {
  id: ChunkId;
  bytes: Bytes;
  lane: Lane;
  /** Whether it goes into a bundle, rather than a frame of its own. */
  small: boolean;
}

export interface ChunkBatch {
  chunks: NewChunk[];
  /** The buffers behind the chunks, to be released once the batch is dealt with. */
  spent?: Bytes[];
}

/** Sealed frames that go into a new pack as they are, with their run keys. The caller has verified them. */
export interface MovedFrames {
  lane: Pick<Lane, "kind" | "group">;
  /** Each `sealed` has a buffer of its own, which the writer releases. See `repackFrame`. */
  frames: { record: FrameRecord; sealed: Bytes }[];
}

/** Ends the open packs. */
export interface Flush {
  /** Runs once all that came before is durable and in the index. What comes later waits for it. */
  onDurable(): Promise<void> | void;
}

export type PackInput = ChunkBatch | MovedFrames | Flush;

export interface PlainFrame {
  lane: Lane;
  layout: Layout;
  chunks: ChunkRef[];
  plain: Bytes;
}
