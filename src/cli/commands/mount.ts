import { UPKEEP_MEMORY } from "../../api/job.ts";
import { mount, type Mounted } from "../../api/mount.ts";
import { EXIT } from "../../api/outcome.ts";
import { formatTime, printablePath } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";

export const define: Define = (command, session) => {
  const onEvent = ({ folder, snapshot }: Mounted): void => {
    const what = snapshot
      ? `Snapshot ${shortId(snapshot.id)} of ${snapshot.name}, taken ${formatTime(snapshot.time)},`
      : "The repository";
    session.output.summary({ status: "mounted", folder, snapshot: snapshot?.id }, [
      `${what} is mounted on ${printablePath(folder)}. Press Ctrl-C to unmount.`,
    ]);
  };
  command
    .description("Show the snapshots as read-only folders, until you stop it. Linux only.")
    .argument("<dir>", "an empty folder; firn creates it if it is missing");
  addFlags(command, "mount");
  setAction<SettingsOf<"mount">>(command, session, [
    "firn mount ~/backups --repo /mnt/backup/firn",
    "firn mount /mnt/june --name photos --snapshot 2026-06",
  ], async (flags, [folder]) => {
    await runJob(session, { ...flags, workers: 1 }, (...job) => mount(...job, { ...flags, folder }), {
      onEvent,
      baseMemory: UPKEEP_MEMORY,
    });
    return EXIT.ok;
  });
};
