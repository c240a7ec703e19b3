import { UPKEEP_MEMORY } from "../../api/job.ts";
import { EXIT_CODES } from "../../api/outcome.ts";
import { countPacks } from "../../api/prune.ts";
import {
  purge,
  type PurgeEvent,
  type PurgePlan,
  type PurgeRequest,
  type PurgeResult,
} from "../../api/purge.ts";
import { retrievalJson } from "../../api/retrieval.ts";
import { formatBytes, formatTable, plural, printable, printablePath, wrap } from "../../base/text.ts";
import { costJson, formatMoney, offerLines, pendingLines } from "../../retrieval/price_text.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, printReport, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { listLimit, moreLine } from "./check_report.ts";
import { WHY_WAITING } from "./prune_report.ts";

const OUT_OF_REACH = [
  "firn cannot reach these places, which may still have the data:",
  "  - the caches of other machines (file names only; delete the cache there)",
  "  - copies of this repository (purge each of them)",
  "  - the storage's own soft delete, versions and snapshots",
  "If the files are still in the source, delete or exclude them. Otherwise the",
  "next archive stores them again. If a secret was exposed, change it too.",
];

function sharingLines({ sharing }: PurgePlan): string[] {
  if (sharing.count === 0) return [];
  return [
    `${
      plural(sharing.count, "other file has", "other files have")
    } some of the same content, so that content stays:`,
    ...formatTable(sharing.first.map(({ name, path }) => [`  ${name}`, printablePath(path)]), "ll"),
    ...moreLine(sharing.count - sharing.first.length),
    "If that content is secret, purge these paths too.",
  ];
}

function leftLines({ left }: PurgePlan, heading: string): string[] {
  const rows = [...Map.groupBy(left, ({ reason }) => reason)]
    .map(([reason, groups]) => [`  ${plural(countPacks(groups), "pack")}`, WHY_WAITING[reason]]);
  return left.length > 0 ? [heading, ...formatTable(rows, "rl")] : [];
}

function packsText({ packs }: PurgePlan): string {
  const moved = packs.rewritten > 0
    ? `, and writes ${formatBytes(packs.bytesWritten)} of other data again`
    : "";
  return `${plural(packs.deleted, "pack")} (${formatBytes(packs.bytesDeleted)})${moved}`;
}

function planLines(plan: PurgePlan, { onlyMatches }: SettingsOf<"purge">): string[] {
  const { paths, snapshots, cloudOnlyFiles, packs, quote } = plan;
  const rows = paths.first.map(({ path, isDirectory, files, bytes }) => [
    `  ${formatBytes(bytes)}`,
    isDirectory ? `${printablePath(path)}/ (${plural(files, "file")})` : printablePath(path),
  ]);
  const names = [...new Set(snapshots.map(({ name }) => name))].join(", ");
  const early = formatMoney(packs.earlyDeletionCost, quote.prices);
  return [
    ...plan.isResumed ? ["This also finishes an earlier purge."] : [],
    ...paths.count > 0 ? [`This removes from ${plural(snapshots.length, "snapshot")} of ${names}:`] : [],
    ...formatTable(rows, "rl"),
    ...moreLine(paths.count - paths.first.length),
    ...cloudOnlyFiles > 0
      ? [`The repository has the only copy of ${plural(cloudOnlyFiles, "file")} among them.`]
      : [],
    ...sharingLines(plan),
    ...packs.deleted > 0 ? wrap(`It deletes ${packsText(plan)}.`) : [],
    ...packs.deleted > 0 && !onlyMatches
      ? wrap(
        "It also deletes the data of forgotten snapshots, because that may hold older versions. " +
          "To leave that data for prune, add --only-matches.",
      )
      : [],
    ...packs.earlyDeletionCost > 0 ? [`Deleting them before their minimum stay ends costs ${early}.`] : [],
    ...quote.plain ? [] : [
      "Reading the packs costs money too. If you still have the other files, --from DIR can avoid that.",
      ...offerLines(quote),
    ],
    ...leftLines(plan, "These packs may hold some of it, and cannot be deleted now:"),
  ];
}

function resultLines(result: PurgeResult): string[] {
  const { snapshots, packs, status } = result;
  if (status === "unchanged") return ["Nothing to purge. Nothing was changed."];
  if (result.dryRun) return ["This was a dry run. Nothing was changed."];
  return [
    `Rewrote ${plural(snapshots.length, "snapshot")}. Deleted ${plural(packs.deleted, "pack")} ` +
    `(${formatBytes(packs.bytesDeleted)}), and wrote ${formatBytes(packs.bytesWritten)}.`,
    ...status === "purged" ? ["No pack holds that content any more.", "", ...OUT_OF_REACH] : [],
    ...result.cloudOnlyFiles > 0
      ? wrap("Delete their pointers in the source too, or the next archive reports those files as lost.")
      : [],
    ...sharingLines(result),
    ...leftLines(result, "These packs may still hold some of it:"),
    ...pendingLines(result.retrieval?.pending),
  ];
}

function toJson(result: PurgeResult): object {
  const { status, dryRun, paths, sharing, packs, left, retrieval, quote } = result;
  return {
    ...{ status, dryRun, pathCount: paths.count },
    paths: paths.first.map(({ path, isDirectory, files, bytes }) => ({ path, isDirectory, files, bytes })),
    snapshots: result.snapshots.map(({ id, name, time, replaces }) => (
      { id, previousId: dryRun ? id : replaces?.at(-1), name, time }
    )),
    ...{ sharedCount: sharing.count, shared: sharing.first },
    ...{ packsDeleted: packs.deleted, packsCompacted: packs.rewritten, packsLeft: countPacks(left) },
    ...{ bytesDeleted: packs.bytesDeleted, bytesWritten: packs.bytesWritten },
    earlyDeletionCost: packs.earlyDeletionCost,
    ...retrieval ? retrievalJson(retrieval) : { cost: costJson(quote) },
  };
}

async function run(session: Session, flags: PurgeRequest): Promise<number> {
  const { output } = session;
  let plan: string[] = [];
  const onEvent = (event: PurgeEvent): void => {
    plan = planLines(event.plan, flags);
    // Whoever is asked must see the plan, even with --quiet or --json.
    const isSilent = flags.dryRun || (flags.isConfirmed && (output.flags.quiet || output.flags.json));
    if (!isSilent) output.prompt(`${plan.map(printable).join("\n")}\n`);
  };
  const request = { ...flags, listLimit: listLimit(output.flags) };
  const result = await runJob(session, flags, (...job) => purge(...job, request), {
    onEvent,
    baseMemory: UPKEEP_MEMORY,
  });
  if (result.isOverrun) {
    output.warn(
      "Some snapshots still hold these paths, because other runs got in the way. Purge again when they have ended.",
    );
  } else if (result.left.length > 0 && !result.dryRun) {
    const advice = result.left.some(({ reason }) => reason === "damaged")
      ? "Run `firn repair`. If files stay lost, purge them too, or forget their snapshots. Then purge again."
      : "Run it again later.";
    const packs = plural(countPacks(result.left), "pack");
    output.warn(`The purge is not finished: ${packs} may still hold some of the content. ${advice}`);
  } else if (result.status === "partial" && result.sharing.count > 0) {
    output.warn(
      `Some of the content stays in the repository, because ${
        plural(result.sharing.count, "other file needs", "other files need")
      } it.`,
    );
  }
  const lines = [...flags.dryRun ? plan : [], ...resultLines(result)];
  return printReport(session, { exitCode: EXIT_CODES[result.outcome], json: toJson(result), lines });
}

export const define: Define = (command, session) => {
  command
    .description(
      "Remove files or folders from every snapshot, and their content from the repository. The rest of the " +
        "history stays as it was. It shows what it will do, and asks. It cannot be undone.",
    )
    .argument("<pattern...>", "as for find: a name, the end of a path, or a glob; a leading / means the top");
  addFlags(command, "purge");
  setAction<SettingsOf<"purge">>(command, session, [
    "firn purge .env id_rsa --dry-run",
    "firn purge /videos/raw --name photos --only-matches",
    "# In the Archive tier, take the other data of its packs from the source",
    "firn purge secrets.txt --from /srv/data",
  ], (flags, patterns) => run(session, { ...flags, patterns, isConfirmed: command.opts().yes }));
};
