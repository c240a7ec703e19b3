import { existsSync } from "node:fs";
import { FirnError } from "../../../base/errors.ts";
import { systemReason } from "../../../files/system_reason.ts";
import { stateDirectory } from "../../../settings/directories.ts";
import { markKilledRuns, type Run } from "../../../api/runs/history.ts";
import { Locks } from "../../../api/runs/locks.ts";
import { stateDatabasePath, withStateDatabase } from "../../../api/runs/state_database.ts";
import type { Database } from "../../../base/sqlite.ts";
import type { Session } from "../../session.ts";

export function readRuns({ env, output }: Session, read: (database: Database) => Run[]): Run[] {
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

export function isoTime(time: number | null): string | null {
  return time === null ? null : new Date(time).toISOString();
}
