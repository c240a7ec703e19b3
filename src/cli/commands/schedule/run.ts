import { statSync } from "node:fs";
import { EXIT, exitCodeOf } from "../../../api/outcome.ts";
import { Locks } from "../../../api/runs/locks.ts";
import { sleep } from "../../../base/concurrency.ts";
import { messageOf, SkippedError, UsageError } from "../../../base/errors.ts";
import { formatTime } from "../../../base/text.ts";
import { type Config, loadConfig, readConfig } from "../../../settings/config/config.ts";
import { realPath, stateDirectory } from "../../../settings/directories.ts";
import type { ConfigFlags } from "../../../settings/table.ts";
import { Notifier } from "../../../unattended/notify/notifier.ts";
import { type Clock, runSchedule } from "../../../unattended/schedule/scheduler.ts";
import { runDetail } from "../../recording/run_text.ts";
import type { Session } from "../../command.ts";
import { stopAsking } from "../../terminal/prompts.ts";
import { runBackup } from "../run/backup.ts";
import { appointmentLines, NOTHING_SCHEDULED, timetableOf } from "./list.ts";

const SYSTEM_CLOCK: Clock = {
  now: () => Date.now(),
  sleep: (milliseconds, signal) => sleep(milliseconds, signal).catch(() => {}),
};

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

export async function runScheduler(session: Session, flags: ConfigFlags): Promise<number> {
  const { output, signal, env } = session;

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
    async perform(config, backup, action, isRetry) {
      output.note(`${formatTime(Date.now())} ${action} ${backup.name}: started`);
      const request = { config, backup, action, given: {}, notifier, isRetry };
      const { run, json, exitCode } = await runBackup(session, request);
      const detail = backup.settings["dry-run"] && !run.error
        ? "Dry run: nothing was changed."
        : runDetail(run);
      output.summary({ ...json, action, name: backup.name, result: run.result, exitCode }, [
        `${formatTime(Date.now())} ${action} ${backup.name}: ${run.result}. ${detail}`.trim(),
      ]);
      return run;
    },
  });
  await notifier.settle();
  output.note(`${formatTime(Date.now())} Stopped.`);
  return ending === "idle" ? EXIT.ok : exitCodeOf(signal.reason);
}
