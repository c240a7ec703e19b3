import type { Run } from "../../../api/runs/history.ts";
import { UsageError } from "../../../base/errors.ts";
import { resolveTarget } from "../../../restore/target.ts";
import { type Define, printReport, type Session, setAction } from "../../command.ts";
import { addFlags } from "../../flags.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import { restoreAndReport, type RestoreFlags } from "./job.ts";

async function restoreCommand(session: Session, flags: RestoreFlags, typed: string): Promise<number> {
  if (typed === "") throw new UsageError("bad-target", 'The folder\'s name is empty. Use "." for this one.');
  const target = resolveTarget(typed);
  let waited: Run | undefined;
  try {
    const report = await recordedRun(
      session,
      { command: "restore", flags, folder: target },
      (session, recorder) => {
        const onWait = (): void => void (waited = recorder.run);
        return restoreAndReport(
          session,
          { ...flags, onWait },
          { typed, target },
          (name) => recorder.restoring(name),
        );
      },
    );
    return printReport(session, report);
  } finally {
    if (waited) await (await import("./notify.ts")).notifyOfRestore(session, flags, waited);
  }
}

export const define: Define = (command, session) => {
  command
    .description("Bring a snapshot back into a folder. Files that are there already are not fetched again.")
    .argument("<dir>", "where the snapshot's contents go; made if need be");
  addFlags(command, "restore");
  setAction<RestoreFlags>(command, session, [
    "firn restore ~/restored --repo /mnt/backup/firn",
    "firn restore . --name photos --snapshot 2026-06 --path 2019/italy",
    "# Put back the snapshot's version of every file that has changed:",
    "firn restore /srv --conflict overwrite",
    "# From the Archive tier: see the price, then agree to it:",
    "firn restore /srv --dry-run",
    "firn restore /srv --max-cost 20 --wait",
  ], (flags, [dir]) => restoreCommand(session, flags, dir));
};
