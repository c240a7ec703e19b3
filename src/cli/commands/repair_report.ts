import { EXIT_CODES } from "../../api/outcome.ts";
import type { RepairResult } from "../../api/repair.ts";
import { formatBytes, formatTally, plural, wrap } from "../../base/text.ts";
import type { Mend } from "../../maintain/repair/mend_blobs.ts";
import type { Report } from "../command.ts";
import { retrievalJson } from "../../api/retrieval.ts";
import { pendingLines } from "../../retrieval/price_text.ts";
import { fileLines, filesJson, type ListFlags } from "./check_report.ts";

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
  "removed": (count) => ["remove", "Removed", `${plural(count, "file")} that the repository no longer needs`],
};

function actionLines({ mends, replaced, dryRun }: RepairResult): string[] {
  const said = ([would, did, what]: [string, string, string]): string =>
    `${dryRun ? `Would ${would}` : did} ${what}.`;
  const { salvaged, cache, source, copy, bytes } = replaced;
  const origins = formatTally({
    "from damaged packs": salvaged,
    "from the cache": cache,
    "from the source": source,
    "from the copy": copy,
  });
  const chunks = `${plural(salvaged + cache + source + copy, "chunk")} (${
    formatBytes(bytes)
  }) again: ${origins}`;
  return [
    ...origins ? [said(["store", "Stored", chunks])] : [],
    ...Map.groupBy(mends, ({ action }) => action).entries().map(([action, { length }]) =>
      said(MENDS[action](length))
    ),
  ].flatMap((line) => wrap(line));
}

function advice(
  { accepted, mayYetFind, dryRun, hadSource, hasLostSnapshots: lostSnapshots, counts }: RepairResult,
): string[] {
  const lostFiles = counts.lost > 0;
  const isOpen = (lostFiles || lostSnapshots) && !accepted && !mayYetFind;
  return [
    mayYetFind && lostFiles &&
    "The missing data may be in a pack in the Archive tier. firn records no loss until it has read that pack.",
    isOpen && lostFiles &&
    `The lost data may still be in ${
      hadSource ? "another" : "some"
    } folder: pass it as --from DIR. If the repository has a copy, pass that as --from-repo.`,
    isOpen && lostSnapshots &&
    "A machine that has listed an unreadable snapshot may have it in its cache: repair from there.",
    isOpen && "If no copy is left, run this again with --accept-loss. Until then, prune deletes nothing.",
    accepted &&
    `${dryRun ? "Would record" : "Recorded"} this loss. From now on, check passes and prune can run.`,
    accepted && lostSnapshots &&
    "If `firn snapshots` still warns of a snapshot, remove it with `firn forget ID`.",
  ].flatMap((text) => text ? wrap(text) : []);
}

export function repairReport(result: RepairResult, { verbose }: ListFlags): Report {
  const { status, dryRun, counts, repairedFiles, lostFiles } = result;
  return {
    exitCode: EXIT_CODES[result.outcome],
    json: {
      status,
      dryRun,
      chunks: result.replaced,
      mends: result.mends,
      repaired: repairedFiles.count,
      ...counts,
      lossRecorded: result.accepted && !dryRun,
      repairedFiles: filesJson(repairedFiles),
      lostFiles: filesJson(lostFiles),
      problems: result.remaining,
      ...retrievalJson(result.retrieval),
    },
    lines: [
      ...actionLines(result),
      ...status === "unchanged" && counts.atRisk === 0
        ? wrap("Found nothing to repair. `firn check --read-data` finds damage within packs.")
        : [],
      ...repairedFiles.count > 0
        ? [`${dryRun ? "Would make" : "Made"} ${plural(repairedFiles.count, "file")} whole again.`]
        : [],
      ...verbose ? fileLines(repairedFiles, () => "mended") : [],
      ...lostFiles.count > 0
        ? [`Not repaired: ${plural(lostFiles.count, "file")}`, ...fileLines(lostFiles)]
        : [],
      ...advice(result),
      ...pendingLines(result.retrieval.pending),
    ],
  };
}
