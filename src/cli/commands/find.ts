import { EXIT } from "../../api/outcome.ts";
import { formatBytes, formatDay, formatMinute, plural } from "../../base/text.ts";
import { pathPattern } from "../../browse/find_pattern.ts";
import { findVersions, type Version } from "../../browse/find_versions.ts";
import { toMilliseconds } from "../../files/file_system.ts";
import { shortId } from "../../format/ids.ts";
import type { Repository } from "../../repository/repository.ts";
import { filterSnapshots, historiesOf, selectSnapshot } from "../../repository/select_snapshot.ts";
import { listSnapshots } from "../../repository/snapshots.ts";
import { filterOf } from "../access/snapshot_choice.ts";
import { withRepository } from "../access/with_repository.ts";
import { type Define, setAction } from "../define.ts";
import { addFlags } from "../flags.ts";
import type { RepositoryFlags, SelectionFlags } from "../options.ts";
import type { Session } from "../session.ts";
import { entryJson, printEach, shownPath, withNotes } from "../terminal/entries.ts";

interface FindFlags extends RepositoryFlags, SelectionFlags {
  ignoreCase?: boolean;
}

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

async function find(
  session: Session,
  repository: Repository,
  flags: FindFlags,
  typed: string,
): Promise<number> {
  const { output, signal } = session;
  const list = await listSnapshots(repository);
  const filter = filterOf(flags);
  const backups = historiesOf(filterSnapshots(list.snapshots, filter));
  // This says why there is nothing to search.
  if (backups.length === 0) selectSnapshot(list, filter);
  await repository.index.refresh();
  let exitCode: number = EXIT.ok;
  const skipped = (what: string, reason: string): void => {
    exitCode = EXIT.partial;
    output.warn(`${what} cannot be read, and was not searched: ${reason}`);
  };
  for (const { id, reason } of list.unreadable) skipped(`Snapshot ${shortId(id)}`, reason);
  let found = 0;
  for (const history of backups) {
    const { name, host } = history.at(-1)!;
    const isShared = backups.some((other) => other !== history && other[0].name === name);
    const pattern = pathPattern(typed, history.at(-1)!, flags.ignoreCase === true);
    const versions = findVersions(repository, history, pattern, {
      signal,
      onDamage: ({ id }, { message }) => skipped(`A folder in snapshot ${shortId(id)}`, message),
    });
    let heading: string | undefined;
    found += await printEach(session, versions, (version) => {
      if (!output.flags.json && heading !== version.path) {
        output.line(
          withNotes(shownPath(heading = version.path, version.entry.kind), [
            backups.length > 1 && name,
            isShared && `on ${host}`,
          ]),
        );
      }
      output.row(() => toJson(version), () => toText(version));
    });
  }
  if (found === 0) {
    output.note(`No path matches "${typed}". Put * around part of a name; -i ignores letter case.`);
  }
  return exitCode;
}

export const define: Define = (command, session) => {
  command
    .description(
      "List the distinct versions of each matching path, across all snapshots. Each line has the newest " +
        "snapshot that holds the version, then its size and modification time.",
    )
    .argument("<pattern>", "a name, the end of a path, or a glob with *, ? and [a-z]");
  addFlags(command, "find");
  setAction<FindFlags>(
    command,
    session,
    ["firn find report.odt", "firn find 'taxes/*.pdf' --name documents", "firn find -i '*invoice*'"],
    (flags, [pattern]) =>
      withRepository(session, flags, (repository) => find(session, repository, flags, pattern)),
  );
};
