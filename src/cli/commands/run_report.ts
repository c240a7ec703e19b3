// How `run` and `schedule run` print a backup's run.
import { archiveJson } from "../../api/archive.ts";
import type { Watcher } from "../../api/job.ts";
import { type Caller, Connection } from "../../api/open.ts";
import type { Failure, Outcome } from "../../api/outcome.ts";
import { runResultOf } from "../../api/runs/runs.ts";
import type { PathEvent } from "../../archive/report.ts";
import type { BackupRun, Runner, UpkeepResult } from "../../unattended/run.ts";
import type { Report, Session } from "../command.ts";
import { Output } from "../terminal/output.ts";
import { archiveLines, showArchivedPath, shownOn } from "./archive_report.ts";
import { checkReport, listLimit } from "./check_report.ts";

interface StepsReport {
  json: object;
  lines: readonly string[];
}

/** Runs a forget or a prune, which print by themselves, so that the run hears their warnings. */
async function upkeep(
  session: Session,
  { signal, emit }: Watcher,
  connection: Connection,
  job: (session: Session) => Promise<Report & Pick<UpkeepResult, "error">>,
): Promise<UpkeepResult> {
  const output = Object.assign(new Output(session.output.flags, session.env), {
    warn: (message: string) => emit({ kind: "warning", message }),
    error: (message: string) => session.output.error(message),
  });
  const { env } = connection.caller;
  const unlocked = { ...env, FIRN_PASSPHRASE: env.FIRN_PASSPHRASE ?? connection.passphrase };
  const { exitCode, json, lines, error } = await job({ ...session, output, signal, env: unlocked });
  return { outcome: error ? "failure" : runResultOf(exitCode) as Outcome, json, lines, error };
}

export function runnerOn(session: Session, caller: Caller): Runner {
  const { output, entry } = session;
  return {
    ...{ ...caller, entry, clock: () => output.clock() },
    detail: { ...shownOn(output), listLimit: listLimit(output.flags) },
    prune: (watcher, connection, values) =>
      upkeep(
        session,
        watcher,
        connection,
        async (own) => (await import("./prune/job.ts")).pruneAndReport(own, values),
      ),
    forget: (watcher, connection, values, next) =>
      upkeep(session, watcher, connection, async (own) => {
        const { forecastAndReport, forgetAndReport } = await import("./forget/job.ts");
        const report =
          await (values.dryRun ? forecastAndReport(own, values, next) : forgetAndReport(own, values));
        // What stays is the same night after night.
        const isNews = (line: string): boolean => line !== next.name && !/^( +keep |$)/.test(line);
        return { ...report, lines: output.flags.verbose ? report.lines : report.lines.filter(isNews) };
      }),
  };
}

export function showBackupEvent(
  output: Output,
  event: PathEvent | { kind: "step-failed"; failure: Failure },
): void {
  if (event.kind !== "step-failed") return showArchivedPath(output, event);
  const { status, error } = event.failure;
  output[status === "skipped" ? "warn" : "error"](error.message);
}

function stepsReport(
  { flags }: Output,
  { archive, retention, check, prune, failure }: BackupRun,
): StepsReport {
  if (check) return checkReport(check, flags);
  if (prune) return prune;
  if (!archive) return { json: failure ? {} : { status: "skipped", dryRun: true }, lines: [] };
  const [json, lines] = [
    archiveJson(archive.result),
    archiveLines(archive.request, archive.result, archive.milliseconds),
  ];
  if (!retention) return { json, lines };
  return { json: { ...json, retention: retention.json }, lines: [...lines, "", ...retention.lines] };
}

export function backupReport(
  output: Output,
  result: BackupRun,
): StepsReport & { json: Record<string, unknown> } {
  const { run, exitCode, failure } = result;
  const { json, lines } = stepsReport(output, result);
  const failed = failure && { status: failure.status, error: failure.error };
  return { json: { ...json, ...failed, name: run.name, result: run.result, exitCode }, lines };
}
