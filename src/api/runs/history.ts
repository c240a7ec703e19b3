import { join } from "node:path";
import { Database } from "../../base/sqlite.ts";
import { formatBytes, plural } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import { isCacheCorruption } from "../../repository/local_state.ts";
import type { Locks } from "./locks.ts";

export type RunCommand = "archive" | "restore" | "check" | "prune" | "copy";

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
  /** An archive that stored a snapshot or found nothing changed, whatever went wrong afterwards, or a whole copy. */
  committed: boolean;
  /** The plain fields of the command's JSON. */
  summary: Record<string, string | number | boolean>;
  /** The first few of `warningCount`. */
  warnings: string[];
  warningCount: number;
}

type RunRow = Omit<Run, "committed" | "summary" | "warnings"> & {
  committed: number;
  summary: string;
  warnings: string;
};

/** For each command, repository and name: over a year of hourly runs. */
const KEPT_RUNS = 10_000;
const SAME_JOB = "command = ? AND repository = ? AND name IS ?";

function fromRow(row: RunRow): Run {
  const { committed, summary, warnings } = row;
  return { ...row, committed: committed === 1, summary: JSON.parse(summary), warnings: JSON.parse(warnings) };
}

/** Adds a run, or brings its row up to date. */
export function saveRun(database: Database, run: Run): void {
  const row: RunRow = {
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
  for (const { id } of database.all<RunRow>("SELECT id FROM runs WHERE result = 'running'")) {
    if (locks.isHeld(["run", id])) continue;
    database.run("UPDATE runs SET result = 'killed' WHERE id = ? AND result = 'running'", id);
    locks.remove(["run", id]);
  }
}

/** The latest `limit` runs, oldest first. The order is that of the rows, whatever the clock said. */
export function recentRuns(database: Database, name: string | undefined, limit: number): Run[] {
  return database.all<RunRow>(
    "SELECT * FROM runs WHERE ?1 IS NULL OR name = ?1 ORDER BY rowid DESC LIMIT ?2",
    name ?? null,
    limit,
  ).map(fromRow).reverse();
}

/**
 * A backup's archives into a repository, its copies, and the checks and prunes of that repository.
 * Of each job it gives the latest `limit` runs and the last that committed, oldest first.
 */
export function runsOfBackup(database: Database, repository: string, name: string, limit: number): Run[] {
  return database.all<RunRow>(
    `SELECT * FROM runs WHERE rowid IN (SELECT place FROM
       (SELECT rowid AS place, committed,
               row_number() OVER (PARTITION BY command, repository ORDER BY rowid DESC) AS age,
               row_number() OVER (PARTITION BY command, repository, committed ORDER BY rowid DESC) AS ageAmongLike
        FROM runs WHERE CASE command
          WHEN 'archive' THEN repository = ?1 AND name = ?2
          WHEN 'copy' THEN name = ?2
          ELSE repository = ?1 AND command IN ('check', 'prune') END)
     WHERE age <= ?3 OR (committed AND ageAmongLike = 1)) ORDER BY rowid`,
    repository,
    name,
    limit,
  ).map(fromRow);
}

/** A check or a prune is about a repository, whichever backup's schedule started it. */
function latestOfEachJob(database: Database, condition: string): Run[] {
  const job = "command, repository, iif(command IN ('archive', 'copy'), name, NULL)";
  return database.all<RunRow>(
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

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS runs (
    id TEXT NOT NULL UNIQUE, command TEXT NOT NULL, name TEXT, repository TEXT NOT NULL,
    started INTEGER NOT NULL, finished INTEGER, result TEXT NOT NULL, exitCode INTEGER, error TEXT,
    committed INTEGER NOT NULL DEFAULT 0, summary TEXT NOT NULL DEFAULT '{}',
    warnings TEXT NOT NULL DEFAULT '[]', warningCount INTEGER NOT NULL DEFAULT 0
  );
  CREATE INDEX IF NOT EXISTS runs_by_job ON runs (command, repository, name);
  CREATE INDEX IF NOT EXISTS runs_running ON runs (result) WHERE result = 'running';
  CREATE TABLE IF NOT EXISTS schedule (
    config TEXT NOT NULL, job TEXT NOT NULL, since INTEGER NOT NULL, done TEXT, PRIMARY KEY (config, job)
  );
`;

export function stateDatabasePath(stateDirectory: string): string {
  return join(stateDirectory, "history.db");
}

/**
 * Opens the database only for the moment that `work` takes, so that no long run keeps it busy. A damaged one
 * is set aside, and `warn` is told.
 */
export function withStateDatabase<Result>(
  stateDirectory: string,
  warn: (text: string) => void,
  work: (database: Database) => Result,
): Result {
  const path = stateDatabasePath(stateDirectory);
  const attempt = (): Result => {
    Deno.mkdirSync(stateDirectory, { recursive: true, mode: 0o700 });
    // Warnings name files. Closing this does not drop a lock of SQLite's, as no connection is open here.
    Deno.openSync(path, { write: true, create: true, mode: 0o600 }).close();
    const database = new Database(path, SCHEMA);
    try {
      return work(database);
    } finally {
      database.close();
    }
  };
  try {
    return attempt();
  } catch (error) {
    if (!isCacheCorruption(error)) throw error;
    // SQLite misses its tables where there was no room to make them.
    if (Deno.statSync(path).size === 0) throw new Error("the disk is full");
    Deno.renameSync(path, `${path}.damaged`);
    warn(`The history was damaged, so it starts anew. The old one is now ${path}.damaged.`);
    return attempt();
  }
}

/** Returns what a run did, in a few words that name no file. */
export function achievement({ command, committed, summary }: Run): string {
  const { status, snapshot, files, bytesUploaded, restored } = summary;
  if (command === "restore" && restored !== undefined) return `${plural(Number(restored), "file")} restored`;
  if (command === "copy" && summary.copied !== undefined) {
    const sent = `${plural(Number(summary.copied), "snapshot")} copied, ${
      formatBytes(Number(bytesUploaded))
    } sent`;
    return status === "unchanged" ? "nothing to copy" : sent;
  }
  if (!committed) return "";
  if (status === "unchanged") return "nothing changed";
  const id = typeof snapshot === "string" ? `${shortId(snapshot)}, ` : "";
  const alarm = summary.massChange ? ", mass change" : "";
  return `${id}${plural(Number(files), "file")}, ${formatBytes(Number(bytesUploaded))} sent${alarm}`;
}
