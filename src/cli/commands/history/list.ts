import { stateDirectory } from "../../../settings/directories.ts";
import { logDirectory } from "../../../api/runs/dated_log.ts";
import { recentRuns, type Run, standingFailures } from "../../../api/runs/history.ts";
import { EXIT } from "../../../api/outcome.ts";
import { runLines } from "../../recording/run_text.ts";
import type { Session } from "../../session.ts";
import { formatTime, wrap } from "../../../base/text.ts";
import { isoTime, readRuns } from "./read_runs.ts";

export const DEFAULT_LIMIT = 20;

function toJson({ summary, started, finished, ...run }: Run, unresolved: boolean): object {
  return { ...summary, ...run, started: isoTime(started), finished: isoTime(finished), unresolved };
}

function unresolvedLines({ command, name, repository, started }: Run): string[] {
  return wrap(`Unresolved: ${command} ${name ?? repository} failed at ${formatTime(started)}.`);
}

export function listRuns(session: Session, name: string | undefined, limit = DEFAULT_LIMIT): number {
  const { output, env } = session;
  const failures = readRuns(session, standingFailures).filter((run) =>
    name === undefined || run.name === name
  );
  const recent = readRuns(session, (database) => recentRuns(database, name, limit));
  const runs = [...failures.filter(({ id }) => !recent.some((run) => run.id === id)), ...recent];
  if (runs.length === 0) {
    output.note(`No runs${name ? ` of "${name}"` : ""} are recorded in ${stateDirectory(env)}.`);
  }
  const unresolved = new Set(failures.map(({ id }) => id));
  output.listing(runs.map((run) => toJson(run, unresolved.has(run.id))), [
    ...runLines(runs, output.flags.verbose ?? false),
    ...failures.length > 0 ? ["", ...failures.flatMap(unresolvedLines)] : [],
  ]);
  output.flush();
  if (!output.flags.json) output.detail(`The logs are in ${logDirectory(stateDirectory(env))}.`);
  return EXIT.ok;
}
