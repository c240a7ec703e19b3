// How `run` and `schedule run` print a backup's run.
import { archiveJson } from "../../api/archive.ts";
import type { Caller } from "../../api/open.ts";
import type { Failure } from "../../api/outcome.ts";
import type { PathEvent } from "../../archive/report.ts";
import type { CopyStep } from "../../unattended/copy_to.ts";
import type { BackupRun, Runner } from "../../unattended/run.ts";
import type { Session } from "../command.ts";
import type { Output } from "../terminal/output.ts";
import { archiveLines, showArchivedPath, shownOn } from "./archive_report.ts";
import { checkReport, listLimit } from "./check_report.ts";
import { copyReport } from "./copy_report.ts";
import { forgetReport } from "./forget_report.ts";
import { pruneReport } from "./prune_report.ts";

interface StepsReport {
  json: object;
  lines: readonly string[];
}

export function runnerOn(session: Session, caller: Caller): Runner {
  const { output, entry } = session;
  return {
    ...{ ...caller, entry, clock: () => output.clock() },
    detail: { ...shownOn(output), listLimit: listLimit(output.flags) },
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
  { archive, copies, retention, check, prune, failure }: BackupRun,
): StepsReport {
  if (check) return checkReport(check, flags);
  if (prune) return pruneReport(prune);
  if (!archive) return { json: failure ? {} : { status: "skipped", dryRun: true }, lines: [] };
  const [json, lines] = [
    archiveJson(archive.result),
    archiveLines(archive.request, archive.result, archive.milliseconds),
  ];
  const forgot = retention && forgetReport(retention, !flags.verbose);
  const copied = copies?.map((step) => copyStepReport(step, flags));
  return {
    json: { ...json, retention: forgot?.json, copies: copied?.map(({ json }) => json) },
    lines: [
      ...lines,
      ...[forgot ?? [], copied ?? []].flat().flatMap(({ lines }) => lines.length > 0 ? ["", ...lines] : []),
    ],
  };
}

function copyStepReport(
  { destination, copy, retention, failure }: CopyStep,
  flags: Output["flags"],
): StepsReport {
  const copied = copy && copyReport(copy, flags);
  const forgot = retention && forgetReport(retention, !flags.verbose);
  const failed = failure && { status: failure.status, error: failure.error };
  return {
    json: { destination, ...copied?.json, retention: forgot?.json, ...failed },
    lines: [...copied?.lines ?? [], ...forgot?.lines ?? []],
  };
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
