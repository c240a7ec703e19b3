import { FirnError } from "../../../base/errors.ts";
import { configInUse } from "../../../settings/config/config_path.ts";
import { stateDirectory } from "../../../settings/directories.ts";
import { lastCommits } from "../../../api/runs/history.ts";
import { freshness } from "../../../api/runs/stale.ts";
import { EXIT } from "../../../api/outcome.ts";
import type { Session } from "../../session.ts";
import { type ConfigFlags, loadConfig } from "../../settings/load_config.ts";
import { ClosedPipe } from "../../terminal/output.ts";
import { formatDuration, formatTable, formatTime } from "../../../base/text.ts";
import { isoTime, readRuns } from "./read_runs.ts";

/** Says of each backup whether it has had a good run within `limit`. */
export function judgeFreshness(
  session: Session,
  flags: ConfigFlags & { name?: string },
  limit: number,
): number {
  const { output, env } = session;
  const { name } = flags;
  const backups = configInUse(flags.config, env) ? loadConfig(session, flags).backups : undefined;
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
  const json = verdicts.map((verdict) => ({ ...verdict, lastGood: isoTime(verdict.lastGood) }));
  try {
    output.listing(json, formatTable(rows, "lll"));
    output.flush();
  } catch (error) {
    // A monitor goes by the exit code, whether or not it reads this.
    if (!(error instanceof ClosedPipe)) throw error;
  }
  return verdicts.some(({ stale }) => stale) ? EXIT.failed : EXIT.ok;
}
