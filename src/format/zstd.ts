import { constants, zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { DamageError } from "../base/errors.ts";
import { type Bytes, KiB, viewOf } from "../base/buffers.ts";

/** Room for the whole result in one buffer, which saves joining pieces and is never part of a pool. */
function roomFor(length: number): number {
  return length + (length >>> 7) + 128 * KiB;
}

/** A `Buffer` would pass for `Bytes`, but its `slice` makes no copy. */
function asBytes({ buffer, byteOffset, length }: Uint8Array): Bytes {
  return new Uint8Array(buffer as ArrayBuffer, byteOffset, length);
}

/** At the default level: a window that spans a bundle, and tables that stay in a core's cache. */
const LEVEL_3 = {
  [constants.ZSTD_c_windowLog]: 22,
  [constants.ZSTD_c_hashLog]: 16,
  [constants.ZSTD_c_chainLog]: 14,
};

/** Few bundles come to more. Room that goes unused is still cleared, and counts as memory. */
const USUAL_PACKED_BYTES = 1280 * KiB;

export function compress(plain: Uint8Array, level: number): Bytes {
  return asBytes(zstdCompressSync(plain, {
    chunkSize: roomFor(Math.min(plain.length, USUAL_PACKED_BYTES)),
    // A frame that states its size is decompressed in place, with no window to copy it out of.
    pledgedSrcSize: plain.length,
    params: { [constants.ZSTD_c_compressionLevel]: level, ...level === 3 ? LEVEL_3 : {} },
  }));
}

const FRAME_MAGIC = 0xfd2fb528;
/** One segment, whose size follows in four bytes. */
const FRAME_DESCRIPTOR = 0xa0;
const [RAW_BLOCK, REPEAT_BLOCK] = [0, 1];
const MAX_BLOCK_BYTES = 128 * KiB;

/**
 * Returns a zstd frame (RFC 8878) that holds `plain` as it is, apart from the given runs of zeros. No level of the
 * library does that: each also searches the content. The runs are in order, and the last one ends `plain`.
 */
export function leaveOutZeros(plain: Uint8Array, zeros: Iterable<[start: number, end: number]>): Bytes {
  const packed = new Uint8Array(roomFor(plain.length));
  const view = viewOf(packed);
  view.setUint32(0, FRAME_MAGIC, true);
  view.setUint8(4, FRAME_DESCRIPTOR);
  view.setUint32(5, plain.length, true);
  let [read, written] = [0, 9];
  const addBlocks = (type: number, end: number): void => {
    while (read < end) {
      const size = Math.min(end - read, MAX_BLOCK_BYTES);
      // The header has three bytes. The fourth is the zero that a repeat block repeats.
      view.setUint32(written, size << 3 | type << 1 | Number(read + size === plain.length), true);
      if (type === RAW_BLOCK) packed.set(plain.subarray(read, read + size), written + 3);
      written += 3 + (type === RAW_BLOCK ? size : 1);
      read += size;
    }
  };
  for (const [start, end] of zeros) {
    addBlocks(RAW_BLOCK, start);
    addBlocks(REPEAT_BLOCK, end);
  }
  return packed.subarray(0, written);
}

/** The result must have exactly `length` bytes: input that is cut short gives less, and no error. */
export function decompress(packed: Uint8Array, length: number): Bytes {
  let plain: Bytes;
  try {
    plain = asBytes(zstdDecompressSync(packed, { chunkSize: roomFor(length), maxOutputLength: length }));
  } catch {
    throw new DamageError("A block of data does not decompress.");
  }
  if (plain.length !== length) throw new DamageError("A block of data decompresses to the wrong length.");
  return plain;
}
