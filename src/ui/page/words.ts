// Times as the page shows them: on the browser's clock, and in its way of writing dates.
export { capitalized, formatBytes, formatCount, formatDuration, plural } from "../../base/text.ts";
import { DAY, HOUR, MINUTE } from "../../base/time.ts";

type Time = string | number;

function formatter(options: Intl.DateTimeFormatOptions): (time: Time) => string {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (time) => Number.isNaN(new Date(time).getTime()) ? "(out of range)" : format.format(new Date(time));
}

export const dateAndTime = formatter({ dateStyle: "medium", timeStyle: "short" });
export const dateOf = formatter({ dateStyle: "medium" });
export const monthOf = formatter({ month: "long", year: "numeric" });
const [dayOf, clockOf] = [formatter({ weekday: "short", day: "numeric" }), formatter({ timeStyle: "short" })];

export function dayAndTime(time: Time): string {
  return `${dayOf(time)}, ${clockOf(time)}`;
}

const RELATIVE = new Intl.RelativeTimeFormat("en");

/** Such as "3 hours ago" and "in 2 days". */
export function fromNow(time: Time): string {
  const distance = new Date(time).getTime() - Date.now();
  const far = Math.abs(distance);
  if (far < MINUTE) return distance > 5000 ? "in under a minute" : "just now";
  const [unit, size] = far < HOUR
    ? ["minute", MINUTE] as const
    : far < 2 * DAY
    ? ["hour", HOUR] as const
    : ["day", DAY] as const;
  // Days are counted as on a calendar.
  const midnight = (moment: Time): number => new Date(moment).setHours(0, 0, 0, 0);
  return RELATIVE.format(
    Math.round((size === DAY ? midnight(time) - midnight(Date.now()) : distance) / size),
    unit,
  );
}
