import { EXIT } from "../../../api/outcome.ts";
import { formatTable, formatTime } from "../../../base/text.ts";
import { type Config, loadConfig } from "../../../settings/config/config.ts";
import { realPath, stateDirectory } from "../../../settings/directories.ts";
import type { ConfigFlags } from "../../../settings/table.ts";
import { type Appointment, Timetable } from "../../../unattended/schedule/timetable.ts";
import type { Session } from "../../command.ts";

export const NOTHING_SCHEDULED =
  'has no schedule. Give a backup or a group one: schedule = { archive = "0 3 * * *" }';

export function timetableOf({ env, output }: Session, config: Config): Timetable {
  return new Timetable(stateDirectory(env), realPath(config.path), (text) => output.warn(text));
}

export function appointmentLines(appointments: readonly Appointment[], now: number): string[] {
  const rows = appointments.map(({ name, action, cron, timezone = "", due, done, isRetry }) => [
    isRetry
      ? `${formatTime(Math.max(due, now))} (retry)`
      : due > now
      ? formatTime(due)
      : done
      ? "now (unfinished)"
      : "now (missed)",
    action,
    name,
    `${cron}  ${timezone}`,
  ]);
  return formatTable(rows, "llll");
}

export function listSchedule(session: Session, flags: ConfigFlags): number {
  const { output } = session;
  const config = loadConfig(session, flags);
  const now = Date.now();
  const appointments = timetableOf(session, config).appointments(config, now);
  const toJson = ({ name, action, cron, timezone, due, isRetry }: Appointment): object => ({
    name,
    action,
    cron,
    timezone,
    next: new Date(Math.max(due, now)),
    overdue: due <= now,
    retry: isRetry,
  });
  output.listing(appointments.map(toJson), appointmentLines(appointments, now));
  if (appointments.length === 0) output.note(`${config.path} ${NOTHING_SCHEDULED}`);
  return EXIT.ok;
}
