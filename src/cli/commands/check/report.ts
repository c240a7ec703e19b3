import { totalSize } from "../../../base/buffers.ts";
import { formatBytes, formatCount, plural, printablePath, wrap } from "../../../base/text.ts";
import type { AffectedFile } from "../../../maintain/check/affected_files.ts";
import type { CheckResult } from "../../../maintain/check/check.ts";
import type { PackHealth } from "../../../maintain/check/pack_health.ts";
import { hasOpenDoor, OPEN_DOOR } from "../../../maintain/keys/change_keys.ts";
import type { Repository } from "../../../repository/repository.ts";
import type { BlobInfo } from "../../../store/store.ts";
import type { Output } from "../../terminal/output.ts";
import { damagedSnapshots, FileList, harmWord, listLimit, warnOfProblems } from "./damage.ts";

export interface CheckFindings {
  isDamaged: boolean;
  json: object;
  lines: string[];
}

function amount(blobs: readonly BlobInfo[], noun: string): string {
  return `${plural(blobs.length, noun)} (${formatBytes(totalSize(blobs))})`;
}

function blobsJson(output: Output, blobs: readonly BlobInfo[]): object {
  return {
    count: blobs.length,
    bytes: totalSize(blobs),
    blobs: blobs.slice(0, listLimit(output)).map(({ name }) => name),
  };
}

function coverageLines(
  { flags }: Output,
  packs: readonly BlobInfo[],
  result: CheckResult,
  hasUnknown: boolean,
): string[] {
  const { snapshots, unreadable, read, unreferenced, foreign, lackingSpares } = result;
  const named = (blobs: readonly BlobInfo[]): string[] =>
    flags.verbose ? blobs.map(({ name }) => `    ${printablePath(name)}`) : [];
  const isUncertain = hasUnknown || result.isBlind ||
    result.problems.some(({ kind, harmless }) =>
      kind === "no-snapshots" || (kind === "damaged-snapshot" && !harmless)
    );
  const fate = isUncertain ? "unless what cannot be read needs them" : "which `firn prune` deletes in time";
  const notChecked = read?.notChecked.map(({ blob }) => blob) ?? [];
  return [
    `Checked ${plural(snapshots.length + unreadable.length, "snapshot")} and ${amount(packs, "pack")}.`,
    `  File content  ${
      read
        ? `${plural(read.packs, "pack")} (${formatBytes(read.bytes)}) read`
        : "not read; --read-data verifies it"
    }`,
    ...notChecked.length > 0 ? [`  Not checked   ${amount(notChecked, "pack")}`] : [],
    `  Unreferenced  ${unreferenced.length > 0 ? `${amount(unreferenced, "blob")}, ${fate}` : "none"}`,
    ...named(unreferenced),
    ...lackingSpares > 0
      ? [`  No spare yet  ${plural(lackingSpares, "blob")}; \`firn repair\` writes them`]
      : [],
    ...foreign.length > 0 ? [`  Not firn's    ${amount(foreign, "blob")}, which firn leaves alone`] : [],
    ...named(foreign),
  ];
}

function advice(
  { problems, harmed, read }: CheckResult,
  damaged: number,
  repairable: number | undefined,
): string {
  if (damaged > 0 && repairable !== undefined) {
    return `The source can repair ${formatCount(repairable)} of the ${
      formatCount(damaged)
    }: run \`firn repair --from\` with it.`;
  }
  if (damaged > 0) {
    return "`firn repair` saves what can still be read, and with --from DIR stores again what a folder still holds.";
  }
  if (problems.some(({ harmless }) => !harmless)) {
    return "Damage found: see the warnings. `firn repair` mends what it can.";
  }
  const scope = read?.notChecked.length ? " in what was checked" : "";
  if (harmed.size > 0 || problems.some(({ accepted }) => accepted)) return `No new damage found${scope}.`;
  if (problems.length === 0) return `No damage found${scope}.`;
  const next = problems.some(({ kind }) => kind === "damaged-pack")
    ? " `firn prune` removes damaged packs in time."
    : "";
  return `No snapshot is harmed${scope}.${next}`;
}

/** Prints the warnings, and gives the rest unprinted. `searched` says that a source was searched for repairs. */
export function reportFindings(
  output: Output,
  { index }: Repository,
  health: PackHealth,
  result: CheckResult,
  searched: boolean,
  warn?: Repository["warn"],
): CheckFindings {
  const { problems, affected, read } = result;
  warnOfProblems(output, problems, warn);
  if (health.unmarked.size > 0) {
    output.warn(
      `${
        plural(health.unmarked.size, "damaged pack")
      } could not be marked, as firn may not write here. Until a ` +
        "check that may write has run, new snapshots may rely on the damaged data.",
    );
  }
  if (hasOpenDoor(result.keys)) output.warn(OPEN_DOOR);
  const [damaged, givenUp] = [new FileList(output), new FileList(output)];
  const counts = { lost: 0, "at-risk": 0, accepted: 0, repairable: 0 };
  for (const file of affected) {
    (file.harm === "accepted" ? givenUp : damaged).add(file);
    counts[file.harm]++;
    if (file.repairable && file.harm !== "accepted") counts.repairable++;
  }
  const label = (file: AffectedFile): string =>
    `${harmWord(file)}${searched && file.repairable ? ", repairable" : ""}`;
  const snapshots = damagedSnapshots(output, affected);
  const packs = Array.from(index.packs.values(), ({ blob }) => blob);
  const repairable = searched ? counts.repairable : undefined;
  return {
    isDamaged: damaged.count > 0 || problems.some(({ harmless }) => !harmless),
    json: {
      snapshots: result.snapshots.length + result.unreadable.length,
      packs: packs.length,
      bytes: totalSize(packs),
      packsRead: read?.packs ?? 0,
      bytesRead: read?.bytes ?? 0,
      packsNotChecked: read?.notChecked.length ?? 0,
      unreferenced: blobsJson(output, result.unreferenced),
      foreign: blobsJson(output, result.foreign),
      problems,
      lackingSpares: result.lackingSpares,
      lost: counts.lost,
      atRisk: counts["at-risk"],
      accepted: counts.accepted,
      repairable,
      damagedFiles: damaged.json(searched),
      damagedSnapshots: snapshots.json,
      acceptedFiles: givenUp.json(false),
    },
    lines: [
      ...coverageLines(output, packs, result, index.packs.values().some(({ fault }) => fault === "unknown")),
      ...givenUp.count > 0
        ? [`Known to be lost already: ${plural(givenUp.count, "file")}`, ...givenUp.lines(label)]
        : [],
      ...damaged.count > 0
        ? [
          `Damage affects ${plural(damaged.count, "file")}:`,
          ...damaged.lines(label),
          `In ${plural(snapshots.json.length, "snapshot")}:`,
          ...snapshots.lines,
        ]
        : [],
      ...counts["at-risk"] > 0
        ? ["What is at risk can still be read, but only from a damaged pack or a spare copy."]
        : [],
      ...wrap(advice(result, damaged.count, repairable)),
    ],
  };
}
