// A row of the hashcache holds the records of neighbouring files. Their times and inodes are close, so each is
// written as its difference from the one before. The content ids stand apart, as bytes.
import { crc32 } from "node:zlib";
import type { Attributes } from "../../files/file_system.ts";
import { CHUNK_ID_BYTES, type ChunkId } from "../../format/ids.ts";

/** What one file held when it was last read. A tuple, because a run may parse millions. */
export type CacheRecord = [
  name: string,
  size: number,
  mtimeSeconds: number,
  mtimeNanoseconds: number,
  ctimeSeconds: number,
  ctimeNanoseconds: number,
  inode: string,
  id: ChunkId | "",
  depth: number,
  fingerprint: string,
  attributes: Attributes,
  /** Tells which records the repository has yet to get. See `Hashcache.round`. */
  round: number,
  /** Only for a file that has no ctime. */
  readAt?: number,
];

export interface EncodedRow {
  checksum: number;
  /** JSON: a list of lists, each of which starts with the file's name. */
  records: string;
  ids: Uint8Array;
}

/** Those at the end are left out where they are 0 or empty. */
type StoredRecord = [
  name: string,
  size: number,
  inodeStep: number | string,
  ctimeNanosecondsStep: number,
  mtimeNanosecondsStep: number,
  ctimeSecondsStep?: number,
  mtimeSecondsStep?: number,
  roundStep?: number,
  depth?: number,
  fingerprint?: string,
  attributes?: Attributes,
  readAt?: number,
];

const ALWAYS_STORED = 5;
/** In place of the depth. */
const NO_CONTENT = -1;
const BEFORE_FIRST: CacheRecord = ["", 0, 0, 0, 0, 0, "", "", 0, "", [], 0];
/** An inode of more digits may not fit a number, so it stays text. */
const SMALL_INODE = /^[1-9]\d{0,14}$/;

export function encodeRow(records: readonly CacheRecord[]): EncodedRow {
  let [last, lastInode, digits] = [BEFORE_FIRST, 0, ""];
  const stored = records.map((record) => {
    const inode = SMALL_INODE.test(record[6]) ? Number(record[6]) : undefined;
    const fields: StoredRecord = [
      record[0],
      record[1],
      inode === undefined ? record[6] : inode - lastInode,
      record[5] - last[5],
      record[3] - last[3],
      record[4] - last[4],
      record[2] - last[2],
      record[11] - last[11],
      record[7] === "" ? NO_CONTENT : record[8],
      record[9],
    ];
    if (record[12] !== undefined) fields.push(record[10], record[12]);
    else if (record[10].length > 0) fields.push(record[10]);
    else while (fields.length > ALWAYS_STORED && !fields.at(-1)) fields.pop();
    last = record;
    lastInode = inode ?? lastInode;
    digits += record[7];
    return fields;
  });
  const [text, ids] = [JSON.stringify(stored), Uint8Array.fromHex(digits)];
  return { checksum: checksumOf(text, ids), records: text, ids };
}

function checksumOf(records: string, ids: Uint8Array): number {
  return ids.length === 0 ? crc32(records) : crc32(ids, crc32(records));
}

/** Returns no records for a row that has gone bad on this disk. */
export function decodeRow({ checksum, records, ids }: EncodedRow): CacheRecord[] {
  if (typeof records !== "string" || !(ids instanceof Uint8Array) || checksumOf(records, ids) !== checksum) {
    return [];
  }
  let [last, lastInode, at] = [BEFORE_FIRST, 0, 0];
  return (JSON.parse(records) as StoredRecord[]).map((fields) =>
    last = [
      fields[0],
      fields[1],
      last[2] + (fields[6] ?? 0),
      last[3] + fields[4],
      last[4] + (fields[5] ?? 0),
      last[5] + fields[3],
      typeof fields[2] === "string" ? fields[2] : String(lastInode += fields[2]),
      // A slice of one long text would make `JSON.stringify` take twice as long for the file's entry.
      fields[8] === NO_CONTENT ? "" : ids.subarray(at, at += CHUNK_ID_BYTES).toHex() as ChunkId,
      Math.max(0, fields[8] ?? 0),
      fields[9] ?? "",
      fields[10] ?? [],
      last[11] + (fields[7] ?? 0),
      fields[11],
    ]
  );
}
