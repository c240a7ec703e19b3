// The report of `check`. `repair` lists damaged files in the same way.
import {
  type BlobList,
  checkedSentence,
  type CheckResult,
  type FolderComparison,
  type SkippedComparison,
} from "../../api/check.ts";
import type { FileList } from "../../api/damage.ts";
import { EXIT_CODES } from "../../api/outcome.ts";
import {
  formatBytes,
  formatCount,
  formatTable,
  formatTally,
  formatTime,
  plural,
  printablePath,
  wrap,
} from "../../base/text.ts";
import { isoTime } from "../../base/time.ts";
import { shortId } from "../../format/ids.ts";
import type { Verified } from "../../maintain/check/check_record.ts";
import type { AffectedFile, Damage } from "../../maintain/check/damage.ts";
import { LOCAL_STATES, type LocalDifference } from "../../maintain/check/source_folder.ts";
import type { Report } from "../command.ts";
import { retrievalJson } from "../../api/retrieval.ts";
import { pendingLines } from "../../retrieval/price_text.ts";

export interface ListFlags {
  verbose?: boolean;
  json?: boolean;
}

const SNAPSHOTS_NAMED = { text: 3, json: 20 };

const DAMAGE_WORDS: Record<Damage, string> = { lost: "lost", "at-risk": "at risk", accepted: "given up" };

const STATE_WORDS: Record<LocalDifference["state"], string> = {
  same: "the same",
  modified: "modified",
  silentlyChanged: "silently changed",
  metadataOnly: "metadata only",
  missing: "missing here",
  cloudOnly: "only in the repository",
  onlyLocal: "only here",
  unreadable: "unreadable",
  notCompared: "not compared",
};

/** Returns how many items of a long list are shown. The counts are always whole. */
export function listLimit({ verbose, json }: ListFlags): number {
  return verbose ? Infinity : json ? 10_000 : 50;
}

export function moreLine(count: number): string[] {
  return count > 0 ? [`  and ${formatCount(count)} more; -v lists them all`] : [];
}

/** `repairable` is left out where no source was searched. */
export function filesJson({ first }: FileList, searched = false): object[] {
  return first.map(({ path, kind, damage, repairable, snapshots }) => ({
    path,
    kind,
    state: damage,
    repairable: searched ? repairable : undefined,
    snapshotCount: snapshots.length,
    snapshots: snapshots.slice(-SNAPSHOTS_NAMED.json).map(({ id }) => id),
  }));
}

export function fileLines(
  { first, count }: FileList,
  label = ({ damage }: AffectedFile): string => DAMAGE_WORDS[damage],
): string[] {
  const rows = first.map((file) => {
    const named = file.snapshots.slice(-SNAPSHOTS_NAMED.text).map(({ id }) => shortId(id)).join(", ");
    const earlier = file.snapshots.length - SNAPSHOTS_NAMED.text;
    const what = file.kind === "directory" ? "/ (its list of files, and so all in it)" : "";
    const where = earlier > 0 ? `${named} and ${formatCount(earlier)} more` : named;
    return [`  ${label(file)}`, `${printablePath(file.path)}${what}  in ${where}`];
  });
  return [...formatTable(rows, "ll"), ...moreLine(count - rows.length)];
}

function amount(count: number, bytes: number, noun: string): string {
  return `${plural(count, noun)} (${formatBytes(bytes)})`;
}

function verifiedLines({ bytes, totalBytes, oldest, newest }: Verified): string[] {
  if (oldest === undefined) return [];
  const [from, to] = [oldest, newest].map((time) => formatTime(isoTime(time)!));
  const share = `${Math.floor(100 * (bytes / totalBytes))}% of ${formatBytes(totalBytes)}`;
  return [`  Verified      ${share}, ${from === to ? `on ${from}` : `between ${from} and ${to}`}`];
}

function coverageLines(result: CheckResult, { verbose }: ListFlags): string[] {
  const { counts, read, unreferenced, foreign } = result;
  const named = ({ blobs }: BlobList): string[] =>
    verbose ? blobs.map((name) => `    ${printablePath(name)}`) : [];
  const fate = result.isUncertain
    ? "but an unreadable snapshot or folder may need them"
    : "which `firn prune` deletes once old enough";
  const notChecked = read?.notChecked;
  const content = read
    ? `${amount(read.packs, read.bytes, "pack")} read`
    : "not read; --read-data verifies it";
  return [
    checkedSentence(counts),
    `  File content  ${content}`,
    ...verifiedLines(result.verified),
    ...notChecked?.packs ? [`  Not checked   ${amount(notChecked.packs, notChecked.bytes, "pack")}`] : [],
    `  Unused        ${
      unreferenced.count > 0
        ? `${amount(unreferenced.count, unreferenced.bytes, "repository file")}, ${fate}`
        : "none"
    }`,
    ...named(unreferenced),
    ...counts.lackingSpares > 0
      ? [`  No spare yet  ${plural(counts.lackingSpares, "metadata file")}; \`firn repair\` writes them`]
      : [],
    ...foreign.count > 0
      ? [`  Not firn's    ${amount(foreign.count, foreign.bytes, "file")}, which firn leaves alone`]
      : [],
    ...named(foreign),
  ];
}

function damageLines(
  { counts, damagedFiles, acceptedFiles, damagedSnapshots }: CheckResult,
  flags: ListFlags,
): string[] {
  const label = ({ damage, repairable }: AffectedFile): string =>
    `${DAMAGE_WORDS[damage]}${counts.repairable !== undefined && repairable ? ", repairable" : ""}`;
  const snapshots = damagedSnapshots.slice(0, listLimit(flags)).map((
    { snapshot: { id, name, time }, counts },
  ) => [
    `  ${shortId(id)}`,
    formatTime(time),
    name,
    formatTally({ [DAMAGE_WORDS.lost]: counts.lost, [DAMAGE_WORDS["at-risk"]]: counts["at-risk"] }),
  ]);
  return [
    ...acceptedFiles.count > 0
      ? [
        `Known to be lost already: ${plural(acceptedFiles.count, "file")}`,
        ...fileLines(acceptedFiles, label),
      ]
      : [],
    ...damagedFiles.count > 0
      ? [
        `Damage affects ${plural(damagedFiles.count, "file")}:`,
        ...fileLines(damagedFiles, label),
        `In ${plural(damagedSnapshots.length, "snapshot")}:`,
        ...formatTable(snapshots, "llll"),
        ...moreLine(damagedSnapshots.length - snapshots.length),
      ]
      : [],
    ...counts.atRisk > 0
      ? ["The files at risk can still be read, but only from a damaged pack or a spare copy."]
      : [],
  ];
}

function advice(
  { problems, counts, damagedFiles: { count }, isDamaged, isHealable, hasKnownLoss }: CheckResult,
): string {
  if (isHealable) {
    return "No file is lost. Run `firn repair`. It does not need the original files.";
  }
  if (count > 0 && counts.repairable !== undefined) {
    return `The source can repair ${formatCount(counts.repairable)} of the ${formatCount(count)}: ` +
      "run `firn repair --from` with it.";
  }
  if (count > 0) {
    return "Run `firn repair` to save what can still be read. If you still have the files, add --from DIR. " +
      "If you have a copy of the repository, add --from-repo.";
  }
  if (isDamaged) return "Damage found: see the warnings. Run `firn repair`.";
  const scope = counts.packsNotChecked > 0 ? " in what was checked" : "";
  if (hasKnownLoss) return `No new damage found${scope}.`;
  if (problems.length === 0) return `No damage found${scope}.`;
  const next = problems.some(({ kind }) => kind === "damaged-pack")
    ? " `firn prune` deletes the damaged packs once they are old enough."
    : "";
  return `No snapshot is harmed${scope}.${next}`;
}

function comparisonReport(local: FolderComparison | SkippedComparison): Pick<Report, "json" | "lines"> {
  if ("skipped" in local) {
    return { json: { status: "skipped", reason: local.skipped }, lines: ["The source was not compared."] };
  }
  const { folder, snapshot, by, counts, differences: { first, count } } = local;
  const tally = formatTally(
    Object.fromEntries(LOCAL_STATES.map((state) => [STATE_WORDS[state], counts[state]])),
  );
  return {
    json: { status: count > 0 ? "differs" : "same", snapshot, by, ...counts, differences: first },
    lines: [
      ...wrap(
        `Compared ${folder} with snapshot ${shortId(snapshot)} by ${by}: ${tally || "both are empty"}.`,
      ),
      ...formatTable(first.map(({ path, state }) => [`  ${STATE_WORDS[state]}`, printablePath(path)]), "ll"),
      ...moreLine(count - first.length),
    ],
  };
}

export function checkReport(result: CheckResult, flags: ListFlags): Report {
  const { status, counts, verified, problems } = result;
  const local = result.local && comparisonReport(result.local);
  return {
    exitCode: EXIT_CODES[result.outcome],
    json: {
      status,
      ...counts,
      verified: {
        ...verified,
        oldest: isoTime(verified.oldest) ?? undefined,
        newest: isoTime(verified.newest) ?? undefined,
      },
      unreferenced: result.unreferenced,
      foreign: result.foreign,
      problems,
      damagedFiles: filesJson(result.damagedFiles, counts.repairable !== undefined),
      damagedSnapshots: result.damagedSnapshots.map(({ snapshot: { id, name, time }, counts }) => (
        { id, name, time, lost: counts.lost, atRisk: counts["at-risk"] }
      )),
      acceptedFiles: filesJson(result.acceptedFiles),
      ...result.retrieval && retrievalJson(result.retrieval),
      local: local?.json,
    },
    lines: [
      ...coverageLines(result, flags),
      ...damageLines(result, flags),
      ...wrap(advice(result)),
      ...pendingLines(result.retrieval?.pending),
      ...local?.lines ?? [],
    ],
  };
}
