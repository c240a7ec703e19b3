// What snapshots and their store take up, from listings and metadata alone.
import { totalLength } from "../base/buffers.ts";
import { pauser } from "../base/concurrency.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Frame } from "../format/table_of_contents.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import { isFirnBlob, parseBlobName } from "../repository/layout.ts";
import { framesIn, idsIn, needOf, type PackNeed } from "../repository/read/frame_runs.ts";
import type { View } from "../repository/repository.ts";
import { NeededChunks } from "../repository/tree/needed_chunks.ts";
import type { Quote } from "../retrieval/estimate.ts";
import { isArchivedMetadata } from "../retrieval/metadata.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import type { BlobInfo, Store } from "../store/store.ts";
import { monthlyCost, type Tariff, type Tier } from "../store/tariff.ts";

export interface Usage {
  blobs: number;
  bytes: number;
  monthlyCost: number;
}

/** What a store holds for firn. Blobs that are not firn's are left out. */
export interface StoreUsage {
  /** All but the rehydrated copies, in sum and by tier. */
  total: Usage;
  tiers: Partial<Record<Tier, Usage>>;
  /** The part of `total` that is not in `data/`. */
  metadata: Usage;
  archivedMetadata: number;
  /** Copies that have arrived or failed, and those that are under way. */
  rehydrated: Usage;
  rehydrating: Usage;
}

function noUsage(): Usage {
  return { blobs: 0, bytes: 0, monthlyCost: 0 };
}

export async function measureStore(store: Store, prices: Tariff): Promise<StoreUsage> {
  const [total, metadata, rehydrated, rehydrating] = Array.from({ length: 4 }, noUsage);
  const usage: StoreUsage = { total, tiers: {}, metadata, archivedMetadata: 0, rehydrated, rehydrating };
  const add = (sum: Usage, blob: BlobInfo): void => {
    sum.blobs++;
    sum.bytes += blob.size;
    sum.monthlyCost += monthlyCost(prices, blob, blob.size);
  };
  for await (const page of store.list("")) {
    for (const blob of page) {
      const folder = parseBlobName(blob.name)?.folder;
      if (folder === "rehydrated") add(blob.rehydrating ? rehydrating : rehydrated, blob);
      else if (isFirnBlob(blob.name)) {
        add(total, blob);
        if (blob.tier) add(usage.tiers[blob.tier] ??= noUsage(), blob);
        if (folder !== "data") add(metadata, blob);
        if (isArchivedMetadata(blob)) usage.archivedMetadata++;
      }
    }
  }
  return usage;
}

export interface Stats {
  /** The sizes of all files in all the snapshots. */
  logicalBytes: number;
  /** Each distinct chunk of them once, */
  uniqueBytes: number;
  /** and what those take up in their packs. */
  compressedBytes: number;
  /** Listings that cannot be read and chunks that no pack holds. With any, the figures are too low. */
  gaps: number;
  store: StoreUsage;
  /** Each backup's latest snapshot, and the price of restoring them all. */
  latest: Snapshot[];
  restore: Quote;
}

/** What some snapshots need of one pack. */
interface Share {
  frames: Frame[];
  /** A bundle counts by the part of it that is needed. */
  storedBytes: number;
}

function shareOf(view: View, needed: NeededChunks, pack: Pack, holder: number): Share {
  const share: Share = { frames: [], storedBytes: 0 };
  const frames = framesIn(view, pack);
  const ids = idsIn(frames);
  if (needed.claim(ids, holder) === 0) return share;
  const holders = needed.holders(ids);
  for (const frame of frames) {
    const held = frame.chunks.filter(({ id }) => holders.get(id) === holder);
    if (held.length === 0) continue;
    share.frames.push(frame);
    share.storedBytes += frame.length * totalLength(held) / totalLength(frame.chunks);
  }
  return share;
}

/** From listings and metadata alone. `snapshots` are oldest first within a name. */
export async function gatherStats(
  view: View,
  retrieval: Retrieval,
  snapshots: readonly Snapshot[],
  signal?: AbortSignal,
): Promise<Stats> {
  const { states, prices } = retrieval;
  const packs = [...view.index.packs.values()].filter(({ kind }) => kind === "data")
    .sort((a, b) => states.rank(a) - states.rank(b));
  const whole = snapshots.filter(({ partial }) => !partial);
  const latest = [
    ...new Map((whole.length > 0 ? whole : snapshots).map((snapshot) => [snapshot.name, snapshot])).values(),
  ];
  const needed = new NeededChunks(view, signal);
  const pause = pauser(signal);
  let gaps = 0, compressedBytes = 0, uniqueBytes = 0, holders = 0;

  /** Adds the chunks that no earlier call has counted, and gives the packs to read them from. */
  const count = async (some: readonly Snapshot[]): Promise<PackNeed[]> => {
    for (const { root } of some) await needed.mark(root, () => gaps++);
    const needs: PackNeed[] = [];
    for (const pack of some.length > 0 ? packs : []) {
      const { frames, storedBytes } = shareOf(view, needed, pack, ++holders);
      compressedBytes += storedBytes;
      if (frames.length > 0) needs.push(needOf(pack, frames));
      await pause();
    }
    return needs;
  };

  try {
    const { quote } = await retrieval.plan(await count(latest));
    await count(snapshots.filter((snapshot) => !latest.includes(snapshot)));
    for (const { kind, length } of needed) if (kind === "data") uniqueBytes += length;
    for (const { kind } of needed.unclaimed()) if (kind === "data") gaps++;
    return {
      logicalBytes: snapshots.reduce((sum, { counts }) => sum + counts.bytes, 0),
      uniqueBytes,
      compressedBytes: Math.round(compressedBytes),
      gaps,
      store: await measureStore(view.store, prices),
      latest,
      restore: quote,
    };
  } finally {
    needed.close();
  }
}
