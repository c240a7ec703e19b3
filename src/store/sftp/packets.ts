// The bytes of SFTP, version 3, which is what OpenSSH and nearly all other servers speak.
import { Buffer } from "node:buffer";
import { KiB } from "../../base/buffers.ts";
import { nameFromBytes, nameToBytes } from "../../files/names.ts";
import type { Ownership } from "../directory/layout.ts";

export const PACKET = {
  init: 1,
  version: 2,
  open: 3,
  close: 4,
  read: 5,
  write: 6,
  lstat: 7,
  fstat: 8,
  setstat: 9,
  fsetstat: 10,
  opendir: 11,
  readdir: 12,
  remove: 13,
  mkdir: 14,
  rmdir: 15,
  stat: 17,
  rename: 18,
  status: 101,
  handle: 102,
  data: 103,
  names: 104,
  attributes: 105,
  extended: 200,
  extendedReply: 201,
} as const;

export const STATUS = {
  ok: 0,
  end: 1,
  missing: 2,
  denied: 3,
  /** All that has no code of its own, such as a name that is taken, a full disk or a bad sector. */
  failure: 4,
  invalid: 5,
  unsupported: 8,
  noSpace: 14,
  overQuota: 15,
} as const;

/** Four times the longest that OpenSSH sends. */
const MAX_PACKET_BYTES = 1024 * KiB;

/** The server has refused a request. */
export class SftpRefusal extends Error {
  constructor(readonly status: number, message: string, readonly request: number) {
    super(message);
  }
}

export function isSftpRefusal(error: unknown, ...statuses: number[]): error is SftpRefusal {
  return error instanceof SftpRefusal && (statuses.length === 0 || statuses.includes(error.status));
}

/** Gives undefined where the server refuses with one of `statuses`, or with any if none is named. */
export function unlessRefused<T>(work: Promise<T>, ...statuses: number[]): Promise<T | undefined> {
  return work.catch((error) => isSftpRefusal(error, ...statuses) ? undefined : Promise.reject(error));
}

/** A reply that is not SFTP, or is past a limit. The message goes on from "the server". */
export class BadReply extends Error {}

/** A server may leave out any part. Times are in seconds. */
export interface RemoteStat extends Partial<Ownership> {
  size?: number;
  atime?: number;
  mtime?: number;
}

const HAS = { size: 1, owner: 2, mode: 4, times: 8, more: 1 << 31 };
const KINDS: Record<number, "folder" | "file" | "symlink"> = { 4: "folder", 8: "file", 10: "symlink" };

export function kindOf(attributes: RemoteStat | undefined): "folder" | "file" | "symlink" | undefined {
  return KINDS[(attributes?.mode ?? 0) >> 12 & 0xf];
}

/** A number takes 32 bits and a bigint 64. Text and bytes follow their length. */
export type Field = number | bigint | string | Uint8Array;

export function attributeFields({ uid, gid, mode, atime, mtime }: RemoteStat): Field[] {
  const flags = (uid === undefined ? 0 : HAS.owner) | (mode === undefined ? 0 : HAS.mode) |
    (atime === undefined ? 0 : HAS.times);
  return [flags, uid, gid, mode, atime, mtime].filter((field) => field !== undefined);
}

export function encodePacket(type: number, fields: readonly Field[]): Uint8Array<ArrayBuffer> {
  const parts = fields.map((field) => typeof field === "string" ? nameToBytes(field) : field);
  const sizes = parts.map((part) =>
    typeof part === "object" ? 4 + part.length : typeof part === "bigint" ? 8 : 4
  );
  const packet = new Uint8Array(sizes.reduce((sum, size) => sum + size, 5));
  const view = new DataView(packet.buffer);
  view.setUint32(0, packet.length - 4);
  packet[4] = type;
  let at = 5;
  for (const [index, part] of parts.entries()) {
    if (typeof part === "bigint") view.setBigUint64(at, part);
    else view.setUint32(at, typeof part === "number" ? part : part.length);
    if (typeof part === "object") packet.set(part, at + 4);
    at += sizes[index];
  }
  return packet;
}

/** Reads a packet's fields in turn. */
export class Packet {
  readonly type: number;
  readonly #bytes: Buffer;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.type = this.#take(1)[0];
  }

  get hasMore(): boolean {
    return this.#at < this.#bytes.length;
  }

  uint32(): number {
    return this.#take(4).readUInt32BE();
  }

  uint64(): bigint {
    return this.#take(8).readBigUInt64BE();
  }

  bytes(): Uint8Array {
    return this.#take(this.uint32());
  }

  text(): string {
    return nameFromBytes(this.bytes());
  }

  attributes(): RemoteStat {
    const flags = this.uint32();
    const found: RemoteStat = {};
    if (flags & HAS.size) found.size = Number(this.uint64());
    if (flags & HAS.owner) [found.uid, found.gid] = [this.uint32(), this.uint32()];
    if (flags & HAS.mode) found.mode = this.uint32();
    if (flags & HAS.times) [found.atime, found.mtime] = [this.uint32(), this.uint32()];
    for (let left = flags & HAS.more ? this.uint32() * 2 : 0; left > 0; left--) this.bytes();
    return found;
  }

  #take(length: number): Buffer {
    if (this.#at + length > this.#bytes.length) throw new BadReply("sent a reply that is cut short");
    return this.#bytes.subarray(this.#at, this.#at += length);
  }
}

/** Cuts a stream of bytes into packets. */
export class PacketSplitter {
  readonly #header = Buffer.alloc(4);
  /** The header, or the packet that follows it. */
  #filling: Uint8Array = this.#header;
  #filled = 0;

  *add(bytes: Uint8Array): Generator<Uint8Array> {
    for (let at = 0; at < bytes.length;) {
      const part = bytes.subarray(at, at + this.#filling.length - this.#filled);
      this.#filling.set(part, this.#filled);
      at += part.length;
      if ((this.#filled += part.length) < this.#filling.length) return;
      const full = this.#filling;
      this.#filled = 0;
      this.#filling = full === this.#header ? new Uint8Array(this.#nextLength()) : this.#header;
      if (full !== this.#header) yield full;
    }
  }

  #nextLength(): number {
    const length = this.#header.readUInt32BE();
    if (length > 0 && length <= MAX_PACKET_BYTES) return length;
    throw new BadReply(
      length ? `sent a reply of more than ${MAX_PACKET_BYTES / KiB} KiB` : "sent an empty reply",
    );
  }
}
