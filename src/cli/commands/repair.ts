import { repair, type RepairRequest } from "../../api/repair.ts";
import { type Define, printReport, type Report, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { listLimit } from "./check_report.ts";
import { repairReport } from "./repair_report.ts";

async function repairAndReport(session: Session, flags: RepairRequest): Promise<Report> {
  const request = { ...flags, listLimit: listLimit(session.output.flags) };
  const result = await runJob(session, flags, (context, connection) => repair(context, connection, request));
  return repairReport(result, session.output.flags);
}

export const define: Define = (command, session) => {
  command
    .description(
      "Repair the damage that check has found. firn rebuilds its indexes, saves what damaged packs still hold, " +
        "and stores lost data again. It deletes no snapshot and no pack. It lists the files that stay lost.",
    );
  addFlags(command, "repair");
  setAction<RepairRequest>(command, session, [
    "firn repair --dry-run",
    "firn repair --from ~/photos",
    "firn repair --from-repo /mnt/usb/firn",
    "# When no copy is left anywhere:",
    "firn repair --accept-loss",
  ], async (flags) => printReport(session, await repairAndReport(session, flags)));
};
