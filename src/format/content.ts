import { type Bytes, totalLength, viewOf } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import { CHUNK_ID_BYTES, type ChunkId } from "./ids.ts";

/** At depth 0 the chunk is the bytes. Above it the chunk is a chunk list of content one level less deep. */
export interface Content {
  id: ChunkId;
  depth: number;
}

/** A stretch of content: a chunk, or a hole where there is no id. */
export interface Piece {
  id?: ChunkId;
  length: number;
}

export const MAX_DEPTH = 8;

const PIECE_BYTES = CHUNK_ID_BYTES + 8;
const HOLE_ID = "0".repeat(2 * CHUNK_ID_BYTES);
const MIN_LIST_PIECES = 64;
const MAX_LIST_PIECES = 4096;

export function encodeChunkList(pieces: readonly Piece[]): Bytes {
  const bytes = new Uint8Array(pieces.length * PIECE_BYTES);
  const view = viewOf(bytes);
  pieces.forEach(({ id, length }, index) => {
    if (id) bytes.subarray(index * PIECE_BYTES).setFromHex(id);
    view.setBigUint64(index * PIECE_BYTES + CHUNK_ID_BYTES, BigInt(length), true);
  });
  return bytes;
}

/** The pieces must add up to `size`. */
export function decodeChunkList(bytes: Uint8Array, size: number): Piece[] {
  if (bytes.length % PIECE_BYTES !== 0) throw new DamageError("A chunk list is cut short.");
  const view = viewOf(bytes);
  const pieces: Piece[] = [];
  let total = 0;
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    const id = bytes.subarray(at, at + CHUNK_ID_BYTES).toHex() as ChunkId;
    const length = Number(view.getBigUint64(at + CHUNK_ID_BYTES, true));
    if (length === 0) throw new DamageError("A chunk list holds an empty piece.");
    pieces.push(id === HOLE_ID ? { length } : { id, length });
    total += length;
  }
  if (total !== size) throw new DamageError(`A chunk list adds up to ${total} bytes, not ${size}.`);
  return pieces;
}

/** Turns any number of pieces into content, holding only one open list for each level. */
export class ContentBuilder {
  readonly #levels: Piece[][] = [[]];

  /** `storeList` stores a chunk list and gives its id. */
  constructor(private readonly storeList: (bytes: Bytes) => ChunkId) {}

  add(piece: Piece, level = 0): void {
    const list = this.#levels[level] ??= [];
    list.push(piece);
    // Lists end where the ids say so, one time in 1,024, so an insertion changes one list at each level.
    const boundary = piece.id !== undefined && piece.id < "004" && list.length >= MIN_LIST_PIECES;
    if (boundary || list.length === MAX_LIST_PIECES) this.#closeList(level);
  }

  /** Undefined for empty content. */
  finish(): Content | undefined {
    for (let level = 0; level < this.#levels.length; level++) {
      const list = this.#levels[level];
      const top = level === this.#levels.length - 1;
      if (top && list.length === 1 && list[0].id) return { id: list[0].id, depth: level };
      if (list.length > 0) this.#closeList(level);
    }
    return undefined;
  }

  copy(): ContentBuilder {
    const copy = new ContentBuilder(this.storeList);
    this.#levels.forEach((list, level) => copy.#levels[level] = [...list]);
    return copy;
  }

  #closeList(level: number): void {
    const pieces = this.#levels[level].splice(0);
    const length = totalLength(pieces);
    this.add({ id: this.storeList(encodeChunkList(pieces)), length }, level + 1);
  }
}
