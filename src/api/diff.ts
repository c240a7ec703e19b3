// The paths that differ between two snapshots.
import { type Entry, sameContent } from "../format/entry.ts";
import { answersTo, type Snapshot } from "../format/snapshot.ts";
import { selectSnapshot, type SnapshotFilter } from "../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../repository/snapshots.ts";
import { rootBeside } from "../repository/tree/align_roots.ts";
import { type Difference, diffTrees } from "../repository/tree/tree_diff.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { type FilterRequest, snapshotFilter } from "./snapshots.ts";

const ASPECTS = {
  kind: ({ kind }: Entry): unknown => kind,
  mode: ({ mode }: Entry): unknown => mode,
  owner: ({ uid, gid }: Entry): unknown => [uid, gid],
  mtime: ({ mtime }: Entry): unknown => mtime,
  attributes: ({ attributes }: Entry): unknown => attributes ?? [],
  hardLink: ({ hardLink }: Entry): unknown => hardLink,
  unreadable: ({ unreadableSince }: Entry): unknown => unreadableSince,
  changing: ({ changingSince }: Entry): unknown => changingSince,
  cloudOnly: ({ cloudOnly }: Entry): unknown => cloudOnly,
  lost: ({ lost }: Entry): unknown => lost,
};
type Aspect = keyof typeof ASPECTS;

export interface PathChange extends Difference {
  /** What differs besides the content, for a path that both snapshots hold. */
  aspects: Aspect[];
}

function aspectsOf({ before, after }: Difference): Aspect[] {
  if (!before || !after) return [];
  return (Object.keys(ASPECTS) as Aspect[]).filter((aspect) =>
    JSON.stringify(ASPECTS[aspect](before.entry)) !== JSON.stringify(ASPECTS[aspect](after.entry))
  );
}

/** A folder's mtime moves whenever a name comes or goes in it, which is told already. */
function isEcho({ before, after, aspects }: PathChange): boolean {
  return aspects.join() === "mtime" && after!.entry.kind === "directory" &&
    !sameContent(before!.entry, after!.entry);
}

/** An id on one side says which backup `latest` or a date means on the other. */
function choosePair(list: SnapshotList, filter: SnapshotFilter, wanted: readonly string[]): Snapshot[] {
  const identified = list.snapshots.filter((snapshot) =>
    wanted.some((text) => text.length > "YYYY".length && answersTo(snapshot, text.toLowerCase()))
  );
  const name = filter.name ?? (identified.length === 1 ? identified[0].name : undefined);
  return wanted.map((text) => selectSnapshot(list, { ...filter, name }, text));
}

export type DiffRequest = FilterRequest & { from: string; to?: string };

export interface DiffBatch {
  before: Snapshot;
  after: Snapshot;
  changes: PathChange[];
}

/** Yields the paths that differ, in walk order, and at least one batch. It reads no file content. */
export function diff(
  context: JobContext,
  connection: Connection,
  request: DiffRequest,
): AsyncGenerator<DiffBatch> {
  return connection.stream(context, {}, async function* (repository) {
    const wanted = [request.from, request.to ?? "latest"];
    const [before, after] = choosePair(
      await listSnapshots(repository),
      snapshotFilter(connection, request),
      wanted,
    );
    const { trees } = await repository.view();
    for await (const differences of diffTrees(trees, rootBeside(before, after), rootBeside(after, before))) {
      context.signal.throwIfAborted();
      const changes = differences.map((difference) => ({ ...difference, aspects: aspectsOf(difference) }));
      yield { before, after, changes: changes.filter((change) => !isEcho(change)) };
    }
    yield { before, after, changes: [] };
  });
}
