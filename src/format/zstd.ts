import { constants, zstdCompressSync, zstdDecompressSync } from "node:zlib";
import { DamageError } from "../base/errors.ts";
import { type Bytes, KiB } from "../base/buffers.ts";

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

export function compress(plain: Uint8Array, level: number): Bytes {
  return asBytes(zstdCompressSync(plain, {
    chunkSize: roomFor(plain.length),
    // A frame that states its size is decompressed in place, with no window to copy it out of.
    pledgedSrcSize: plain.length,
    params: { [constants.ZSTD_c_compressionLevel]: level, ...level === 3 ? LEVEL_3 : {} },
  }));
}

/** The result must have exactly `length` bytes: input that is cut short gives less, and no error. */
export function decompress(packed: Uint8Array, length: number): Bytes {
  let plain: Bytes;
  try {
    plain = asBytes(zstdDecompressSync(packed, { chunkSize: roomFor(length), maxOutputLength: length }));
  } catch {
    throw new DamageError("A frame does not decompress.");
  }
  if (plain.length !== length) throw new DamageError("A frame decompresses to the wrong length.");
  return plain;
}
