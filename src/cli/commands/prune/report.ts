import { totalSize } from "../../../base/buffers.ts";
import { formatBytes, formatCount, formatDay, formatTable, plural, wrap } from "../../../base/text.ts";
import type { Waiting, WaitReason } from "../../../maintain/prune/plan.ts";
import type { PruneResult } from "../../../maintain/prune/prune.ts";
import { monthlyCost, type Prices } from "../../../retrieval/prices.ts";
import { formatMoney, pricesJson, pricesNote } from "../../../retrieval/price_text.ts";

const WHY: Record<WaitReason, string> = {
  "grace": "younger than --grace",
  "minimum-stay": "billed for the tier's minimum stay",
  "rehydrating": "being rehydrated",
  "offline": "partly dead and offline: see --from, --rehydrate",
  "write-only-key": "partly dead: needs a full key, or --from",
  "retrieval": "partly dead, and could not be read yet",
  "in-use": "in use by another run",
  "no-room": "partly dead: free the size of one pack on the disk",
  "unknown": "contents unknown: see `firn check`",
};
const MOST_DATES = 3;

interface WaitGroup {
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

function byDay(waiting: readonly Waiting[]): Waiting[][] {
  const inOrder = waiting.toSorted((a, b) => (a.until ?? 0) - (b.until ?? 0));
  return [...Map.groupBy(inOrder, ({ reason, until }) => `${reason} ${until && formatDay(until)}`).values()];
}

function toGroup(waiting: readonly Waiting[], prices: Prices | undefined): WaitGroup {
  const { reason, until } = waiting.at(-1)!;
  const cost = sum(waiting, ({ pack, bytes }) => prices ? monthlyCost(prices, pack.blob.tier, bytes) : 0);
  return {
    reason,
    packs: waiting.length,
    bytes: sum(waiting, ({ bytes }) => bytes),
    until,
    monthlyCost: cost,
  };
}

function freed({ deleted, copies, written, cleared }: PruneResult): number {
  return totalSize(deleted) + totalSize(copies) + cleared.unfinishedBytes - totalSize(written);
}

function saving({ deleted, copies, written }: PruneResult, prices: Prices): number {
  const cost = (blobs: PruneResult["deleted"]): number =>
    sum(blobs, ({ tier, size }) => monthlyCost(prices, tier, size));
  return cost(deleted) + cost(copies) - cost(written);
}

/** `prices` is absent for a store without tiers. */
export function pruneJson(result: PruneResult, prices: Prices | undefined): object {
  const { deleted, compacted, written, waiting, copies, cleared, indexBlobsMerged } = result;
  const changes = deleted.length + written.length + copies.length + indexBlobsMerged +
    sum(Object.values(cleared), Number);
  return {
    status: changes > 0 ? "pruned" : "unchanged",
    packsDeleted: deleted.length,
    packsCompacted: compacted,
    bytesDeleted: totalSize(deleted),
    bytesWritten: totalSize(written),
    bytesFreed: freed(result),
    packsWaiting: waiting.length,
    bytesWaiting: sum(waiting, ({ bytes }) => bytes),
    waiting: byDay(waiting).map((day) => toGroup(day, prices))
      .map((group) => ({ ...group, until: group.until && new Date(group.until).toISOString() })),
    copiesDeleted: copies.length,
    pendingCleared: cleared.pending,
    noticesCleared: cleared.notices,
    indexBlobsMerged,
    monthlySaving: prices ? saving(result, prices) : 0,
    ...prices && pricesJson(prices),
  };
}

function waitingLines(waiting: readonly Waiting[], prices: Prices | undefined): string[] {
  if (waiting.length === 0) return [];
  const rows = [...Map.groupBy(waiting, ({ reason }) => reason).values()].flatMap((same) => {
    const days = byDay(same);
    const groups = days.length > MOST_DATES
      ? [...days.slice(0, MOST_DATES - 1), days.slice(MOST_DATES - 1).flat()]
      : days;
    return groups.map((group) => toGroup(group, prices)).map(({ reason, packs, bytes, until }) => [
      `  ${plural(packs, "pack")}`,
      formatBytes(bytes),
      until ? `${WHY[reason]}, until ${formatDay(until)}` : WHY[reason],
    ]);
  });
  const all = toGroup(waiting, prices);
  const cost = prices ? `, at ${formatMoney(all.monthlyCost)} a month` : "";
  return [`Waiting: ${formatBytes(all.bytes)}${cost}`, ...formatTable(rows, "rrl")];
}

export function pruneLines(result: PruneResult, prices: Prices | undefined, dryRun: boolean): string[] {
  const { deleted, compacted, written, waiting, copies, cleared, indexBlobsMerged } = result;
  const say = (past: string, plain: string, count: number, what: string): string[] =>
    count > 0 ? [`${dryRun ? `Would ${plain}` : past} ${what}.`] : [];
  const leftovers = cleared.pending + cleared.notices;
  const packs = plural(deleted.length, "pack") +
    (compacted > 0 ? ` (${formatCount(compacted)} compacted)` : "");
  const oldCopies = plural(copies.length, "old rehydrated copy", "old rehydrated copies");
  const bytes = freed(result);
  const saves = prices ? `, which saves ${formatMoney(saving(result, prices))} a month` : "";
  return [
    ...say("Deleted", "delete", deleted.length, `${packs}: ${formatBytes(totalSize(deleted))}`),
    ...say(
      "Wrote",
      "write",
      written.length,
      `${formatBytes(totalSize(written))} of live data into new packs`,
    ),
    ...say("Deleted", "delete", copies.length, `${oldCopies}: ${formatBytes(totalSize(copies))}`),
    ...say("Cleared", "clear", leftovers, `what ${plural(leftovers, "interrupted run")} left`),
    ...say("Merged", "merge", indexBlobsMerged, plural(indexBlobsMerged, "index blob")),
    bytes > 0
      ? `${dryRun ? "Would free" : "Freed"} ${formatBytes(bytes)}${saves}.`
      : `No space ${dryRun ? "would be" : "was"} freed.`,
    ...waitingLines(waiting, prices),
    ...prices && (bytes > 0 || waiting.length > 0) ? wrap(pricesNote(prices)) : [],
  ];
}
