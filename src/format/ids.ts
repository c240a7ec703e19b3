import { randomBytes } from "../base/buffers.ts";

/** 64 hex digits: the HMAC-SHA-256 of a chunk's bytes. */
export type ChunkId = string & { readonly brand: "ChunkId" };

/** 32 random hex digits. */
export type PackName = string & { readonly brand: "PackName" };

/** `data` is file content; `meta` is listings and chunk lists. Each has its own keys and packs. */
export type PackKind = "data" | "meta";

export const CHUNK_ID_BYTES = 32;
export const CHUNK_ID_PATTERN = /^[0-9a-f]{64}$/;
export const BLOB_ID_PATTERN = /^[0-9a-f]{32}$/;

/** A name for a new pack, snapshot or other blob. */
export function randomId(): string {
  return randomBytes(16).toHex();
}

/** The start of an id, as output shows it. */
export function shortId(id: string): string {
  return id.slice(0, 8);
}
