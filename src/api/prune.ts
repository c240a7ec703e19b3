// Deletes what no snapshot needs, and says what that freed and what has to wait.
import { formatDay } from "../base/text.ts";
import { existingFolder } from "../files/real_path.ts";
import type { Waiting, WaitReason } from "../maintain/prune/plan.ts";
import { type Pruned, prunePacks, type Stored } from "../maintain/prune/prune.ts";
import type { Repository } from "../repository/repository.ts";
import { frameTasks } from "../repository/write/frame_tasks.ts";
import { pricesJson } from "../retrieval/price_text.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { monthlyCost, type Tariff } from "../store/tariff.ts";
import type { JobContext, JobTerms } from "./job.ts";
import type { Connection, OpenOptions } from "./open.ts";
import type { Outcome } from "./outcome.ts";
import { retrievalJson, type RetrievalState, retrievalState, retrieving } from "./retrieval.ts";
import { recorded, type RunAccount } from "./runs/runs.ts";

export type PruneRequest = SettingsOf<"prune">;

/** Some blobs in sum. */
export interface BlobSum {
  count: number;
  bytes: number;
  monthlyCost: number;
}

export interface PruneResult extends Pick<Pruned, "compacted" | "cleared" | "indexBlobsMerged"> {
  deleted: BlobSum;
  written: BlobSum;
  copies: BlobSum;
  /** By their reason, and by the day on which they may go. */
  waiting: WaitGroup[];
  outcome: Outcome;
  dryRun: boolean;
  bytesFreed: number;
  monthlySaving: number;
  /** Absent for a store without tiers. */
  prices?: Tariff;
  retrieval: RetrievalState;
}

/** Packs that wait for the same reason. */
export interface WaitGroup {
  reason: WaitReason;
  packs: number;
  bytes: number;
  /** When the last of them may go. */
  until?: number;
  monthlyCost: number;
}

export function sumBlobs(blobs: Iterable<Stored>, prices: Tariff): BlobSum {
  const sum: BlobSum = { count: 0, bytes: 0, monthlyCost: 0 };
  for (const blob of blobs) {
    sum.count++;
    sum.bytes += blob.size;
    sum.monthlyCost += monthlyCost(prices, blob, blob.size);
  }
  return sum;
}

/** Returns one group for them all, with the reason of the last. */
export function joinGroups(groups: readonly WaitGroup[]): WaitGroup {
  return groups.reduce((sum, group) => ({
    reason: group.reason,
    packs: sum.packs + group.packs,
    bytes: sum.bytes + group.bytes,
    until: Math.max(sum.until ?? 0, group.until ?? 0) || undefined,
    monthlyCost: sum.monthlyCost + group.monthlyCost,
  }));
}

/** Groups the packs by their reason and by the day on which they may go. */
export function groupWaiting(waiting: Iterable<Waiting>, prices: Tariff): WaitGroup[] {
  const groups = new Map<string, WaitGroup>();
  for (const { reason, pack, bytes, until } of waiting) {
    const key = `${reason} ${until && formatDay(until)}`;
    const one = { reason, packs: 1, bytes, until, monthlyCost: monthlyCost(prices, pack.blob, bytes) };
    groups.set(key, groups.has(key) ? joinGroups([groups.get(key)!, one]) : one);
  }
  return [...groups.values()];
}

export function earliestFirst(groups: readonly WaitGroup[]): WaitGroup[] {
  return groups.toSorted((a, b) => (a.until ?? 0) - (b.until ?? 0));
}

export function countPacks(groups: readonly WaitGroup[]): number {
  return groups.reduce((sum, { packs }) => sum + packs, 0);
}

export function pruneJson(result: PruneResult): object {
  const { deleted, compacted, written, waiting, copies, cleared, indexBlobsMerged, prices } = result;
  const hasChanged = [deleted.count, written.count, copies.count, indexBlobsMerged, ...Object.values(cleared)]
    .some((count) => count > 0);
  return {
    status: result.outcome === "offline" ? "offline" : hasChanged ? "pruned" : "unchanged",
    packsDeleted: deleted.count,
    packsCompacted: compacted,
    bytesDeleted: deleted.bytes,
    bytesWritten: written.bytes,
    bytesFreed: result.bytesFreed,
    packsWaiting: countPacks(waiting),
    bytesWaiting: waiting.reduce((sum, { bytes }) => sum + bytes, 0),
    waiting: earliestFirst(waiting)
      .map((group) => ({ ...group, until: group.until && new Date(group.until).toISOString() })),
    copiesDeleted: copies.count,
    pendingCleared: cleared.pending,
    noticesCleared: cleared.notices,
    indexBlobsMerged,
    monthlySaving: result.monthlySaving,
    ...prices && pricesJson(prices),
    ...retrievalJson(result.retrieval),
    dryRun: result.dryRun,
  };
}

/** Returns the request with the real path of `from`, which must be a folder. */
export function withCheckedFolder<Request extends { from?: string }>(request: Request): Request {
  return request.from === undefined ? request : { ...request, from: existingFolder("--from", request.from) };
}

/** Nearly every prune compacts some listings, so its workers start while the key is derived. */
export function pruneWarmUp({ dryRun }: PruneRequest): OpenOptions["warmUp"] {
  return dryRun ? undefined : [frameTasks];
}

/** Prunes a repository that is open. A dry run takes the snapshots in `without` as forgotten. */
export async function pruneOpened(
  context: JobContext,
  repository: Repository,
  terms: JobTerms,
  { grace, maxDead, from, rehydrate, nothingRunning, dryRun = false }: PruneRequest,
  without: readonly string[] = [],
): Promise<PruneResult> {
  const view = await repository.view();
  // A prune that does not rehydrate must not give up the copies that another has paid for.
  return await retrieving(view, terms, ["prune", rehydrate ? "rehydrate" : undefined], async (retrieval) => {
    const pruned = await prunePacks(context, view, {
      ...{ retrieval, grace, maxDead, from, rehydrate, nothingRunning },
      dryRun: dryRun ? { without } : undefined,
    });
    const { prices } = retrieval;
    const [deleted, copies, written] = [pruned.deleted, pruned.copies, pruned.written]
      .map((blobs) => sumBlobs(blobs, prices));
    return {
      ...{ ...pruned, deleted, copies, written, dryRun },
      waiting: groupWaiting(pruned.waiting, prices),
      outcome: retrieval.pending ? "offline" : "success",
      bytesFreed: deleted.bytes + copies.bytes + pruned.cleared.unfinishedBytes - written.bytes,
      monthlySaving: deleted.monthlyCost + copies.monthlyCost - written.monthlyCost,
      prices: repository.store.tiers && prices,
      retrieval: retrievalState(retrieval),
    };
  });
}

/** Deletes what no snapshot and no running archive needs. It may be killed at any moment. */
export function prune(
  context: JobContext,
  connection: Connection,
  given: PruneRequest,
): Promise<PruneResult> {
  const account = (result: PruneResult): RunAccount => ({
    outcome: result.outcome,
    summary: pruneJson(result),
  });
  const plan = { command: "prune", name: given.name, dryRun: given.dryRun, account } as const;
  return recorded(context, connection, plan, (context) => {
    const request = withCheckedFolder(given);
    return connection.withRepository(
      context,
      { retrieval: request, warmUp: pruneWarmUp(request) },
      (repository, terms) => pruneOpened(context, repository, terms, request),
    );
  });
}
