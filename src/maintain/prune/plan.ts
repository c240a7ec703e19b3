import { MiB } from "../../base/buffers.ts";
import type { DiskList, Scratch } from "../../base/scratch.ts";
import { SortedList } from "../../base/sorting.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import type { PackStates } from "../../retrieval/pack_states.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { minimumStayEnds, type Tariff } from "../../store/tariff.ts";
import { type Inventory, isDamaged, type PackUsage } from "./inventory.ts";

/** Each run adds a small meta pack, and a cold start takes a request for each. */
const SMALL_META_BYTES = 2 * MiB;
/** Fewer small blobs than this are not worth rewriting. */
export const WORTH_MERGING = 8;

export type WaitReason =
  | "grace"
  | "minimum-stay"
  | "rehydrating"
  /** To be compacted, but its live chunks cannot be read: it is offline, or the key is write-only. */
  | "offline"
  | "write-only-key"
  /** Reading it has a price that was not agreed to, or its rehydration has not finished. */
  | "retrieval"
  /** The second look found it needed, or its chunks' other copies not good. */
  | "in-use"
  /** The disk has no room for its live chunks, even after all else has been deleted. */
  | "no-room"
  /** The pack has to go, but repair must save its live chunks first. */
  | "damaged"
  | "unknown";

/** A pack that stays for now, and the bytes that its going would free. */
export interface Waiting {
  pack: Pack;
  bytes: number;
  reason: WaitReason;
  until?: number;
}

export interface Plan {
  /** Packs with no live chunk. */
  empty: DiskList<PackUsage>;
  /** Packs whose live chunks are to move into new ones, oldest first. */
  sparse: SortedList<PackUsage>;
  /** The same, for those that must go even if that frees nothing. */
  urgent: DiskList<PackUsage>;
  waiting: DiskList<Waiting>;
}

/** Whether a pack has to go now, whatever its age and however few of its chunks are `dead`. */
export type MustGo = (pack: Pack, dead: readonly ChunkId[]) => boolean;

interface Criteria {
  mustGo?: MustGo;
  /** Leaves all other packs alone. */
  onlyThose: boolean;
  grace: number;
  maxDead: number;
  now: number;
}

export function waitingFor(
  reason: WaitReason,
  { pack, isEmpty, deadBytes }: PackUsage,
  until?: number,
): Waiting {
  return { pack, bytes: isEmpty ? pack.blob.size : Math.round(deadBytes), reason, until };
}

/** About what compacting the pack writes. */
export function liveBytes({ pack, deadBytes }: PackUsage): number {
  return Math.round(pack.blob.size - deadBytes);
}

export function isSparse({ deadBytes, frameBytes }: PackUsage, maxDead: number): boolean {
  return deadBytes * 100 > frameBytes * maxDead;
}

function timeToWait(usage: PackUsage, prices: Tariff, { grace, now }: Criteria): Waiting | undefined {
  const { blob } = usage.pack;
  // The store's clock may be ahead of ours, which must not make a wait out of a span of zero.
  const graceEnds = grace > 0 ? blob.created + grace : 0;
  const stayEnds = minimumStayEnds(prices, blob);
  const until = Math.max(graceEnds, stayEnds);
  return until > now ? waitingFor(until === stayEnds ? "minimum-stay" : "grace", usage, until) : undefined;
}

/** Returns why a pack that has to go cannot. */
function obstacleTo({ pack, isEmpty }: PackUsage, states: PackStates): WaitReason | undefined {
  if (isEmpty) return states.of(pack) === "rehydrating" ? "rehydrating" : undefined;
  return isDamaged(pack) ? "damaged" : pack.fault ? "in-use" : undefined;
}

/** The plan lives in `scratch`. */
export function planPacks(
  inventory: Inventory,
  { states, prices }: Retrieval,
  criteria: Criteria,
  scratch: Scratch,
): Plan {
  const plan: Plan = {
    empty: scratch.list(),
    sparse: new SortedList(scratch, (a, b) => a.pack.blob.created - b.pack.blob.created),
    urgent: scratch.list(),
    waiting: scratch.list(),
  };
  const small = scratch.list<PackUsage>();
  const letGo = (usage: PackUsage): void => {
    const reason = obstacleTo(usage, states);
    if (reason) plan.waiting.add(waitingFor(reason, usage));
    else (usage.isEmpty ? plan.empty : plan.urgent).add(usage);
  };
  for (const usage of inventory.usages) {
    const { pack, isEmpty } = usage;
    const dead = criteria.mustGo && usage.deadBytes > 0 ? inventory.unneeded(pack) : [];
    if (dead.length > 0 && criteria.mustGo!(pack, dead)) {
      letGo(usage);
      continue;
    }
    if (criteria.onlyThose) continue;
    // What is left in a damaged pack is for repair to save, and a noticed one is in another prune's hands.
    if (!isEmpty && (isDamaged(pack) || pack.fault === "noticed")) continue;
    const wait = timeToWait(usage, prices, criteria);
    if (!isEmpty && !isSparse(usage, criteria.maxDead)) {
      const isSmall = pack.kind === "meta" && pack.blob.size < SMALL_META_BYTES;
      if (isSmall && !wait && inventory.canRead(pack)) small.add(usage);
    } else if (wait) plan.waiting.add(wait);
    else if (isEmpty) letGo(usage);
    else plan.sparse.add(usage);
  }
  if (small.length >= WORTH_MERGING) plan.sparse.addAll(small);
  for (const pack of inventory.unknown) plan.waiting.add({ pack, bytes: pack.blob.size, reason: "unknown" });
  return plan;
}
