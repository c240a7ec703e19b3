import type { Run } from "../../api/runs/history.ts";
import { formatBytes, formatDuration, formatMinute, formatTable, plural, wrap } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";

const SHOWN_WARNINGS = 3;

export function achievement({ command, committed, summary }: Run): string {
  const { status, snapshot, files, bytesUploaded, restored } = summary;
  if (command === "restore" && restored !== undefined) return `${plural(Number(restored), "file")} restored`;
  if (!committed) return "";
  if (status === "unchanged") return "nothing changed";
  const id = typeof snapshot === "string" ? `${shortId(snapshot)}, ` : "";
  const alarm = summary.massChange ? ", mass change" : "";
  return `${id}${plural(Number(files), "file")}, ${formatBytes(Number(bytesUploaded))} sent${alarm}`;
}

/** How a run went, on one line. */
export function runDetail(run: Run): string {
  return [achievement(run), run.error?.replaceAll("\n", " ")].filter(Boolean).join("; ");
}

function notes({ error, warnings, warningCount, result }: Run, verbose: boolean): string[] {
  const shown = verbose ? warnings : warnings.slice(0, SHOWN_WARNINGS);
  return [
    ...result === "killed" ? ["It ended without a word: killed, or the machine went down."] : [],
    ...error?.split("\n") ?? [],
    ...shown.map((warning) => `warning: ${warning}`),
    ...warningCount > shown.length ? [`and ${plural(warningCount - shown.length, "more warning")}`] : [],
  ];
}

/** A row for each run, with its error and warnings beneath. */
export function runLines(runs: readonly Run[], verbose: boolean): string[] {
  const rows = runs.map((run) => [
    formatMinute(run.started),
    run.command,
    run.name ?? "",
    run.result,
    run.finished === null ? "" : formatDuration(Math.max(0, run.finished - run.started)),
  ]);
  return formatTable(rows, "llllr").flatMap((row, at) => [
    row,
    ...[achievement(runs[at]), ...notes(runs[at], verbose)].flatMap((note) => wrap(note, 75))
      .map((line) => `    ${line}`),
  ]);
}
