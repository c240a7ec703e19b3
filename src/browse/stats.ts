import { totalLength } from "../base/buffers.ts";
import { pauser } from "../base/concurrency.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Frame } from "../format/table_of_contents.ts";
import { framesIn, idsIn, needOf } from "../repository/read/frame_runs.ts";
import { NeededChunks } from "../repository/tree/needed_chunks.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { Repository } from "../repository/repository.ts";
import type { Quote } from "../retrieval/estimate.ts";
import type { Need, Retrieval } from "../retrieval/retrieval.ts";
import { measureStore, type StoreUsage } from "./store_usage.ts";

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

function shareOf(repository: Repository, needed: NeededChunks, pack: Pack, holder: number): Share {
  const share: Share = { frames: [], storedBytes: 0 };
  const frames = framesIn(repository, pack);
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

/** From listings and metadata alone. `snapshots` are oldest first within a name. Refresh the index first. */
export async function gatherStats(
  repository: Repository,
  retrieval: Retrieval,
  snapshots: readonly Snapshot[],
  signal?: AbortSignal,
): Promise<Stats> {
  const { states, prices } = retrieval;
  const packs = [...repository.index.packs.values()].filter(({ kind }) => kind === "data")
    .sort((a, b) => states.rank(a) - states.rank(b));
  const whole = snapshots.filter(({ partial }) => !partial);
  const latest = [
    ...new Map((whole.length > 0 ? whole : snapshots).map((snapshot) => [snapshot.name, snapshot])).values(),
  ];
  const needed = new NeededChunks(repository, signal);
  const pause = pauser(signal);
  let gaps = 0, compressedBytes = 0, uniqueBytes = 0, holders = 0;

  /** Adds the chunks that no earlier call has counted, and gives the packs to read them from. */
  const count = async (some: readonly Snapshot[]): Promise<Need[]> => {
    for (const { root } of some) await needed.mark(root, () => gaps++);
    const needs: Need[] = [];
    for (const pack of some.length > 0 ? packs : []) {
      const { frames, storedBytes } = shareOf(repository, needed, pack, ++holders);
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
      store: await measureStore(repository.store, prices),
      latest,
      restore: quote,
    };
  } finally {
    needed.close();
  }
}
