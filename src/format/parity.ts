// Reed-Solomon parity inside a pack. The frames and their padding are cut into blocks, and block i belongs to
// column i mod `columns`, so a stretch of damage is spread over all columns. Each column has two parity blocks,
// P and Q, which restore any two of its blocks. Checksums tell which blocks are bad.
//
//   data blocks | a P for each column | a Q for each column | checksums | the checksums again
import { Buffer } from "node:buffer";
import { crc32 } from "node:zlib";
import { type Bytes, release, viewOf } from "../base/buffers.ts";
import {
  ColumnSums,
  FIELD_ORDER,
  fieldProduct,
  fieldQuotient,
  PARITY_BLOCK as BLOCK,
  powerOfTwo,
} from "./galois.ts";

const CHECKSUM_BYTES = 4;
/** How many blocks are read, or handed on, at a time. */
const STEP_BLOCKS = 256;

/** As a table of contents has it. */
export interface ParityLayout {
  /** How many blocks the parity covers, from the start of the pack. */
  blocks: number;
  /** A power of two, so the factors within a column all differ. */
  columns: number;
}

interface Extent {
  offset: number;
  length: number;
}

/** Reads part of a pack. The result is short or empty where the pack ends, or a sector cannot be read. */
export type ReadPack = (range: Extent) => Promise<Bytes>;

/** The fewest columns for a pack of this size. With two or more, a sector across two blocks hits two columns. */
export function columnsFor(packSize: number): number {
  let columns = 2;
  while (columns * FIELD_ORDER * BLOCK < packSize) columns *= 2;
  return columns;
}

export function isParityLayout({ blocks, columns }: ParityLayout): boolean {
  return columns >= 2 && Number.isInteger(Math.log2(columns)) && blocks <= columns * FIELD_ORDER;
}

function allBlocks({ blocks, columns }: ParityLayout): number {
  return blocks + 2 * columns;
}

/** The two copies start at least two blocks apart, so that no sector reaches the same checksum in both. */
function checksumCopies(layout: ParityLayout): [Extent, Extent] {
  const [offset, length] = [allBlocks(layout) * BLOCK, allBlocks(layout) * CHECKSUM_BYTES];
  return [{ offset, length }, { offset: offset + Math.max(length, 2 * BLOCK), length }];
}

/** The offset in the pack at which the parity and its checksums end. */
export function parityEnd(layout: ParityLayout): number {
  const [, { offset, length }] = checksumCopies(layout);
  return offset + length;
}

function blockAt(bytes: Bytes, index: number): Bytes {
  return bytes.subarray(index * BLOCK, (index + 1) * BLOCK);
}

/**
 * Computes the parity while a pack streams by. The pack's size is not known until its end, so the encoder starts
 * with the columns of the largest pack and then adds them up into fewer. It holds at most 1.6% of that size.
 */
export class ParityEncoder {
  readonly #sums: ColumnSums;
  readonly #checksums: number[] = [];
  readonly #partial = new Uint8Array(BLOCK);
  #partialLength = 0;

  constructor(largestPack: number) {
    this.#sums = new ColumnSums(columnsFor(largestPack));
  }

  /** Takes in the next bytes of the pack, and keeps no hold on them. */
  add(bytes: Bytes): void {
    for (let at = 0; at < bytes.length;) {
      const piece = bytes.subarray(at, at += BLOCK - this.#partialLength);
      if (piece.length < BLOCK) this.#partial.set(piece, this.#partialLength);
      this.#partialLength = (this.#partialLength + piece.length) % BLOCK;
      if (this.#partialLength === 0) this.#addBlock(piece.length < BLOCK ? this.#partial : piece);
    }
  }

  /** Yields all that follows the data blocks, in buffers of their own. */
  *finish(layout: ParityLayout): Generator<Bytes> {
    const { blocks, columns } = layout;
    if (blocks !== this.#checksums.length || this.#partialLength > 0 || columns > this.#sums.columns) {
      throw new Error("The parity does not fit its pack.");
    }
    const both = this.#sums.read();
    for (const sums of both) {
      const words = new Int32Array(sums.buffer, sums.byteOffset, Math.min(blocks * BLOCK, sums.length) / 4);
      for (let kept = columns * BLOCK / 4, at = kept; at < words.length; at++) words[at % kept] ^= words[at];
      // Parity blocks go on with the cycle of columns, so damage across the border is spread like any other.
      for (let first = 0; first < columns; first += STEP_BLOCKS) {
        const piece = new Uint8Array(Math.min(columns, STEP_BLOCKS) * BLOCK);
        for (let at = 0; at * BLOCK < piece.length; at++) {
          const block = blockAt(sums, (blocks + first + at) % columns);
          piece.set(block, at * BLOCK);
          this.#checksums.push(crc32(block));
        }
        yield piece;
      }
    }
    release(both[0]);
    const checksums = new Uint8Array(this.#checksums.length * CHECKSUM_BYTES);
    const view = viewOf(checksums);
    this.#checksums.forEach((checksum, index) => view.setUint32(index * CHECKSUM_BYTES, checksum, true));
    yield checksumArea(layout, checksums);
  }

  #addBlock(block: Bytes): void {
    const index = this.#checksums.length;
    this.#sums.add(index % this.#sums.columns, block, powerOfTwo(index));
    this.#checksums.push(crc32(block));
  }
}

/** Both copies of the checksums, with zeros between them. */
function checksumArea(layout: ParityLayout, checksums: Bytes): Bytes {
  const [first, second] = checksumCopies(layout);
  const area = new Uint8Array(parityEnd(layout) - first.offset);
  area.set(checksums);
  area.set(checksums, second.offset - first.offset);
  return area;
}

/** Reads a range that starts at a block, with zeros for the blocks that cannot be read. */
async function readAround(read: ReadPack, { offset, length }: Extent): Promise<Bytes> {
  const whole = await read({ offset, length });
  if (whole.length === length) return whole;
  const bytes = new Uint8Array(length);
  if (length <= BLOCK) return bytes;
  // Halves find a bad sector in a few reads, and each read of one may take a disk seconds.
  const half = Math.ceil(length / BLOCK / 2) * BLOCK;
  bytes.set(await readAround(read, { offset, length: half }));
  bytes.set(await readAround(read, { offset: offset + half, length: length - half }), half);
  return bytes;
}

/** A pack's blocks, and which of them match a checksum. */
class CheckedBlocks {
  private constructor(
    readonly layout: ParityLayout,
    private readonly source: ReadPack,
    readonly area: Bytes,
  ) {}

  static async open(layout: ParityLayout, read: ReadPack): Promise<CheckedBlocks> {
    const [{ offset }] = checksumCopies(layout);
    return new CheckedBlocks(
      layout,
      read,
      await readAround(read, { offset, length: parityEnd(layout) - offset }),
    );
  }

  /** Reads the blocks from `first` up to `end`, as far as the pack has them. */
  async *read(first: number, end: number): AsyncGenerator<{ index: number; block: Bytes; isGood: boolean }> {
    const checksums = viewOf(this.area);
    const copies = checksumCopies(this.layout);
    const starts = copies.map(({ offset }) => offset - copies[0].offset);
    end = Math.min(end, allBlocks(this.layout));
    for (let start = Math.max(first, 0); start < end; start += STEP_BLOCKS) {
      const count = Math.min(STEP_BLOCKS, end - start);
      const bytes = await readAround(this.source, { offset: start * BLOCK, length: count * BLOCK });
      for (let index = start; index < start + count; index++) {
        const block = blockAt(bytes, index - start);
        const checksum = crc32(block);
        const isGood = starts.some((at) =>
          checksums.getUint32(at + index * CHECKSUM_BYTES, true) === checksum
        );
        yield { index, block, isGood };
      }
    }
  }
}

/** Over a sound column, the blocks add up to zero with the first of these factors, and also with the second. */
function factorsOf({ blocks, columns }: ParityLayout, index: number): [p: number, q: number] {
  return index < blocks ? [1, powerOfTwo(index)] : index < blocks + columns ? [1, 0] : [0, 1];
}

/** Returns a data block that was left out of a column's two sums, unless `others` has two more such blocks. */
function solve(
  layout: ParityLayout,
  [sumP, sumQ]: Bytes[],
  index: number,
  others: readonly number[],
): Bytes | undefined {
  if (others.length > 1) return undefined;
  if (others.length === 0) return sumP;
  const [[p, q], [otherP, otherQ]] = [index, others[0]].map((bad) => factorsOf(layout, bad));
  const determinant = fieldProduct(p, otherQ) ^ fieldProduct(otherP, q);
  const solved = new ColumnSums(1);
  solved.add(0, sumP, fieldQuotient(otherQ, determinant));
  solved.add(0, sumQ, fieldQuotient(otherP, determinant));
  return solved.read()[1];
}

/** Solves `count` bad blocks in a row, which lie in different columns. It reads those columns once. */
async function solveStretch(
  pack: CheckedBlocks,
  first: number,
  count: number,
): Promise<(Bytes | undefined)[]> {
  const { layout } = pack;
  const sums = new ColumnSums(count);
  const otherBad = Array.from({ length: count }, (): number[] => []);
  for (
    let start = first % layout.columns - layout.columns;
    start < allBlocks(layout);
    start += layout.columns
  ) {
    for await (const { index, block, isGood } of pack.read(start, start + count)) {
      if (start === first) continue;
      const [p, q] = factorsOf(layout, index);
      if (isGood) sums.add(index - start, block, q, p === 1);
      else otherBad[index - start].push(index);
    }
  }
  const both = sums.read();
  return otherBad.map((others, at) =>
    solve(layout, both.map((sums) => blockAt(sums, at)), first + at, others)
  );
}

/**
 * Returns a range of a pack's frames with its bad blocks restored. A block beyond help stays as it was read, so
 * the caller has to authenticate the result, and loses only the frames that such a block touches.
 */
export async function healRange(layout: ParityLayout, read: ReadPack, range: Extent): Promise<Bytes> {
  const pack = await CheckedBlocks.open(layout, read);
  const [first, end] = [Math.floor(range.offset / BLOCK), Math.ceil((range.offset + range.length) / BLOCK)];
  const bytes = new Uint8Array((end - first) * BLOCK);
  const stretches: { start: number; count: number }[] = [];
  for await (const { index, block, isGood } of pack.read(first, end)) {
    bytes.set(block, (index - first) * BLOCK);
    if (isGood) continue;
    const last = stretches.at(-1);
    if (last && last.start + last.count === index && last.count < layout.columns) last.count++;
    else stretches.push({ start: index, count: 1 });
  }
  const badCount = stretches.reduce((sum, { count }) => sum + count, 0);
  // With more bad blocks than the parity has, reading the rest of the pack again and again would be in vain.
  for (const { start, count } of badCount > 2 * layout.columns ? [] : stretches) {
    (await solveStretch(pack, start, count)).forEach((block, at) => {
      if (block) bytes.set(block, (start + at - first) * BLOCK);
    });
  }
  return bytes.subarray(range.offset % BLOCK, range.offset % BLOCK + range.length);
}

/**
 * Whether the padding, the parity and its checksums are as they were written. Frames prove themselves when they
 * are opened, so it reads only what follows `framesEnd`.
 */
export async function parityIsSound(
  layout: ParityLayout,
  read: ReadPack,
  framesEnd: number,
): Promise<boolean> {
  let complete = true;
  const pack = await CheckedBlocks.open(layout, async (range) => {
    const bytes = await read(range);
    complete &&= bytes.length === range.length;
    return bytes;
  });
  const [{ length }] = checksumCopies(layout);
  if (Buffer.compare(pack.area, checksumArea(layout, pack.area.subarray(0, length))) !== 0) return false;
  for await (const { isGood } of pack.read(Math.floor(framesEnd / BLOCK), Infinity)) {
    if (!isGood) return false;
  }
  return complete;
}
