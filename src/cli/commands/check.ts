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
    "Look for damage in the whole repository, and name the files and snapshots that it affects. firn reads all " +
      "metadata. If the repository is in a folder, each check also reads another part of the file content. " +
      "firn marks a damaged pack, so that the next backup stores its data again.",
  );
  addFlags(command, "check");
  setAction<CheckRequest>(command, session, [
    "firn check --repo /mnt/backup/firn",
    "firn check --read-data=10%",
    "firn check --read-data=none",
    "firn check --local ~/photos --compare content",
    "# Also verify data in the Archive tier, if that costs at most 5 euros or dollars:",
    "firn check --read-data=1% --max-cost 5 --wait",
  ], async (flags) => printReport(session, await checkAndReport(session, flags)));
};
