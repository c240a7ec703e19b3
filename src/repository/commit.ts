import { DamageError, FirnError } from "../base/errors.ts";
import { randomId } from "../format/ids.ts";
import {
  decodeSnapshot,
  encodeSnapshot,
  MAX_SNAPSHOT_BYTES,
  type Snapshot,
  type SnapshotDraft,
} from "../format/snapshot.ts";
import { StoreError } from "../store/store.ts";
import { treeIsStored } from "./tree/needed_chunks.ts";
import { blobName } from "./layout.ts";
import type { View } from "./repository.ts";
import { completeTables, saveIndex } from "./save_index.ts";
import { deleteIfAllowed } from "./sealed_blobs.ts";
import { createSnapshot, rememberSnapshot } from "./snapshots.ts";

const MAX_TOMBSTONES = 3;

/** A `checkedAt` that no count of losses equals, so that the commit looks up every chunk of the tree. */
export const NEVER_CHECKED = -1;

/** Looks at the store afresh. `checkedAt` is `index.losses` from before the tree's chunks were looked up. */
export async function stillStored(
  repository: View,
  draft: SnapshotDraft,
  checkedAt: number,
): Promise<boolean> {
  const { index } = repository;
  await index.refresh();
  const unreadable = index.notices.find((notice) => !notice.packs);
  if (unreadable) {
    throw new DamageError(
      `${unreadable.blob.name} cannot be read, so a prune may be deleting any pack. ` +
        "`firn repair` clears it.",
    );
  }
  return index.losses === checkedAt || await treeIsStored(repository, draft.root);
}

/**
 * Publishes snapshots without a lock. It announces first and looks second, as prune does, so at least one
 * of the two sees the other. The order of the steps is what keeps data safe.
 */
export class Commit {
  readonly #announced: string[] = [];

  constructor(private readonly repository: View) {}

  /**
   * The draft's packs must be durable, and each of its chunks must have had a good copy when
   * `index.losses` was `checkedAt`. Gives undefined if one no longer has: store it again and try again.
   */
  async attempt(draft: SnapshotDraft, checkedAt: number): Promise<Snapshot | undefined> {
    const { blobs } = this.repository;
    const bytes = encodeSnapshot(draft);
    if (bytes.length > MAX_SNAPSHOT_BYTES / 2) {
      throw new FirnError("too-large", "The snapshot's tags and mount points are too large to store.");
    }
    // A snapshot that no reader accepts must fail the run, and not be found out at the restore.
    decodeSnapshot(bytes, "to be committed");
    await completeTables(this.repository);
    await saveIndex(this.repository);
    for (let fenced = 0; fenced < MAX_TOMBSTONES; fenced++) {
      const id = randomId();
      this.#announced.push(id);
      await blobs.create(blobName("pending", id), bytes);
      if (!await stillStored(this.repository, draft, checkedAt)) return undefined;
      // A write that fails may still land later. Its announcement then has to stay, until prune fences it.
      this.#announced.pop();
      const created = await createSnapshot(this.repository, id, bytes);
      this.#announced.push(id);
      if (!created) continue;
      rememberSnapshot(this.repository, id);
      return { ...draft, id };
    }
    throw new FirnError(
      "commit-failed",
      "Another firn kept cancelling this run's snapshot. Run the archive again.",
    );
  }

  /** Withdraws the announcements. Until then, those of failed attempts keep prune off the next one's chunks. */
  async finish(): Promise<void> {
    try {
      for (const id of this.#announced.splice(0)) {
        await deleteIfAllowed(this.repository.store, blobName("pending", id));
      }
    } catch (error) {
      // The snapshot stands either way, and prune clears what is left.
      if (!(error instanceof StoreError)) throw error;
    }
  }
}
