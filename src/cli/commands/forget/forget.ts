import { parseCount, parseLongDuration } from "../../../settings/quantities.ts";
import { futureWarnings } from "../../../repository/timeline.ts";
import { type Define, setAction } from "../../define.ts";
import { addFilterOptions, addRepositoryOptions, parsedBy, repeated } from "../../options.ts";
import { printReport } from "../../report.ts";
import { addPruneOptions } from "../prune/flags.ts";
import { forgetAndReport, type ForgetFlags } from "./job.ts";

export const define: Define = (command, session) => {
  const count = parsedBy((text) => parseCount(text));
  command
    .description(
      "Remove the snapshots that you name, or those that a policy does not keep. " +
        "A policy applies to each backup apart, and a snapshot stays if any rule keeps it.",
    )
    .argument("[snapshots...]", "ids, latest, latest~N or dates")
    .optionsGroup("Policy:")
    .option("--keep-last <n>", "the newest snapshots", count)
    .option(
      "--keep-within <duration>",
      "every state of the last 30d, 6mo or so, up to the latest snapshot",
      parsedBy(parseLongDuration),
    )
    .option("--keep-daily <n>", "the last of each day, for the newest days that have one", count)
    .option("--keep-weekly <n>", "the same for weeks, from Monday", count)
    .option("--keep-monthly <n>", "the same for months", count)
    .option("--keep-yearly <n>", "the same for years", count)
    .option("--keep-tag <tag>", "all with this tag; may be repeated", repeated)
    .option("--require-all", "keep only what is within both --keep-last and --keep-within")
    .optionsGroup("Options:");
  addFilterOptions(command)
    .option("--force", "also forget the last copy of a cloud-only file")
    .option("--dry-run", "show what would happen, and change nothing")
    .option("--prune", "go on to prune")
    .optionsGroup("With --prune:");
  addRepositoryOptions(addPruneOptions(command));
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
