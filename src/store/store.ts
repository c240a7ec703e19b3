import { FirnError } from "../base/errors.ts";
import type { Traffic } from "./pacing.ts";

export const TIERS = ["hot", "cool", "cold", "archive"] as const;
export type Tier = typeof TIERS[number];
export type Priority = "standard" | "high";

export interface BlobInfo {
  /** The whole name within the repository, such as `data/0f3a…`. */
  name: string;
  size: number;
  /** When it was written, in milliseconds by the store's clock. */
  created: number;
  /** Absent in a store without tiers. A blob in `archive` cannot be read. */
  tier?: Tier;
  /** When it entered its tier, if that was after it was written. */
  tierChanged?: number;
  /** Set while the blob is on its way out of the Archive tier. */
  rehydrating?: Priority;
}

export interface ByteRange {
  offset: number;
  length: number;
}

/** `exists` means that another writer holds the name; nothing was changed. */
export type CreateResult = "created" | "exists";

export interface Block {
  /** Counts from 0, without gaps. */
  index: number;
  offset: number;
  bytes: Uint8Array;
}

/** A blob that goes up in blocks, and is invisible until it is committed. */
export interface Upload {
  /** Blocks may be put in any order, and several at once. The bytes are free again once it settles. */
  put(block: Block): Promise<void>;
  /** Call it once every `put` has resolved. */
  commit(): Promise<CreateResult>;
  /** Drops what was put. Never fails. */
  abort(): Promise<void>;
}

/**
 * Named blobs, each written once and whole, and durable when the write resolves (but see `isDurable`).
 * Methods fail with a `StoreError`, or with the reason of the signal that the store was opened with.
 */
export interface Store {
  /** The canonical location, without secrets: fit to print, and to key local state by. */
  readonly location: string;
  /** The folder that holds the blobs, for a store on this machine. */
  readonly directory?: string;
  readonly hasTiers: boolean;
  /** Blocks of about this size suit the store; 0 if any size does. */
  readonly blockSize: number;
  /** How many transfers are worth running at once. */
  readonly connections: number;
  /** For showing progress. Absent in a store that moves no bytes anywhere. */
  readonly traffic?: Traffic;

  /** Makes the folder or container if it is not there. */
  prepare(): Promise<void>;
  /**
   * Pages of the blobs below a folder such as `data/`, at any depth, or of all blobs for "", in any order.
   * A location that does not exist lists nothing. Unfinished writes are not listed.
   */
  list(folder: string): AsyncIterable<BlobInfo[]>;
  /** A whole blob, in a buffer of its own. Fails with `too-large` before it holds more than `limit` bytes. */
  read(name: string, limit: number): Promise<Uint8Array<ArrayBuffer>>;
  /** Part of a blob, in a buffer of its own. It is short or empty where the blob ends sooner. */
  readRange(name: string, range: ByteRange): Promise<Uint8Array<ArrayBuffer>>;
  create(name: string, bytes: Uint8Array, tier?: Tier): Promise<CreateResult>;
  upload(name: string, tier?: Tier): Upload;
  /** For a store that may be on a file system which cannot sync: whether its blobs outlast a power cut. */
  isDurable?(): Promise<boolean>;
  /** Succeeds if the blob is already gone. */
  delete(name: string): Promise<void>;
  /** Starts a copy of an archived blob to a new name in the Hot tier. */
  rehydrate(name: string, copy: string, priority: Priority): Promise<CreateResult>;
  /** Starts bringing an archived blob online where it is, or raises the priority of one that is on its way. */
  thaw(name: string, tier: Exclude<Tier, "archive">, priority: Priority): Promise<void>;
  /** Removes what writers that died before `before` (milliseconds) left behind. Gives the bytes freed. */
  sweep(before: number): Promise<number>;
}

export type StoreErrorCode =
  | "not-found"
  | "offline"
  | "too-large"
  | "credentials"
  | "denied"
  | "immutable"
  | "no-archive-tier"
  | "store-full"
  | "unreachable"
  /** The medium cannot give back this one blob, as with a bad sector. */
  | "unreadable-blob"
  | "store-failed";

export class StoreError extends FirnError {
  declare readonly code: StoreErrorCode;

  constructor(code: StoreErrorCode, message: string, options?: ErrorOptions) {
    super(code, message, options);
  }
}

export function isStoreError(error: unknown, ...codes: StoreErrorCode[]): error is StoreError {
  return error instanceof StoreError && codes.includes(error.code);
}
