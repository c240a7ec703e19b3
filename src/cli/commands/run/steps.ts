import { EXIT, failureOf, worstExitCode } from "../../../api/outcome.ts";
import { FirnError } from "../../../base/errors.ts";
import { machineOf } from "../../../format/snapshot.ts";
import { hasRules } from "../../../maintain/forget/policy.ts";
import type { Backup, Config } from "../../../settings/config/config.ts";
import { mergeSettings } from "../../../settings/merge.ts";
import { hookTimeout, runHook } from "../../../unattended/hook.ts";
import type { Report, Session } from "../../command.ts";
import { resultOf, type RunRecorder } from "../../recording/run_recorder.ts";
import { canAsk } from "../../terminal/prompts.ts";
import {
  archiveAndReport,
  type ArchiveFlags,
  type ArchiveReport,
  stepRequest as subjectOf,
} from "../archive/job.ts";
import { createFromEnvironment } from "../../../settings/environment.ts";

/** A step that fails once the snapshot is safe fails the run, but must not hide that snapshot. */
function withLateFailure(session: Session, report: Report, thrown: unknown): Report {
  const { exitCode, error } = failureOf(session, thrown);
  session.output.error(error.message);
  return {
    exitCode: session.signal.aborted ? exitCode : EXIT.failed,
    json: { ...report.json, status: "failed", error },
    lines: report.lines,
    problem: [report.problem, error.message].filter(Boolean).join("\n"),
  };
}

/** One job of a configured backup. */
export interface BackupJob {
  config: Config;
  backup: Backup;
  /** From the command line. */
  given: ArchiveFlags;
  /** Those, on top of the backup's settings. */
  flags: ArchiveFlags;
  recorder: RunRecorder;
}

async function runCommand(
  session: Session,
  job: BackupJob,
  kind: "before" | "after",
  exitCode?: number,
): Promise<void> {
  const { config, backup, flags, recorder } = job;
  const command = backup.settings[kind];
  if (!command || flags.dryRun) return;
  recorder.phase(`Running the ${kind} command`);
  const env = {
    ...session.env,
    FIRN_BACKUP: backup.name,
    FIRN_RESULT: exitCode === undefined ? undefined : resultOf(exitCode),
    FIRN_SNAPSHOT: recorder.run.summary.snapshot?.toString(),
  };
  const signal = kind === "before" ? session.signal : undefined;
  await runHook(kind, command, {
    cwd: config.directory,
    env,
    signal,
    passEnv: flags.passEnv,
    timeout: hookTimeout(backup.settings),
    // sudo and ssh ask for a password on the terminal.
    keepsTerminal: canAsk(),
  });
}

async function archive(session: Session, job: BackupJob): Promise<ArchiveReport> {
  const { config, backup: { name, settings }, recorder } = job;
  recorder.phase("Archiving");
  const flags = {
    ...job.flags,
    name,
    as: settings.as,
    create: job.flags.create ?? createFromEnvironment(session.env) ?? false,
    commandDirectory: config.directory,
    commandTimeout: hookTimeout(settings),
  };
  // Only now, as `before` may have mounted the source, or linked to it.
  const subject = subjectOf(session, settings.command ?? [settings.path!], flags);
  const archived = await archiveAndReport(session, subject, flags, recorder.onArchiveEvent);
  recorder.summarize(archived.json);
  return archived;
}

async function retain(session: Session, job: BackupJob, archived: ArchiveReport): Promise<Report> {
  const { config, backup, backup: { name }, recorder } = job;
  // To forget, --tag would be a filter, and --force would let go of the last copy of a file.
  const { tag: _tag, force: _force, ...given } = job.given;
  // Another machine's history is left to that machine's own rules.
  const { snapshot, machine } = archived.result;
  const host = snapshot ? machineOf(snapshot) : machine;
  const { values: flags } = mergeSettings("forget", { ...given, name, host }, {
    env: session.env,
    config,
    section: backup,
  });
  if (!hasRules(flags) || archived.result.status !== "created") return archived;
  try {
    recorder.phase("Applying retention");
    const { forecastAndReport, forgetAndReport } = await import("../forget/job.ts");
    const { counts, massChange, wholeVersions } = archived.result;
    const next = { name, host, tags: job.flags.tag, counts, massChange, wholeVersions };
    const { exitCode, json, lines, error } = flags.dryRun
      ? await forecastAndReport(session, flags, next)
      : await forgetAndReport(session, flags);
    // What stays is the same night after night.
    const isNews = (line: string): boolean => line !== name && !/^( +keep |$)/.test(line);
    return {
      exitCode: error ? EXIT.failed : worstExitCode([archived.exitCode, exitCode]),
      json: { ...archived.json, ...error && { status: "failed", error }, retention: json },
      lines: [...archived.lines, "", ...session.output.flags.verbose ? lines : lines.filter(isNews)],
      problem: error?.message,
    };
  } catch (thrown) {
    // A dry run has not created the repository, and a first snapshot leaves nothing to forget.
    if (flags.dryRun && thrown instanceof FirnError && thrown.code === "no-repository") return archived;
    return withLateFailure(session, archived, thrown);
  }
}

/** `before`, the archive, retention, and then `after` however those two went: it undoes what `before` did. */
export async function archiveWithSteps(session: Session, job: BackupJob): Promise<Report> {
  await runCommand(session, job, "before");
  let report: Report;
  try {
    report = await retain(session, job, await archive(session, job));
  } catch (thrown) {
    const { exitCode, error, status } = failureOf(session, thrown);
    try {
      await runCommand(session, job, "after", exitCode);
    } catch (alsoThrown) {
      session.output.error(error.message);
      return withLateFailure(
        session,
        { exitCode, json: { status }, lines: [], problem: error.message },
        alsoThrown,
      );
    }
    throw thrown;
  }
  return await runCommand(session, job, "after", report.exitCode)
    .then(() => report, (thrown) => withLateFailure(session, report, thrown));
}
