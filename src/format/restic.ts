// The files of a restic repository, formats 1 and 2, as far as an import reads them. firn never writes one.
import { poly1305 } from "@noble/ciphers/_poly1305.js";
import { createCipheriv, createDecipheriv, hash, scryptSync, timingSafeEqual } from "node:crypto";
import { zstdDecompressSync } from "node:zlib";
import * as v from "valibot";
import { concat, fromUtf8, GiB, MiB, utf8 } from "../base/buffers.ts";
import { DamageError, FirnError } from "../base/errors.ts";
import type { DeviceNumber, Timestamp } from "../files/file_system.ts";
import { compareNames, nameFromBytes } from "../files/names.ts";
import { type Entry, type EntryKind, toEntry } from "./entry.ts";
import { Count, Hex32, parseJson } from "./json.ts";

/** For an index or a snapshot, before and after decompression. restic's own stay under 20 MiB. */
export const MAX_RESTIC_FILE_BYTES = 256 * MiB;
/** A piece of a file has 8 MiB at most. A folder of a million names takes about 400 MiB. */
export const MAX_RESTIC_BLOB_BYTES = 1 * GiB;
const MAX_SCRYPT_BYTES = 1 * GiB;
/** N times r times p. restic aims at half a second, which is about a hundredth of this. */
const MAX_SCRYPT_WORK = 2 ** 29;

const IV_BYTES = 16;
const MAC_BYTES = 16;
const COMPRESSED = 2;

const Base64 = v.pipe(v.string(), v.base64());
const bytesOf = (length: number) =>
  v.pipe(Base64, v.transform((text) => Uint8Array.fromBase64(text)), v.check((key) => key.length === length));
const listOf = <Item extends v.GenericSchema>(item: Item) => v.nullish(v.array(item), []);

const MasterKey = v.object({ encrypt: bytesOf(32), mac: v.object({ k: bytesOf(16), r: bytesOf(16) }) });

export interface ResticKey {
  encrypt: Uint8Array;
  mac: { k: Uint8Array; r: Uint8Array };
}

const KeyFile = v.object({
  kdf: v.literal("scrypt"),
  N: Count,
  r: Count,
  p: Count,
  salt: Base64,
  data: Base64,
});

function decrypt(key: ResticKey, sealed: Uint8Array): Uint8Array {
  return createDecipheriv("aes-256-ctr", key.encrypt, sealed.subarray(0, IV_BYTES))
    .update(sealed.subarray(IV_BYTES, -MAC_BYTES));
}

function isAuthentic({ mac: { k, r } }: ResticKey, sealed: Uint8Array): boolean {
  if (sealed.length < IV_BYTES + MAC_BYTES) return false;
  const nonce = createCipheriv("aes-128-ecb", k, null).update(sealed.subarray(0, IV_BYTES));
  const mac = poly1305(sealed.subarray(IV_BYTES, -MAC_BYTES), concat([r, nonce]));
  return timingSafeEqual(mac, sealed.subarray(-MAC_BYTES));
}

function decompress(packed: Uint8Array, maxOutputLength: number, chunkSize: number): Uint8Array | undefined {
  try {
    return zstdDecompressSync(packed, { maxOutputLength, chunkSize });
  } catch {
    return undefined;
  }
}

/** Returns undefined if the password is not this key's. */
export function openKeyFile(bytes: Uint8Array, password: string, name: string): ResticKey | undefined {
  const { N, r, p, salt, data } = parseJson(KeyFile, bytes, name);
  if (
    N < 2 || N * r * p > MAX_SCRYPT_WORK || 128 * (N + p) * r > MAX_SCRYPT_BYTES || N & (N - 1) || !r || !p
  ) {
    throw new DamageError(`${name} has settings that restic would never choose.`);
  }
  const derived = scryptSync(password, Uint8Array.fromBase64(salt), 64, {
    N,
    r,
    p,
    maxmem: 2 * MAX_SCRYPT_BYTES,
  });
  const key = {
    encrypt: derived.subarray(0, 32),
    mac: { k: derived.subarray(32, 48), r: derived.subarray(48) },
  };
  const sealed = Uint8Array.fromBase64(data);
  return isAuthentic(key, sealed) ? parseJson(MasterKey, decrypt(key, sealed), name) : undefined;
}

function openJson<Schema extends v.GenericSchema>(
  schema: Schema,
  key: ResticKey,
  sealed: Uint8Array,
  name: string,
): v.InferOutput<Schema> {
  if (!isAuthentic(key, sealed)) throw new DamageError(`${name} is damaged.`);
  const plain = decrypt(key, sealed);
  const json = plain[0] === COMPRESSED ? decompress(plain.subarray(1), MAX_RESTIC_FILE_BYTES, MiB) : plain;
  if (!json) throw new DamageError(`${name} does not decompress.`);
  return parseJson(schema, json, name);
}

/** Fails unless firn knows the repository's format. */
export function checkResticConfig(key: ResticKey, sealed: Uint8Array): void {
  const { version } = openJson(v.object({ version: Count }), key, sealed, "The restic repository's config");
  if (version === 1 || version === 2) return;
  throw new FirnError(
    "newer-format",
    `The restic repository has format ${version}. firn reads formats 1 and 2.`,
  );
}

const IndexedBlob = v.object({
  id: Hex32,
  offset: Count,
  length: Count,
  uncompressed_length: v.optional(Count),
});
const Index = v.object({ packs: listOf(v.object({ id: Hex32, blobs: listOf(IndexedBlob) })) });

/** Where one copy of a blob lies. */
export interface BlobPlace {
  id: string;
  pack: string;
  offset: number;
  length: number;
  /** Set if it is compressed. */
  plainLength?: number | null;
}

export function openIndex(key: ResticKey, sealed: Uint8Array, name: string): BlobPlace[] {
  return openJson(Index, key, sealed, name).packs.flatMap(({ id: pack, blobs }) =>
    blobs.map(({ id, offset, length, uncompressed_length: plainLength }) => (
      { id, pack, offset, length, plainLength }
    ))
  );
}

export function sizeOfBlob({ length, plainLength }: BlobPlace): number {
  return plainLength || length - IV_BYTES - MAC_BYTES;
}

/**
 * Returns undefined if the blob is damaged. Its id is its SHA-256, and comes from a snapshot whose MAC was checked.
 * So the blob's own MAC, which would take a quarter of the time, proves nothing more.
 */
export function openBlob(key: ResticKey, sealed: Uint8Array, place: BlobPlace): Uint8Array | undefined {
  const { id, length, plainLength } = place;
  if (sealed.length !== length || length < IV_BYTES + MAC_BYTES) return undefined;
  const stored = decrypt(key, sealed);
  const plain = plainLength ? decompress(stored, plainLength, plainLength + 64) : stored;
  return plain?.length === sizeOfBlob(place) && hash("sha256", plain, "hex") === id ? plain : undefined;
}

const GO_TIME = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/;

function timestampOf(text: string): Timestamp {
  const [, whole, fraction = "", zone] = GO_TIME.exec(text) ?? [];
  return [Date.parse(whole + zone) / 1000, Number(fraction.padEnd(9, "0"))];
}

const StoredSnapshot = v.object({
  time: v.pipe(v.string(), v.transform(timestampOf), v.check(([seconds]) => !Number.isNaN(seconds))),
  tree: Hex32,
  paths: listOf(v.string()),
  hostname: v.optional(v.string(), ""),
  uid: v.optional(Count, 0),
  gid: v.optional(Count, 0),
  excludes: listOf(v.string()),
  tags: listOf(v.string()),
});

export type ResticSnapshot = v.InferOutput<typeof StoredSnapshot> & { id: string };

export function openResticSnapshot(key: ResticKey, sealed: Uint8Array, id: string): ResticSnapshot {
  return { id, ...openJson(StoredSnapshot, key, sealed, `snapshots/${id}`) };
}

/** One name in a restic tree. */
export interface ResticNode {
  name: string;
  type: string;
  /** Go's, which differs from POSIX's above the permission bits. */
  mode?: number;
  mtime: string;
  uid?: number;
  gid?: number;
  user?: string;
  group?: string;
  inode?: number | string;
  device_id?: number | string;
  links?: number;
  linktarget?: string;
  linktarget_raw?: string;
  extended_attributes?: { name: string; value: string | null }[];
  /** What Windows has instead, such as its access rights. */
  generic_attributes?: object;
  device?: number | string;
  content?: string[] | null;
  subtree?: string;
}

const GO_ESCAPE = /(\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U[0-9a-f]{8}|[^]))/;
const GO_LETTERS: Record<string, string> = {
  a: "\x07",
  b: "\b",
  f: "\f",
  n: "\n",
  r: "\r",
  t: "\t",
  v: "\v",
};

/** restic writes a name as Go would quote it, so that bytes which are not UTF-8 survive JSON. */
function unquote(name: string): string {
  if (!name.includes("\\")) return name;
  const parts = name.split(GO_ESCAPE).map((part, at) => {
    if (at % 2 === 0) return utf8(part);
    if (part.length === 2) return utf8(GO_LETTERS[part[1]] ?? part[1]);
    const code = parseInt(part.slice(2), 16);
    return part[1] === "x" ? Uint8Array.of(code) : utf8(String.fromCodePoint(code));
  });
  return nameFromBytes(concat(parts));
}

/** These may pass 2^53, where neighbours would round to one number. */
const LARGE_NUMBER = /([,{]"(?:inode|device_id|device)":)(\d{16,})/g;
const [QUOTE, BACKSLASH, OPEN, CLOSE] = utf8('"\\{}');

function parseNode(json: Uint8Array): ResticNode {
  try {
    const node: ResticNode = JSON.parse(fromUtf8(json).replace(LARGE_NUMBER, '$1"$2"'));
    node.name = unquote(node.name);
    return node;
  } catch {
    throw new DamageError("restic's record of the folder is malformed");
  }
}

/** Yields the nodes of a tree one by one, because the objects of a huge folder would not fit in memory. */
export function* nodesOf(tree: Uint8Array): Generator<ResticNode, void> {
  let depth = 0, start = 0, last: string | undefined;
  for (let at = 0; at < tree.length; at++) {
    const byte = tree[at];
    if (byte === QUOTE) {
      while (++at < tree.length && tree[at] !== QUOTE) if (tree[at] === BACKSLASH) at++;
    } else if (byte === OPEN && ++depth === 2) start = at;
    else if (byte === CLOSE && --depth === 1) {
      const node = parseNode(tree.subarray(start, at + 1));
      if (last !== undefined && compareNames(last, node.name) >= 0) {
        throw new DamageError("restic's record of the folder has a name twice, or out of order");
      }
      last = node.name;
      yield node;
    }
  }
}

const KINDS: Record<string, EntryKind> = {
  file: "file",
  dir: "directory",
  symlink: "symlink",
  fifo: "fifo",
  dev: "block",
  chardev: "character",
};

function posixMode(mode: number): number {
  const [setuid, setgid, sticky] = [23, 22, 20].map((bit) => mode >>> bit & 1);
  return mode & 0o777 | setuid << 11 | setgid << 10 | sticky << 9;
}

/** restic does not say which system a snapshot is from. This is how Linux packs the number. */
function deviceOf(packed: bigint): DeviceNumber {
  return [
    Number(packed >> 8n & 0xfffn | packed >> 32n & 0xfffff000n),
    Number(packed & 0xffn | packed >> 12n & 0xffffff00n),
  ];
}

/** Returns the node as an entry with no content yet. Fails with a `DamageError` if firn cannot hold it. */
export function entryOfNode(node: ResticNode): Entry {
  const { name, type, mode = 0, uid = 0, gid = 0, linktarget, linktarget_raw: raw } = node;
  const kind = KINDS[type];
  if (!kind) throw new DamageError(`restic recorded it as "${type}", with no content`);
  const entry: Entry = {
    name,
    kind,
    mode: posixMode(mode),
    uid,
    gid,
    mtime: timestampOf(node.mtime),
    size: 0,
  };
  if (kind === "symlink") entry.target = raw ? nameFromBytes(Uint8Array.fromBase64(raw)) : linktarget;
  if (kind === "block" || kind === "character") entry.device = deviceOf(BigInt(node.device ?? 0));
  entry.attributes = node.extended_attributes?.map(({ name, value }) => [name, value ?? ""] as const)
    .sort(([a], [b]) => compareNames(a, b));
  return toEntry(entry);
}
