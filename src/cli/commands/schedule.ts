import { statSync } from "node:fs";
import { messageOf, SkippedError, UsageError } from "../../errors.ts";
import { realPath } from "../../jobs/canonical_location.ts";
import type { Config } from "../../jobs/config/config.ts";
import { readConfig } from "../../jobs/config/read_config.ts";
import { stateDirectory } from "../../jobs/directories.ts";
import { Notifier } from "../../jobs/notify/notifier.ts";
import { Locks } from "../../jobs/runs/locks.ts";
import { type Clock, runSchedule } from "../../jobs/schedule/scheduler.ts";
import { type Appointment, Timetable } from "../../jobs/schedule/timetable.ts";
import { sleep } from "../../streams/sleep.ts";
import { type Define, setAction } from "../define.ts";
import { EXIT, exitCodeOf } from "../exit_codes.ts";
import { runDetail } from "../recording/run_text.ts";
import type { Session } from "../session.ts";
import { addConfigOption, type ConfigFlags, loadConfig } from "../settings/load_config.ts";
import { stopAsking } from "../terminal/prompts.ts";
import { formatTable, formatTime, jsonLine } from "../text.ts";

const SYSTEM_CLOCK: Clock = {
  now: () => Date.now(),
  sleep: (milliseconds, signal) => sleep(milliseconds, signal).catch(() => {}),
};

const NOTHING_SCHEDULED =
  'has no schedule. Give a backup or a group one: schedule = { archive = "0 3 * * *" }';

function timetableOf({ env, output }: Session, config: Config): Timetable {
  return new Timetable(stateDirectory(env), realPath(config.path), (text) => output.warn(text));
}

function appointmentLines(appointments: readonly Appointment[], now: number): string[] {
  const rows = appointments.map(({ name, action, cron, timezone = "", due, done }) => [
    due > now ? formatTime(due) : done ? "now (unfinished)" : "now (missed)",
    action,
    name,
    `${cron}  ${timezone}`,
  ]);
  return formatTable(rows, "llll");
}

function list(session: Session, flags: ConfigFlags): number {
  const { output } = session;
  const config = loadConfig(session, flags);
  const now = Date.now();
  const appointments = timetableOf(session, config).appointments(config, now);
  const toJson = ({ name, action, cron, timezone, due }: Appointment): string =>
    jsonLine({ name, action, cron, timezone, next: new Date(Math.max(due, now)), overdue: due <= now });
  const lines = output.flags.json ? appointments.map(toJson) : appointmentLines(appointments, now);
  for (const line of lines) output.line(line);
  if (lines.length === 0) output.note(`${config.path} ${NOTHING_SCHEDULED}`);
  return EXIT.ok;
}

/** Follows edits of the file. A broken one is reported once, and the backups go on as they were. */
function following({ env, output }: Session, config: Config): () => Config {
  let reported: string | undefined;
  return () => {
    try {
      // A pipe can be read only once.
      if (statSync(config.path, { throwIfNoEntry: false })?.isFIFO()) return config;
      const { text } = config;
      config = readConfig(config.path, env);
      reported = undefined;
      if (config.text !== text) output.note(`${formatTime(Date.now())} ${config.path} has changed.`);
    } catch (error) {
      if (messageOf(error) !== reported) {
        output.error(`${messageOf(error)}\nGoing on with the last good config.`);
      }
      reported = messageOf(error);
    }
    return config;
  };
}

function claimSchedule(locks: Locks, config: Config): void {
  try {
    if (locks.take(["schedule", realPath(config.path)])) return;
  } catch {
    // The timetable warns of a state folder that cannot be used.
    return;
  }
  throw new SkippedError("busy", `A scheduler for ${config.path} is already running on this machine.`);
}

async function run(session: Session, flags: ConfigFlags): Promise<number> {
  const { output, signal, env } = session;
  const { runBackup } = await import("./run/backup.ts");
  const config = loadConfig(session, flags);
  using locks = new Locks(stateDirectory(env));
  claimSchedule(locks, config);
  const timetable = timetableOf(session, config);
  timetable.watch(config, Date.now());
  const appointments = timetable.appointments(config, Date.now());
  if (appointments.length === 0) throw new UsageError("no-schedule", `${config.path} ${NOTHING_SCHEDULED}`);
  if (!output.flags.json) output.summary({}, ["Next:", ...appointmentLines(appointments, Date.now())]);
  stopAsking();
  const notifier = new Notifier();
  const ending = await runSchedule({
    timetable,
    clock: SYSTEM_CLOCK,
    signal,
    config: following(session, config),
    async perform(config, backup, action) {
      output.note(`${formatTime(Date.now())} ${action} ${backup.name}: started`);
      const { run, json, exitCode } = await runBackup(session, {
        config,
        backup,
        action,
        given: {},
        notifier,
      });
      output.summary({ ...json, action, name: backup.name, result: run.result, exitCode }, [
        `${formatTime(Date.now())} ${action} ${backup.name}: ${run.result}. ${runDetail(run)}`.trim(),
      ]);
    },
  });
  await notifier.settle();
  output.note(`${formatTime(Date.now())} Stopped.`);
  return ending === "idle" ? EXIT.ok : exitCodeOf(signal.reason);
}

export const define: Define = (command, session) => {
  command.description("Run the archives, checks and prunes of the config file at their set times.");
  const runCommand = command.command("run").summary("stay in the foreground and run each job when it is due")
    .description(
      "Stay in the foreground and run each job when it is due, one at a time. What was missed while it " +
        "was not running is caught up once, and what a restart cut off is resumed.",
    );
  setAction<ConfigFlags>(addConfigOption(runCommand), session, [
    "firn schedule run --config /etc/firn/config.toml",
  ], (flags) => run(session, flags));
  const listCommand = command.command("list").description("show when each job is next due");
  setAction<ConfigFlags>(addConfigOption(listCommand), session, [
    "firn schedule list",
  ], (flags) => Promise.resolve(list(session, flags)));
};
