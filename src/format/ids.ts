import { hash } from "node:crypto";
import { randomBytes } from "../base/buffers.ts";

/** 64 hex digits: the HMAC-SHA-256 of a chunk's bytes. */
export type ChunkId = string & { readonly brand: "ChunkId" };

/** 32 random hex digits. */
export type PackName = string & { readonly brand: "PackName" };

/** 32 hex digits that stand for a group: data that shares packs with no other. */
export type GroupId = string & { readonly brand: "GroupId" };

/** `data` is file content; `meta` is listings and chunk lists. Each has its own keys and packs. */
export type PackKind = "data" | "meta";

export const CHUNK_ID_BYTES = 32;
export const BLOB_ID_PATTERN = /^[0-9a-f]{32}$/;

const IS_HEX_DIGIT = Uint8Array.from(
  { length: 128 },
  (_, code) => Number(/[0-9a-f]/.test(String.fromCharCode(code))),
);

/** A pattern is slower: it branches on each digit, and the digits are random. */
export function isChunkId(value: unknown): value is ChunkId {
  if (typeof value !== "string" || value.length !== 2 * CHUNK_ID_BYTES) return false;
  let isHex = 1;
  for (let at = 0; at < value.length; at++) isHex &= IS_HEX_DIGIT[value.charCodeAt(at)];
  return isHex === 1;
}

/** A name for a new pack, snapshot or other blob. */
export function randomId(): string {
  return randomBytes(16).toHex();
}

/** A hash, so that a table of contents holds no path. */
export function groupId(path: string): GroupId {
  return hash("sha256", path, "hex").slice(0, 32) as GroupId;
}

/** Turns an id of another kind, such as that of a restic snapshot, into one of firn's. */
export function foreignId(kind: string, id: string): string {
  return hash("sha256", `${kind} ${id}`, "hex").slice(0, 32);
}

/** The start of an id, as output shows it. */
export function shortId(id: string): string {
  return id.slice(0, 8);
}
