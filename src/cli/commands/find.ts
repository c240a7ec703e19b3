import { find, type FindBatch, type SearchedBackup } from "../../api/find.ts";
import { UsageError } from "../../base/errors.ts";
import { formatBytes, formatDay, formatMinute, plural } from "../../base/text.ts";
import type { Version } from "../../browse/find_versions.ts";
import { toMilliseconds } from "../../files/file_system.ts";
import { shortId } from "../../format/ids.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { entryJson, printJob, shownPath, withNotes } from "../terminal/entries.ts";

function toJson({ path, entry, first, last, snapshots, current }: Version): object {
  return {
    path,
    ...entryJson(entry),
    lost: entry.lost,
    name: last.name,
    snapshot: last.id,
    time: last.time,
    firstSnapshot: first.id,
    firstTime: first.time,
    snapshots,
    current,
  };
}

function toText({ entry, last, snapshots, current }: Version): string {
  const size = entry.kind === "file" ? formatBytes(entry.size) : entry.kind;
  const modified = formatMinute(toMilliseconds(entry.mtime));
  return withNotes(
    `  ${shortId(last.id)} ${size.padStart(9)}  ${modified}  in ${plural(snapshots, "snapshot")}`,
    [
      current ? "latest" : `until ${formatDay(last.time)}`,
      last.partial && "partial",
      entry.lost && "lost",
    ],
  );
}

async function printVersions(session: Session, flags: SettingsOf<"find">, typed?: string): Promise<number> {
  const { output } = session;
  const hasLimits =
    (flags.newerThan ?? flags.olderThan ?? flags.largerThan ?? flags.smallerThan) !== undefined;
  if (typed === undefined && !hasLimits) {
    throw new UsageError(
      "usage",
      "Say what to find, as in `firn find '*.pdf'` or `firn find --larger-than 1GB`.",
    );
  }
  const pattern = typed ?? "*";
  let heading: { backup: SearchedBackup; path: string } | undefined;
  const print = ({ versions, backup, searched }: FindBatch): void => {
    const isShared = searched.some((other) => other !== backup && other.name === backup.name);
    const notes = [searched.length > 1 && backup.name, isShared && `on ${backup.host}`];
    for (const version of versions) {
      const { path, entry } = version;
      if (!output.flags.json && (heading?.backup !== backup || heading.path !== path)) {
        output.line(withNotes(shownPath(path, entry.kind), notes));
      }
      heading = { backup, path };
      output.row(() => toJson(version), () => toText(version));
    }
  };
  const exitCode = await printJob(session, flags, (...job) => find(...job, { ...flags, pattern }), print);
  if (!heading && hasLimits) output.note("No version matches within those limits.");
  else if (!heading) {
    output.note(`No path matches "${pattern}". Put * around part of a name; -i ignores letter case.`);
  }
  return exitCode;
}

export const define: Define = (command, session) => {
  command
    .description(
      "List the distinct versions of each matching path, across all snapshots. Each line has the newest " +
        "snapshot that holds the version, then its size and modification time.",
    )
    .argument("[pattern]", "a name, the end of a path, or a glob with *, ? and [a-z]");
  addFlags(command, "find");
  setAction<SettingsOf<"find">>(
    command,
    session,
    [
      "firn find report.odt",
      "firn find 'taxes/*.pdf' --name documents",
      "firn find -i '*invoice*'",
      "firn find '*.mov' --larger-than 1GB --newer-than 2026-06",
    ],
    (flags, [pattern]) => printVersions(session, flags, pattern),
  );
};
