// A pack is its frames, random padding, perhaps parity, its sealed table of contents, and that table's length.
import { type Bytes, concat, KiB, MiB, randomBytes, totalLength, viewOf } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import { MAX_FRAME_BYTES } from "./frame.ts";
import { PARITY_BLOCK } from "./galois.ts";
import type { Keyring } from "./keyring.ts";
import { columnsFor, ParityEncoder, parityEnd } from "./parity.ts";
import { SEAL_OVERHEAD } from "./seal.ts";
import {
  encodedLength,
  encodeTable,
  type FrameRecord,
  MAX_TABLE_BYTES,
  type PackLabel,
  type TableOfContents,
  type TableView,
  viewTable,
} from "./table_of_contents.ts";

/** Meta packs are downloaded whole. */
export const MAX_META_PACK_BYTES = 64 * MiB;
export const TABLE_LENGTH_BYTES = 4;
const MAX_PADDING_STEP = 256 * KiB;
/** Below this, parity costs over 2%. A meta pack then goes without, as it has a spare. */
const SMALL_PACK_BYTES = 4 * MiB;

export function tableBlob(pack: string): string {
  return `toc/${pack}`;
}

/** Padmé: rounds up so that a size gives away only about the logarithm of its bits. */
export function paddedSize(size: number): number {
  const exponent = Math.floor(Math.log2(size));
  const step = Math.min(2 ** (exponent - Math.floor(Math.log2(exponent)) - 1), MAX_PADDING_STEP);
  return Math.ceil(size / step) * step;
}

/** The size of a pack with this many bytes of frames, but for its table. */
export function approximateSize(framesLength: number, hasParity: boolean): number {
  const size = paddedSize(Math.max(framesLength, SEAL_OVERHEAD));
  return hasParity ? parityEnd({ blocks: Math.ceil(size / PARITY_BLOCK), columns: columnsFor(size) }) : size;
}

interface PackEnding {
  table: TableView;
  /** The same bytes stand in the pack and in its `toc/` blob. */
  sealedTable: Bytes;
  /** All that follows the last frame, in buffers of their own. It can be read once. */
  trailer: Iterable<Bytes>;
}

/** An encoder for a pack that is closed at `packSize`. One frame and the table may go beyond that. */
export function parityEncoderFor(packSize: number): ParityEncoder {
  return new ParityEncoder(packSize + MAX_FRAME_BYTES + MAX_TABLE_BYTES);
}

function endingLength(table: TableOfContents<FrameRecord>): number {
  return encodedLength(table) + SEAL_OVERHEAD + TABLE_LENGTH_BYTES;
}

/** `encoder` has been given every frame. Without one, the pack gets no parity. */
export async function endPack(
  keys: Keyring,
  label: PackLabel,
  records: FrameRecord[],
  encoder?: ParityEncoder,
): Promise<PackEnding> {
  const framesLength = totalLength(records);
  // The table holds the size and counts towards it, so measure it with the longest size there can be.
  const table: TableOfContents<FrameRecord> = { ...label, size: Number.MAX_SAFE_INTEGER, frames: records };
  const longestEnding = endingLength(table);
  table.size = paddedSize(framesLength + longestEnding);
  if (encoder && (label.kind === "data" || table.size >= SMALL_PACK_BYTES)) {
    // The parity covers the padding too. Otherwise its checksums would show where the frames end.
    const blocks = Math.ceil((table.size - longestEnding) / PARITY_BLOCK);
    table.parity = { blocks, columns: columnsFor(Math.max(table.size, blocks * PARITY_BLOCK)) };
    // The size may gain a digit, which makes the table longer.
    for (let size; (size = parityEnd(table.parity) + endingLength(table)) !== table.size;) table.size = size;
  }
  const { size, parity } = table;
  const bytes = encodeTable(table);
  const sealedTable = await keys.sealBlob(tableBlob(label.pack), bytes);
  const length = new Uint8Array(TABLE_LENGTH_BYTES);
  viewOf(length).setUint32(0, sealedTable.length, true);
  const ending = concat([sealedTable, length]);
  function* trailer(): Generator<Bytes> {
    const padding = randomBytes(
      (parity ? parity.blocks * PARITY_BLOCK : size - ending.length) - framesLength,
    );
    if (parity) encoder!.add(padding);
    if (padding.length > 0) yield padding;
    if (parity) yield* encoder!.finish(parity);
    yield ending;
  }
  return { table: viewTable(bytes), sealedTable, trailer: trailer() };
}

/** Where a pack of this size keeps its table, given its last four bytes. */
export function tableRange(size: number, lastBytes: Uint8Array): { offset: number; length: number } {
  const length = lastBytes.length === TABLE_LENGTH_BYTES ? viewOf(lastBytes).getUint32(0, true) : Infinity;
  const offset = size - TABLE_LENGTH_BYTES - length;
  if (offset < 0 || length < SEAL_OVERHEAD || length > MAX_TABLE_BYTES) {
    throw new DamageError("A pack does not end in a table of contents.");
  }
  return { offset, length };
}
