import { EXIT_CODES } from "../../api/outcome.ts";
import { restoreJson, type RestoreMilestone, restoreSnapshot } from "../../api/restore.ts";
import type { Run } from "../../api/runs/history.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { restoreLines } from "./restore_report.ts";

type RestoreFlags = SettingsOf<"restore">;

async function restoreCommand(session: Session, flags: RestoreFlags, target: string): Promise<number> {
  const { output } = session;
  let started = 0;
  let waited: Run | undefined;
  const onEvent = (event: RestoreMilestone): void => {
    if (event.kind === "snapshot-chosen") started = output.clock();
    else waited = event.run;
  };
  const request = { ...flags, target, listPaths: output.flags.verbose };
  try {
    const result = await runJob(
      session,
      flags,
      (context, connection) => restoreSnapshot(context, connection, request),
      { onEvent },
    );
    const facts = { ...flags, milliseconds: output.clock() - started };
    output.summary(restoreJson(result), restoreLines(result, facts));
    return EXIT_CODES[result.outcome];
  } finally {
    if (waited) {
      const { notifyOfRestore } = await import("../../unattended/notify/restore_notice.ts");
      await notifyOfRestore(session, (message) => output.warn(message), flags, waited);
    }
  }
}

export const define: Define = (command, session) => {
  command
    .description("Bring a snapshot back into a folder. Files that are there already are not fetched again.")
    .argument("<dir>", "the folder to restore into; firn creates it if it is missing");
  addFlags(command, "restore");
  setAction<RestoreFlags>(command, session, [
    "firn restore ~/restored --repo /mnt/backup/firn",
    "firn restore . --name photos --snapshot 2026-06 --path 2019/italy",
    "# Put back the snapshot's version of every file that has changed:",
    "firn restore /srv --conflict overwrite",
    "# The same, and delete what the snapshot lacks. It asks first:",
    "firn restore /srv --delete",
    "firn restore ~/pictures --subfolder photos/2019 --include '*.jpg'",
    "# From the Archive tier: see the price, then agree to it:",
    "firn restore /srv --dry-run",
    "firn restore /srv --max-cost 20 --wait",
  ], (flags, [dir]) => restoreCommand(session, flags, dir));
};
