// `firn ui --schedule`: the scheduler, with each of its runs on the page's list of jobs.
import type { Watcher } from "../api/job.ts";
import { achievement } from "../api/runs/history.ts";
import { sleep } from "../base/concurrency.ts";
import type { Progress } from "../base/context.ts";
import { FirnError, messageOf } from "../base/errors.ts";
import { formatTime } from "../base/text.ts";
import { SECOND } from "../base/time.ts";
import { runScheduler, type SchedulerEvent } from "../unattended/schedule/scheduler.ts";
import type { Job, Jobs } from "./jobs.ts";
import type { Machine } from "./machine.ts";

const RETRY_MS = 2 * SECOND;

function watcherFor(machine: Machine, jobs: Jobs): Watcher<SchedulerEvent> {
  const progress: Progress = { phase: "" };
  let current: { job: Job; end(): void } | undefined;
  const log = (kind: "note" | "warning", text: string): void =>
    machine.watcher.emit({ kind, message: `${formatTime(Date.now())} ${text}` });
  const emit: Watcher<SchedulerEvent>["emit"] = (event) => {
    if (event.kind === "run-started") {
      const { promise, resolve: end } = Promise.withResolvers<void>();
      const plan = { command: event.action, name: event.name, repository: machine.locationOf(event.backup) };
      current = { job: jobs.show(plan, progress, promise), end };
      current.job.watcher.signal.addEventListener("abort", event.cancel);
    } else if (event.kind === "run-finished") {
      const { run } = event.result;
      log(
        run.error ? "warning" : "note",
        `${run.command} ${run.name}: ${run.result}. ${run.error ?? achievement(run)}`.trim(),
      );
      current?.end();
      current = undefined;
    } else if (event.kind === "config-broken") {
      log("warning", `${event.message}\nGoing on with the last good config.`);
    } else if (current) current.job.watcher.emit(event);
    else if (event.kind === "warning") log("warning", event.message);
  };
  return { signal: machine.signal, progress, emit };
}

/**
 * Runs the schedules until firn stops. While it cannot, it keeps trying: the page may be about to write the first
 * schedule, and another scheduler may end.
 */
export async function keepSchedule(machine: Machine, jobs: Jobs): Promise<void> {
  const { signal } = machine;
  for (let told: string | undefined; !signal.aborted; await sleep(RETRY_MS, signal).catch(() => {})) {
    try {
      const config = machine.config();
      if (config) await runScheduler(watcherFor(machine, jobs), machine.runner, { config });
    } catch (error) {
      const kind = error instanceof FirnError && error.code === "no-schedule" ? "note" : "warning";
      if (told !== messageOf(error)) machine.watcher.emit({ kind, message: told = messageOf(error) });
    }
  }
}
