// One archive, check or prune of a configured backup, with all that the config file puts around it.
import { EXIT, failureOf } from "../../../api/outcome.ts";
import { achievement, type Run } from "../../../api/runs/history.ts";
import { printable } from "../../../base/text.ts";
import { environmentOf } from "../../../settings/config/env_file.ts";
import type { Action } from "../../../settings/config/schedule.ts";
import { mergeSettings } from "../../../settings/merge.ts";
import { messageFor } from "../../../unattended/notify/message.ts";
import type { Notifier } from "../../../unattended/notify/notifier.ts";
import { missedStore } from "../../../unattended/run.ts";
import type { Report, Session } from "../../command.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import type { RunRecorder } from "../../recording/run_recorder.ts";
import { archiveWithSteps, type BackupJob } from "./steps.ts";

export interface BackupReport extends Report {
  run: Run;
}

interface BackupRequest extends Pick<BackupJob, "config" | "backup" | "given"> {
  action: Action;
  notifier: Notifier;
  /** The last try could not reach the store, and the webhooks have been told so. */
  isRetry?: boolean;
}

async function perform(session: Session, action: Action, job: BackupJob): Promise<Report> {
  if (action === "archive") return await archiveWithSteps(session, job);
  if (action === "prune") return await (await import("../prune/job.ts")).pruneAndReport(session, job.flags);
  if (job.flags.dryRun) {
    // A check writes to the repository when it finds damage.
    return { exitCode: EXIT.ok, json: { status: "skipped", dryRun: true }, lines: [] };
  }
  const { checkAndReport } = await import("../check/job.ts");
  const { "read-data": readData, "max-cost": maxCost } = job.backup.settings;
  return await checkAndReport(session, { ...job.flags, readData, maxCost });
}

/** Prints its own failure, and does not throw. Its last message may still be with the notifier. */
export async function runBackup(outer: Session, request: BackupRequest): Promise<BackupReport> {
  const { config, backup: { name, settings }, action, given, notifier, isRetry } = request;
  let own = outer, badEnvFile: unknown;
  try {
    own = { ...outer, env: environmentOf(settings, outer.env) };
  } catch (error) {
    // Thrown inside the run, so that the history and the webhooks tell of it.
    badEnvFile = error;
  }
  const dryRun = given.dryRun ?? settings["dry-run"];
  const { values: flags, env } = mergeSettings(action, { ...given, dryRun }, {
    env: own.env,
    config,
    section: request.backup,
  });
  const session = { ...outer, env };
  let run!: Run;
  const notify = (recorder: RunRecorder): void => {
    run = recorder.run;
    if (flags.dryRun) return;
    if (isRetry && (run.result === "running" || missedStore(run))) return;
    for (const webhook of settings.notify ?? []) {
      const message = messageFor(run, achievement(run), printable, webhook.on);
      notifier.send([webhook], message, (text) => {
        outer.output.warn(text);
        recorder.warning(text);
      }, { env, caFile: flags.caFile });
    }
  };
  try {
    const report = await recordedRun(
      session,
      { command: action, flags, name, folder: settings.path, onFinished: notify },
      (session, recorder) => {
        notify(recorder);
        if (badEnvFile) throw badEnvFile;
        return perform(session, action, { ...request, flags, recorder });
      },
    );
    return { ...report, run };
  } catch (thrown) {
    const { exitCode, ...json } = failureOf(session, thrown);
    outer.output[json.status === "skipped" ? "warn" : "error"](json.error.message);
    return { exitCode, json, lines: [], run };
  }
}
