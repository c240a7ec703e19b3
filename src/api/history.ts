// The jobs that read this machine's history of runs.
import { existsSync } from "node:fs";
import { FirnError } from "../base/errors.ts";
import type { Database } from "../base/sqlite.ts";
import { systemReason } from "../files/file_system.ts";
import type { Config } from "../settings/config/config.ts";
import { canonicalLocation, stateDirectory } from "../settings/directories.ts";
import type { Watcher } from "./job.ts";
import type { Caller } from "./open.ts";
import {
  lastCommits,
  markKilledRuns,
  recentRuns,
  type Run,
  standingFailures,
  stateDatabasePath,
  withStateDatabase,
} from "./runs/history.ts";
import { Locks } from "./runs/locks.ts";

export interface RunHistory {
  /** The latest runs, oldest first, behind any older ones that are `unresolved`. */
  runs: Run[];
  /** The failures that no later run has put right. */
  unresolved: Run[];
}

export interface Freshness {
  name: string;
  /** Null for a backup whose repository is left to the environment. */
  repository: string | null;
  /** When it last committed, or found nothing changed. */
  lastGood: number | null;
  stale: boolean;
}

export interface FreshnessRequest {
  /** Without a config file, all backups that the history knows are judged. */
  config?: Config;
  name?: string;
  /** How old a good run may be, in milliseconds. */
  stale: number;
  now: number;
}

const DEFAULT_LIMIT = 20;

export function readRuns(context: Watcher, { env }: Caller, read: (database: Database) => Run[]): Run[] {
  const directory = stateDirectory(env);
  if (!existsSync(stateDatabasePath(directory))) return [];
  try {
    return withStateDatabase(
      directory,
      (message) => context.emit({ kind: "warning", message }),
      (database) => {
        markKilledRuns(database, new Locks(directory));
        return read(database);
      },
    );
  } catch (error) {
    throw new FirnError(
      "history-failed",
      `Cannot use the history in ${directory}: ${
        systemReason(error)
      }. Run this as the user who runs the backups.`,
    );
  }
}

export function listRuns(
  context: Watcher,
  caller: Caller,
  { name, limit = DEFAULT_LIMIT }: { name?: string; limit?: number },
): RunHistory {
  const unresolved = readRuns(context, caller, standingFailures).filter((run) =>
    name === undefined || run.name === name
  );
  const recent = readRuns(context, caller, (database) => recentRuns(database, name, limit));
  return {
    runs: [...unresolved.filter(({ id }) => !recent.some((run) => run.id === id)), ...recent],
    unresolved,
  };
}

/**
 * Says of each backup whether it has had a good run lately. An archive of the same name into another repository
 * does not count for a configured backup.
 */
export function judgeFreshness(context: Watcher, caller: Caller, request: FreshnessRequest): Freshness[] {
  const { config, now } = request;
  const { env } = caller;
  const commits = readRuns(context, caller, lastCommits);
  const names = request.name !== undefined
    ? [request.name]
    : config?.backups.size
    ? [...config.backups.keys()]
    : [...new Set(commits.map(({ name }) => name ?? ""))];
  if (names.length === 0) {
    throw new FirnError(
      "no-runs",
      `No backup is configured, and none is recorded in ${stateDirectory(env)}.`,
    );
  }
  return names.map((name) => {
    // Without a configured location any counts, so that a run into a mistyped one does not count against it for ever.
    const repo = config?.backups.get(name)?.settings.repo;
    const repository = repo ? canonicalLocation(repo, env) : null;
    const times = commits
      .filter((run) =>
        run.committed && run.name === name && (repository ?? run.repository) === run.repository
      )
      .map((run) => run.finished ?? run.started);
    const lastGood = times.length > 0 ? Math.max(...times) : null;
    // A time far in the future comes from a wrong clock, and would vouch for the backup until then.
    return {
      name,
      repository,
      lastGood,
      stale: lastGood === null || Math.abs(now - lastGood) > request.stale,
    };
  });
}
