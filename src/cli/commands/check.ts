import { check, type CheckRequest } from "../../api/check.ts";
import { UPKEEP_MEMORY } from "../../api/job.ts";
import { type Define, printReport, type Report, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { checkReport, listLimit } from "./check_report.ts";

async function checkAndReport(session: Session, flags: CheckRequest): Promise<Report> {
  const request = { ...flags, listLimit: listLimit(session.output.flags) };
  const result = await runJob(session, flags, (...job) => check(...job, request), {
    baseMemory: UPKEEP_MEMORY,
  });
  return checkReport(result, session.output.flags);
}

export const define: Define = (command, session) => {
  command.description(
    "Look for damage in the whole repository, and name the files and snapshots that it affects. It reads all " +
      "metadata. In a directory it also reads a share of the file content, what has gone longest unread first. " +
      "A damaged pack is marked, so that the next archive stores its chunks again.",
  );
  addFlags(command, "check");
  setAction<CheckRequest>(command, session, [
    "firn check --repo /mnt/backup/firn",
    "firn check --read-data=10%",
    "firn check --read-data=none",
    "firn check --local ~/photos --compare content",
    "# Verify archived packs too, if that costs at most 5 euros:",
    "firn check --read-data=1% --max-cost 5 --wait",
  ], async (flags) => printReport(session, await checkAndReport(session, flags)));
};
