// What the snapshots hold, what that costs a month, and the price of a full restore.
import { startPhase } from "../base/context.ts";
import { gatherStats, type Stats } from "../browse/stats.ts";
import { filterSnapshots, selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import { archivedMetadataText } from "../retrieval/price_text.ts";
import { Retrieval } from "../retrieval/retrieval.ts";
import type { Values } from "../settings/setting.ts";
import type { REGION } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { snapshotFilter, type SnapshotRequest } from "./snapshots.ts";

export type StatsRequest = SnapshotRequest & Values<typeof REGION>;

export interface StatsResult extends Stats {
  /** How many were measured. */
  snapshots: number;
  /** False if the figures leave out something that is damaged or missing. */
  complete: boolean;
  /** Whether those are all, and whole. Only then is `unneeded` what no snapshot needs. */
  coversAll: boolean;
  /** Whether the store has tiers, and so prices. */
  tiered: boolean;
}

/** Measures all the snapshots that match, or the one that the request names. It reads no file content. */
export function stats(
  context: JobContext,
  connection: Connection,
  request: StatsRequest,
): Promise<StatsResult> {
  const warn = (message: string): void => context.emit({ kind: "warning", message });
  const { region } = request;
  return connection.withRepository(context, { retrieval: { region } }, async (repository) => {
    const list = await listSnapshots(repository);
    const filter = snapshotFilter(connection, request);
    const matching = filterSnapshots(list.snapshots, filter);
    // Selecting explains a name or a tag that matches nothing.
    const selects = request.snapshot !== undefined || (matching.length === 0 && list.snapshots.length > 0);
    const snapshots = selects ? [selectSnapshot(list, filter, request.snapshot)] : matching;
    const view = await repository.view();
    startPhase(context, "Measuring");
    const measured = await gatherStats(
      view,
      await Retrieval.open(view, { region }),
      snapshots,
      context.signal,
    );
    const complete = measured.gaps + list.unreadable.length === 0;
    if (!complete) {
      warn("These figures leave out what is damaged or missing. Run `firn check` to see what that is.");
    }
    const { archivedMetadata } = measured.store;
    if (archivedMetadata > 0) warn(archivedMetadataText(view.store, archivedMetadata));
    const coversAll = complete && snapshots.length === list.snapshots.length;
    return {
      ...measured,
      snapshots: snapshots.length,
      complete,
      coversAll,
      tiered: view.store.tiers !== undefined,
    };
  });
}
