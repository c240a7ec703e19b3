// Reads the members of a tar file in turn. A file that is damaged or cut off fails with a `TarError`.
import { fromUtf8, MiB } from "../../../base/buffers.ts";
import { formatBytes, formatCount } from "../../../base/text.ts";
import { MIN_HOLE_BYTES } from "../../../files/file_operations.ts";
import { nameFromBytes } from "../../../files/names.ts";
import {
  decimalOf,
  decodePaxRecords,
  decodeSparseBlock,
  decodeTarHeader,
  isTarHeader,
  isZero,
  paxFields,
  type PaxRecord,
  sparseSizeOf,
  TAR_BLOCK,
  TarError,
  type TarHeader,
  textOf,
} from "../../../format/tar.ts";
import type { ContentPart } from "../../read/segments.ts";
import { cutOff, type TarInput } from "./tar_input.ts";

/** For a long name, or for all pax records of one member. */
const MAX_EXTENSION_BYTES = 16 * MiB;
const MAX_SPARSE_REGIONS = 4_000_000;
const ZEROS = new Uint8Array(MIN_HOLE_BYTES);
/** Links, devices, folders and FIFOs. Some programs give them a size all the same. */
const WITHOUT_CONTENT = "123456";

export interface TarMember extends TarHeader {
  /** With its holes. */
  size: number;
  records: readonly PaxRecord[];
  hasHoles: boolean;
  /** What is not read of it before the next member is asked for is skipped. */
  parts: AsyncIterable<ContentPart>;
}

/** A file's whole size, and the offset and length of each region of data, in turn. */
interface SparseMap {
  size: number;
  map: number[];
}

function damagedAt(position: number): TarError {
  return new TarError(`it is damaged at byte ${formatCount(position)}`);
}

function blockEnd(position: number): number {
  return Math.ceil(position / TAR_BLOCK) * TAR_BLOCK;
}

function checkRegions({ length }: readonly number[]): void {
  if (length <= 2 * MAX_SPARSE_REGIONS + 1) return;
  throw new TarError(`a sparse file in it has over ${formatCount(MAX_SPARSE_REGIONS)} regions`);
}

async function readOldSparseMap(input: TarInput, header: Uint8Array): Promise<SparseMap> {
  const { map, hasMore } = decodeSparseBlock(header, true);
  for (let goesOn = hasMore; goesOn; checkRegions(map)) {
    const next = decodeSparseBlock(await input.read(TAR_BLOCK), false);
    map.push(...next.map);
    goesOn = next.hasMore;
  }
  return { size: sparseSizeOf(header), map };
}

/** In version 1.0 the content starts with the number of regions, and then the map, a number on each line. */
async function readMapInContent(input: TarInput): Promise<number[]> {
  const numbers: number[] = [];
  for (let partLine = ""; numbers.length <= 2 * (numbers[0] ?? 0); checkRegions(numbers)) {
    const lines = (partLine + fromUtf8(await input.read(TAR_BLOCK))).split("\n");
    partLine = lines.pop()!;
    if (lines.length === 0 || Number.isNaN(numbers[0] ?? decimalOf(lines[0]))) return [NaN];
    numbers.push(...lines.map(decimalOf));
  }
  return numbers.slice(1, 2 * numbers[0] + 1);
}

async function readPaxSparseMap(
  input: TarInput,
  records: readonly PaxRecord[],
): Promise<SparseMap | undefined> {
  const values = (...keys: string[]): string[] =>
    records.filter(([key]) => keys.includes(key)).map(([, value]) => textOf(value));
  const [size] = values("GNU.sparse.realsize", "GNU.sparse.size");
  if (size === undefined) return undefined;
  const map = values("GNU.sparse.major")[0] === "1"
    ? await readMapInContent(input)
    : values("GNU.sparse.map", "GNU.sparse.offset", "GNU.sparse.numbytes").flatMap((text) =>
      text.split(",").filter(Boolean).map(decimalOf)
    );
  return { size: decimalOf(size), map };
}

/** Whether the regions are in order, lie within the file, and hold exactly the bytes that follow. */
function fits({ size, map }: SparseMap, storedBytes: number): boolean {
  let end = 0;
  for (let at = 0; at < map.length; at += 2) {
    if (!(map[at] >= end && map[at + 1] >= 0)) return false;
    end = map[at] + map[at + 1];
    storedBytes -= map[at + 1];
  }
  return Number.isSafeInteger(size) && end <= size && storedBytes === 0;
}

/** Yields each region's length, after that of the gap before it. */
function* regionsOf({ size, map }: SparseMap): Generator<[gap: number, length: number]> {
  let end = 0;
  for (let at = 0; at < map.length; at += 2) {
    if (map[at + 1] === 0) continue;
    yield [map[at] - end, map[at + 1]];
    end = map[at] + map[at + 1];
  }
  yield [size - end, 0];
}

/** A short gap becomes zeros, as it does when a folder is archived. */
async function* sparseParts(input: TarInput, sparse: SparseMap): AsyncGenerator<ContentPart> {
  for (const [gap, length] of regionsOf(sparse)) {
    yield gap < MIN_HOLE_BYTES ? ZEROS.subarray(0, gap) : gap;
    yield* input.stream(length);
  }
}

/** Returns the next header. Tar files that were joined with `cat` read as one, so that no member is missed. */
async function nextHeader(input: TarInput, onTrailingData: () => void): Promise<Uint8Array | undefined> {
  for (let emptyBlocks = 0;; emptyBlocks++) {
    const { position } = input;
    const block = await input.readUpTo(TAR_BLOCK);
    const isHeader = isTarHeader(block);
    // One empty block and then more is a header that was wiped.
    if (isHeader && emptyBlocks !== 1) return block;
    if (!isZero(block)) {
      if (emptyBlocks < 2) throw block.length < TAR_BLOCK ? cutOff() : damagedAt(position);
      onTrailingData();
      // A compressed file's checksum comes last.
      for await (const _ of input.remainder());
      return undefined;
    }
    if (block.length === TAR_BLOCK) continue;
    if (emptyBlocks === 0) throw cutOff();
    return undefined;
  }
}

/** `onTrailingData` is told if something that is no tar file follows the end. */
export async function* readMembers(input: TarInput, onTrailingData: () => void): AsyncGenerator<TarMember> {
  let forAll: Partial<TarHeader> = {}, forNext: Partial<TarHeader> | undefined, records: PaxRecord[] = [];
  for (let block; (block = await nextHeader(input, onTrailingData));) {
    const start = input.position - TAR_BLOCK;
    const own = decodeTarHeader(block);
    const isExtension = "LKxXg".includes(own.type);
    const header = isExtension ? own : { ...own, ...forAll, ...forNext };
    const { type } = header;
    if (!Number.isSafeInteger(header.size) || header.size < 0) throw damagedAt(start);
    if (type === "M") throw new TarError("it is a later volume of a tar file in several volumes");
    let sparse = type === "S" ? await readOldSparseMap(input, block) : undefined;
    const size = WITHOUT_CONTENT.includes(type) ? forNext?.size ?? 0 : header.size;
    const end = input.position + size;

    if (isExtension) {
      if (size > MAX_EXTENSION_BYTES) {
        throw new TarError(`a member's name or attributes take over ${formatBytes(MAX_EXTENSION_BYTES)}`);
      }
      const body = await input.read(size);
      const found = type === "L" || type === "K" ? [] : decodePaxRecords(body);
      if (!found) throw damagedAt(start);
      if (type === "g") forAll = { ...forAll, ...paxFields(found.filter(([key]) => !/path|size/.test(key))) };
      else if (type === "L") forNext = { ...forNext, path: textOf(body) };
      else if (type === "K") forNext = { ...forNext, link: textOf(body) };
      else forNext = { ...forNext, ...paxFields(records = found) };
    } else {
      sparse ??= await readPaxSparseMap(input, records);
      if (sparse && !fits(sparse, end - input.position)) throw damagedAt(start);
      const sparseName = records.findLast(([key]) => key === "GNU.sparse.name")?.[1];
      const member = {
        ...header,
        records,
        path: sparseName ? nameFromBytes(sparseName) : header.path,
        size: sparse?.size ?? size,
        hasHoles: sparse !== undefined && regionsOf(sparse).some(([gap]) => gap >= MIN_HOLE_BYTES),
        parts: sparse ? sparseParts(input, sparse) : input.stream(size),
      };
      [forNext, records] = [undefined, []];
      // A volume's label is no file.
      if (type !== "V") yield member;
    }
    await input.skipTo(blockEnd(end));
  }
  if (forNext) throw cutOff();
}
