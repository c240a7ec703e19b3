import { totalSize } from "../../base/buffers.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { framesIn, idsIn, RUN_BYTES } from "../../repository/read/frame_runs.ts";
import type { Repository } from "../../repository/repository.ts";
import type { NeededChunks } from "../../repository/tree/needed_chunks.ts";
import type { Need, Retrieval } from "../../retrieval/retrieval.ts";
import type { PackHealth } from "./pack_health.ts";

/** Each holds its table of contents in memory. */
const PACKS_AT_ONCE = 4;

export interface DataReading {
  /** The share of the bytes to read, above 0 and up to 100. */
  percent: number;
  retrieval: Retrieval;
  dryRun?: boolean;
}

export interface DataRead {
  packs: number;
  bytes: number;
  /** The chosen packs that were not read. */
  notChecked: Pack[];
}

function bytesIn(packs: readonly Pack[]): number {
  return totalSize(packs.map(({ blob }) => blob));
}

export function needOfWhole(pack: Pack): Need {
  return { pack, bytes: pack.blob.size, reads: Math.ceil(pack.blob.size / RUN_BYTES) + 1 };
}

/** At random, lowest rank first, until the share is reached. */
function sample(packs: readonly Pack[], percent: number, rank: (pack: Pack) => number): Pack[] {
  if (percent === 100) return [...packs];
  let left = bytesIn(packs) * percent / 100;
  return packs.map((pack) => ({ pack, order: rank(pack) + Math.random() }))
    .sort((a, b) => a.order - b.order)
    .map(({ pack }) => pack)
    .filter(({ blob }) => (left -= blob.size) + blob.size > 0);
}

/** Downloads and verifies data packs. Of the offline ones, only those that a snapshot needs are paid for. */
export async function readData(
  repository: Repository,
  health: PackHealth,
  needed: () => Promise<NeededChunks>,
  { percent, retrieval, dryRun }: DataReading,
  onPlanned: (bytes: number) => void,
): Promise<DataRead> {
  const packs = [...repository.index.packs.values()].filter(({ kind, fault }) =>
    kind === "data" && fault !== "unknown"
  );
  const offline: Pack[] = [];
  for (const pack of packs.filter(isOffline)) {
    if ((await needed()).holders(idsIn(framesIn(repository, pack))).size > 0) offline.push(pack);
  }
  await retrieval.states.refresh();
  const { awaited, finished } = await retrieval.earlier();
  // Sampled apart, so that a rerun comes back to what has been paid for and adds nothing to it.
  const chosen = [
    ...sample(packs.filter((pack) => !isOffline(pack)), percent, () => 0),
    ...sample(offline, percent, ({ name }) => finished.has(name) ? 0 : awaited.has(name) ? 1 : 2),
  ];
  const { done = [], due = [] } = Object.groupBy(chosen, ({ name }) => finished.has(name) ? "done" : "due");
  const plan = await retrieval.plan(due.map(needOfWhole));
  onPlanned(bytesIn(due));
  const notChecked = dryRun && !plan.quote.plain
    ? due
    : await retrieval.deliver(plan, async ({ pack, read }) => {
      if (await health.verify(pack, read)) done.push(pack);
      // The copy of a damaged pack stays, or `repair` would have to pay for another.
      if (health.isSound(pack)) await retrieval.done(pack);
    }, PACKS_AT_ONCE);
  return { packs: done.length, bytes: bytesIn(done), notChecked };
}
