import { MINUTE, SECOND } from "../../base/time.ts";
import type { Backup, Config } from "../../settings/config/config.ts";
import { type Key, PRUNING, RETRIEVAL } from "../../settings/table.ts";
import type { Run } from "../../api/runs/history.ts";
import type { Action } from "../../settings/config/schedule.ts";
import type { Timetable } from "./timetable.ts";

export interface Clock {
  now(): number;
  /** Ends early, without an error, when the signal aborts. */
  sleep(milliseconds: number, signal: AbortSignal): Promise<void>;
}

interface SchedulerOptions {
  timetable: Timetable;
  clock: Clock;
  signal: AbortSignal;
  /** Asked before each job and after each nap, so that an edit needs no restart. */
  config(): Config;
  /** Reports its own failure, and does not throw. */
  perform(config: Config, backup: Backup, action: Action, isRetry: boolean): Promise<Run | undefined>;
}

/** Timers stand still while a machine is suspended, and know nothing of a clock that is set. */
const LONGEST_NAP_MS = 30 * SECOND;

const RETRY_MS = 30 * MINUTE;

/** The last two are how a disk that is not mounted looks. */
const STORE_IS_AWAY = ["unreachable", "no-repository", "repository-changed"];

/** Whether the run failed because it could not reach its store. */
export function missedStore({ summary }: Run): boolean {
  return STORE_IS_AWAY.includes(String(summary.errorCode));
}

const UPKEEP_KEYS = [
  "repo",
  "env-file",
  "dry-run",
  "read-data",
  "notify",
  ...Object.keys({ ...PRUNING.rows, ...RETRIEVAL.rows }),
] as Key[];

/** Equal for backups whose check or prune would be the same work, told to the same webhooks. */
function upkeepOf({ settings }: Backup, action: Action): string {
  return JSON.stringify([action, ...UPKEEP_KEYS.map((key) => settings[key])]);
}

/** Runs jobs one at a time, each when it is due, until the signal aborts. Tells whether it cut one off. */
export async function runSchedule(options: SchedulerOptions): Promise<"idle" | "cut-off"> {
  const { timetable, clock, signal } = options;
  let upkeepStarted = new Map<string, number>();
  while (!signal.aborted) {
    const [config, now] = [options.config(), clock.now()];
    timetable.watch(config, now);
    const next = timetable.appointments(config, now).at(0);
    if (!next || next.due > now) {
      upkeepStarted = new Map();
      await clock.sleep(Math.min((next?.due ?? Infinity) - now, LONGEST_NAP_MS), signal);
      continue;
    }
    const done = next.done ?? [];
    let retryAt: number | undefined;
    for (const backup of next.backups.filter(({ name }) => !done.includes(name))) {
      // Marked first, so that a job that kills the process goes to the back of the queue.
      timetable.mark(next, { since: now, done });
      const upkeep = upkeepOf(backup, next.action);
      let run: Run | undefined;
      if (next.action === "archive" || (upkeepStarted.get(upkeep) ?? -Infinity) < next.due) {
        upkeepStarted.set(upkeep, clock.now());
        run = await options.perform(config, backup, next.action, next.isRetry);
      }
      if (signal.aborted) return "cut-off";
      if (run && missedStore(run)) retryAt ??= clock.now() + RETRY_MS;
      else done.push(backup.name);
    }
    timetable.mark(next, retryAt === undefined ? { since: now } : { since: now, done, retryAt });
  }
  return "idle";
}
