// POSIX pax headers. modern-tar cannot write them all: it has no device numbers, and takes names and
// attribute values as text, where here they are bytes.
import { Buffer } from "node:buffer";
import type { Timestamp } from "../../files/file_system.ts";
import { baseName, nameToBytes } from "../../files/names.ts";
import type { Entry, EntryKind } from "../../format/entry.ts";
import { type Bytes, concat, utf8 } from "../../base/buffers.ts";

export const BLOCK = 512;
const NAME_BYTES = 100;
const MAX_SHORT = 8 ** 7 - 1;
const MAX_LONG = 8 ** 11 - 1;

const TYPES: Record<EntryKind, string> = {
  file: "0",
  symlink: "2",
  character: "3",
  block: "4",
  directory: "5",
  fifo: "6",
};

export const END_OF_ARCHIVE: Uint8Array = new Uint8Array(2 * BLOCK);

/** What fills the last block after this many bytes of content. */
export function paddingAfter(size: number): Uint8Array {
  return END_OF_ARCHIVE.subarray(0, (BLOCK - size % BLOCK) % BLOCK);
}

/** A record starts with its own length, those digits included. */
function record(key: string, value: Uint8Array | string): Bytes {
  const body = concat([nameToBytes(` ${key}=`), typeof value === "string" ? utf8(value) : value, utf8("\n")]);
  const digits = String(body.length + String(body.length).length).length;
  return concat([utf8(String(body.length + digits)), body]);
}

/** Before 1970 the nanoseconds count up from the second, but a decimal fraction counts down. */
function decimalTime([seconds, nanoseconds]: Timestamp): string {
  const total = BigInt(seconds) * 1_000_000_000n + BigInt(nanoseconds);
  const digits = String(total < 0n ? -total : total).padStart(10, "0");
  return `${total < 0n ? "-" : ""}${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

function attributeRecord([name, value]: readonly [string, string]): Bytes {
  const key = name.replaceAll("%", "%25").replaceAll("=", "%3D");
  return record(`SCHILY.xattr.${key}`, Uint8Array.fromBase64(value));
}

interface Fields extends Pick<Entry, "mode" | "uid" | "gid" | "size" | "mtime" | "device"> {
  type: string;
  path: Uint8Array;
  link: Uint8Array;
}

/** A number that does not fit is written as 0, and a name is cut. A record has the whole of each. */
function ustarBlock({ type, path, link, mode, uid, gid, size, mtime, device }: Fields): Uint8Array {
  const block = Buffer.alloc(BLOCK);
  const octal = (at: number, digits: number, value: number): void =>
    void block.write((value >= 0 && value < 8 ** digits ? value : 0).toString(8).padStart(digits, "0"), at);
  block.set(path.subarray(0, NAME_BYTES));
  [mode, uid, gid].forEach((value, index) => octal(100 + 8 * index, 7, value));
  octal(124, 11, size);
  octal(136, 11, mtime[0]);
  block.write(`        ${type}`, 148);
  block.set(link.subarray(0, NAME_BYTES), 157);
  block.write("ustar\x0000", 257);
  device?.forEach((value, index) => octal(329 + 8 * index, 7, value));
  let sum = 0;
  for (let at = 0; at < BLOCK; at++) sum += block[at];
  octal(148, 6, sum);
  block[154] = 0;
  return block;
}

function extendedBlock(size: number): Uint8Array {
  const names = { path: utf8("PaxHeader"), link: new Uint8Array() };
  return ustarBlock({ type: "x", ...names, mode: 0o644, uid: 0, gid: 0, size, mtime: [0, 0] });
}

/** Announces more than follows. tar takes a stream that stops between two members for a whole one. */
export function brokenEnding(): Uint8Array {
  return extendedBlock(BLOCK);
}

/** Where a file with holes has data. */
export type Regions = readonly (readonly [offset: number, length: number])[];

interface MemberForm {
  /** Makes it a hard link to this earlier member. */
  sameAs?: string;
  /** Makes it a GNU sparse file (1.0), whose content is only these regions. */
  regions?: Regions;
}

function sparseMap(regions: Regions): Uint8Array {
  const map = utf8(`${regions.length}\n${regions.flat().join("\n")}\n`);
  return concat([map, paddingAfter(map.length)]);
}

/** All that comes before a member's content. */
export function memberHeader(path: string, entry: Entry, { sameAs, regions }: MemberForm = {}): Uint8Array {
  const { kind, uid, gid, mtime, attributes = [] } = entry;
  const fields: Fields = {
    ...entry,
    type: sameAs === undefined ? TYPES[kind] : "1",
    path: nameToBytes(kind === "directory" ? `${path}/` : path),
    link: nameToBytes(sameAs ?? entry.target ?? ""),
    size: kind === "file" && sameAs === undefined ? entry.size : 0,
  };
  const records = attributes.map(attributeRecord);
  const map = regions ? [sparseMap(regions)] : [];
  if (regions) {
    const sparse = { major: "1", minor: "0", name: fields.path, realsize: String(entry.size) };
    records.push(...Object.entries(sparse).map(([key, value]) => record(`GNU.sparse.${key}`, value)));
    // A tar that knows no sparse files must not leave the packed form under the file's name.
    fields.path = nameToBytes(`GNUSparseFile.0/${baseName(path)}`).subarray(0, NAME_BYTES);
    fields.size = regions.reduce((sum, [, length]) => sum + length, map[0].length);
  }
  if (fields.path.length > NAME_BYTES) records.push(record("path", fields.path));
  if (fields.link.length > NAME_BYTES) records.push(record("linkpath", fields.link));
  if (fields.size > MAX_LONG) records.push(record("size", String(fields.size)));
  if (uid > MAX_SHORT) records.push(record("uid", String(uid)));
  if (gid > MAX_SHORT) records.push(record("gid", String(gid)));
  if (mtime[1] > 0 || mtime[0] < 0 || mtime[0] > MAX_LONG) records.push(record("mtime", decimalTime(mtime)));
  const body = concat(records);
  const extension = body.length > 0 ? [extendedBlock(body.length), body, paddingAfter(body.length)] : [];
  return concat([...extension, ustarBlock(fields), ...map]);
}
