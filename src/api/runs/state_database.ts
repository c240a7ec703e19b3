import { join } from "node:path";
import { isCacheCorruption } from "../../repository/local_state.ts";
import { Database } from "../../base/sqlite.ts";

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
    Deno.renameSync(path, `${path}.damaged`);
    warn(`The history was damaged, so it starts anew. The old one is now ${path}.damaged.`);
    return attempt();
  }
}
