// The jobs that run now, and the history.
import * as v from "valibot";
import { listRuns, readRuns } from "../../api/history.ts";
import { achievement, recentRuns, type Run } from "../../api/runs/history.ts";
import { FirnError } from "../../base/errors.ts";
import { formatBytes, formatCount } from "../../base/text.ts";
import { Owners } from "../restores.ts";
import { Count, get, post, Text } from "../route.ts";
import type { Site } from "../site.ts";

export interface ShownRun extends Run {
  achievement: string;
}

const MAX_RUNS = 1000;
const WATCHED_RUNS = 10;

function achievementOf(run: Run): string {
  const { command, result, summary: { status, bytesFreed, identical, awaiting } } = run;
  if (awaiting === "consent") return "it stopped to ask about the price";
  if (command === "check" && result === "success") return "no damage found";
  if (bytesFreed !== undefined) {
    return Number(bytesFreed) > 0 ? `${formatBytes(Number(bytesFreed))} freed` : "nothing to free yet";
  }
  if (command === "restore" && identical) {
    return `${achievement(run)}, ${formatCount(Number(identical))} there already`;
  }
  return `${status === "created" ? "snapshot " : ""}${achievement(run)}`;
}

export function shownRun(run: Run): ShownRun {
  return { ...run, achievement: achievementOf(run) };
}

/** Returns a text that changes when a run starts or ends, in this process or another. */
function newsOf({ watcher, runner, jobs }: Site): string {
  try {
    const runs = readRuns(watcher, runner, (database) => recentRuns(database, undefined, WATCHED_RUNS));
    return `${jobs.ended} ${runs.at(-1)?.id} ${runs.filter(({ result }) => result === "running").length}`;
  } catch (error) {
    // The list of runs tells what is wrong with the history.
    if (error instanceof FirnError) return String(jobs.ended);
    throw error;
  }
}

export const JOB_ROUTES = {
  "jobs": get({}, (site) => ({ jobs: site.jobs.list(), news: newsOf(site) })),
  "jobs/cancel": post({ id: Text }, ({ jobs }, { id }) => jobs.cancel(id)),
  "jobs/agree": post(
    { id: Text, priority: Text, cap: v.number() },
    ({ jobs }, { id, priority, cap }) => jobs.find(id).agree(priority, cap),
  ),
  "jobs/owners": post(
    { id: Text, owners: Owners },
    ({ jobs }, { id, owners }) => jobs.find(id).chooseOwners(owners),
  ),
  "history": get(
    {
      limit: v.pipe(Count, v.maxValue(MAX_RUNS)),
      name: v.optional(Text),
    },
    ({ watcher, runner }, request) => {
      return { runs: listRuns(watcher, runner, request).runs.map(shownRun).reverse() };
    },
  ),
};
