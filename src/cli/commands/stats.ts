import { EXIT } from "../../api/outcome.ts";
import { stats, type StatsResult } from "../../api/stats.ts";
import { formatBytes, formatCount, formatTable, plural, wrap } from "../../base/text.ts";
import { DAY } from "../../base/time.ts";
import type { Stats, Usage } from "../../browse/stats.ts";
import { shortId } from "../../format/ids.ts";
import { COPY_LIFETIME } from "../../retrieval/claims.ts";
import { costJson, formatMoney, pricesJson, pricesNote, priceTable } from "../../retrieval/price_text.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { TIERS } from "../../store/tariff.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";

function savings(
  { logicalBytes, uniqueBytes, missingBytes, compressedBytes }: Stats,
): { byDeduplication: number; byCompression: number } {
  return {
    byDeduplication: Math.max(0, logicalBytes - uniqueBytes),
    byCompression: Math.max(0, uniqueBytes - missingBytes - compressedBytes),
  };
}

function toJson(stats: StatsResult): object {
  const { logicalBytes, uniqueBytes, compressedBytes, store, latest, restore, snapshots, complete } = stats;
  return {
    status: complete ? "ok" : "incomplete",
    snapshots,
    logicalBytes,
    uniqueBytes,
    compressedBytes,
    saved: savings(stats),
    storedBytes: store.total.bytes,
    metadataBytes: store.metadata.bytes,
    unneeded: stats.coversAll ? stats.unneeded : undefined,
    backups: stats.backups,
    tiers: store.tiers,
    rehydrated: store.rehydrated,
    rehydrating: store.rehydrating,
    monthlyCost: store.total.monthlyCost + store.rehydrated.monthlyCost,
    ...pricesJson(restore.prices),
    restore: { snapshots: latest.map(({ id }) => id), bytes: restore.bytes, cost: costJson(restore) },
  };
}

function sizeLines(stats: StatsResult): string[] {
  const { logicalBytes, uniqueBytes, missingBytes, compressedBytes, snapshots } = stats;
  const { total, metadata } = stats.store;
  const { byDeduplication, byCompression } = savings(stats);
  const saved = (bytes: number, of: number): string =>
    `saves ${formatBytes(bytes)} (${Math.floor(100 * bytes / (of || 1))}%)`;
  return formatTable([
    [`Files in ${plural(snapshots, "snapshot")}`, formatBytes(logicalBytes)],
    ["After deduplication", formatBytes(uniqueBytes), saved(byDeduplication, logicalBytes)],
    ...missingBytes > 0 ? [["Missing from the repository", formatBytes(missingBytes)]] : [],
    ["After compression", formatBytes(compressedBytes), saved(byCompression, uniqueBytes - missingBytes)],
    ["Whole repository", formatBytes(total.bytes), `with ${formatBytes(metadata.bytes)} of metadata`],
  ], "lrl");
}

/** Explains why the repository is larger than what its snapshots need. */
function unneededLines({ coversAll, unneeded: { wholePackBytes, insidePackBytes } }: StatsResult): string[] {
  if (!coversAll) return [];
  const sentences = [
    wholePackBytes > 0 &&
    `${
      formatBytes(wholePackBytes)
    } is in packs that no snapshot needs. \`firn prune\` deletes them once they are old enough.`,
    insidePackBytes > 0 &&
    `${
        formatBytes(insidePackBytes)
      } is unused: no snapshot needs it, but it shares packs with data that is needed. ` +
      "`firn prune` rewrites a pack once more of it is unused than --max-dead allows.",
  ].filter((sentence) => sentence !== false);
  return sentences.length > 0 ? ["", ...sentences.flatMap((sentence) => wrap(sentence))] : [];
}

function backupLines({ backups, tiered, restore }: StatsResult): string[] {
  if (backups.length === 0) return [];
  const rows = backups.map(({ name, host, snapshots, files, bytes, storedBytes, ownBytes, monthlyCost }) => [
    backups.some((other) => other.name === name && other.host !== host) ? `${name} on ${host}` : name,
    ...[
      formatCount(snapshots),
      formatCount(files),
      formatBytes(bytes),
      formatBytes(storedBytes),
      formatBytes(ownBytes),
    ],
    tiered ? formatMoney(monthlyCost, restore.prices) : "",
  ]);
  const heading = ["Backup", "Snapshots", "Files", "Latest", "Stored", "Not shared", tiered ? "A month" : ""];
  return ["", ...formatTable([heading, ...rows], "lrrrrrr")];
}

function costLines({ store: { tiers, total, rehydrated, rehydrating }, latest, restore }: Stats): string[] {
  const row = (label: string, usage?: Usage): string[][] =>
    usage?.blobs
      ? [[
        label,
        formatCount(usage.blobs),
        formatBytes(usage.bytes),
        formatMoney(usage.monthlyCost, restore.prices),
      ]]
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
    ...rehydrated.blobs > 0
      ? [`\`firn prune\` deletes rehydrated copies once they are ${COPY_LIFETIME / DAY} days old.`]
      : [],
    ...rehydrating.blobs > 0 ? [`Rehydration of ${plural(rehydrating.blobs, "pack")} is pending.`] : [],
    "",
    ...latest.length > 0
      ? [`A full restore of ${what} downloads ${formatBytes(restore.bytes)}:`, ...priceTable(restore), ""]
      : [],
    ...wrap(pricesNote(restore.prices)),
  ];
}

async function printStats(session: Session, flags: SettingsOf<"stats">): Promise<number> {
  const result = await runJob(session, flags, (...job) => stats(...job, flags));
  session.output.summary(toJson(result), [
    ...sizeLines(result),
    ...unneededLines(result),
    ...backupLines(result),
    ...result.tiered ? costLines(result) : [],
  ]);
  return result.complete ? EXIT.ok : EXIT.partial;
}

export const define: Define = (command, session) => {
  command.description(
    "Show what the snapshots hold, what deduplication and compression save, what the repository costs a " +
      "month, and the price of a full restore. It reads no file content.",
  );
  addFlags(command, "stats");
  setAction<SettingsOf<"stats">>(command, session, [
    "firn stats --repo azure://acme/backups --region northeurope",
    "firn stats --name photos --json",
  ], (flags) => printStats(session, flags));
};
