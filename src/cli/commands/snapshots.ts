import { EXIT } from "../../api/outcome.ts";
import { snapshots } from "../../api/snapshots.ts";
import { formatBytes, formatTable, formatTally, formatTime, plural } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import { isMassChange, type Snapshot } from "../../format/snapshot.ts";
import { futureWarnings } from "../../repository/timeline.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";

function toJson(snapshot: Snapshot): object {
  const {
    root: _root,
    mounts: _mounts,
    parentHasSpare: _parentHasSpare,
    largeChanges: _large,
    looksPlain: _plain,
    wholeVersions: _whole,
    writer: _writer,
    counts,
    ...fields
  } = snapshot;
  return { ...fields, changing: 0, ...counts, massChange: isMassChange(snapshot) };
}

function notes(snapshot: Snapshot): string {
  const { partial, counts, tags } = snapshot;
  const marks = {
    unreadable: counts.unreadable,
    "changed while read": counts.changing ?? 0,
    lost: counts.lost,
    "cloud-only": counts.cloudOnly,
  };
  return [
    partial && "partial",
    isMassChange(snapshot) && "mass change",
    formatTally(marks),
    ...tags.map((tag) => `#${tag}`),
  ].filter(Boolean).join(
    ", ",
  );
}

function toLines(snapshots: readonly Snapshot[]): string[] {
  const showsHost = new Set(snapshots.map(({ host }) => host.toLowerCase())).size > 1;
  return [...Map.groupBy(snapshots, (snapshot) => snapshot.name)].flatMap(([name, group], at) => {
    const rows = group.map((snapshot) => [
      `  ${shortId(snapshot.id)}`,
      formatTime(snapshot.time),
      ...showsHost ? [snapshot.host] : [],
      plural(snapshot.counts.files, "file"),
      formatBytes(snapshot.counts.bytes),
      snapshot.counts.added === undefined ? "" : `${formatBytes(snapshot.counts.added)} new`,
      notes(snapshot),
    ]);
    return [...at > 0 ? [""] : [], name, ...formatTable(rows, showsHost ? "lllrrrl" : "llrrrl")];
  });
}

async function printSnapshots(session: Session, flags: SettingsOf<"snapshots">): Promise<number> {
  const { output } = session;
  const { snapshots: shown, total, unreadable, replaced } = await runJob(
    session,
    flags,
    (...job) => snapshots(...job, flags),
  );
  output.listing(shown.map(toJson), toLines(shown));
  if (shown.length === 0) output.note(total === 0 ? "No snapshots yet." : "No snapshot matches.");
  for (const warning of futureWarnings(shown, Date.now())) output.warn(warning);
  for (const { id } of replaced) {
    const successor = shown.find(({ replaces }) => replaces?.includes(id));
    if (!successor) continue;
    output.warn(
      `Snapshot ${shortId(successor.id)} replaces ${shortId(id)}, which is still stored. ` +
        "If `firn tag` or `firn purge` was cut off, run it again.",
    );
  }
  for (const { id, reason } of unreadable) output.warn(`Snapshot ${shortId(id)} cannot be read: ${reason}`);
  return unreadable.length > 0 ? EXIT.partial : EXIT.ok;
}

export const define: Define = (command, session) => {
  command.description(
    "List the snapshots of each backup, oldest first, with how much new data each one added.",
  );
  addFlags(command, "snapshots");
  setAction<SettingsOf<"snapshots">>(command, session, [
    "firn snapshots --repo /mnt/backup/firn",
    "firn snapshots --name photos --json",
  ], (flags) => printSnapshots(session, flags));
};
