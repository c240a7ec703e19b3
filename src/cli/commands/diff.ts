import { EXIT } from "../../api/outcome.ts";
import { formatCount } from "../../base/text.ts";
import { compareSnapshotTrees, type PathChange } from "../../browse/compare_snapshots.ts";
import { shortId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import { selectSnapshot, type SnapshotFilter } from "../../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../../repository/snapshots.ts";
import type { Change } from "../../repository/tree/tree_diff.ts";
import { filterOf } from "../access/snapshot_choice.ts";
import { withRepository } from "../access/with_repository.ts";
import { type Define, setAction } from "../define.ts";
import { addFlags } from "../flags.ts";
import type { RepositoryFlags, SelectionFlags } from "../options.ts";
import type { Session } from "../session.ts";
import { CHANGE_WORDS, entryJson, printEach, shownPath, withNotes } from "../terminal/entries.ts";

type DiffFlags = RepositoryFlags & SelectionFlags;

/** An id on one side says which backup `latest` or a date means on the other. */
function choosePair(list: SnapshotList, filter: SnapshotFilter, wanted: readonly string[]): Snapshot[] {
  const identified = list.snapshots.filter(({ id }) =>
    wanted.some((text) => text.length > "YYYY".length && id.startsWith(text.toLowerCase()))
  );
  const name = filter.name ?? (identified.length === 1 ? identified[0].name : undefined);
  return wanted.map((text) => selectSnapshot(list, { ...filter, name }, text));
}

function toJson({ path, change, before, after, aspects }: PathChange): object {
  return {
    path: path || ".",
    change,
    kind: (after ?? before)!.entry.kind,
    metadata: aspects,
    before: before && entryJson(before.entry),
    after: after && entryJson(after.entry),
  };
}

function toText({ path, change, before, after, aspects }: PathChange): string {
  const line = `${CHANGE_WORDS[change].padEnd(8)}  ${shownPath(path, (after ?? before)!.entry.kind)}`;
  return withNotes(line, change === "metadataOnly" ? aspects : []);
}

async function diff(
  session: Session,
  repository: Repository,
  flags: DiffFlags,
  wanted: string[],
): Promise<number> {
  const { output } = session;
  const [before, after] = choosePair(await listSnapshots(repository), filterOf(flags), wanted);
  await repository.index.refresh();
  const counts = { added: 0, modified: 0, metadataOnly: 0, deleted: 0 };
  const total = await printEach(session, compareSnapshotTrees(repository.trees, before, after), (change) => {
    counts[change.change]++;
    output.row(() => toJson(change), () => toText(change));
  });
  const tally = Object.entries(counts).map(([change, count]) =>
    `${formatCount(count)} ${CHANGE_WORDS[change as Change]}`
  );
  if (!output.flags.json) {
    output.note(
      `From ${shortId(before.id)} to ${shortId(after.id)}: ${total ? tally.join(", ") : "no change"}.`,
    );
  }
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description("List the paths that differ between two snapshots. It reads no file content.")
    .argument("<from>", "latest~N, an id, or a date such as 2026-06")
    .argument("[to]", "the same (default: latest)");
  addFlags(command, "diff");
  setAction<DiffFlags>(
    command,
    session,
    ["firn diff latest~1 latest", "firn diff 2026-05 2026-06 --name photos --json"],
    (flags, [from, to = "latest"]) =>
      withRepository(session, flags, (repository) => diff(session, repository, flags, [from, to])),
  );
};
