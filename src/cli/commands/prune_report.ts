import { EXIT_CODES } from "../../api/outcome.ts";
import { earliestFirst, joinGroups, pruneJson, type PruneResult, type WaitGroup } from "../../api/prune.ts";
import { formatBytes, formatCount, formatDay, formatTable, plural, wrap } from "../../base/text.ts";
import type { WaitReason } from "../../maintain/prune/plan.ts";
import { formatMoney, pendingLines, pricesNote } from "../../retrieval/price_text.ts";
import type { Tariff } from "../../store/tariff.ts";
import type { Report } from "../command.ts";

export const WHY_WAITING: Record<WaitReason, string> = {
  "grace": "younger than --grace",
  "minimum-stay": "billed for the tier's minimum stay",
  "rehydrating": "being rehydrated",
  "offline": "partly unused, in the Archive tier: see --from, --rehydrate",
  "write-only-key": "partly unused: needs a full key, or --from",
  "retrieval": "partly unused, and could not be read yet",
  "in-use": "in use by another run",
  "no-room": "partly unused: the disk needs room for one more pack",
  "damaged": "damaged, and the only copy of some files: run `firn repair`",
  "unknown": "contents unknown: see `firn check`",
};
const MOST_DATES = 3;

function waitingLines(waiting: readonly WaitGroup[], prices: Tariff | undefined): string[] {
  if (waiting.length === 0) return [];
  const rows = [...Map.groupBy(waiting, ({ reason }) => reason).values()].flatMap((same) => {
    const days = earliestFirst(same);
    const groups = days.length > MOST_DATES
      ? [...days.slice(0, MOST_DATES - 1), joinGroups(days.slice(MOST_DATES - 1))]
      : days;
    return groups.map(({ reason, packs, bytes, until }) => [
      `  ${plural(packs, "pack")}`,
      formatBytes(bytes),
      until ? `${WHY_WAITING[reason]}, until ${formatDay(until)}` : WHY_WAITING[reason],
    ]);
  });
  const all = joinGroups(waiting);
  const cost = prices ? `, at ${formatMoney(all.monthlyCost, prices)} a month` : "";
  return [`Waiting: ${formatBytes(all.bytes)}${cost}`, ...formatTable(rows, "rrl")];
}

function pruneLines(result: PruneResult): string[] {
  const { deleted, compacted, written, waiting, copies, cleared, indexBlobsMerged, prices, dryRun } = result;
  const say = (past: string, plain: string, count: number, what: string): string[] =>
    count > 0 ? [`${dryRun ? `Would ${plain}` : past} ${what}.`] : [];
  const leftovers = cleared.pending + cleared.notices;
  const packs = plural(deleted.count, "pack") +
    (compacted > 0 ? ` (${formatCount(compacted)} compacted)` : "");
  const oldCopies = plural(copies.count, "old rehydrated copy", "old rehydrated copies");
  const bytes = result.bytesFreed;
  const saves = prices ? `, which saves ${formatMoney(result.monthlySaving, prices)} a month` : "";
  return [
    ...say("Deleted", "delete", deleted.count, `${packs}: ${formatBytes(deleted.bytes)}`),
    ...say(
      "Wrote",
      "write",
      written.count,
      `${formatBytes(written.bytes)} of needed data into new packs`,
    ),
    ...say("Deleted", "delete", copies.count, `${oldCopies}: ${formatBytes(copies.bytes)}`),
    ...say("Cleared", "clear", leftovers, `what ${plural(leftovers, "interrupted run")} left`),
    ...say("Merged", "merge", indexBlobsMerged, plural(indexBlobsMerged, "index blob")),
    bytes > 0
      ? `${dryRun ? "Would free" : "Freed"} ${formatBytes(bytes)}${saves}.`
      : `No space ${dryRun ? "would be" : "was"} freed.`,
    ...waitingLines(waiting, prices),
    ...prices && (bytes > 0 || waiting.length > 0) ? wrap(pricesNote(prices)) : [],
    ...pendingLines(result.retrieval.pending),
  ];
}

export function pruneReport(result: PruneResult): Report {
  return { exitCode: EXIT_CODES[result.outcome], json: pruneJson(result), lines: pruneLines(result) };
}
