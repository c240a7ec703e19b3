import { Buffer } from "node:buffer";
import { type Bytes, MiB, release, totalLength } from "../base/buffers.ts";
import { DamageError, FirnError } from "../base/errors.ts";
import { BARE_HEADER_BYTES, bundlePadding, type ChunkPlace, type ChunkRef, type Layout } from "./bundle.ts";
import type { PackKind } from "./ids.ts";
import type { Keyring } from "./keyring.ts";
import { randomHeader, seal, unseal } from "./seal.ts";
import { compress, decompress, leaveOutZeros } from "./zstd.ts";

export const CODECS = ["raw", "zstd"] as const;
export type Codec = typeof CODECS[number];

export const MAX_FRAME_BYTES = 16 * MiB;

/** Compression that gains less than 3% is not worth undoing at every read. */
const WORTHWHILE_RATIO = 0.97;

/** All that it takes to fetch a frame from its pack and open it. */
export interface FramePlace {
  offset: number;
  /** Sealed, as it is in the pack. */
  length: number;
  plainLength: number;
  codec: Codec;
  /** The public key of the run that sealed a data frame. Meta frames have none. */
  runKey?: string;
}

/** The context names no pack, so frames can be sealed before their pack is known, and moved as they are. */
export function frameContext(keys: Keyring, kind: PackKind): string {
  return keys.context(`${kind}/`);
}

async function decode(
  key: CryptoKey,
  context: string,
  sealed: Bytes,
  codec: Codec,
  length: number,
): Promise<Bytes> {
  const payload = await unseal(key, context, sealed, "A frame");
  if (codec === "raw") {
    if (payload.length !== length) throw new DamageError("A block of data has the wrong length.");
    return payload;
  }
  const plain = decompress(payload, length);
  release(payload);
  return plain;
}

/**
 * Compresses and seals, then undoes both and compares, to catch bad memory. At `level` 0 the chunks stay as they
 * are, and a bundle only loses its padding, which can be several times their size.
 */
export async function sealFrame(
  key: CryptoKey,
  context: string,
  plain: Bytes,
  level: number,
  layout: Layout = "chunk",
): Promise<{ codec: Codec; sealed: Bytes }> {
  const packed = level > 0
    ? compress(plain, level)
    : layout === "bundle"
    ? leaveOutZeros(plain, bundlePadding(plain))
    : undefined;
  const codec = packed && packed.length <= plain.length * WORTHWHILE_RATIO ? "zstd" : "raw";
  // `packed` lies in a longer buffer, which the next frame can use while this one is sealed.
  const payload = codec === "zstd" ? packed!.slice() : plain;
  if (packed) release(packed);
  const sealed = await seal(key, context, payload, randomHeader());
  if (payload !== plain) release(payload);
  const again = await decode(key, context, sealed, codec, plain.length).catch(() => undefined);
  if (!again || Buffer.compare(again, plain) !== 0) {
    throw new FirnError(
      "verification-failed",
      "A block of data changed while firn encrypted it, so it was not stored. Test this machine's memory.",
    );
  }
  release(again);
  return { codec, sealed };
}

/** Whether a frame with all these chunks was compressed. Its codec cannot tell: see `sealFrame`. */
export function wasCompressed(
  { codec, length, chunks }: { codec: Codec; length: number; chunks: ChunkRef[] },
): boolean {
  return codec === "zstd" && length < totalLength(chunks) + chunks.length * BARE_HEADER_BYTES;
}

/** The frame's plain bytes, in a buffer that the caller may release. */
export async function openFrame(
  keys: Keyring,
  kind: PackKind,
  place: FramePlace,
  sealed: Bytes,
): Promise<Bytes> {
  const key = await keys.frameKey(place.runKey);
  return await decode(key, frameContext(keys, kind), sealed, place.codec, place.plainLength);
}

/** A view of one chunk of an opened frame, checked against its id. */
export function takeChunk(
  keys: Keyring,
  kind: PackKind,
  plain: Bytes,
  { id, offset, length }: ChunkPlace,
): Bytes {
  const chunk = plain.subarray(offset, offset + length);
  if (chunk.length !== length || keys.chunkId(kind, chunk) !== id) {
    throw new DamageError("A chunk does not match its id.");
  }
  return chunk;
}
