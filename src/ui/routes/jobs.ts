// The jobs that run now, and the history.
import * as v from "valibot";
import { listRuns } from "../../api/history.ts";
import { achievement, type Run } from "../../api/runs/history.ts";
import { formatBytes } from "../../base/text.ts";
import { Count, get, post, Text } from "../route.ts";

export interface ShownRun extends Run {
  achievement: string;
}

const MAX_RUNS = 1000;

export function shownRun(run: Run): ShownRun {
  const { command, result, summary: { bytesFreed } } = run;
  if (command === "check" && result === "success") return { ...run, achievement: "no damage found" };
  if (bytesFreed === undefined) return { ...run, achievement: achievement(run) };
  return {
    ...run,
    achievement: Number(bytesFreed) > 0 ? `${formatBytes(Number(bytesFreed))} freed` : "nothing to free yet",
  };
}

export const JOB_ROUTES = {
  "jobs": get({}, ({ jobs }) => ({ jobs: jobs.list(), ended: jobs.ended })),
  "jobs/cancel": post({ id: Text }, ({ jobs }, { id }) => jobs.cancel(id)),
  "jobs/agree": post(
    { id: Text, priority: Text, cap: v.number() },
    ({ jobs }, { id, priority, cap }) => jobs.find(id).agree(priority, cap),
  ),
  "history": get(
    {
      limit: v.pipe(Count, v.maxValue(MAX_RUNS)),
      name: v.optional(Text),
    },
    ({ watcher, runner }, request) => {
      const { runs, unresolved } = listRuns(watcher, runner, request);
      return { runs: runs.map(shownRun).reverse(), unresolved: unresolved.map(({ id }) => id) };
    },
  ),
};
