// A store keeps named blobs, each written once and whole. This file is all that the rest of firn knows of one.
//
// Each kind of store is a folder here, and one entry in open_store.ts. A store with an Archive tier describes
// it in `Tiers` and a `Tariff`. A store across a network sends its requests through net/, which retries them,
// cuts those that stall, paces them and limits their number.
import { FirnError } from "../base/errors.ts";
import type { Traffic } from "./net/pacing.ts";
import type { Priority, StorageClass, Tariff, Tier } from "./tariff.ts";

export interface BlobInfo extends StorageClass {
  /** The whole name within the repository, such as `data/0f3a…`. */
  name: string;
  size: number;
  /** When it was written, in milliseconds by the store's clock. */
  created: number;
  /** Only an `online` blob can be read. Its tier does not tell: some stores rehydrate a blob within its tier. */
  access: "online" | "offline" | "rehydrating";
  /** When a blob that was rehydrated for some days goes offline again. */
  onlineUntil?: number;
  /** When it entered its tier, if that was after it was written. */
  tierChanged?: number;
  /** The priority of a rehydration that is under way, if the store tells it. */
  rehydrating?: Priority;
  /** When that rehydration began, if the store tells it. */
  rehydratingSince?: number;
}

/** Returns what a listing would show of a blob that has just been written. */
export function writtenBlob(name: string, size: number, tier?: Tier): BlobInfo {
  return { name, size, created: Date.now(), tier, access: tier === "archive" ? "offline" : "online" };
}

/** Returns whether reading the blob takes a rehydration, or rests on one that will expire. */
export function isArchived({ access, onlineUntil }: BlobInfo): boolean {
  return access !== "online" || onlineUntil !== undefined;
}

/** All that is particular to one cloud's Archive tier. */
export interface Tiers {
  /** `region` has only lower-case letters and digits: `us-east-1` comes as `useast1`. */
  tariff(region?: string): Tariff;
  /** Returns the setting that limits a lifecycle rule to a folder of the repository, as users would write it. */
  lifecycleFilter(folder: string): string;
  /**
   * Starts bringing a blob online under its own name. For one that is on its way it raises the priority, and
   * for one that is online for some days it sets them anew.
   */
  rehydrateInPlace(name: string, priority: Priority, keep: "for-good" | { days: number }): Promise<void>;
  /** Starts a copy of an archived blob to a new name in the Hot tier. A store offers it where that is cheaper. */
  rehydrateAsCopy?(name: string, copy: string, priority: Priority): Promise<CreateResult>;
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
  /** For a store that holds small blocks back: makes the first request now, to learn whether it may write. */
  begin?(): Promise<void>;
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
  /** Absent in a store that keeps all blobs online and charges nothing. */
  readonly tiers?: Tiers;
  /** Whether the store keeps checksums of its own, and mends what rots. */
  readonly verifiesAtRest: boolean;
  /** Set where reading loads a link that may be slow or metered, so that routine checks read less. */
  readonly hasSlowReads?: boolean;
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
  /**
   * For a store whose server may lack create-only writes: whether a probe has shown that it has them. Without
   * them a write looks first, so it still finds a name that is taken. But two writers that race for one name may
   * both be told `created`. It answers false where it may not write.
   */
  hasCreateOnly?(): Promise<boolean>;
  /** Succeeds if the blob is already gone. */
  delete(name: string): Promise<void>;
  /** Removes what writers that died before `before` (milliseconds) left behind. Gives the bytes freed. */
  sweep(before: number): Promise<number>;
  /** For a store that holds a connection open. Whoever opened the store calls it. */
  close?(): void;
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

export function blobNotFound(location: string, name: string): StoreError {
  return new StoreError("not-found", `Cannot read ${name} in ${location}: it does not exist.`);
}

export function blobTooLarge(location: string, name: string, limit: number): StoreError {
  return new StoreError("too-large", `Cannot read ${name} in ${location}: it is larger than ${limit} bytes.`);
}
