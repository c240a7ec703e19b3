import { UPKEEP_MEMORY } from "../../api/job.ts";
import { prune, type PruneRequest } from "../../api/prune.ts";
import { type Define, printReport, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { pruneReport } from "./prune_report.ts";

export const define: Define = (command, session) => {
  command.description(
    "Free the space that forgotten snapshots took. Packs that nothing needs are deleted, and packs that are " +
      "mostly unused are rewritten. You can run it during a backup, and stop it at any time.",
  );
  addFlags(command, "prune");
  setAction<PruneRequest>(command, session, [
    "firn prune --dry-run",
    "# Rewrite packs in the Archive tier from the original files, without rehydrating them",
    "firn prune --from /srv/photos",
  ], async (flags) => {
    const result = await runJob(session, flags, (...job) => prune(...job, flags), {
      baseMemory: UPKEEP_MEMORY,
    });
    return printReport(session, pruneReport(result));
  });
};
