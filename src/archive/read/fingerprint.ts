// A fingerprint is a hash of evenly spaced regions of a file, from its first bytes to its last.
import { type Bytes, KiB, MiB } from "../../base/buffers.ts";
import type { ReadableFile } from "../../files/file_system.ts";

const REGION_BYTES = 4 * KiB;

/** Up to this size the regions would cover the file, so its chunk id serves instead. */
export const UNSAMPLED_BYTES = 16 * REGION_BYTES;

function regionStarts(size: number): number[] {
  const count = size <= UNSAMPLED_BYTES ? 0 : size <= 64 * MiB ? 16 : 64;
  return Array.from({ length: count }, (_, at) => Math.floor((size - REGION_BYTES) * (at / (count - 1))));
}

/** Room for the regions of a file of this size. It starts as zeros, which is what holes hold. */
export function emptySample(size: number): Bytes {
  return new Uint8Array(regionStarts(size).length * REGION_BYTES);
}

/** Copies what `bytes`, read at `offset`, hold of the regions. */
export function addToSample(sample: Bytes, size: number, bytes: Uint8Array, offset: number): Bytes {
  regionStarts(size).forEach((start, at) => {
    const from = Math.max(start, offset);
    const to = Math.min(start + REGION_BYTES, offset + bytes.length);
    if (from < to) sample.set(bytes.subarray(from - offset, to - offset), at * REGION_BYTES + from - start);
  });
  return sample;
}

export function readSample(file: ReadableFile, size: number): Bytes {
  const sample = emptySample(size);
  regionStarts(size).forEach((start, at) =>
    file.read(sample.subarray(at * REGION_BYTES, (at + 1) * REGION_BYTES), start)
  );
  return sample;
}

/** Gives a function from a sample to its fingerprint. */
export async function loadFingerprinter(): Promise<(sample: Uint8Array) => string> {
  const hasher = await (await import("./xxhash.ts")).createXXHash3();
  return (sample) => sample.length === 0 ? "" : hasher.init().update(sample).digest("hex");
}
