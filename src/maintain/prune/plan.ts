import type { ChunkId } from "../../format/ids.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { minimumStayEnds, type Tariff } from "../../store/tariff.ts";
import { MiB } from "../../base/buffers.ts";
import type { DiskList } from "../../base/scratch.ts";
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
  /** It has to go, but repair must save its live chunks first. */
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
  sparse: PackUsage[];
  /** The same, for those that must go even if that frees nothing. */
  urgent: PackUsage[];
  waiting: Waiting[];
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

export function planPacks(inventory: Inventory, { states, prices }: Retrieval, criteria: Criteria): Plan {
  const plan: Plan = { empty: inventory.scratch.list(), sparse: [], urgent: [], waiting: [] };
  const small: PackUsage[] = [];
  for (const usage of inventory.usages) {
    const { pack, isEmpty } = usage;
    const dead = criteria.mustGo && usage.deadBytes > 0 ? inventory.unneeded(pack) : [];
    if (dead.length > 0 && criteria.mustGo!(pack, dead)) {
      const isRehydrating = isEmpty && states.of(pack) === "rehydrating";
      const reason = isRehydrating
        ? "rehydrating"
        : !isEmpty && isDamaged(pack)
        ? "damaged"
        : !isEmpty && pack.fault
        ? "in-use"
        : undefined;
      if (reason) plan.waiting.push(waitingFor(reason, usage));
      else if (isEmpty) plan.empty.add(usage);
      else plan.urgent.push(usage);
      continue;
    }
    if (criteria.onlyThose) continue;
    // What is left in a damaged pack is for repair to save, and a noticed one is in another prune's hands.
    if (!isEmpty && (isDamaged(pack) || pack.fault === "noticed")) continue;
    const wait = timeToWait(usage, prices, criteria);
    if (!isEmpty && !isSparse(usage, criteria.maxDead)) {
      const isSmall = pack.kind === "meta" && pack.blob.size < SMALL_META_BYTES;
      if (isSmall && !wait && inventory.canRead(pack)) small.push(usage);
    } else if (wait) plan.waiting.push(wait);
    else if (!isEmpty) plan.sparse.push(usage);
    else if (states.of(pack) === "rehydrating") plan.waiting.push(waitingFor("rehydrating", usage));
    else plan.empty.add(usage);
  }
  if (small.length >= WORTH_MERGING) plan.sparse = plan.sparse.concat(small);
  plan.sparse.sort((a, b) => a.pack.blob.created - b.pack.blob.created);
  for (const pack of inventory.unknown) plan.waiting.push({ pack, bytes: pack.blob.size, reason: "unknown" });
  return plan;
}
