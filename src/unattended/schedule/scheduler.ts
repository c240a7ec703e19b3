// The scheduler: it runs each job of the config file when the timetable says that it is due.
import { statSync } from "node:fs";
import type { Watcher } from "../../api/job.ts";
import type { Run } from "../../api/runs/history.ts";
import { Locks } from "../../api/runs/locks.ts";
import { sleep } from "../../base/concurrency.ts";
import { messageOf, SkippedError, UsageError } from "../../base/errors.ts";
import { MINUTE, SECOND } from "../../base/time.ts";
import { type Backup, type Config, readConfig } from "../../settings/config/config.ts";
import type { Action } from "../../settings/config/schedule.ts";
import { realPath } from "../../files/real_path.ts";
import { stateDirectory } from "../../settings/directories.ts";
import { type Key, PRUNING, RETRIEVAL } from "../../settings/table.ts";
import { Notifier } from "../notify/notifier.ts";
import { type BackupEvent, missedStore, runBackup, type Runner } from "../run.ts";
import { type Appointment, nothingScheduled, type Timetable, timetableOf } from "./timetable.ts";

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

const SYSTEM_CLOCK: Clock = {
  now: () => Date.now(),
  sleep: (milliseconds, signal) => sleep(milliseconds, signal).catch(() => {}),
};

export type SchedulerEvent =
  | BackupEvent
  /** Sent once, as the scheduler starts. */
  | { kind: "planned"; appointments: Appointment[] }
  | { kind: "config-changed"; path: string }
  /** The backups go on with the last good config. */
  | { kind: "config-broken"; message: string };

/** Returns a function that reads the file anew. A broken one is reported once. */
function following(watcher: Watcher<SchedulerEvent>, { env }: Runner, config: Config): () => Config {
  let reported: string | undefined;
  return () => {
    try {
      // A pipe can be read only once.
      if (statSync(config.path, { throwIfNoEntry: false })?.isFIFO()) return config;
      const { text, path } = config;
      config = readConfig(path, env);
      reported = undefined;
      if (config.text !== text) watcher.emit({ kind: "config-changed", path });
    } catch (error) {
      if (messageOf(error) !== reported) watcher.emit({ kind: "config-broken", message: messageOf(error) });
      reported = messageOf(error);
    }
    return config;
  };
}

function claimSchedule(locks: Locks, config: Config): void {
  try {
    // The second lock is the one to look at, since a look at the first could keep a scheduler from taking it.
    if (locks.take(["schedule", realPath(config.path)])) {
      return locks.share(["scheduling", realPath(config.path)]);
    }
  } catch {
    // The timetable warns of a state folder that cannot be used.
    return;
  }
  throw new SkippedError("busy", `A scheduler for ${config.path} is already running on this machine.`);
}

/** Whether a scheduler of this user runs the file's schedules now. Undefined if that cannot be told. */
export function isScheduling({ env }: Runner, config: Config): boolean | undefined {
  try {
    return new Locks(stateDirectory(env)).isHeld(["scheduling", realPath(config.path)]);
  } catch {
    return undefined;
  }
}

/** Runs the config file's schedules until the watcher's signal aborts. It follows edits of the file, and asks nothing. */
export async function runScheduler(
  watcher: Watcher<SchedulerEvent>,
  runner: Runner,
  { config }: { config: Config },
): Promise<"idle" | "cut-off"> {
  using locks = new Locks(stateDirectory(runner.env));
  claimSchedule(locks, config);
  const timetable = timetableOf(watcher, runner, config);
  timetable.watch(config, Date.now());
  const appointments = timetable.appointments(config, Date.now());
  if (appointments.length === 0) throw new UsageError("no-schedule", nothingScheduled(config));
  watcher.emit({ kind: "planned", appointments });
  const [notifier, unattended] = [new Notifier(), { ...runner, ask: undefined }];
  const ending = await runSchedule({
    timetable,
    clock: SYSTEM_CLOCK,
    signal: watcher.signal,
    config: following(watcher, runner, config),
    perform: async (config, backup, action, isRetry) =>
      (await runBackup(watcher, unattended, { config, backup, action, isRetry }, notifier)).run,
  });
  await notifier.settle();
  return ending;
}
