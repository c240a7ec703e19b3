import { forget, type ForgetRequest } from "../../api/forget.ts";
import { UPKEEP_MEMORY } from "../../api/job.ts";
import { type Define, printReport, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { forgetReport } from "./forget_report.ts";

export const define: Define = (command, session) => {
  command
    .description(
      "Remove the snapshots that you name, or those that a policy does not keep. " +
        "A policy applies to each backup separately, and a snapshot stays if any rule keeps it.",
    )
    .argument("[snapshots...]", "ids, latest, latest~N or dates");
  addFlags(command, "forget");
  setAction<ForgetRequest>(command, session, [
    "firn forget --keep-daily 7 --keep-monthly 12 --dry-run",
    "firn forget --name photos --keep-last 10 --prune",
    "firn forget 3fa81c2e",
  ], async (flags, snapshots) => {
    const result = await runJob(session, flags, (...job) => forget(...job, { ...flags, snapshots }), {
      baseMemory: UPKEEP_MEMORY,
    });
    if (result.failure) session.output.error(result.failure.error.message);
    return printReport(session, forgetReport(result));
  });
};
