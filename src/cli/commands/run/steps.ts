import type { Backup, Config } from "../../../jobs/config/config.ts";
import { runHook } from "../../../jobs/runs/hook.ts";
import { hasRules } from "../../../maintain/forget/policy.ts";
import { EXIT } from "../../exit_codes.ts";
import { failureOf } from "../../failure.ts";
import type { Outcome } from "../../recording/recorded_run.ts";
import { resultOf, type RunRecorder } from "../../recording/run_recorder.ts";
import type { Session } from "../../session.ts";
import { applySettings, type GivenFlags } from "../../settings/apply_settings.ts";
import type { ArchiveFlags } from "../archive/flags.ts";
import { archiveAndReport } from "../archive/job.ts";

export interface StepsReport extends Outcome {
  lines: readonly string[];
}

/** An interrupt comes first, and the others follow in their own order, with 0 last. */
export function worstExitCode(codes: readonly number[]): number {
  const bad = codes.filter((code) => code !== EXIT.ok);
  return bad.find((code) => code > EXIT.offline) ?? (bad.length > 0 ? Math.min(...bad) : EXIT.ok);
}

/** A step that fails once the snapshot is safe fails the run, but must not hide that snapshot. */
function withLateFailure(session: Session, report: StepsReport, thrown: unknown): StepsReport {
  const { exitCode, error } = failureOf(session, thrown);
  session.output.error(error.message);
  return {
    exitCode: session.signal.aborted ? exitCode : EXIT.failed,
    json: { ...report.json, status: "failed", error },
    lines: report.lines,
    problem: [report.problem, error.message].filter(Boolean).join("\n"),
  };
}

async function archiveAndRetain(
  session: Session,
  recorder: RunRecorder,
  config: Config,
  { name, settings }: Backup,
  given: ArchiveFlags,
  flags: ArchiveFlags,
): Promise<StepsReport> {
  recorder.phase("Archiving");
  const archived = await archiveAndReport(
    session,
    settings.command ?? [settings.path!],
    { ...flags, name, as: settings.as, commandDirectory: config.directory },
    recorder.onArchiveEvent,
  );
  recorder.summarize(archived.json);
  // To forget, --tag would be a filter, and --force would let go of the last copy of a file.
  const { tag: _tag, force: _force, ...forBoth } = given;
  const retention =
    applySettings<GivenFlags>(session, config, settings, "forget", { ...forBoth, name }).flags;
  if (!hasRules(retention) || archived.result.status !== "created") return archived;
  try {
    recorder.phase("Applying retention");
    const { forgetAndReport } = await import("../forget/forget.ts");
    const forgotten = await forgetAndReport(session, retention);
    const { error } = forgotten.json as { error?: { message: string } };
    return {
      exitCode: error ? EXIT.failed : worstExitCode([archived.exitCode, forgotten.exitCode]),
      json: { ...archived.json, ...error && { status: "failed", error }, retention: forgotten.json },
      // What stays is the same night after night.
      lines: [
        ...archived.lines,
        "",
        ...forgotten.lines.filter((line) =>
          session.output.flags.verbose || !(line === name || /^( +keep |$)/.test(line))
        ),
      ],
      problem: error?.message,
    };
  } catch (thrown) {
    return withLateFailure(session, archived, thrown);
  }
}

/** `before`, the archive, retention, and then `after` however those two went: it undoes what `before` did. */
export async function archiveWithSteps(
  session: Session,
  recorder: RunRecorder,
  config: Config,
  backup: Backup,
  given: ArchiveFlags,
  flags: ArchiveFlags,
): Promise<StepsReport> {
  const hook = async (kind: "before" | "after", exitCode?: number): Promise<void> => {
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
    await runHook(kind, command, { directory: config.directory, env, signal });
  };
  await hook("before");
  let report: StepsReport;
  try {
    report = await archiveAndRetain(session, recorder, config, backup, given, flags);
  } catch (thrown) {
    const { exitCode, error, status } = failureOf(session, thrown);
    try {
      await hook("after", exitCode);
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
  return await hook("after", report.exitCode).then(
    () => report,
    (thrown) => withLateFailure(session, report, thrown),
  );
}
