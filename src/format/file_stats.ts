// A blob in `stats/`: the ctime, inode and fingerprint that files had when they were read, and the signatures of
// folders. Listings leave these out, so that equal trees have equal ids. A file's key is a hash of its path and entry.
import * as v from "valibot";
import { type Bytes, concat, MiB, release, utf8, viewOf } from "../base/buffers.ts";
import { DamageError } from "../base/errors.ts";
import type { Timestamp } from "../files/file_system.ts";
import type { Entry } from "./entry.ts";
import { parseJson } from "./json.ts";
import { StoredSubtree } from "./subtree.ts";
import { compress, decompress } from "./zstd.ts";

export const MAX_STATS_BYTES = 16 * MiB;
export const FILES_PER_BLOB = 32_768;

const MAC_BYTES = 32;
const HEADER_BYTES = 16;
const LEVEL = 3;
/** Two files with one key cost a read. Two versions of a file get one key once in 2^48 times. */
const KEY_BYTES = 6;

/** The HMAC, in hex, under the stats key. */
export type StatsMac = (bytes: Uint8Array) => string;

export interface FileStats {
  key: number;
  ctime: Timestamp;
  inode: string;
  fingerprint: string;
  /** When it was last read, if its file system has no ctime. */
  readAt?: number;
}

/** The record is as `encodeSubtree` gives it. */
export type FolderRecord = [path: string, record: string];

export interface StatsRecords {
  files: FileStats[];
  folders: FolderRecord[];
}

/** What a record vouches for, beside the path. */
export type FileVersion = Pick<Entry, "size" | "mtime" | "content" | "attributes">;

const encoder = new TextEncoder();
const shortText = new Uint8Array(1024);

export function statsKey(
  mac: StatsMac,
  path: string,
  { size, mtime, content, attributes = [] }: FileVersion,
): number {
  const text = JSON.stringify([path, size, mtime, content?.id ?? "", content?.depth ?? 0, attributes]);
  // A new buffer for each file would take longer than the hash.
  const { read, written } = encoder.encodeInto(text, shortText);
  const digest = mac(read === text.length ? shortText.subarray(0, written) : utf8(text));
  return parseInt(digest.slice(0, KEY_BYTES * 2), 16);
}

const StoredFiles = v.object({
  requires: v.array(v.string()),
  seconds: v.array(v.number()),
  nanoseconds: v.array(v.number()),
  inodes: v.array(v.string()),
  fingerprints: v.array(v.string()),
  readAt: v.array(v.nullable(v.number())),
});

const StoredFolders = v.object({
  requires: v.array(v.string()),
  folders: v.array(v.tuple([v.string(), StoredSubtree])),
});

/** Returns all of a blob but its MAC. */
export function packStats({ files, folders }: StatsRecords): Bytes {
  const columns = utf8(JSON.stringify({
    requires: [],
    seconds: files.map(({ ctime }) => ctime[0]),
    nanoseconds: files.map(({ ctime }) => ctime[1]),
    inodes: files.map(({ inode }) => inode),
    fingerprints: files.map(({ fingerprint }) => fingerprint),
    readAt: files.map(({ readAt }) => readAt ?? null),
  }));
  const pairs = folders.map(([path, record]) => `[${JSON.stringify(path)},${record}]`);
  const subtrees = utf8(`{"requires":[],"folders":[${pairs.join()}]}`);
  const packed = [compress(columns, LEVEL), compress(subtrees, LEVEL)];
  const head = new Uint8Array(HEADER_BYTES + files.length * KEY_BYTES);
  const view = viewOf(head);
  [files.length, packed[0].length, columns.length, subtrees.length]
    .forEach((value, at) => view.setUint32(at * 4, value, true));
  files.forEach(({ key }, at) => {
    view.setUint32(HEADER_BYTES + at * KEY_BYTES, key % 2 ** 32, true);
    view.setUint16(HEADER_BYTES + at * KEY_BYTES + 4, Math.floor(key / 2 ** 32), true);
  });
  const body = concat([head, ...packed]);
  packed.forEach(release);
  return body;
}

/** `name` is the blob's, and `body` is from `packStats`. */
export function encodeStats(mac: StatsMac, name: string, body: Bytes): Bytes {
  return concat([Uint8Array.fromHex(mac(concat([utf8(name), body]))), body]);
}

/** Checks the MAC. The two kinds of record are decoded apart, as a run that finds no change needs only the folders. */
export function decodeStats(
  mac: StatsMac,
  name: string,
  bytes: Uint8Array,
): { files(): FileStats[]; folders(): FolderRecord[] } {
  const body = bytes.subarray(MAC_BYTES);
  if (
    body.length < HEADER_BYTES || mac(concat([utf8(name), body])) !== bytes.subarray(0, MAC_BYTES).toHex()
  ) {
    throw new DamageError(`${name} fails its MAC.`);
  }
  const view = viewOf(body);
  const [count, packedColumns, columns, subtrees] = [0, 4, 8, 12].map((at) => view.getUint32(at, true));
  if (count > FILES_PER_BLOB || Math.max(columns, subtrees) > MAX_STATS_BYTES) {
    throw new DamageError(`${name} is too large.`);
  }
  const keysEnd = HEADER_BYTES + count * KEY_BYTES;
  return {
    files(): FileStats[] {
      const plain = decompress(body.subarray(keysEnd, keysEnd + packedColumns), columns);
      const { seconds, nanoseconds, inodes, fingerprints, readAt } = parseJson(StoredFiles, plain, name);
      if ([seconds, nanoseconds, inodes, fingerprints, readAt].some((column) => column.length !== count)) {
        throw new DamageError(`${name} has a column of the wrong length.`);
      }
      return inodes.map((inode, at) => ({
        key: view.getUint32(HEADER_BYTES + at * KEY_BYTES, true) +
          view.getUint16(HEADER_BYTES + at * KEY_BYTES + 4, true) * 2 ** 32,
        ctime: [seconds[at], nanoseconds[at]],
        inode,
        fingerprint: fingerprints[at],
        readAt: readAt[at] ?? undefined,
      }));
    },
    folders: () =>
      parseJson(StoredFolders, decompress(body.subarray(keysEnd + packedColumns), subtrees), name).folders
        .map(([path, record]) => [path, JSON.stringify(record)]),
  };
}
