// Deletes what no snapshot needs, and says what that freed and what has to wait.
import { totalSize } from "../base/buffers.ts";
import { formatDay } from "../base/text.ts";
import { existingFolder } from "../files/real_path.ts";
import type { Waiting, WaitReason } from "../maintain/prune/plan.ts";
import { type Pruned, prunePacks } from "../maintain/prune/prune.ts";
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

export interface PruneResult extends Pruned {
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

function sum<Item>(items: readonly Item[], of: (item: Item) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

/** Groups the packs by their reason and by the day on which they may go, the earliest first. */
export function waitingByDay(waiting: readonly Waiting[]): Waiting[][] {
  const inOrder = waiting.toSorted((a, b) => (a.until ?? 0) - (b.until ?? 0));
  return [...Map.groupBy(inOrder, ({ reason, until }) => `${reason} ${until && formatDay(until)}`).values()];
}

export function waitGroup(waiting: readonly Waiting[], prices: Tariff | undefined): WaitGroup {
  const { reason, until } = waiting.at(-1)!;
  return {
    reason,
    packs: waiting.length,
    bytes: sum(waiting, ({ bytes }) => bytes),
    until,
    monthlyCost: sum(waiting, ({ pack, bytes }) => prices ? monthlyCost(prices, pack.blob, bytes) : 0),
  };
}

export function pruneJson(result: PruneResult): object {
  const { deleted, compacted, written, waiting, copies, cleared, indexBlobsMerged, prices } = result;
  const changes = deleted.length + written.length + copies.length + indexBlobsMerged +
    sum(Object.values(cleared), Number);
  return {
    status: result.outcome === "offline" ? "offline" : changes > 0 ? "pruned" : "unchanged",
    packsDeleted: deleted.length,
    packsCompacted: compacted,
    bytesDeleted: totalSize(deleted),
    bytesWritten: totalSize(written),
    bytesFreed: result.bytesFreed,
    packsWaiting: waiting.length,
    bytesWaiting: sum(waiting, ({ bytes }) => bytes),
    waiting: waitingByDay(waiting).map((day) => waitGroup(day, prices))
      .map((group) => ({ ...group, until: group.until && new Date(group.until).toISOString() })),
    copiesDeleted: copies.length,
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
    const { deleted, copies, written, cleared } = pruned;
    const cost = (blobs: Pruned["written"]): number =>
      sum(blobs, (blob) => monthlyCost(retrieval.prices, blob, blob.size));
    return {
      ...pruned,
      outcome: retrieval.pending ? "offline" : "success",
      dryRun,
      bytesFreed: totalSize(deleted) + totalSize(copies) + cleared.unfinishedBytes - totalSize(written),
      monthlySaving: cost(deleted) + cost(copies) - cost(written),
      prices: repository.store.tiers && retrieval.prices,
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
