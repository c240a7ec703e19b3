import type { Database } from "../../base/sqlite.ts";
import type { Locks } from "./locks.ts";

export type RunCommand = "archive" | "restore" | "check" | "prune";

/** "Interrupted" is by Ctrl-C or SIGTERM; "killed" is a run that never got to say how it ended. */
export type RunResult =
  | "success"
  | "partial"
  | "skipped"
  | "failure"
  | "offline"
  | "interrupted"
  | "killed"
  | "running";

export interface Run {
  id: string;
  command: RunCommand;
  name: string | null;
  repository: string;
  /** Milliseconds since 1970. */
  started: number;
  finished: number | null;
  result: RunResult;
  exitCode: number | null;
  error: string | null;
  /** An archive that stored a snapshot or found nothing changed, whatever went wrong afterwards. */
  committed: boolean;
  /** The plain fields of the command's JSON. */
  summary: Record<string, string | number | boolean>;
  /** The first few of `warningCount`. */
  warnings: string[];
  warningCount: number;
}

type Row = Omit<Run, "committed" | "summary" | "warnings"> & {
  committed: number;
  summary: string;
  warnings: string;
};

/** For each command, repository and name: over a year of hourly runs. */
const KEPT_RUNS = 10_000;
const SAME_JOB = "command = ? AND repository = ? AND name IS ?";

function fromRow(row: Row): Run {
  const { committed, summary, warnings } = row;
  return { ...row, committed: committed === 1, summary: JSON.parse(summary), warnings: JSON.parse(warnings) };
}

/** Adds a run, or brings its row up to date. */
export function saveRun(database: Database, run: Run): void {
  const row: Row = {
    ...run,
    committed: Number(run.committed),
    summary: JSON.stringify(run.summary),
    warnings: JSON.stringify(run.warnings),
  };
  const columns = Object.keys(row);
  const job = [run.command, run.repository, run.name];
  database.transaction(() => {
    database.run(
      `INSERT INTO runs (${columns}) VALUES (${columns.map(() => "?")})
       ON CONFLICT (id) DO UPDATE SET ${columns.map((column) => `${column} = excluded.${column}`)}`,
      ...Object.values(row),
    );
    if (!run.committed) return;
    // Only after a commit, so that no string of failures can push the last good run out.
    database.run(
      `DELETE FROM runs WHERE ${SAME_JOB} AND rowid <=
         (SELECT rowid FROM runs WHERE ${SAME_JOB} ORDER BY rowid DESC LIMIT 1 OFFSET ${KEPT_RUNS})`,
      ...job,
      ...job,
    );
  });
}

export function deleteRun(database: Database, { id }: Run): void {
  database.run("DELETE FROM runs WHERE id = ?", id);
}

/** Whether a run on this machine made the snapshot. */
export function madeSnapshot(database: Database, id: string): boolean {
  return database.get(
    `SELECT 1 FROM runs
     WHERE command = 'archive' AND summary ->> 'snapshot' = ? AND summary ->> 'status' <> 'unchanged'`,
    id,
  ) !== undefined;
}

/** A run holds the lock `["run", id]` from before its row is written until after the row is complete. */
export function markKilledRuns(database: Database, locks: Locks): void {
  for (const { id } of database.all<Row>("SELECT id FROM runs WHERE result = 'running'")) {
    if (locks.isHeld(["run", id])) continue;
    database.run("UPDATE runs SET result = 'killed' WHERE id = ? AND result = 'running'", id);
    locks.remove(["run", id]);
  }
}

/** The latest `limit` runs, oldest first. The order is that of the rows, whatever the clock said. */
export function recentRuns(database: Database, name: string | undefined, limit: number): Run[] {
  return database.all<Row>(
    "SELECT * FROM runs WHERE ?1 IS NULL OR name = ?1 ORDER BY rowid DESC LIMIT ?2",
    name ?? null,
    limit,
  ).map(fromRow).reverse();
}

/** A check or a prune is about a repository, whichever backup's schedule started it. */
function latestOfEachJob(database: Database, condition: string): Run[] {
  const job = "command, repository, iif(command = 'archive', name, NULL)";
  return database.all<Row>(
    `SELECT * FROM runs WHERE rowid IN
       (SELECT max(rowid) FROM runs WHERE ${condition} GROUP BY ${job}) ORDER BY rowid`,
  ).map(fromRow);
}

/**
 * Failures that no later run has put right. A run that was skipped, or has not ended, puts nothing right. One
 * that was given no repository belongs to no job.
 */
export function standingFailures(database: Database): Run[] {
  return latestOfEachJob(
    database,
    "command <> 'restore' AND repository <> '' AND result IN ('success', 'partial', 'failure', 'killed')",
  ).filter(({ result }) => result === "failure" || result === "killed");
}

/** For each backup that was ever run here, its last run that committed or, failing that, its last run. */
export function lastCommits(database: Database): Run[] {
  const runs = ["TRUE", "committed"].flatMap((condition) =>
    latestOfEachJob(database, `command = 'archive' AND ${condition}`)
  );
  return [...new Map(runs.map((run) => [JSON.stringify([run.repository, run.name]), run])).values()];
}
