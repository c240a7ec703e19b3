import { formatBytes, formatTally, plural, wrap } from "../../../base/text.ts";
import type { Problem } from "../../../maintain/check/problems.ts";
import type { RepairResult } from "../../../maintain/repair/repair.ts";
import type { Mend } from "../../../maintain/repair/repair_options.ts";
import type { Pending } from "../../../retrieval/options.ts";
import { EXIT } from "../../../api/outcome.ts";
import type { Report } from "../../report.ts";
import type { Output } from "../../terminal/output.ts";
import { FileList, harmWord, warnOfProblems } from "../check/damage.ts";

/** As a dry run says it, and as a real one does. */
const MENDS: Record<Mend["action"], (count: number) => [string, string, string]> = {
  "table-written": (count) => ["write", "Wrote", `${plural(count, "toc/ blob")} again`],
  "index-written": () => ["add", "Added", "the missing tables to index/"],
  "snapshot-put-back": (count) => ["put back", "Put back", plural(count, "snapshot")],
  "spare-written": (count) => ["write", "Wrote", plural(count, "spare copy", "spare copies")],
  "copy-written": (count) => ["write", "Wrote", `${plural(count, "copy", "copies")} of the keys and config`],
  "snapshot-copied": (
    count,
  ) => ["store", "Stored", `${plural(count, "unreadable snapshot")} again, under a new id`],
  "mark-lifted": (count) => ["lift", "Lifted", `the mark of ${plural(count, "pack")}, read without a fault`],
  "removed": (count) => ["remove", "Removed", `${plural(count, "blob")} of no more use`],
};

interface RepairOutcome {
  dryRun: boolean;
  hasSource: boolean;
  /** Set if offline packs are still awaited. */
  pending?: Pending;
}

function actionLines({ mends, replaced }: RepairResult, dryRun: boolean): string[] {
  const said = ([would, did, what]: [string, string, string]): string =>
    `${dryRun ? `Would ${would}` : did} ${what}.`;
  const { salvaged, cache, source, bytes } = replaced;
  const origins = formatTally({
    "from damaged packs": salvaged,
    "from the cache": cache,
    "from the source": source,
  });
  const chunks = `${plural(salvaged + cache + source, "chunk")} (${formatBytes(bytes)}) again: ${origins}`;
  return [
    ...origins ? [said(["store", "Stored", chunks])] : [],
    ...Map.groupBy(mends, ({ action }) => action).entries().map(([action, { length }]) =>
      said(MENDS[action](length))
    ),
  ].flatMap((line) => wrap(line));
}

function isLostSnapshot({ kind }: Problem): boolean {
  return kind === "damaged-snapshot" || kind === "no-snapshots";
}

function advice(
  { accepted, remaining, mayYetFind }: RepairResult,
  lostFiles: boolean,
  { dryRun, hasSource }: RepairOutcome,
): string[] {
  const lostSnapshots = remaining.some(isLostSnapshot);
  const isOpen = (lostFiles || lostSnapshots) && !accepted && !mayYetFind;
  return [
    mayYetFind && lostFiles &&
    "What seems lost may be in an offline pack that has lost its table of contents, so nothing is given up until that has been read.",
    isOpen && lostFiles &&
    `What is lost may still be in ${hasSource ? "another" : "some"} folder: pass it as --from DIR.`,
    isOpen && lostSnapshots &&
    "A machine that has listed an unreadable snapshot may have it in its cache: repair from there.",
    isOpen && "If no copy is left, give it up with --accept-loss. Until then, prune deletes nothing.",
    accepted &&
    `${dryRun ? "Would record" : "Recorded"} this loss. It no longer fails a check, nor holds up prune.`,
    accepted && lostSnapshots &&
    "If `firn snapshots` still warns of a snapshot, remove it with `firn forget ID`.",
  ].flatMap((text) => text ? wrap(text) : []);
}

/** Prints the warnings, and gives the rest unprinted. */
export function reportRepair(
  output: Output,
  result: RepairResult,
  outcome: RepairOutcome,
): Report {
  const { mends, replaced, remaining, accepted } = result;
  const { dryRun, pending } = outcome;
  warnOfProblems(output, remaining);
  const [mended, left] = [new FileList(output), new FileList(output)];
  const counts = { lost: 0, "at-risk": 0, accepted: 0 };
  for (const file of result.affected) {
    (file.repairable ? mended : left).add(file);
    if (!file.repairable) counts[file.harm]++;
  }
  const lost = counts.lost > 0 || remaining.some(isLostSnapshot);
  const stuck = !remaining.every(isLostSnapshot);
  const actions = actionLines(result, dryRun);
  // A download that was refused for its price leaves packs unread, so "nothing to repair" would be a guess.
  const unread = pending && pending.quote.states.online.count + pending.quote.states.rehydrated.count > 0;
  const waits = pending !== undefined &&
    (pending.readyAt !== undefined || unread || lost || counts["at-risk"] > 0);
  const isPartial = stuck || (lost && !accepted && !result.mayYetFind) ||
    (counts["at-risk"] > 0 && !waits && !dryRun);
  const exitCode = isPartial ? EXIT.partial : waits ? EXIT.offline : EXIT.ok;
  const done = actions.length > 0 || accepted ? "repaired" : "unchanged";
  const status = isPartial ? "partial" : waits ? "offline" : done;
  return {
    exitCode,
    json: {
      status,
      dryRun,
      chunks: replaced,
      mends,
      repaired: mended.count,
      lost: counts.lost,
      atRisk: counts["at-risk"],
      accepted: counts.accepted,
      lossRecorded: accepted && !dryRun,
      repairedFiles: mended.json(false),
      lostFiles: left.json(false),
      problems: remaining,
    },
    lines: [
      ...actions,
      ...actions.length === 0 && status === "unchanged" && counts["at-risk"] === 0
        ? wrap("Found nothing to repair. `firn check --read-data` finds damage within packs.")
        : [],
      ...mended.count > 0
        ? [`${dryRun ? "Would make" : "Made"} ${plural(mended.count, "file")} whole again.`]
        : [],
      ...output.flags.verbose ? mended.lines(() => "mended") : [],
      ...left.count > 0 ? [`Not repaired: ${plural(left.count, "file")}`, ...left.lines(harmWord)] : [],
      ...advice(result, counts.lost > 0, outcome),
    ],
  };
}
