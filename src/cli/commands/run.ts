import { worstExitCode } from "../../api/outcome.ts";
import { achievement } from "../../api/runs/history.ts";
import { UsageError } from "../../base/errors.ts";
import { formatTable } from "../../base/text.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { backupsNamed, loadConfig } from "../../settings/config/config.ts";
import { type BackupEvent, type BackupRun, runBackups } from "../../unattended/run.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runLocalJob } from "../job.ts";
import { backupReport, runnerOn, showBackupEvent } from "./run_report.ts";

async function run(session: Session, { all, ...given }: SettingsOf<"run">, names: string[]): Promise<number> {
  const { output } = session;
  if (all && names.length > 0) throw new UsageError("usage", "Give either --all or names, not both.");
  const config = loadConfig(session, given);
  const backups = backupsNamed(config, all ? [...config.backups.keys()] : names);
  const isAlone = backups.length === 1;
  let started = 0;
  const show = (event: BackupEvent): void => {
    if (event.kind === "run-started") {
      if (!isAlone) output.note(`Running ${event.name} (${++started} of ${backups.length})`);
    } else if (event.kind === "run-finished") {
      const { lines } = backupReport(output, event.result);
      if (!isAlone && !output.flags.json && lines.length > 0) output.summary({}, [...lines, ""]);
    } else showBackupEvent(output, event);
  };
  const results = await runLocalJob<BackupRun[], BackupEvent>(
    session,
    (watcher, caller) => runBackups(watcher, runnerOn(session, caller), { config, backups, given }),
    show,
  );
  const runs = results.map((result) => backupReport(output, result));
  const exitCode = worstExitCode(results.map((result) => result.exitCode));
  const worst = runs[results.findIndex((result) => result.exitCode === exitCode)].json;
  const { status, error, result } = worst;
  const table = formatTable(
    results.map(({ run, dryRun }) => [run.name!, run.result, dryRun ? "dry run" : achievement(run)]),
    "lll",
  );
  output.summary(
    { ...isAlone ? worst : { status, error, result, exitCode }, runs: runs.map(({ json }) => json) },
    isAlone ? runs[0].lines : table,
  );
  return exitCode;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Run backups from the config file, in order. After each new snapshot, firn forgets old ones by that " +
        "backup's keep rules. If one backup fails, the others still run. The exit code is the worst of all.",
    )
    .usage("[options] <names...>\n       firn run --all [options]")
    .argument("[names...]", "backups or groups");
  addFlags(command, "run");
  setAction<SettingsOf<"run">>(command, session, [
    "firn run photos",
    "firn run --all",
    "firn run nightly --config /etc/firn/config.toml --quiet",
  ], (flags, names) => run(session, flags, names));
};
