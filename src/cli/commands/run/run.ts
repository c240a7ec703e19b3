import { worstExitCode } from "../../../api/outcome.ts";
import { achievement } from "../../../api/runs/history.ts";
import { UsageError } from "../../../base/errors.ts";
import { formatTable } from "../../../base/text.ts";
import { backupsNamed, loadConfig } from "../../../settings/config/config.ts";
import type { ConfigFlags } from "../../../settings/table.ts";
import { Notifier } from "../../../unattended/notify/notifier.ts";
import { type Define, type Session, setAction } from "../../command.ts";
import { addFlags } from "../../flags.ts";
import type { ArchiveFlags } from "../archive/job.ts";
import { type BackupReport, runBackup } from "./backup.ts";

type RunFlags = ArchiveFlags & ConfigFlags & { all?: boolean };

function toJson({ run, exitCode, json }: BackupReport): Record<string, unknown> {
  return { ...json, name: run.name, result: run.result, exitCode };
}

async function run(session: Session, { all, ...given }: RunFlags, names: string[]): Promise<number> {
  const { output, signal } = session;
  if (all && names.length > 0) throw new UsageError("usage", "Give either --all or names, not both.");
  const config = loadConfig(session, given);
  const backups = backupsNamed(config, all ? [...config.backups.keys()] : names);
  const isAlone = backups.length === 1;
  const notifier = new Notifier();
  const reports: BackupReport[] = [];
  for (const backup of backups) {
    if (!isAlone) output.note(`Running ${backup.name} (${reports.length + 1} of ${backups.length})`);
    const report = await runBackup(session, { config, backup, action: "archive", given, notifier });
    reports.push(report);
    if (!isAlone && !output.flags.json && report.lines.length > 0) output.summary({}, [...report.lines, ""]);
    if (signal.aborted) break;
  }
  await notifier.settle();
  const exitCode = worstExitCode(reports.map((report) => report.exitCode));
  const worst = toJson(reports.find((report) => report.exitCode === exitCode)!);
  const { status, error, result } = worst;
  const table = formatTable(reports.map(({ run }) => [run.name!, run.result, achievement(run)]), "lll");
  output.summary(
    { ...isAlone ? worst : { status, error, result, exitCode }, runs: reports.map(toJson) },
    isAlone ? reports[0].lines : table,
  );
  return exitCode;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Archive backups from the config file, and apply the retention of each that gained a snapshot. " +
        "They run in order, a failure does not stop the rest, and the exit code is the worst of all.",
    )
    .usage("[options] <names...>\n       firn run --all [options]")
    .argument("[names...]", "backups or groups");
  addFlags(command, "run");
  setAction<RunFlags>(command, session, [
    "firn run photos",
    "firn run --all",
    "firn run nightly --config /etc/firn/config.toml --quiet",
  ], (flags, names) => run(session, flags, names));
};
