// What flows from a producer of chunks to the store.
import type { ChunkRef } from "../format/bundle.ts";
import type { Layout } from "../format/frame_chunks.ts";
import type { ChunkId, PackKind } from "../format/ids.ts";
import type { FrameRecord } from "../format/table_of_contents.ts";
import type { Bytes } from "../base/buffers.ts";

/** Which packs a chunk may share. */
export interface Lane {
  kind: PackKind;
  compress: boolean;
  /** Data chunks of one group share packs with no others. Its chunks must come one after another. */
  group?: string;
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
  /** Runs once this batch and all before it are durable. Later ones wait for it. */
  checkpoint?: Checkpoint;
}

export type Checkpoint = () => Promise<void>;

export interface PlainFrame {
  lane: Lane;
  layout: Layout;
  chunks: ChunkRef[];
  plain: Bytes;
}

export interface SealedFrame {
  lane: Lane;
  record: FrameRecord;
  /** Released once it is uploaded. */
  sealed: Bytes;
}
