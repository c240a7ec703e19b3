// A bundle is a ustar archive of chunks, each named by the start of its id. All other header fields are
// fixed, so a chunk's place follows from the lengths before it, and readers need not parse headers.
import { type Bytes, utf8, viewOf } from "../base/buffers.ts";
import { CHUNK_ID_BYTES, type ChunkId } from "./ids.ts";

const BLOCK = 512;
const BUNDLE_HEADER_BYTES = BLOCK;
export const BUNDLE_END_BYTES = 2 * BLOCK;
/** Ids do not compress: whole ones would add over 1% to a tree of source code. */
const NAME_DIGITS = 12;
const SIZE_FIELD = 124;
const CHECKSUM_FIELD = 148;

export interface ChunkRef {
  id: ChunkId;
  length: number;
}

/** A chunk within an opened frame. */
export interface ChunkPlace {
  id: ChunkId;
  offset: number;
  length: number;
}

const TEMPLATE = new Uint8Array(BLOCK);
TEMPLATE.set(
  utf8(["0000600", "0000000", "0000000", "00000000000", "00000000000", "        0"].join("\0")),
  100,
);
TEMPLATE.set(utf8("ustar\x0000"), 257);
const TEMPLATE_SUM = TEMPLATE.reduce((sum, byte) => sum + byte, 0);

/** The room that a chunk takes in a bundle, with its header and padding. */
export function bundledLength(length: number): number {
  return BLOCK + Math.ceil(length / BLOCK) * BLOCK;
}

/** Writes the low `digits` octal digits of `value`, and gives their sum. */
function writeOctal(bytes: Uint8Array, start: number, digits: number, value: number): number {
  let sum = 0;
  for (let at = start + digits - 1; at >= start; at--, value >>>= 3) {
    bytes[at] = 48 + (value & 7);
    sum += value & 7;
  }
  return sum;
}

/** Where every header is blank: after its name, after its type, and after its version. */
const BLANK_FIELDS = [[NAME_DIGITS, 100], [157, 257], [265, BLOCK]];

/** What is left of a header without those. */
export const BARE_HEADER_BYTES = BLANK_FIELDS.reduce((left, [start, end]) => left - (end - start), BLOCK);

/** Yields the runs of zeros that the tar format puts around a bundle's chunks. */
export function* bundlePadding(bundle: Uint8Array): Generator<[start: number, end: number]> {
  let header = 0;
  while (header < bundle.length - BUNDLE_END_BYTES) {
    let length = 0;
    for (let at = 0; at < 11; at++) length = length * 8 + bundle[header + SIZE_FIELD + at] - 48;
    for (const [start, end] of BLANK_FIELDS) yield [header + start, header + end];
    yield [header + BLOCK + length, header += bundledLength(length)];
  }
  yield [header, bundle.length];
}

export class BundleBuilder {
  readonly chunks: ChunkRef[] = [];
  readonly #bytes: Bytes;
  #used = 0;

  constructor(private readonly capacity: number) {
    this.#bytes = new Uint8Array(capacity + BUNDLE_END_BYTES);
  }

  fits(length: number): boolean {
    return this.#used + bundledLength(length) <= this.capacity;
  }

  add(id: ChunkId, chunk: Uint8Array): void {
    const bytes = this.#bytes;
    const header = this.#used;
    bytes.set(TEMPLATE, header);
    let sum = TEMPLATE_SUM + writeOctal(bytes, header + SIZE_FIELD, 11, chunk.length);
    for (let at = 0; at < NAME_DIGITS; at++) sum += bytes[header + at] = id.charCodeAt(at);
    writeOctal(bytes, header + CHECKSUM_FIELD, 6, sum);
    bytes[header + CHECKSUM_FIELD + 6] = 0;
    bytes.set(chunk, header + BLOCK);
    this.#used += bundledLength(chunk.length);
    this.chunks.push({ id, length: chunk.length });
  }

  finish(): Bytes {
    return this.#bytes.subarray(0, this.#used + BUNDLE_END_BYTES);
  }
}

export const REF_BYTES = CHUNK_ID_BYTES + 4;

export const LAYOUTS = ["chunk", "bundle"] as const;
export type Layout = typeof LAYOUTS[number];

/**
 * A frame's chunks as its table of contents has them: 32 bytes of id and 4 of length each. A pack of tiny files
 * holds thousands, and an object for each would be most of a job's memory.
 */
export interface FrameChunks {
  layout: Layout;
  refs: Bytes;
}

export function writeRefs(into: Bytes, chunks: readonly ChunkRef[]): void {
  const view = viewOf(into);
  // One call for all ids, with gaps for the lengths.
  into.setFromHex(chunks.map(({ id }) => id + "00000000").join(""));
  chunks.forEach(({ length }, index) => view.setUint32(index * REF_BYTES + CHUNK_ID_BYTES, length, true));
}

/** Tells `visit` where each chunk's id is in `refs`, and where its bytes are in the frame. Gives the frame's length. */
export function placeChunks(
  { layout, refs }: FrameChunks,
  visit?: (idStart: number, offset: number, length: number) => void,
): number {
  const view = viewOf(refs);
  if (layout === "chunk") {
    const length = view.getUint32(CHUNK_ID_BYTES, true);
    visit?.(0, 0, length);
    return length;
  }
  let end = 0;
  for (let at = 0; at < refs.length; at += REF_BYTES) {
    const length = view.getUint32(at + CHUNK_ID_BYTES, true);
    visit?.(at, end + BUNDLE_HEADER_BYTES, length);
    end += bundledLength(length);
  }
  return end + BUNDLE_END_BYTES;
}

export function idAt({ refs }: FrameChunks, idStart: number): ChunkId {
  return refs.subarray(idStart, idStart + CHUNK_ID_BYTES).toHex() as ChunkId;
}

export function chunksOf(frame: FrameChunks): ChunkPlace[] {
  const chunks: ChunkPlace[] = [];
  placeChunks(frame, (idStart, offset, length) => chunks.push({ id: idAt(frame, idStart), offset, length }));
  return chunks;
}
