import { copy } from "../../api/copy.ts";
import { UPKEEP_MEMORY } from "../../api/job.ts";
import { besideRepository } from "../../api/other_repository.ts";
import { UsageError } from "../../base/errors.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { createFromEnvironment } from "../../settings/environment.ts";
import { type Define, printReport, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { copyReport } from "./copy_report.ts";

async function copyCommand(session: Session, flags: SettingsOf<"copy">): Promise<number> {
  const { output } = session;
  const { to: repo, toPassphraseFile: passphraseFile, toEnvFile: envFile, toNoPassphrase } = flags;
  if (!repo) throw new UsageError("usage", "Say where to copy to, as in `firn copy --to /mnt/second/firn`.");
  const settings = { repo, passphraseFile, envFile, passphrase: !toNoPassphrase };
  const request = { ...flags, create: createFromEnvironment(session.env) };
  const result = await runJob(
    session,
    flags,
    (context, source) => copy(context, source, besideRepository(source, settings), request),
    { baseMemory: UPKEEP_MEMORY },
  );
  const report = copyReport(result, output.flags);
  if (report.problem) output.error(report.problem);
  return printReport(session, report);
}

export const define: Define = (command, session) => {
  command
    .description(
      "Copy the snapshots that another repository lacks, and only the data that it lacks. If the destination is empty, " +
        "firn creates a repository there. Snapshots that you forgot there are not copied again.",
    )
    .usage("--to <location> [options]");
  addFlags(command, "copy");
  setAction<SettingsOf<"copy">>(command, session, [
    "firn copy --repo /mnt/backup/firn --to azure://acme/backups",
    "firn copy --name photos --snapshot latest --to /mnt/usb/firn",
    "# Keep the history after a key has leaked:",
    "firn copy --to /mnt/backup/new --new-secrets --to-passphrase-file new.txt",
    "# Out of the Archive tier, with the files that are still here:",
    "firn copy --to /mnt/usb/firn --from ~/photos --dry-run",
  ], (flags) => copyCommand(session, flags));
};
