import { formatCount, plural } from "../../counting.ts";
import { shortId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { filterSnapshots } from "../../repository/select_snapshot.ts";
import { listSnapshots } from "../../repository/snapshots.ts";
import { withRepository } from "../access/repository_access.ts";
import { type Define, setAction } from "../define.ts";
import { EXIT } from "../exit_codes.ts";
import {
  addFilterOptions,
  addRepositoryOptions,
  type RepositoryFlags,
  type SelectionFlags,
} from "../options.ts";
import type { Session } from "../session.ts";
import { formatBytes, formatTable, formatTime, jsonLine } from "../text.ts";

function toJson({ root: _root, mounts: _mounts, counts, ...fields }: Snapshot): object {
  return { ...fields, ...counts };
}

function notes({ partial, counts, tags }: Snapshot): string {
  const marks = { unreadable: counts.unreadable, lost: counts.lost, "cloud-only": counts.cloudOnly };
  return [
    ...partial ? ["partial"] : [],
    ...Object.entries(marks).filter(([, count]) => count > 0).map(([mark, count]) =>
      `${formatCount(count)} ${mark}`
    ),
    ...tags.map((tag) => `#${tag}`),
  ].join(", ");
}

function toLines(snapshots: readonly Snapshot[]): string[] {
  return [...Map.groupBy(snapshots, (snapshot) => snapshot.name)].flatMap(([name, group], at) => {
    const rows = group.map((snapshot) => [
      `  ${shortId(snapshot.id)}`,
      formatTime(snapshot.time),
      plural(snapshot.counts.files, "file"),
      formatBytes(snapshot.counts.bytes),
      notes(snapshot),
    ]);
    return [...at > 0 ? [""] : [], name, ...formatTable(rows, "llrrl")];
  });
}

async function snapshots(session: Session, flags: RepositoryFlags & SelectionFlags): Promise<number> {
  const { output } = session;
  const list = await withRepository(session, flags, (repository) => listSnapshots(repository));
  const shown = filterSnapshots(list.snapshots, { name: flags.name, tags: flags.tag });
  for (const line of output.flags.json ? shown.map(toJson).map(jsonLine) : toLines(shown)) output.line(line);
  if (shown.length === 0) {
    output.note(list.snapshots.length === 0 ? "No snapshots yet." : "No snapshot matches.");
  }
  for (const { id, reason } of list.unreadable) {
    output.warn(`Snapshot ${shortId(id)} cannot be read: ${reason}`);
  }
  return list.unreadable.length > 0 ? EXIT.partial : EXIT.ok;
}

export const define: Define = (command, session) => {
  addRepositoryOptions(
    addFilterOptions(command.description("List the snapshots of each backup, oldest first.")),
  );
  setAction<RepositoryFlags & SelectionFlags>(command, session, [
    "firn snapshots --repo /mnt/backup/firn",
    "firn snapshots --name photos --json",
  ], (flags) => snapshots(session, flags));
};
