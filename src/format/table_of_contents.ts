import * as v from "valibot";
import { type Bytes, MiB, totalLength, utf8, viewOf } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import {
  type ChunkPlace,
  type ChunkRef,
  chunksOf,
  type FrameChunks,
  type Layout,
  LAYOUTS,
  placeChunks,
  REF_BYTES,
  writeRefs,
} from "./bundle.ts";
import { type Codec, CODECS, type FramePlace, MAX_FRAME_BYTES } from "./frame.ts";
import { PARITY_BLOCK } from "./galois.ts";
import type { GroupId, PackKind, PackName } from "./ids.ts";
import { BlobId, Count, Hex32, parseJson } from "./json.ts";
import { isParityLayout, parityEnd, type ParityLayout } from "./parity.ts";
import { SEAL_OVERHEAD } from "./seal.ts";

export const MAX_TABLE_BYTES = 16 * MiB;

/** What a writer knows of a frame. */
export interface FrameRecord {
  length: number;
  codec: Codec;
  layout: Layout;
  runKey?: string;
  chunks: ChunkRef[];
}

/** A frame whose chunks are still encoded. */
export type FrameView = FramePlace & FrameChunks;

export interface Frame extends FramePlace {
  layout: Layout;
  chunks: ChunkPlace[];
}

const PARITY_MODES = ["auto", "none"] as const;

/** What the user chose for a pack. Whoever writes its chunks again keeps to it. */
export interface PackSettings {
  /** A zstd level, or 0 for none. */
  compression: number;
  packSize: number;
  /** `auto` gives parity in a store that keeps no checksums of its own. */
  parity: typeof PARITY_MODES[number];
}

export interface PackLabel {
  pack: PackName;
  kind: PackKind;
  /** Absent for data that may share its pack. */
  group?: GroupId;
  /** Absent in the packs of release 0.1.0. */
  settings?: PackSettings;
}

export interface TableOfContents<FrameForm = Frame> extends PackLabel {
  parity?: ParityLayout;
  /** Of the whole pack, with its padding and its own copy of this table. */
  size: number;
  frames: FrameForm[];
}

/** A table that has been checked, with no object for each chunk. Its frames hold views of `bytes`. */
export interface TableView extends TableOfContents<FrameView> {
  runKeys: string[];
  bytes: Bytes;
}

const Header = v.object({
  requires: v.array(v.string()),
  pack: BlobId,
  kind: v.picklist(["data", "meta"]),
  size: Count,
  runKeys: v.array(Hex32),
  group: v.optional(BlobId),
  // No read depends on these two, so a form that this version does not know must not cost the pack.
  settings: v.fallback(
    v.optional(v.object({ compression: Count, packSize: Count, parity: v.picklist(PARITY_MODES) })),
    undefined,
  ),
  parity: v.fallback(v.optional(v.object({ blocks: Count, columns: Count })), undefined),
});

const FRAME_BYTES = 12;

function encodeHeader(table: TableOfContents<FrameRecord>): { header: Bytes; runKeys: string[] } {
  const { pack, kind, size, group, settings, parity, frames } = table;
  const runKeys = [...new Set(frames.flatMap((frame) => frame.runKey ?? []))];
  const header = utf8(JSON.stringify({ requires: [], pack, kind, size, runKeys, group, settings, parity }));
  return { header, runKeys };
}

function lengthWith(header: Bytes, frames: readonly FrameRecord[]): number {
  return frames.reduce((sum, { chunks }) => sum + FRAME_BYTES + chunks.length * REF_BYTES, 4 + header.length);
}

export function encodedLength(table: TableOfContents<FrameRecord>): number {
  return lengthWith(encodeHeader(table).header, table.frames);
}

/** A JSON header, then frames and chunks in binary: a cold start reads these for every chunk there is. */
export function encodeTable(table: TableOfContents<FrameRecord>): Bytes {
  const [{ frames }, { header, runKeys }] = [table, encodeHeader(table)];
  let at = 4 + header.length;
  const bytes = new Uint8Array(lengthWith(header, frames));
  const view = viewOf(bytes);
  view.setUint32(0, header.length, true);
  bytes.set(header, 4);
  for (const frame of frames) {
    view.setUint32(at, frame.length, true);
    view.setUint8(at + 4, CODECS.indexOf(frame.codec));
    view.setUint8(at + 5, LAYOUTS.indexOf(frame.layout));
    view.setUint16(at + 6, frame.runKey ? runKeys.indexOf(frame.runKey) : 0, true);
    view.setUint32(at + 8, frame.chunks.length, true);
    writeRefs(bytes.subarray(at + FRAME_BYTES), frame.chunks);
    at += FRAME_BYTES + frame.chunks.length * REF_BYTES;
  }
  return bytes;
}

function check(holds: boolean): asserts holds {
  if (!holds) throw new DamageError("A table of contents is malformed.");
}

/** Returns where a table's frames start. */
export function headerLength(bytes: Uint8Array): number {
  check(bytes.length >= 4);
  const end = 4 + viewOf(bytes).getUint32(0, true);
  check(end <= bytes.length);
  return end;
}

function decodeHeader(bytes: Uint8Array): v.InferOutput<typeof Header> & { end: number } {
  const end = headerLength(bytes);
  return { ...parseJson(Header, bytes.subarray(4, end), "A table of contents"), end };
}

/** Which pack a table describes, without the work of decoding it all. */
export function packOfTable(bytes: Uint8Array): PackName {
  return decodeHeader(bytes).pack as PackName;
}

export function viewTable(bytes: Bytes): TableView {
  const { requires: _, end, ...header } = decodeHeader(bytes);
  const { kind, size, runKeys, parity } = header;
  const view = viewOf(bytes);
  const frames: FrameView[] = [];
  // Frames lie end to end from the start of the pack, so their places follow from their lengths.
  for (let at = end, offset = 0; at < bytes.length;) {
    check(at + FRAME_BYTES <= bytes.length);
    const length = view.getUint32(at, true);
    const codec = CODECS.at(view.getUint8(at + 4));
    const layout = LAYOUTS.at(view.getUint8(at + 5));
    const runKey = runKeys.at(view.getUint16(at + 6, true));
    const count = view.getUint32(at + 8, true);
    at += FRAME_BYTES;
    check(codec !== undefined && layout !== undefined && (runKey === undefined) === (kind === "meta"));
    check((layout === "bundle" ? count > 0 : count === 1) && at + count * REF_BYTES <= bytes.length);
    const refs = bytes.subarray(at, at += count * REF_BYTES);
    const plainLength = placeChunks({ layout, refs });
    check(plainLength <= MAX_FRAME_BYTES && length <= plainLength + SEAL_OVERHEAD && offset + length <= size);
    frames.push({ offset, length, plainLength, codec, layout, runKey, refs });
    offset += length;
  }
  check(
    !parity ||
      (isParityLayout(parity) && parityEnd(parity) <= size &&
        totalLength(frames) <= parity.blocks * PARITY_BLOCK),
  );
  return { ...header, frames, bytes } as TableView;
}

export function decodeTable(bytes: Bytes): TableOfContents {
  const { frames, runKeys: _keys, bytes: _bytes, ...header } = viewTable(bytes);
  return {
    ...header,
    frames: frames.map((frame) => {
      const { offset, length, plainLength, codec, layout, runKey } = frame;
      return { offset, length, plainLength, codec, layout, runKey, chunks: chunksOf(frame) };
    }),
  };
}
