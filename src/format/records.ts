// The small JSON blobs by which runs tell each other of prunes, checks, damage, losses and rehydration. Each is
// sealed under its own name, which a decoder takes for its errors.
import * as v from "valibot";
import { type Bytes, KiB, MiB, utf8 } from "../base/buffers.ts";
import { inBatches } from "../base/sorting.ts";
import { RecordedSettings } from "./backup_rules.ts";
import { type ChunkId, type PackName, randomId } from "./ids.ts";
import { BlobId, Count, Hex32, parseJson } from "./json.ts";

function encodeRecord(fields: object): Bytes {
  return utf8(JSON.stringify({ requires: [], ...fields }));
}

const requires = v.array(v.string());

/** A blob is read whole, and takes up to 50 bytes for each pack. */
const PACKS_PER_PART = 50_000;

/** A record that names many packs is spread over several blobs. */
interface Spread {
  /** The ids of them all. Absent if there is only one. */
  parts?: string[];
}

const parts = v.optional(v.array(BlobId));

/** Shares out what a record says of `count` packs among new blobs. There is always at least one. */
export function* inParts<Item>(
  items: Iterable<Item>,
  count: number,
  packsPerPart = PACKS_PER_PART,
): Generator<Spread & { id: string; items: Item[] }> {
  const ids = Array.from({ length: Math.ceil(count / packsPerPart) || 1 }, randomId);
  const batches = inBatches(items, packsPerPart);
  for (const id of ids) {
    yield { id, items: batches.next().value ?? [], parts: ids.length > 1 ? ids : undefined };
  }
}

/** Room for about 1.9 million packs. */
export const MAX_NOTICE_BYTES = 64 * MiB;

const StoredNotice = v.object({ requires, packs: v.array(BlobId) });

/** A notice names the packs that a prune may be about to delete. */
export function encodeNotice(packs: readonly PackName[]): Bytes {
  return encodeRecord({ packs });
}

export function decodeNotice(bytes: Uint8Array, name: string): PackName[] {
  return parseJson(StoredNotice, bytes, name).packs as PackName[];
}

/** Which of a notice's packs are to be deleted. Whoever creates it first decides, for good. */
export type Verdict = PackName[] | "abort";

const StoredVerdict = v.object({ requires, packs: v.union([v.array(BlobId), v.literal("abort")]) });

export function encodeVerdict(verdict: Verdict): Bytes {
  return encodeRecord({ packs: verdict });
}

export function decodeVerdict(bytes: Uint8Array, name: string): Verdict {
  return parseJson(StoredVerdict, bytes, name).packs as Verdict;
}

export const MAX_RECEIPT_BYTES = 64 * KiB;

/** Says that a snapshot was forgotten. */
export interface Receipt {
  /** A snapshot that stays, so that the loss of all snapshots does not pass for their forgetting. */
  kept?: string;
}

const StoredReceipt = v.object({ requires, kept: v.optional(BlobId) });

export function encodeReceipt({ kept }: Receipt): Bytes {
  return encodeRecord({ kept });
}

export function decodeReceipt(bytes: Uint8Array, name: string): Receipt {
  return parseJson(StoredReceipt, bytes, name);
}

export const MAX_LOSS_BYTES = 64 * MiB;

/** What `repair --accept-loss` has given up on. */
export interface LossRecord {
  chunks: readonly ChunkId[];
  packs: readonly PackName[];
  snapshots: readonly string[];
}

const StoredLoss = v.object({
  requires,
  chunks: v.array(Hex32),
  packs: v.array(BlobId),
  snapshots: v.array(BlobId),
});

export function encodeLoss({ chunks, packs, snapshots }: LossRecord): Bytes {
  return encodeRecord({ chunks, packs, snapshots });
}

export function decodeLoss(bytes: Uint8Array, name: string): LossRecord {
  const { chunks, packs, snapshots } = parseJson(StoredLoss, bytes, name);
  return { chunks: chunks as ChunkId[], packs: packs as PackName[], snapshots };
}

export const MAX_PURGE_BYTES = 8 * MiB;

const StoredPurge = v.object({ requires, chunks: v.array(Hex32) });

/** Names chunks that an unfinished purge has to remove. */
export function encodePurge(chunks: readonly ChunkId[]): Bytes {
  return encodeRecord({ chunks });
}

export function decodePurge(bytes: Uint8Array, name: string): ChunkId[] {
  return parseJson(StoredPurge, bytes, name).chunks as ChunkId[];
}

export const MAX_MARK_BYTES = MiB;

/** Says that a pack is damaged. */
export interface DamageMark {
  /** The offsets of the frames that cannot be read. */
  frames: readonly number[];
  /** Set if the whole pack was read, and every frame opened or was healed by the parity. */
  healable?: boolean;
}

const StoredMark = v.object({ requires, frames: v.array(Count), healable: v.optional(v.boolean()) });

export function encodeMark({ frames, healable }: DamageMark): Bytes {
  return encodeRecord({ frames, healable });
}

export function decodeMark(bytes: Uint8Array, name: string): DamageMark {
  return parseJson(StoredMark, bytes, name);
}

export const MAX_CLAIM_BYTES = 64 * MiB;

/** Names the rehydrated copies that an unfinished job has paid for. */
export interface ClaimRecord extends Spread {
  job: string;
  /** Of a job's claims, the highest counts: the others may be undeletable. */
  sequence: number;
  awaited: PackName[];
  finished: PackName[];
}

const StoredClaim = v.object({
  requires,
  job: v.string(),
  sequence: Count,
  awaited: v.array(BlobId),
  finished: v.array(BlobId),
  parts,
});

export function encodeClaim({ job, sequence, awaited, finished, parts }: ClaimRecord): Bytes {
  return encodeRecord({ job, sequence, awaited, finished, parts });
}

export function decodeClaim(bytes: Uint8Array, name: string): ClaimRecord {
  const { job, sequence, awaited, finished, parts } = parseJson(StoredClaim, bytes, name);
  return { job, sequence, awaited: awaited as PackName[], finished: finished as PackName[], parts };
}

export const MAX_CHECK_RECORD_BYTES = 64 * MiB;

const LastCheck = v.object({ time: Count, host: v.string(), damaged: v.boolean() });
export type LastCheck = v.InferOutput<typeof LastCheck>;

/** Says how the last check ended, and when each data pack was last read. Times are in milliseconds. */
export interface CheckRecord extends Spread {
  check?: LastCheck;
  read: [PackName, number][];
}

const StoredCheck = v.object({
  requires,
  check: v.optional(LastCheck),
  read: v.array(v.tuple([BlobId, Count])),
  parts,
});

export function encodeCheckRecord({ check, read, parts }: CheckRecord): Bytes {
  return encodeRecord({ check, read, parts });
}

export function decodeCheckRecord(bytes: Uint8Array, name: string): CheckRecord {
  const { check, read, parts } = parseJson(StoredCheck, bytes, name);
  return { check, read: read as CheckRecord["read"], parts };
}

export const MAX_UNCHANGED_RUN_BYTES = 64 * KiB;

/** Says that a run found nothing changed. Times are in milliseconds. */
export interface UnchangedRun {
  /** The original id of the snapshot that still held. */
  snapshot: string;
  time: number;
  /** The time of the record or snapshot before it, which shows how often the backup runs. */
  previous: number;
  /** The backup's retention and schedule, if they are no longer those that the snapshot records. */
  settings?: RecordedSettings;
}

const StoredUnchangedRun = v.object({
  requires,
  snapshot: BlobId,
  time: Count,
  previous: Count,
  settings: v.optional(RecordedSettings),
});

export function encodeUnchangedRun({ snapshot, time, previous, settings }: UnchangedRun): Bytes {
  return encodeRecord({ snapshot, time, previous, settings });
}

export function decodeUnchangedRun(bytes: Uint8Array, name: string): UnchangedRun {
  const { snapshot, time, previous, settings } = parseJson(StoredUnchangedRun, bytes, name);
  return { snapshot, time, previous, settings };
}
