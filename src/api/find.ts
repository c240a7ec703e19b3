// The distinct versions of the paths that match a pattern, across all snapshots.
import { UsageError } from "../base/errors.ts";
import { exactPattern, firstMatches, pathPattern } from "../browse/find_pattern.ts";
import { findVersions, type Version } from "../browse/find_versions.ts";
import { toMilliseconds } from "../files/file_system.ts";
import type { RelativePath } from "../files/names.ts";
import { shortId } from "../format/ids.ts";
import { filterSnapshots, historiesOf, selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { Values } from "../settings/setting.ts";
import type { FINDING } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { type FilterRequest, type LeftOut, snapshotFilter } from "./snapshots.ts";

export type FindRequest = FilterRequest & Values<typeof FINDING> & {
  pattern: string;
  /** The pattern is one path, just as the snapshots spell it. */
  isExact?: boolean;
  /** Looks for no more than this many paths in each backup. */
  maxPaths?: number;
};

/** One backup as one machine has made it. */
export interface SearchedBackup {
  name: string;
  host: string;
}

export interface FindBatch {
  /** By path, then oldest first. */
  versions: Version[];
  /** The one of `searched` that they belong to. */
  backup: SearchedBackup;
  searched: SearchedBackup[];
}

/** A size limit is for files only. */
function isWithinLimits({ entry: { kind, size, mtime } }: Version, request: FindRequest): boolean {
  const { newerThan = -Infinity, olderThan = Infinity, largerThan, smallerThan } = request;
  const modified = toMilliseconds(mtime);
  if (modified < newerThan || modified >= olderThan) return false;
  if (largerThan === undefined && smallerThan === undefined) return true;
  return kind === "file" && size > (largerThan ?? -1) && size < (smallerThan ?? Infinity);
}

function checkLimits({ newerThan, olderThan, largerThan, smallerThan }: FindRequest): void {
  const clash = (newerThan ?? -Infinity) >= (olderThan ?? Infinity)
    ? "--newer-than and --older-than"
    : (largerThan ?? -1) >= (smallerThan ?? Infinity) && "--larger-than and --smaller-than";
  if (clash) throw new UsageError("usage", `Nothing can match both ${clash}. Are they swapped?`);
}

/** Yields the versions of one backup after another. It reads no file content. */
export function find(
  context: JobContext<LeftOut>,
  connection: Connection,
  request: FindRequest,
): AsyncGenerator<FindBatch> {
  checkLimits(request);
  const leftOut = (what: string, reason: string): void =>
    context.emit({ kind: "left-out", message: `${what} cannot be read, and was not searched: ${reason}` });
  return connection.stream(context, {}, async function* (repository) {
    const list = await listSnapshots(repository);
    const filter = snapshotFilter(connection, request);
    const histories = historiesOf(filterSnapshots(list.snapshots, filter));
    // Selecting says why there is nothing to search.
    if (histories.length === 0) selectSnapshot(list, filter);
    const view = await repository.view();
    for (const { id, reason } of list.unreadable) leftOut(`Snapshot ${shortId(id)}`, reason);
    const searched = histories.map((history) => ({ name: history[0].name, host: history.at(-1)!.host }));
    for (const [at, history] of histories.entries()) {
      const pattern = request.isExact
        ? exactPattern(request.pattern as RelativePath)
        : pathPattern(request.pattern, history.at(-1)!, request.ignoreCase === true);
      const found = findVersions(
        view,
        history,
        request.maxPaths ? firstMatches(pattern, request.maxPaths) : pattern,
        {
          signal: context.signal,
          onDamage: ({ id }, { message }) => leftOut(`A folder in snapshot ${shortId(id)}`, message),
        },
      );
      for await (const all of found) {
        const versions = all.filter((version) => isWithinLimits(version, request));
        yield { versions, backup: searched[at], searched };
      }
    }
  });
}
