import { futureWarnings } from "../../../repository/timeline.ts";
import { type Define, printReport, setAction } from "../../command.ts";
import { addFlags } from "../../flags.ts";
import { forgetAndReport, type ForgetFlags } from "./job.ts";

export const define: Define = (command, session) => {
  command
    .description(
      "Remove the snapshots that you name, or those that a policy does not keep. " +
        "A policy applies to each backup apart, and a snapshot stays if any rule keeps it.",
    )
    .argument("[snapshots...]", "ids, latest, latest~N or dates");
  addFlags(command, "forget");
  setAction<ForgetFlags>(command, session, [
    "firn forget --keep-daily 7 --keep-monthly 12 --dry-run",
    "firn forget --name photos --keep-last 10 --prune",
    "firn forget 3fa81c2e",
  ], async (flags, snapshots) => {
    const report = await forgetAndReport(session, flags, snapshots);
    const staying = report.fates.filter(({ keep }) => keep).map(({ snapshot }) => snapshot);
    for (const warning of futureWarnings(staying, Date.now())) session.output.warn(warning);
    return printReport(session, report);
  });
};
