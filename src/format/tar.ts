// The headers of a tar file, in its V7, ustar, GNU and pax forms. firn reads them itself, because the libraries
// take names and attribute values as text, and know no sparse files.
import { Buffer } from "node:buffer";
import { FirnError } from "../base/errors.ts";
import type { DeviceNumber, Timestamp } from "../files/file_system.ts";
import { nameFromBytes } from "../files/names.ts";

export const TAR_BLOCK = 512;

/** Says what is wrong, to complete "Cannot import FILE: …". */
export class TarError extends FirnError {
  constructor(message: string) {
    super("bad-tar", message);
  }
}

export interface TarHeader {
  type: string;
  path: string;
  link: string;
  mode: number;
  uid: number;
  gid: number;
  user: string;
  group: string;
  /** Of the content that follows in the tar file. */
  size: number;
  mtime: Timestamp;
  device?: DeviceNumber;
}

export type PaxRecord = [key: string, value: Uint8Array];

/** Up to the first NUL. */
export function textOf(bytes: Uint8Array): string {
  const end = bytes.indexOf(0);
  return end === 0 ? "" : nameFromBytes(end < 0 ? bytes : bytes.subarray(0, end));
}

/** Octal digits or, as GNU writes what does not fit, a signed binary number. NaN if it is neither. */
function numberAt(block: Uint8Array, at: number, length: number): number {
  const field = block.subarray(at, at + length);
  if (field[0] & 0x80) return Number(BigInt.asIntN(8 * length - 1, BigInt(`0x${field.toHex()}`)));
  const digits = textOf(field).trim();
  return /^[0-7]*$/.test(digits) ? parseInt(digits || "0", 8) : NaN;
}

export function isZero(bytes: Uint8Array): boolean {
  return bytes.every((byte) => byte === 0);
}

/** Whether the block's checksum fits. Some old programs added the bytes as signed numbers. */
export function isTarHeader(block: Uint8Array): boolean {
  if (block.length < TAR_BLOCK) return false;
  let sum = 0, signedSum = 0;
  for (let at = 0; at < TAR_BLOCK; at++) {
    const byte = at >= 148 && at < 156 ? 0x20 : block[at];
    sum += byte;
    signedSum += byte << 24 >> 24;
  }
  return [sum, signedSum].includes(numberAt(block, 148, 8));
}

export function decodeTarHeader(block: Uint8Array): TarHeader {
  const text = (at: number, length: number): string => textOf(block.subarray(at, at + length));
  const type = text(156, 1) || "0";
  // GNU's magic ends in a space, and it has other fields in the prefix's place.
  const prefix = text(257, 6) === "ustar" ? text(345, 155) : "";
  return {
    type,
    path: prefix ? `${prefix}/${text(0, 100)}` : text(0, 100),
    link: text(157, 100),
    mode: numberAt(block, 100, 8),
    uid: numberAt(block, 108, 8),
    gid: numberAt(block, 116, 8),
    user: text(265, 32),
    group: text(297, 32),
    size: numberAt(block, 124, 12),
    mtime: [numberAt(block, 136, 12), 0],
    device: type === "3" || type === "4" ? [numberAt(block, 329, 8), numberAt(block, 337, 8)] : undefined,
  };
}

/** Reads the part of an old GNU sparse map that a header, or a block after it, holds: offsets and lengths in turn. */
export function decodeSparseBlock(block: Uint8Array, isHeader: boolean): { map: number[]; hasMore: boolean } {
  const [start, end] = isHeader ? [386, 482] : [0, 504];
  const map: number[] = [];
  for (let at = start; at < end && block[at] !== 0; at += 24) {
    map.push(numberAt(block, at, 12), numberAt(block, at + 12, 12));
  }
  return { map, hasMore: block[end] !== 0 };
}

export function sparseSizeOf(header: Uint8Array): number {
  return numberAt(header, 483, 12);
}

const [SPACE, EQUALS, LINE_END] = Buffer.from(" =\n");

/** Each record is "LENGTH key=value\n". Returns undefined if one is malformed. */
export function decodePaxRecords(body: Uint8Array): PaxRecord[] | undefined {
  const records: PaxRecord[] = [];
  for (let at = 0; at < body.length && body[at] !== 0;) {
    const space = body.indexOf(SPACE, at);
    const end = at + decimalOf(textOf(body.subarray(at, Math.max(at, space))));
    const equals = body.indexOf(EQUALS, space);
    if (!(space < equals && equals < end) || body[end - 1] !== LINE_END) return undefined;
    records.push([nameFromBytes(body.subarray(space + 1, equals)), body.subarray(equals + 1, end - 1)]);
    at = end;
  }
  return records;
}

export function decimalOf(text: string): number {
  return /^\d+$/.test(text) ? Number(text) : NaN;
}

/** Before 1970 a decimal fraction counts down from the second, but nanoseconds count up. */
function decimalTime(text: string): Timestamp {
  const [, sign, whole, fraction = ""] = /^(-?)(\d+)(?:\.(\d{0,9})\d*)?$/.exec(text) ?? [];
  const [seconds, nanoseconds] = [Number(whole), Number(fraction.padEnd(9, "0"))];
  if (!sign) return [seconds, nanoseconds];
  return nanoseconds === 0 ? [0 - seconds, 0] : [-seconds - 1, 1e9 - nanoseconds];
}

/** Returns the fields of a header that these records replace. */
export function paxFields(records: readonly PaxRecord[]): Partial<TarHeader> {
  const fields: Partial<TarHeader> = {};
  for (const [key, bytes] of records) {
    if (bytes.length === 0) continue;
    if (key === "path") fields.path = nameFromBytes(bytes);
    else if (key === "linkpath") fields.link = nameFromBytes(bytes);
    else if (key === "uname") fields.user = textOf(bytes);
    else if (key === "gname") fields.group = textOf(bytes);
    else if (key === "mtime") fields.mtime = decimalTime(textOf(bytes));
    else if (key === "uid" || key === "gid" || key === "size") fields[key] = decimalOf(textOf(bytes));
  }
  return fields;
}
