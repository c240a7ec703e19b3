import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import { printReport } from "../../report.ts";
import type { Session } from "../../session.ts";
import type { ArchiveFlags } from "./flags.ts";
import { archiveAndReport } from "./job.ts";
import { subjectOf } from "./subject.ts";

async function archive(session: Session, flags: ArchiveFlags, operands: string[]): Promise<number> {
  const subject = subjectOf(session, operands, flags);
  const report = await recordedRun(
    session,
    { command: "archive", flags, name: subject.name, folder: subject.folder },
    (session, run) => archiveAndReport(session, subject, flags, run.onArchiveEvent),
  );
  return printReport(session, report);
}

export const define: Define = (command, session) => {
  command
    .description(
      "Store a snapshot of a folder's contents, or of a command's output. Only what the repository lacks is " +
        "uploaded. The first archive into an empty location creates the repository.",
    )
    .usage("<dir> [options]\n       firn archive --name <name> --as <file> [options] -- <command…>")
    .argument("[dir...]");
  addFlags(command, "archive");
  setAction<ArchiveFlags>(command, session, [
    "firn archive ~/photos --repo /mnt/backup/firn",
    "firn archive /srv --repo azure://acme/backups --name srv --exclude '*.tmp'",
    "firn archive --name db --as shop.sql -- pg_dump shop",
    "# Keep one folder only in the repository:",
    "firn archive ~/photos --write-pointers --remove-local --remove-only /2019",
  ], (flags, operands) => archive(session, flags, operands));
};
