import { EXIT, exitCodeOf } from "../../api/outcome.ts";
import { achievement } from "../../api/runs/history.ts";
import { formatTable, formatTime } from "../../base/text.ts";
import { loadConfig } from "../../settings/config/config.ts";
import type { ConfigFlags } from "../../settings/table.ts";
import type { BackupRun } from "../../unattended/run.ts";
import type { SchedulerEvent } from "../../unattended/schedule/scheduler.ts";
import { type Appointment, nothingScheduled, timetableOf } from "../../unattended/schedule/timetable.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";

function appointmentLines(appointments: readonly Appointment[], now: number): string[] {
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

async function listSchedule(session: Session, flags: ConfigFlags): Promise<number> {
  const { output } = session;
  const config = loadConfig(session, flags);
  const now = Date.now();
  const appointments = await runLocalJob(
    session,
    (watcher, caller) => timetableOf(watcher, caller, config).appointments(config, now),
  );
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
  if (appointments.length === 0) output.note(nothingScheduled(config));
  return EXIT.ok;
}

function resultLine({ run, dryRun }: BackupRun): string {
  const detail = dryRun && !run.error
    ? "Dry run: nothing was changed."
    : [achievement(run), run.error?.replaceAll("\n", " ")].filter(Boolean).join("; ");
  return `${run.command} ${run.name}: ${run.result}. ${detail}`.trim();
}

async function schedule(session: Session, flags: ConfigFlags): Promise<number> {
  // Loaded only now, as a listing needs none of the jobs.
  const { runScheduler } = await import("../../unattended/schedule/scheduler.ts");
  const { backupReport, runnerOn, showBackupEvent } = await import("./run_report.ts");
  const { output, signal } = session;
  const config = loadConfig(session, flags);
  const dated = (text: string): string => `${formatTime(Date.now())} ${text}`;
  const show = (event: SchedulerEvent): void => {
    switch (event.kind) {
      case "planned":
        if (!output.flags.json) {
          output.summary({}, ["Next:", ...appointmentLines(event.appointments, Date.now())]);
        }
        return;
      case "config-changed":
        return output.note(dated(`${event.path} has changed.`));
      case "config-broken":
        return output.error(`${event.message}\nGoing on with the last good config.`);
      case "run-started":
        return output.note(dated(`${event.action} ${event.name}: started`));
      case "run-finished": {
        const json = { ...backupReport(output, event.result).json, action: event.result.run.command };
        return output.summary(json, [dated(resultLine(event.result))]);
      }
      default:
        return showBackupEvent(output, event);
    }
  };
  const ending = await runLocalJob<"idle" | "cut-off", SchedulerEvent>(
    session,
    (watcher, caller) => runScheduler(watcher, runnerOn(session, caller), { config }),
    show,
  );
  output.note(dated("Stopped."));
  return ending === "idle" ? EXIT.ok : exitCodeOf(signal.reason);
}

export const define: Define = (command, session) => {
  command.description("Run the archives, checks and prunes of the config file at their set times.");
  const runCommand = command.command("run").summary("stay in the foreground and run each job when it is due")
    .description(
      "Stay in the foreground and run each job when it is due, one at a time. A job that was missed " +
        "while the scheduler was off runs once. A job that a restart cut off continues.",
    );
  setAction<ConfigFlags>(addFlags(runCommand, "schedule run"), session, [
    "firn schedule run --config /etc/firn/config.toml",
  ], (flags) => schedule(session, flags));
  const listCommand = command.command("list").description("show when each job is next due");
  setAction<ConfigFlags>(addFlags(listCommand, "schedule list"), session, [
    "firn schedule list",
  ], (flags) => listSchedule(session, flags));
};
