import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import type { RunRequest } from "../../recording/run_recorder.ts";
import { printReport } from "../../report.ts";
import type { Session } from "../../session.ts";
import type { CheckFlags } from "./flags.ts";
import { checkAndReport } from "./job.ts";

async function check(session: Session, flags: CheckFlags): Promise<number> {
  const request: RunRequest = { command: "check", flags, name: flags.name };
  return printReport(
    session,
    await recordedRun(session, request, (session) => checkAndReport(session, flags)),
  );
}

export const define: Define = (command, session) => {
  command.description(
    "Look for damage in the whole repository, and name the files and snapshots that it affects. By default " +
      "this reads only listings and metadata. A damaged pack is marked, so that the next archive stores its " +
      "chunks again.",
  );
  addFlags(command, "check");
  setAction<CheckFlags>(command, session, [
    "firn check --repo /mnt/backup/firn",
    "firn check --read-data=10%",
    "firn check --local ~/photos --compare content",
    "# Verify archived packs too, if that costs at most 5 euros:",
    "firn check --read-data=1% --max-cost 5 --wait",
  ], (flags) => check(session, flags));
};
