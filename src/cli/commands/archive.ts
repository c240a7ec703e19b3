import type { ArchivedBackup } from "../../api/archive.ts";
import { ARCHIVE_MEMORY } from "../../api/job.ts";
import { EXIT_CODES } from "../../api/outcome.ts";
import type { PathEvent } from "../../archive/report.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { archiveLines, showArchivedPath, shownOn } from "./archive_report.ts";

/** The job's code is loaded while the key is derived. */
const loadJob = () => import("../../api/archive.ts");

async function archive(session: Session, flags: SettingsOf<"archive">, operands: string[]): Promise<number> {
  const { output } = session;
  const started = output.clock();
  const request = { ...flags, ...shownOn(output), operands, input: Deno.stdin };
  const result = await runJob<ArchivedBackup, PathEvent>(
    session,
    flags,
    async (context, connection) => (await loadJob()).archiveBackup(context, connection, request),
    { onEvent: (event) => showArchivedPath(output, event), baseMemory: ARCHIVE_MEMORY },
  );
  const { archiveJson } = await loadJob();
  output.summary(archiveJson(result), archiveLines(request, result, output.clock() - started));
  return EXIT_CODES[result.outcome];
}

export const define: Define = (command, session) => {
  command
    .description(
      "Store a snapshot of files and folders, or of a command's output. firn uploads only new data. " +
        "If the location is empty, firn creates a repository there.",
    )
    .usage("<path…> [options]\n       firn archive --name <name> --as <file> [options] -- <command…>")
    .argument("[path...]");
  addFlags(command, "archive", ["repo", "passphrase-file", "name", "tag", "exclude", "tier", "dry-run"]);
  setAction<SettingsOf<"archive">>(command, session, [
    "firn archive ~/photos --repo /mnt/backup/firn",
    "firn archive /srv --repo azure://acme/backups --name srv --exclude '*.tmp'",
    "firn archive /etc /home /root/notes.txt --name server",
    "find /srv -name '*.pdf' -print0 | firn archive --files-from - --name documents",
    "firn archive --name db --as shop.sql -- pg_dump shop",
    "# Keep one folder only in the repository:",
    "firn archive ~/photos --write-pointers --remove-local --remove-only /2019",
  ], (flags, operands) => archive(session, flags, operands));
};
