import { TIERS } from "../../../store/store.ts";
import { type Define, setAction } from "../../define.ts";
import { addRepositoryOptions, addWorkerOption, oneOf } from "../../options.ts";
import { printReport } from "../../report.ts";
import { addRetrievalOptions } from "../../retrieval/flags.ts";
import { addReadDataOption, addSourceOptions } from "../check/flags.ts";
import { repairAndReport, type RepairFlags } from "./job.ts";

export const define: Define = (command, session) => {
  command
    .description(
      "Mend what check has found: rebuild toc/ and index/, save what damaged packs still hold, and store lost " +
        "listings and chunks again. It deletes no snapshot and no pack, and lists what stays lost.",
    )
    .option("--from <dir>", "look for lost chunks in this folder's files, whatever they are called")
    .option("--name <name>", "the backup that this folder is the source of")
    .option("--host <host>", "the host whose snapshots those are")
    .option("--accept-loss", "give up what stays lost, so that check passes and prune may run")
    .option("--dry-run", "say what would be done, and change nothing")
    .option(
      "--tier <tier>",
      "for file content stored again (default: that of the damaged pack)",
      oneOf(TIERS),
    );
  addRepositoryOptions(addRetrievalOptions(addSourceOptions(addWorkerOption(addReadDataOption(command)))));
  setAction<RepairFlags>(command, session, [
    "firn repair --dry-run",
    "firn repair --from ~/photos",
    "# When no copy is left anywhere:",
    "firn repair --accept-loss",
  ], async (flags) => printReport(session, await repairAndReport(session, flags)));
};
