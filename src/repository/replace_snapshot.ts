// A snapshot is written once. To change one, firn commits it anew and then forgets the original. From the commit
// on, `listSnapshots` shows only the new one, so a run that is killed in between neither doubles nor loses it.
import { FirnError } from "../base/errors.ts";
import { shortId } from "../format/ids.ts";
import { draftAnew, type Snapshot, type SnapshotDraft } from "../format/snapshot.ts";
import { Commit, NEVER_CHECKED } from "./commit.ts";
import type { View } from "./repository.ts";
import { deleteSnapshots, requireDeleting, type SnapshotList } from "./snapshots.ts";

/** What may change. The rest decides the snapshot's place in its history. */
export type SnapshotChanges = Partial<Pick<SnapshotDraft, "tags" | "root" | "counts" | "mounts" | "purged">>;

/** Forgets what a killed run has left of the earlier forms of `snapshot`. */
export async function finishReplacing(view: View, list: SnapshotList, snapshot: Snapshot): Promise<void> {
  const left = list.replaced.filter(({ id }) => snapshot.replaces?.includes(id)).map(({ id }) => id);
  if (left.length > 0) await deleteSnapshots(view, left, snapshot.id);
}

/**
 * Returns the snapshot in its new form. The packs of a new root must be durable. `snapshot` is from `list`.
 * `checkedAt` is for a caller that has looked up the tree's chunks: see `Commit`.
 */
export async function replaceSnapshot(
  view: View,
  list: SnapshotList,
  snapshot: Snapshot,
  changes: SnapshotChanges,
  checkedAt = NEVER_CHECKED,
): Promise<Snapshot> {
  await requireDeleting(view);
  const draft = { ...draftAnew(snapshot), ...changes, replaces: [...snapshot.replaces ?? [], snapshot.id] };
  const commit = new Commit(view);
  const replacement = await commit.attempt(draft, checkedAt);
  await commit.finish();
  if (!replacement) {
    throw new FirnError(
      "commit-failed",
      `Snapshot ${shortId(snapshot.id)} was not changed: some of its data is missing, or is being pruned. ` +
        "If a prune is running, try again after it. Otherwise run `firn check`.",
    );
  }
  await finishReplacing(view, list, replacement);
  await deleteSnapshots(view, [snapshot.id], replacement.id);
  return replacement;
}
