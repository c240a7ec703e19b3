// Reading file content: which data packs a check takes, and their way from the store to the verifier.
import { MiB } from "../../base/buffers.ts";
import { type Progress, startPhase } from "../../base/context.ts";
import type { Scratch } from "../../base/scratch.ts";
import { SortedList } from "../../base/sorting.ts";
import { DAY } from "../../base/time.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { framesIn, idsIn, type PackNeed, RUN_BYTES } from "../../repository/read/frame_runs.ts";
import type { ReadRange } from "../../repository/read/read_frames.ts";
import type { View } from "../../repository/repository.ts";
import type { NeededChunks } from "../../repository/tree/needed_chunks.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { ReadTimes } from "./check_record.ts";
import type { PackHealth } from "./pack_health.ts";

/** Each holds its table of contents in memory. */
const PACKS_AT_ONCE = 4;

/** Ten checks cover a repository of up to 1,000 GiB, and none reads a USB disk for much over a quarter of an hour. */
const ROUTINE = { percent: 10, leastBytes: 1024 * MiB, mostBytes: 100 * 1024 * MiB };

/** A pack that was never read goes first, but not so far that a stream of new packs keeps old ones waiting. */
const HEAD_START_OF_UNREAD = 30 * DAY;

/** A percentage of the bytes, above 0 and up to 100, or the share that a check reads by default. */
export type DataShare = number | "routine";

export interface DataReading {
  share: DataShare;
  /** When each pack was last read. The packs that are read now are added. */
  lastRead: ReadTimes;
  retrieval: Retrieval;
  dryRun?: boolean;
}

export interface DataRead {
  packs: number;
  bytes: number;
  /** The chosen packs that were not read. */
  notChecked: { packs: number; bytes: number; areOffline: boolean };
}

export function needOfWhole(pack: Pack): PackNeed {
  return { pack, bytes: pack.blob.size, reads: Math.ceil(pack.blob.size / RUN_BYTES) + 1 };
}

export function bytesToRead(share: DataShare, total: number, hasSlowReads = false): number {
  if (share !== "routine") return total * (share / 100);
  if (hasSlowReads) return ROUTINE.leastBytes;
  return Math.min(Math.max(total * ROUTINE.percent / 100, ROUTINE.leastBytes), ROUTINE.mostBytes);
}

/** Takes packs until the share is reached: the lowest rank first, and within a rank the longest unread. */
function* choose(
  packs: Iterable<Pack>,
  { store }: View,
  scratch: Scratch,
  { share, lastRead }: DataReading,
  rank: (pack: Pack) => number,
): Generator<Pack> {
  const sorted = new SortedList<{ pack: Pack; rank: number; unreadSince: number }>(
    scratch,
    (a, b) => a.rank - b.rank || a.unreadSince - b.unreadSince,
  );
  let total = 0;
  for (const pack of packs) {
    const { name, blob: { size, created } } = pack;
    const unreadSince = lastRead.get(name) ?? Math.min(created, Date.now()) - HEAD_START_OF_UNREAD;
    sorted.add({ pack, rank: rank(pack), unreadSince });
    total += size;
  }
  let left = share === 100 ? Infinity : bytesToRead(share, total, store.hasSlowReads);
  for (const { pack } of sorted) {
    if (left <= 0) return;
    left -= pack.blob.size;
    yield pack;
  }
}

/** Downloads and verifies data packs. Of the offline ones, only those that a snapshot needs are paid for. */
export async function readData(
  repository: View,
  health: PackHealth,
  needed: () => Promise<NeededChunks>,
  reading: DataReading,
  progress: Progress,
): Promise<DataRead> {
  const { lastRead, retrieval, dryRun } = reading;
  using scratch = repository.local.newScratch();
  const [online, offline] = [scratch.list<Pack>(), scratch.list<Pack>()];
  for (const pack of repository.index.packs.values()) {
    if (pack.kind !== "data" || pack.fault === "unknown") continue;
    if (!isOffline(pack)) online.add(pack);
    else if ((await needed()).holders(idsIn(framesIn(repository, pack))).size > 0) offline.add(pack);
  }
  await retrieval.states.refresh();
  const { awaited, finished } = await retrieval.earlier();
  // Chosen apart, so that a rerun comes back to what has been paid for and adds nothing to it.
  const chosen = [
    choose(online, repository, scratch, reading, () => 0),
    choose(
      offline,
      repository,
      scratch,
      reading,
      ({ name }) => finished.has(name) ? 0 : awaited.has(name) ? 1 : 2,
    ),
  ];
  const result: DataRead = { packs: 0, bytes: 0, notChecked: { packs: 0, bytes: 0, areOffline: true } };
  const countAsRead = ({ blob }: Pack): void => {
    result.packs++;
    result.bytes += blob.size;
  };
  const due = scratch.list<PackNeed>();
  let totalBytes = 0;
  for (const pack of chosen.values().flatMap((packs) => packs)) {
    if (finished.has(pack.name)) countAsRead(pack);
    else {
      due.add(needOfWhole(pack));
      totalBytes += pack.blob.size;
    }
  }
  const plan = await retrieval.plan(due);
  startPhase({ progress }, "Reading data", { bytes: 0, totalBytes });
  const unread = dryRun && !plan.quote.plain
    ? due.values().map(({ pack }) => pack)
    : await retrieval.readEach(plan.packs, async ({ pack, read }) => {
      const counted: ReadRange = (range) => read(range).finally(() => progress.bytes! += range.length);
      if (await health.verify(pack, counted)) {
        countAsRead(pack);
        lastRead.set(pack.name, Date.now());
      }
      // The copy of a damaged pack stays, or `repair` would have to pay for another.
      if (health.isSound(pack)) await retrieval.done(pack);
    }, PACKS_AT_ONCE);
  for (const pack of unread) {
    result.notChecked.packs++;
    result.notChecked.bytes += pack.blob.size;
    result.notChecked.areOffline &&= isOffline(pack);
  }
  return result;
}
