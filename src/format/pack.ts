// A pack is its frames, random padding, its sealed table of contents, and that table's length.
import { type Bytes, concat, KiB, randomBytes, totalLength, viewOf } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import type { PackKind, PackName } from "./ids.ts";
import type { Keyring } from "./keyring.ts";
import { SEAL_OVERHEAD } from "./seal.ts";
import {
  encodeTable,
  type FrameRecord,
  MAX_TABLE_BYTES,
  outlineTable,
  type TableOutline,
} from "./table_of_contents.ts";

export const TABLE_LENGTH_BYTES = 4;
const MAX_PADDING_STEP = 256 * KiB;

export function tableBlob(pack: string): string {
  return `toc/${pack}`;
}

/** Padmé: rounds up so that a size gives away only about the logarithm of its bits. */
export function paddedSize(size: number): number {
  const exponent = Math.floor(Math.log2(size));
  const step = Math.min(2 ** (exponent - Math.floor(Math.log2(exponent)) - 1), MAX_PADDING_STEP);
  return Math.ceil(size / step) * step;
}

interface PackEnding {
  table: TableOutline;
  /** The same bytes stand in the pack and in its `toc/` blob. */
  sealedTable: Bytes;
  /** All that follows the last frame. */
  trailer: Bytes;
}

export async function endPack(
  keys: Keyring,
  pack: PackName,
  kind: PackKind,
  records: FrameRecord[],
): Promise<PackEnding> {
  const framesLength = totalLength(records);
  // The table holds the size and counts towards it, so measure it with the longest size there can be.
  const table = { pack, kind, size: Number.MAX_SAFE_INTEGER, frames: records };
  table.size = paddedSize(framesLength + encodeTable(table).length + SEAL_OVERHEAD + TABLE_LENGTH_BYTES);
  const bytes = encodeTable(table);
  const sealedTable = await keys.sealBlob(tableBlob(pack), bytes);
  const length = new Uint8Array(TABLE_LENGTH_BYTES);
  viewOf(length).setUint32(0, sealedTable.length, true);
  const padding = randomBytes(table.size - framesLength - sealedTable.length - TABLE_LENGTH_BYTES);
  return { table: outlineTable(bytes), sealedTable, trailer: concat([padding, sealedTable, length]) };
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
