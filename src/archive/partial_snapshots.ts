import { plural } from "../base/text.ts";
import type { Entry } from "../format/entry.ts";
import { shortId } from "../format/ids.ts";
import { Commit } from "../repository/commit.ts";
import { deleteSnapshots } from "../repository/snapshots.ts";
import { StoreError } from "../store/store.ts";
import type { ArchiveCounts } from "./archive_options.ts";
import { draftOf } from "./draft.ts";
import type { Pass, Run } from "./pass.ts";

const NEVER_CHECKED = -1;

/** Forgets the partial snapshots that a later one of their name has overtaken. */
export async function forgetPartials({ repository, partials }: Run, later: string): Promise<void> {
  try {
    if (partials.length > 0) await deleteSnapshots(repository, partials.splice(0), later);
  } catch (error) {
    // The new snapshot stands either way, and `forget` clears what is left.
    if (!(error instanceof StoreError)) throw error;
  }
}

/** Publishes what a long run has finished. If some of it has no good copy, the next one will have to do. */
export async function publishPartial(pass: Pass, root: Entry, counts: ArchiveCounts): Promise<void> {
  const commit = new Commit(pass.repository);
  const snapshot = await commit.attempt({ ...draftOf(pass, root, counts), partial: true }, NEVER_CHECKED);
  await commit.finish();
  if (!snapshot) return;
  // An earlier run may have got further, so its partial snapshot stays until this run finishes.
  const { run, partial: overtaken } = pass;
  if (overtaken) await forgetPartials({ ...run, partials: [overtaken] }, snapshot.id);
  run.partials = [...run.partials.filter((id) => id !== overtaken), snapshot.id];
  pass.partial = snapshot.id;
  const message = `Partial snapshot ${shortId(snapshot.id)} holds the ${
    plural(counts.files, "file")
  } so far.`;
  pass.options.onEvent?.({ kind: "note", message });
}
