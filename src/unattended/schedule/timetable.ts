import type { Watcher } from "../../api/job.ts";
import type { Caller } from "../../api/open.ts";
import { withStateDatabase } from "../../api/runs/history.ts";
import type { Database } from "../../base/sqlite.ts";
import { MINUTE } from "../../base/time.ts";
import { systemReason } from "../../files/file_system.ts";
import type { Backup, Config } from "../../settings/config/config.ts";
import { type Action, ACTIONS, nextTime } from "../../settings/config/schedule.ts";
import { realPath } from "../../files/real_path.ts";
import { stateDirectory } from "../../settings/directories.ts";

export interface ScheduledJob {
  /** The name of a backup or a group. */
  name: string;
  action: Action;
  cron: string;
  timezone?: string;
  backups: Backup[];
}

export interface Appointment extends ScheduledJob {
  /** In the past if it was missed. */
  due: number;
  /** For a job that was cut off or is tried again, the backups that it had finished. */
  done?: string[];
  isRetry: boolean;
}

interface Mark {
  /** When the job was last started, or first seen. */
  since: number;
  done?: string[];
  /** When the backups that are not done are tried again, because their store was out of reach. */
  retryAt?: number;
}

/** A clock that steps back by less is being corrected, and a job must not fire twice for that. */
const CLOCK_SLACK_MS = 5 * MINUTE;

function jobsOf({ backups, groups }: Config): ScheduledJob[] {
  const owners = [
    ...groups.values(),
    ...backups.values().map((backup) => ({
      ...backup,
      backups: [backup],
      schedule: backup.settings.schedule,
    })),
  ];
  return ACTIONS.flatMap((action) =>
    owners.flatMap(({ name, backups, schedule }) => {
      const cron = schedule?.[action];
      return cron ? { name, action, cron, timezone: schedule.timezone, backups } : [];
    })
  );
}

function keyOf({ action, name }: ScheduledJob): string {
  return `${action} ${name}`;
}

/** What is due when. It outlives the process where the state folder allows, and works without it too. */
export class Timetable {
  readonly #marks = new Map<string, Mark>();
  #hasWarned = false;

  constructor(
    private readonly stateDirectory: string,
    private readonly configPath: string,
    private readonly warn: (text: string) => void,
  ) {
    this.#withDatabase((database) => {
      type MarkRow = { job: string; since: number; done: string | null };
      for (const row of database.all<MarkRow>("SELECT * FROM schedule WHERE config = ?", configPath)) {
        const progress = JSON.parse(row.done ?? "{}");
        this.#marks.set(row.job, {
          since: row.since,
          ...Array.isArray(progress) ? { done: progress } : progress,
        });
      }
    });
  }

  /** Soonest first. However many times a job has missed, it is there once. */
  appointments(config: Config, now: number): Appointment[] {
    return jobsOf(config).map((job) => {
      const { since, done, retryAt } = this.#markOf(job, now);
      if (done && retryAt === undefined) return { ...job, done, due: Math.min(since, now), isRetry: false };
      const due = nextTime(job.cron, job.timezone, since);
      // The job's next time takes the place of a retry, and runs all of its backups.
      return retryAt !== undefined && Math.max(retryAt, now) < due
        ? { ...job, done, due: retryAt, isRetry: true }
        : { ...job, due, isRetry: false };
    }).sort((a, b) => a.due - b.due);
  }

  /** Starts counting for jobs that are new, and for all if the clock has been set back. */
  watch(config: Config, now: number): void {
    for (const job of jobsOf(config)) {
      const mark = this.#markOf(job, now);
      if (mark !== this.#marks.get(keyOf(job))) this.mark(job, mark);
    }
  }

  mark(job: ScheduledJob, mark: Mark): void {
    this.#marks.set(keyOf(job), mark);
    const { since, done, retryAt } = mark;
    // The column `done` holds a list, or an object where a retry is planned.
    const progress = done ? JSON.stringify(retryAt === undefined ? done : { done, retryAt }) : null;
    const row = [this.configPath, keyOf(job), since, progress];
    this.#withDatabase((database) =>
      database.run("INSERT OR REPLACE INTO schedule VALUES (?, ?, ?, ?)", ...row)
    );
  }

  #markOf(job: ScheduledJob, now: number): Mark {
    const mark = this.#marks.get(keyOf(job));
    return mark && mark.since <= now + CLOCK_SLACK_MS ? mark : { done: mark?.done, since: now };
  }

  #withDatabase(work: (database: Database) => void): void {
    try {
      withStateDatabase(this.stateDirectory, this.warn, work);
    } catch (error) {
      if (this.#hasWarned) return;
      this.#hasWarned = true;
      this.warn(
        `Cannot keep the schedule's state in ${this.stateDirectory}: ${systemReason(error)}. ` +
          "A restart will not catch up on what it missed.",
      );
    }
  }
}

export function timetableOf(context: Watcher, { env }: Caller, { path }: Config): Timetable {
  return new Timetable(
    stateDirectory(env),
    realPath(path),
    (message) => context.emit({ kind: "warning", message }),
  );
}

export function nothingScheduled({ path }: Config): string {
  return `${path} has no schedule. Give a backup or a group one: schedule = { archive = "0 3 * * *" }`;
}
