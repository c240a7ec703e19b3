import { KiB, MiB, viewOf } from "../base/buffers.ts";

export const MIN_CHUNK_BYTES = 256 * KiB;
export const MAX_CHUNK_BYTES = 4 * MiB;
/** A file under this size is one chunk. */
export const DEFAULT_SMALL_FILE_SIZE = 1 * MiB;

// FastCDC: cuts are rare before this size and likely after it, which gives about 1 MiB on average.
const NORMAL_BYTES = 832 * KiB;
const STRICT_MASK = -1 << (32 - 22);
const LOOSE_MASK = -1 << (32 - 18);
/** A 32-bit gear hash has forgotten all bytes before the last 32. */
const WINDOW = 32;

/** Short calls with no rare branch keep the engine from throwing its fastest code away. */
const STRETCH_BYTES = 16 * KiB;

function hashBefore(gear: Int32Array, view: DataView, end: number): number {
  let hash = 0;
  for (let at = end - WINDOW; at < end; at++) hash = ((hash << 1) + gear[view.getUint8(at)]) | 0;
  return hash;
}

/** Goes four bytes at a time, and stops before the four that hold a cut, or before the last few. */
function skip(gear: Int32Array, view: DataView, from: number, to: number, mask: number): number {
  let hash = hashBefore(gear, view, from), at = from;
  for (; at + 4 <= to; at += 4) {
    const word = view.getInt32(at, true);
    const first = ((hash << 1) + gear[word & 255]) | 0;
    const second = ((first << 1) + gear[(word >>> 8) & 255]) | 0;
    const third = ((second << 1) + gear[(word >>> 16) & 255]) | 0;
    hash = ((third << 1) + gear[word >>> 24]) | 0;
    if ((first & mask) === 0 || (second & mask) === 0 || (third & mask) === 0 || (hash & mask) === 0) break;
  }
  return at;
}

/** The position just past the first byte in [from, to) at which the hash clears the mask, or 0. */
function scan(gear: Int32Array, view: DataView, from: number, to: number, mask: number): number {
  for (let at = from; at < to;) {
    const end = Math.min(to, at + STRETCH_BYTES);
    for (at = skip(gear, view, at, end, mask); at < end;) {
      if ((hashBefore(gear, view, ++at) & mask) === 0) return at;
    }
  }
  return 0;
}

/**
 * The lengths of the chunks that `bytes` starts with. Unless `last`, what follows the final cut is left
 * out, to be offered again with more behind it; so the cuts do not depend on how the input was read.
 */
export function cutChunks(gear: Int32Array, bytes: Uint8Array, last: boolean): number[] {
  const view = viewOf(bytes);
  const lengths: number[] = [];
  for (let start = 0; start < bytes.length;) {
    const normal = Math.min(bytes.length, start + NORMAL_BYTES);
    const limit = Math.min(bytes.length, start + MAX_CHUNK_BYTES);
    let end = limit - start <= MIN_CHUNK_BYTES ? 0 : (
      scan(gear, view, start + MIN_CHUNK_BYTES, normal, STRICT_MASK) ||
      scan(gear, view, normal, limit, LOOSE_MASK)
    );
    if (end === 0) {
      if (!last && limit - start < MAX_CHUNK_BYTES) break;
      end = limit;
    }
    lengths.push(end - start);
    start = end;
  }
  return lengths;
}
