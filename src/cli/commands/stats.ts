import { EXIT } from "../../api/outcome.ts";
import { formatBytes, formatCount, formatTable, plural, wrap } from "../../base/text.ts";
import { gatherStats, type Stats } from "../../browse/stats.ts";
import type { Usage } from "../../browse/store_usage.ts";
import { shortId } from "../../format/ids.ts";
import type { Repository } from "../../repository/repository.ts";
import { filterSnapshots, selectSnapshot } from "../../repository/select_snapshot.ts";
import { listSnapshots } from "../../repository/snapshots.ts";
import {
  archivedMetadataText,
  costJson,
  formatMoney,
  pricesJson,
  pricesNote,
  priceTable,
} from "../../retrieval/price_text.ts";
import { Retrieval } from "../../retrieval/retrieval.ts";
import { TIERS } from "../../store/tariff.ts";
import { filterOf } from "../access/snapshot_choice.ts";
import { withRepository } from "../access/with_repository.ts";
import { type Define, setAction } from "../define.ts";
import { addFlags } from "../flags.ts";
import type { RepositoryFlags, SelectionFlags } from "../options.ts";
import type { RetrievalFlags } from "../retrieval/flags.ts";
import type { Session } from "../session.ts";

type StatsFlags = RepositoryFlags & SelectionFlags & Pick<RetrievalFlags, "region">;

function savings(
  { logicalBytes, uniqueBytes, compressedBytes }: Stats,
): { byDeduplication: number; byCompression: number } {
  return {
    byDeduplication: Math.max(0, logicalBytes - uniqueBytes),
    byCompression: Math.max(0, uniqueBytes - compressedBytes),
  };
}

function toJson(stats: Stats, snapshots: number, complete: boolean): object {
  const { logicalBytes, uniqueBytes, compressedBytes, store, latest, restore } = stats;
  return {
    status: complete ? "ok" : "incomplete",
    snapshots,
    logicalBytes,
    uniqueBytes,
    compressedBytes,
    saved: savings(stats),
    storedBytes: store.total.bytes,
    metadataBytes: store.metadata.bytes,
    tiers: store.tiers,
    rehydrated: store.rehydrated,
    rehydrating: store.rehydrating,
    monthlyCost: store.total.monthlyCost + store.rehydrated.monthlyCost,
    ...pricesJson(restore.prices),
    restore: { snapshots: latest.map(({ id }) => id), bytes: restore.bytes, cost: costJson(restore) },
  };
}

function sizeLines(stats: Stats, snapshots: number): string[] {
  const { logicalBytes, uniqueBytes, compressedBytes, store: { total, metadata } } = stats;
  const { byDeduplication, byCompression } = savings(stats);
  const saved = (bytes: number, of: number): string =>
    `saves ${formatBytes(bytes)} (${Math.floor(100 * bytes / (of || 1))}%)`;
  return formatTable([
    [`Files in ${plural(snapshots, "snapshot")}`, formatBytes(logicalBytes)],
    ["After deduplication", formatBytes(uniqueBytes), saved(byDeduplication, logicalBytes)],
    ["After compression", formatBytes(compressedBytes), saved(byCompression, uniqueBytes)],
    ["Whole repository", formatBytes(total.bytes), `with ${formatBytes(metadata.bytes)} of metadata`],
  ], "lrl");
}

function costLines({ store: { tiers, total, rehydrated, rehydrating }, latest, restore }: Stats): string[] {
  const row = (label: string, usage?: Usage): string[][] =>
    usage?.blobs
      ? [[label, formatCount(usage.blobs), formatBytes(usage.bytes), formatMoney(usage.monthlyCost)]]
      : [];
  const what = latest.length === 1
    ? `snapshot ${shortId(latest[0].id)}`
    : `the latest of ${latest.length} backups`;
  return [
    "",
    ...formatTable([
      ["Tier", "Blobs", "Size", "A month"],
      ...TIERS.flatMap((tier) => row(tier, tiers[tier])),
      ...row("Total", total),
      ...row("Rehydrated copies", rehydrated),
    ], "lrrr"),
    ...rehydrated.blobs > 0 ? ["`firn prune` deletes rehydrated copies once they are 14 days old."] : [],
    ...rehydrating.blobs > 0 ? [`Rehydration of ${plural(rehydrating.blobs, "pack")} is pending.`] : [],
    "",
    ...latest.length > 0
      ? [`A full restore of ${what} downloads ${formatBytes(restore.bytes)}:`, ...priceTable(restore), ""]
      : [],
    ...wrap(pricesNote(restore.prices)),
  ];
}

async function report(
  { output, signal }: Session,
  repository: Repository,
  flags: StatsFlags,
): Promise<number> {
  const list = await listSnapshots(repository);
  const filter = filterOf(flags);
  const matching = filterSnapshots(list.snapshots, filter);
  // Selecting explains a name or a tag that matches nothing.
  const selects = flags.snapshot !== undefined || (matching.length === 0 && list.snapshots.length > 0);
  const snapshots = selects ? [selectSnapshot(list, filter, flags.snapshot)] : matching;
  await repository.index.refresh();
  const retrieval = await Retrieval.open(repository, { region: flags.region });
  const stats = await output.withProgress(
    () => ({ phase: "Measuring" }),
    () => gatherStats(repository, retrieval, snapshots, signal),
  );
  const { store } = repository;
  const complete = stats.gaps + list.unreadable.length === 0;
  if (!complete) {
    output.warn("These figures leave out what is damaged or missing. `firn check` tells what that is.");
  }
  if (stats.store.archivedMetadata > 0) {
    output.warn(archivedMetadataText(store.location, stats.store.archivedMetadata));
  }
  output.summary(toJson(stats, snapshots.length, complete), [
    ...sizeLines(stats, snapshots.length),
    ...store.hasTiers ? costLines(stats) : [],
  ]);
  return complete ? EXIT.ok : EXIT.partial;
}

export const define: Define = (command, session) => {
  command.description(
    "Show what the snapshots hold, what deduplication and compression save, what the repository costs a " +
      "month, and the price of a full restore. It reads no file content.",
  );
  addFlags(command, "stats");
  setAction<StatsFlags>(command, session, [
    "firn stats --repo azure://acme/backups --region northeurope",
    "firn stats --name photos --json",
  ], (flags) => withRepository(session, flags, (repository) => report(session, repository, flags)));
};
