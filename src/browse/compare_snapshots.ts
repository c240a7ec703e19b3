import { type Entry, sameContent } from "../format/entry.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { type Difference, diffTrees } from "../repository/tree/tree_diff.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";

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

/** The paths that differ, in walk order. */
export async function* compareSnapshotTrees(
  trees: TreeReader,
  before: Snapshot,
  after: Snapshot,
): AsyncGenerator<PathChange[]> {
  for await (const differences of diffTrees(trees, before.root, after.root)) {
    yield differences
      .map((difference) => ({ ...difference, aspects: aspectsOf(difference) }))
      .filter((change) => !isEcho(change));
  }
}
