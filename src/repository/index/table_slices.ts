// The cache keeps a table of contents in slices, so that a look-up reads some kilobytes and not the whole table.
// Each slice is a table in its own right: the header, which names the pack, and some of the frames.
import { crc32 } from "node:zlib";
import { type Bytes, concat, KiB, totalLength, viewOf } from "../../base/buffers.ts";
import { type ChunkPlace, idAt, placeChunks, REF_BYTES } from "../../format/bundle.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import { type FrameView, headerLength, type TableView, viewTable } from "../../format/table_of_contents.ts";

export const MOST_SLICES = 256;
const SLICE_BYTES = 8 * KiB;
/** A header grows with the pack's run keys. Its repeats stay below one part in this many. */
const HEADER_SHARE = 16;
/** About what an open slice takes in memory besides its bytes. */
const OVERHEAD = { slice: 1000, frame: 250 };

export interface StoredSlice {
  /** Where its first frame starts in the pack. */
  start: number;
  checksum: number;
  bytes: Bytes;
}

/** A chunk in a pack that need not exist. */
export interface CachedCopy extends ChunkPlace {
  pack: PackName;
  frame: FramePlace;
}

function checksumOf(start: number, bytes: Bytes): number {
  return crc32(bytes, crc32(String(start)));
}

/** Yields from one to `MOST_SLICES` slices, each with its frames. */
export function* sliceTable({ bytes, frames }: TableView): Generator<[StoredSlice, FrameView[]]> {
  const header = bytes.subarray(0, headerLength(bytes));
  const least = Math.max(SLICE_BYTES, HEADER_SHARE * header.length, bytes.length / MOST_SLICES);
  const endOf = ({ refs }: FrameView): number => refs.byteOffset + refs.length - bytes.byteOffset;
  let [first, from] = [0, header.length];
  do {
    let [next, to] = [first, from];
    while (next < frames.length && to - from < least) to = endOf(frames[next++]);
    const start = frames[first]?.offset ?? 0;
    const slice = first === 0 ? bytes.subarray(0, to) : concat([header, bytes.subarray(from, to)]);
    yield [{ start, checksum: checksumOf(start, slice), bytes: slice }, frames.slice(first, next)];
    [first, from] = [next, to];
  } while (first < frames.length);
}

export function isIntact({ start, checksum, bytes }: StoredSlice): boolean {
  return bytes instanceof Uint8Array && bytes.length > 0 && checksumOf(start, bytes) === checksum;
}

/** Returns the encoded table that these intact slices were cut from. */
export function joinSlices(slices: readonly Bytes[]): Bytes {
  if (slices.length === 1) return slices[0];
  return concat(slices.map((bytes, at) => at === 0 ? bytes : bytes.subarray(headerLength(bytes))));
}

/** An intact slice, ready to be searched. */
export class OpenSlice {
  readonly pack: PackName;
  private readonly frames: FrameView[];
  /** About how much memory it takes. */
  readonly weight: number;
  /** The first four bytes of each chunk's id. */
  readonly #keys: Uint32Array;
  /** For each chunk: its frame's number, where its id is, its offset and its length. */
  readonly #places: Uint32Array;

  constructor({ start, bytes }: Pick<StoredSlice, "start" | "bytes">) {
    ({ pack: this.pack, frames: this.frames } = viewTable(bytes));
    const count = totalLength(this.frames.map(({ refs }) => refs)) / REF_BYTES;
    const keys = this.#keys = new Uint32Array(count);
    const places = this.#places = new Uint32Array(4 * count);
    const view = viewOf(bytes);
    let at = 0;
    this.frames.forEach((frame, number) => {
      frame.offset += start;
      const refsStart = frame.refs.byteOffset - bytes.byteOffset;
      placeChunks(frame, (idStart, offset, length) => {
        keys[at / 4] = view.getUint32(refsStart + idStart);
        places[at++] = number;
        places[at++] = idStart;
        places[at++] = offset;
        places[at++] = length;
      });
    });
    this.weight = bytes.length + keys.byteLength + places.byteLength + OVERHEAD.slice +
      OVERHEAD.frame * this.frames.length;
  }

  /** Compares the whole id. */
  find(id: ChunkId): CachedCopy | undefined {
    const key = parseInt(id.slice(0, 8), 16);
    const places = this.#places;
    for (let chunk = -1; (chunk = this.#keys.indexOf(key, chunk + 1)) >= 0;) {
      const at = 4 * chunk;
      const found = this.frames[places[at]];
      if (idAt(found, places[at + 1]) !== id) continue;
      const { offset, length, plainLength, codec, runKey } = found;
      const frame = { offset, length, plainLength, codec, runKey };
      return { id, pack: this.pack, frame, offset: places[at + 2], length: places[at + 3] };
    }
    return undefined;
  }
}
