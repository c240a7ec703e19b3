import { EXIT } from "../../api/outcome.ts";
import { tag, type Tagged } from "../../api/tag.ts";
import { formatTable, formatTime } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";

function toJson({ before, after: { id, name, time, tags }, changed }: Tagged): object {
  return { id, previousId: before.id, name, time, tags, changed };
}

function toRow({ before, after, changed }: Tagged): string[] {
  return [
    shortId(after.id),
    formatTime(after.time),
    after.name,
    after.tags.map((tag) => `#${tag}`).join(", ") || "no tags",
    !changed ? "(unchanged)" : after.id === before.id ? "" : `(was ${shortId(before.id)})`,
  ];
}

async function changeTags(session: Session, flags: SettingsOf<"tag">, snapshots: string[]): Promise<number> {
  const { dryRun = false, add = [] } = flags;
  const results = await runJob(session, flags, (...job) => tag(...job, { ...flags, snapshots }));
  const status = results.some(({ changed }) => changed) ? "changed" : "unchanged";
  session.output.summary({ status, dryRun, snapshots: results.map(toJson) }, [
    ...formatTable(results.map(toRow), "lllll"),
    ...dryRun ? ["This was a dry run. Nothing was changed."] : [],
    ...!dryRun && add.length > 0 ? [`Retention keeps a tagged snapshot only if keep-tag names its tag.`] : [],
  ]);
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Add tags to snapshots, or remove them. A changed snapshot gets a new id, and its old id still finds it.",
    )
    .argument("<snapshot...>", "latest, latest~N, an id, or a date such as 2026-06-30");
  addFlags(command, "tag");
  setAction<SettingsOf<"tag">>(command, session, [
    "# Pin a snapshot, so that retention leaves it alone",
    "firn tag latest --name photos --add keep",
    "firn forget --keep-daily 7 --keep-tag keep",
    "firn tag 3f9a1c2e --remove keep",
  ], (flags, snapshots) => changeTags(session, flags, snapshots));
};
