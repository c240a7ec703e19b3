import { type Define, printReport, type Session, setAction } from "../../command.ts";
import { addFlags } from "../../flags.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import type { RunRequest } from "../../recording/run_recorder.ts";
import type { PruneFlags } from "./flags.ts";
import { pruneAndReport } from "./job.ts";

async function prune(session: Session, flags: PruneFlags): Promise<number> {
  const request: RunRequest = { command: "prune", flags };
  return printReport(
    session,
    await recordedRun(session, request, (session) => pruneAndReport(session, flags)),
  );
}

export const define: Define = (command, session) => {
  command
    .description(
      "Delete the data that no snapshot and no running archive needs, and compact packs that are partly dead. " +
        "It needs no lock, and may be stopped at any moment.",
    );
  addFlags(command, "prune");
  setAction<PruneFlags>(command, session, [
    "firn prune --dry-run",
    "# Compact packs in the Archive tier without rehydrating them",
    "firn prune --from /srv/photos",
  ], (flags) => prune(session, flags));
};
