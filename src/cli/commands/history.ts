import { existsSync } from "node:fs";
import { FirnError } from "../../errors.ts";
import { systemReason } from "../../files/system_reason.ts";
import { configPath } from "../../jobs/config/config_path.ts";
import { stateDirectory } from "../../jobs/directories.ts";
import { parseCount, parseDuration } from "../../jobs/quantities.ts";
import { logDirectory } from "../../jobs/runs/dated_log.ts";
import {
  lastCommits,
  markKilledRuns,
  recentRuns,
  type Run,
  standingFailures,
} from "../../jobs/runs/history.ts";
import { Locks } from "../../jobs/runs/locks.ts";
import { freshness } from "../../jobs/runs/stale.ts";
import { stateDatabasePath, withStateDatabase } from "../../jobs/runs/state_database.ts";
import type { Database } from "../../repository/sqlite.ts";
import { type Define, setAction } from "../define.ts";
import { EXIT } from "../exit_codes.ts";
import { parsedBy } from "../options.ts";
import { runLines } from "../recording/run_text.ts";
import type { Session } from "../session.ts";
import { addConfigOption, type ConfigFlags, loadConfig } from "../settings/load_config.ts";
import { ClosedPipe } from "../terminal/output.ts";
import { formatDuration, formatTable, formatTime, jsonLine, wrap } from "../text.ts";

interface HistoryFlags extends ConfigFlags {
  name?: string;
  limit?: number;
  stale?: number;
}

const DEFAULT_LIMIT = 20;

function readRuns({ env, output }: Session, read: (database: Database) => Run[]): Run[] {
  const directory = stateDirectory(env);
  if (!existsSync(stateDatabasePath(directory))) return [];
  try {
    return withStateDatabase(directory, (text) => output.warn(text), (database) => {
      markKilledRuns(database, new Locks(directory));
      return read(database);
    });
  } catch (error) {
    throw new FirnError(
      "history-failed",
      `Cannot use the history in ${directory}: ${
        systemReason(error)
      }. Run this as the user who runs the backups.`,
    );
  }
}

function isoTime(time: number | null): string | null {
  return time === null ? null : new Date(time).toISOString();
}

function list(session: Session, { name, limit = DEFAULT_LIMIT }: HistoryFlags): number {
  const { output, env } = session;
  const failures = readRuns(session, standingFailures).filter((run) =>
    name === undefined || run.name === name
  );
  const recent = readRuns(session, (database) => recentRuns(database, name, limit));
  const runs = [...failures.filter(({ id }) => !recent.some((run) => run.id === id)), ...recent];
  if (runs.length === 0) {
    output.note(`No runs${name ? ` of "${name}"` : ""} are recorded in ${stateDirectory(env)}.`);
  }
  if (output.flags.json) {
    for (const { summary, started, finished, ...run } of runs) {
      const unresolved = failures.some(({ id }) => id === run.id);
      output.line(
        jsonLine({ ...summary, ...run, started: isoTime(started), finished: isoTime(finished), unresolved }),
      );
    }
    return EXIT.ok;
  }
  for (const line of runLines(runs, output.flags.verbose ?? false)) output.line(line);
  if (failures.length > 0) output.line("");
  for (const { command, name, repository, started } of failures) {
    const text = `Unresolved: ${command} ${name ?? repository} failed at ${formatTime(started)}.`;
    for (const line of wrap(text)) output.line(line);
  }
  output.flush();
  output.detail(`The logs are in ${logDirectory(stateDirectory(env))}.`);
  return EXIT.ok;
}

function judge(session: Session, flags: HistoryFlags, limit: number): number {
  const { output, env } = session;
  const { name } = flags;
  const { path, chosen } = configPath(flags.config, env);
  const backups = chosen || existsSync(path) ? loadConfig(session, flags).backups : undefined;
  const watched = name === undefined
    ? [...backups?.values() ?? []]
    : [backups?.get(name) ?? { name, settings: {} }];
  const now = Date.now();
  const verdicts = freshness(readRuns(session, lastCommits), watched, env, { limit, now });
  if (verdicts.length === 0) {
    throw new FirnError(
      "no-runs",
      `No backup is configured, and none is recorded in ${stateDirectory(env)}.`,
    );
  }
  const age = (time: number): string => time > now ? "in the future" : `${formatDuration(now - time)} ago`;
  const shown = verdicts.filter(({ stale }) => stale || !output.flags.quiet);
  const rows = shown.map(({ name, stale, lastGood }) => [
    stale ? "stale" : "ok",
    name,
    lastGood === null ? "no good run" : `last good run ${formatTime(lastGood)}, ${age(lastGood)}`,
  ]);
  const lines = output.flags.json
    ? verdicts.map((verdict) => jsonLine({ ...verdict, lastGood: isoTime(verdict.lastGood) }))
    : formatTable(rows, "lll");
  try {
    for (const line of lines) output.line(line);
    output.flush();
  } catch (error) {
    // A monitor goes by the exit code, whether or not it reads this.
    if (!(error instanceof ClosedPipe)) throw error;
  }
  return verdicts.some(({ stale }) => stale) ? EXIT.failed : EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description("List the archives, restores, checks and prunes of this machine, with their warnings.")
    .option("--name <name>", "only this backup")
    .option(
      "--limit <n>",
      `how many of the latest runs (default: ${DEFAULT_LIMIT})`,
      parsedBy((text) => parseCount(text, 1)),
    )
    .option(
      "--stale <duration>",
      "exit 1 if a backup has had no good run for this long",
      parsedBy(parseDuration),
    );
  setAction<HistoryFlags>(
    addConfigOption(command),
    session,
    [
      "firn history --name photos",
      "firn history --stale 2d --quiet",
    ],
    (flags) =>
      Promise.resolve(flags.stale === undefined ? list(session, flags) : judge(session, flags, flags.stale)),
  );
};
