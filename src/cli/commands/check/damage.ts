// How damage appears in the output of `check` and `repair`.
import {
  formatCount,
  formatTable,
  formatTally,
  formatTime,
  plural,
  printablePath,
} from "../../../base/text.ts";
import { shortId } from "../../../format/ids.ts";
import type { AffectedFile, AffectedFiles } from "../../../maintain/check/affected_files.ts";
import type { Harm } from "../../../maintain/check/harmed_chunks.ts";
import type { Problem } from "../../../maintain/check/problems.ts";
import type { Output } from "../../terminal/output.ts";

const SNAPSHOTS_NAMED = { text: 3, json: 20 };

const HARM_WORDS: Record<Harm, string> = { lost: "lost", "at-risk": "at risk", accepted: "given up" };

const REDUNDANT = "It is redundant, and `firn repair` rebuilds it.";

const REMARKS: Partial<Record<Problem["kind"], string>> = {
  "damaged-table": REDUNDANT,
  "missing-table": REDUNDANT,
  "damaged-index": REDUNDANT,
  "damaged-spare": REDUNDANT,
  "no-snapshots": "Run the backup again, or copy the rest of the repository.",
  "damaged-notice": "No archive can commit until `firn repair` clears it.",
};

/** How many items of a long list are shown. The counts are always whole. */
export function listLimit({ flags }: Output): number {
  return flags.verbose ? Infinity : flags.json ? 10_000 : 50;
}

export function moreLine(count: number): string[] {
  return count > 0 ? [`  and ${formatCount(count)} more; -v lists them all`] : [];
}

export function warnOfProblems(
  output: Output,
  problems: readonly Problem[],
  warn = (text: string): void => output.warn(text),
): void {
  const shown = problems.toSorted((a, b) => Number(a.harmless) - Number(b.harmless)).slice(
    0,
    listLimit(output),
  );
  for (const { kind, reason, harmless, accepted } of shown) {
    const remark = accepted
      ? "That loss is on record."
      : REMARKS[kind] ?? (harmless && "No snapshot relies on it.");
    warn(remark ? `${reason} ${remark}` : reason);
  }
  if (problems.length > shown.length) {
    output.warn(
      `${
        plural(problems.length - shown.length, "more blob has", "more blobs have")
      } problems; -v lists them all.`,
    );
  }
}

/** The first of some files, and the count of all. */
export class FileList {
  count = 0;
  readonly #shown: AffectedFile[] = [];

  constructor(private readonly output: Output) {}

  add(file: AffectedFile): void {
    if (this.count++ < listLimit(this.output)) this.#shown.push(file);
  }

  /** `repairable` is left out where no source was searched. */
  json(searched: boolean): object[] {
    return this.#shown.map(({ path, kind, harm, repairable, snapshots }) => ({
      path,
      kind,
      state: harm,
      repairable: searched ? repairable : undefined,
      snapshotCount: snapshots.length,
      snapshots: snapshots.slice(-SNAPSHOTS_NAMED.json).map(({ id }) => id),
    }));
  }

  lines(label: (file: AffectedFile) => string = harmWord): string[] {
    const rows = this.#shown.map((file) => {
      const named = file.snapshots.slice(-SNAPSHOTS_NAMED.text).map(({ id }) => shortId(id)).join(", ");
      const earlier = file.snapshots.length - SNAPSHOTS_NAMED.text;
      const what = file.kind === "directory" ? "/ (its listing, and so all in it)" : "";
      const where = earlier > 0 ? `${named} and ${formatCount(earlier)} more` : named;
      return [`  ${label(file)}`, `${printablePath(file.path)}${what}  in ${where}`];
    });
    return [...formatTable(rows, "ll"), ...moreLine(this.count - rows.length)];
  }
}

export function harmWord({ harm }: AffectedFile): string {
  return HARM_WORDS[harm];
}

export function damagedSnapshots(
  output: Output,
  affected: AffectedFiles,
): { json: object[]; lines: string[] } {
  const damaged = affected.snapshots.filter(({ counts }) => counts.lost + counts["at-risk"] > 0);
  const rows = damaged.slice(0, listLimit(output)).map(({ snapshot: { id, name, time }, counts }) => [
    `  ${shortId(id)}`,
    formatTime(time),
    name,
    formatTally({ [HARM_WORDS.lost]: counts.lost, [HARM_WORDS["at-risk"]]: counts["at-risk"] }),
  ]);
  return {
    json: damaged.map(({ snapshot: { id, name, time }, counts }) => ({
      id,
      name,
      time,
      lost: counts.lost,
      atRisk: counts["at-risk"],
    })),
    lines: [...formatTable(rows, "llll"), ...moreLine(damaged.length - rows.length)],
  };
}
