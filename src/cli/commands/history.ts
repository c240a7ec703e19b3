import { judgeFreshness, listRuns } from "../../api/history.ts";
import { EXIT } from "../../api/outcome.ts";
import { logDirectory } from "../../api/runs/dated_log.ts";
import { achievement, type Run } from "../../api/runs/history.ts";
import { formatDuration, formatMinute, formatTable, formatTime, plural, wrap } from "../../base/text.ts";
import { isoTime } from "../../base/time.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { loadConfig } from "../../settings/config/config.ts";
import { configInUse, stateDirectory } from "../../settings/directories.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";

type HistoryFlags = SettingsOf<"history">;

const SHOWN_WARNINGS = 3;

function toJson({ summary, started, finished, ...run }: Run, unresolved: boolean): object {
  return { ...summary, ...run, started: isoTime(started), finished: isoTime(finished), unresolved };
}

function unresolvedLines({ command, name, repository, started }: Run): string[] {
  return wrap(`Unresolved: ${command} ${name ?? repository} failed at ${formatTime(started)}.`);
}

function notes({ error, warnings, warningCount, result }: Run, verbose: boolean): string[] {
  const shown = verbose ? warnings : warnings.slice(0, SHOWN_WARNINGS);
  return [
    ...result === "killed" ? ["The run was killed, or the machine went down."] : [],
    ...error?.split("\n") ?? [],
    ...shown.map((warning) => `warning: ${warning}`),
    ...warningCount > shown.length ? [`and ${plural(warningCount - shown.length, "more warning")}`] : [],
  ];
}

/** A row for each run, with its error and warnings beneath. */
function runLines(runs: readonly Run[], verbose: boolean): string[] {
  const rows = runs.map((run) => [
    formatMinute(run.started),
    run.command,
    run.name ?? "",
    run.result,
    run.finished === null ? "" : formatDuration(Math.max(0, run.finished - run.started)),
  ]);
  return formatTable(rows, "llllr").flatMap((row, at) => [
    row,
    ...runs[at].command === "copy" ? [`    to ${runs[at].repository}`] : [],
    ...[achievement(runs[at]), ...notes(runs[at], verbose)].flatMap((note) => wrap(note, 75))
      .map((line) => `    ${line}`),
  ]);
}

async function list(session: Session, flags: HistoryFlags): Promise<number> {
  const { output, env } = session;
  const { runs, unresolved } = await runLocalJob(
    session,
    (context, caller) => listRuns(context, caller, flags),
  );
  if (runs.length === 0) {
    output.note(`No runs${flags.name ? ` of "${flags.name}"` : ""} are recorded in ${stateDirectory(env)}.`);
  }
  output.listing(runs.map((run) => toJson(run, unresolved.some(({ id }) => id === run.id))), [
    ...runLines(runs, output.flags.verbose ?? false),
    ...unresolved.length > 0 ? ["", ...unresolved.flatMap(unresolvedLines)] : [],
  ]);
  output.flush();
  if (!output.flags.json) output.detail(`The logs are in ${logDirectory(stateDirectory(env))}.`);
  return EXIT.ok;
}

async function judge(session: Session, flags: HistoryFlags, stale: number): Promise<number> {
  const { output, env } = session;
  const config = configInUse(flags.config, env) ? loadConfig(session, flags) : undefined;
  const now = Date.now();
  const verdicts = await runLocalJob(
    session,
    (context, caller) => judgeFreshness(context, caller, { config, name: flags.name, stale, now }),
  );
  const age = (time: number): string => time > now ? "in the future" : `${formatDuration(now - time)} ago`;
  const shown = verdicts.filter(({ stale }) => stale || !output.flags.quiet);
  const rows = shown.map(({ name, stale, lastGood }) => [
    stale ? "stale" : "ok",
    name,
    lastGood === null ? "no good run" : `last good run ${formatTime(lastGood)}, ${age(lastGood)}`,
  ]);
  const json = verdicts.map((verdict) => ({ ...verdict, lastGood: isoTime(verdict.lastGood) }));
  output.verdict(json, formatTable(rows, "lll"));
  return verdicts.some(({ stale }) => stale) ? EXIT.failed : EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "List the archives, restores, copies, checks and prunes of this machine, with their warnings.",
    );
  addFlags(command, "history");
  setAction<HistoryFlags>(command, session, [
    "firn history --name photos",
    "firn history --stale 2d --quiet",
  ], (flags) => flags.stale === undefined ? list(session, flags) : judge(session, flags, flags.stale));
};
