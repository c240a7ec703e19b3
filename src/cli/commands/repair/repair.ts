import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import { printReport } from "../../report.ts";
import { repairAndReport, type RepairFlags } from "./job.ts";

export const define: Define = (command, session) => {
  command
    .description(
      "Mend what check has found: rebuild toc/ and index/, save what damaged packs still hold, and store lost " +
        "listings and chunks again. It deletes no snapshot and no pack, and lists what stays lost.",
    );
  addFlags(command, "repair");
  setAction<RepairFlags>(command, session, [
    "firn repair --dry-run",
    "firn repair --from ~/photos",
    "# When no copy is left anywhere:",
    "firn repair --accept-loss",
  ], async (flags) => printReport(session, await repairAndReport(session, flags)));
};
