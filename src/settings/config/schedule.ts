// When a backup runs: the `schedule` key, and the times that its cron expressions name.
import { parsed, table } from "./values.ts";
import { Cron } from "croner";
import { messageOf, UsageError } from "../../base/errors.ts";
import { onLocalClock, whenClockShows } from "../../base/time.ts";

/** The first time after `after` that the expression names, in milliseconds since 1970. */
export function nextTime(expression: string, timezone: string | undefined, after: number): number {
  if (timezone) return new Cron(expression, { timezone }).nextRun(new Date(after))?.getTime() ?? Infinity;
  const shown = new Cron(expression, { timezone: "UTC" }).nextRun(onLocalClock(after));
  return shown ? whenClockShows(shown, after) : Infinity;
}

export function parseCron(text: string): string {
  const expression = text.trim().replace(/\s+/g, " ");
  const bad = (reason: string): UsageError =>
    new UsageError(
      "bad-value",
      `"${text}" ${reason}. Write minute, hour, day, month and weekday, as in "0 3 * * *", or "@daily".`,
    );
  // The library would take text with a colon for a single date.
  if (!/^(@\w+|[^ :]+( [^ :]+){4,5})$/.test(expression)) throw bad("is not a cron expression");
  let next: number;
  try {
    next = nextTime(expression, undefined, Date.now());
  } catch (error) {
    throw bad(`is not a cron expression (${messageOf(error).replace(/^CronPattern: |\.$/g, "")})`);
  }
  if (next === Infinity) throw bad("names a day that never comes");
  return expression;
}

export function parseTimezone(text: string): string {
  try {
    return new Intl.DateTimeFormat("en", { timeZone: text.trim() }).resolvedOptions().timeZone;
  } catch {
    throw new UsageError("bad-value", `"${text}" is not a time zone, such as "Europe/Berlin" or "UTC".`);
  }
}

export const readSchedule = table(
  {
    archive: parsed(parseCron),
    check: parsed(parseCron),
    prune: parsed(parseCron),
    timezone: parsed(parseTimezone),
  },
  '{ archive = "0 3 * * *", check = "0 5 * * 0" }',
  { backup: "archive", run: "archive", tz: "timezone" },
);
export type Schedule = ReturnType<typeof readSchedule>;

/** What a schedule can start, in the order in which they run when they are due together. */
export const ACTIONS = ["archive", "check", "prune"] as const;
export type Action = typeof ACTIONS[number];
