// Announce first, look second: the order of these requests is what keeps an archive's chunks safe.
import { FirnError } from "../../base/errors.ts";
import { mapEach } from "../../base/stages.ts";
import { shortId } from "../../format/ids.ts";
import { decodeSnapshot, MAX_SNAPSHOT_BYTES, type Snapshot } from "../../format/snapshot.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import type { PruneNotice } from "../../repository/index/chunk_index.ts";
import { markDamaged } from "../../repository/index/damage_marks.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import { storedTrees } from "../../repository/read/metadata_reader.ts";
import { type OpenedFrame, type PackSource, readPackFrames } from "../../repository/read/read_frames.ts";
import type { View } from "../../repository/repository.ts";
import { isDamage } from "../../repository/sealed_blobs.ts";
import { listSnapshots, type SnapshotList, storedSnapshots } from "../../repository/snapshots.ts";
import { NeededChunks } from "../../repository/tree/needed_chunks.ts";
import type { BlobInfo } from "../../store/store.ts";
import { type AcceptedLoss, findGivenUp, type IsGivenUp } from "../accepted_loss.ts";

/** What the snapshots and the running archives need. It only grows, however often it looks. */
export class Needs {
  readonly chunks: NeededChunks;
  /** The snapshots that have been marked. */
  readonly snapshots: Snapshot[] = [];
  /** As of the last look. */
  list!: SnapshotList;
  /** As of the last look. */
  isGivenUp!: IsGivenUp;
  #passedGap = false;

  /** The snapshots in `without` are taken as forgotten. */
  constructor(
    private readonly repository: View,
    private readonly accepted: AcceptedLoss,
    private readonly without: ReadonlySet<string>,
    signal?: AbortSignal,
  ) {
    this.chunks = new NeededChunks({ local: repository.local, trees: storedTrees(repository) }, signal);
  }

  /** Reads pending blobs, then snapshots, then lists notices, then packs; and marks what is new. */
  async look(skip: (pending: BlobInfo) => boolean = () => false): Promise<void> {
    const pending = await this.#readPending(skip);
    const fresh = await this.#readSnapshots();
    await this.repository.index.refresh();
    if (this.list.isBlank && this.repository.index.packs.size > 0) throw blockedByNoSnapshots();
    this.isGivenUp = await findGivenUp(this.repository, this.accepted);
    // An archive may have stored a lost listing again, and so made what it leads to needed.
    if (this.#passedGap) this.chunks.reopen();
    const due = this.#passedGap ? fresh.concat(this.snapshots.splice(0)) : fresh;
    await this.chunks.mark(due.map(({ root }) => root), (gap) => {
      this.#passedGap = true;
      if (this.isGivenUp(gap.id, gap.error)) return;
      const { id } = due.find(({ root }) => root === gap.root)!;
      const place = `snapshot ${shortId(id)} cannot be read whole, at "${gap.path || "."}"`;
      throw blockedByDamage(`${place}: ${gap.error.message}`);
    });
    for (const snapshot of due) this.snapshots.push(snapshot);
    for (const { id, root } of pending) {
      // A chunk that a pending blob lacks is no damage: its author will find out, and store it again.
      await this.chunks.mark([root], (gap) => {
        this.#passedGap = true;
        if (!gap.entry.lost || !this.isGivenUp(gap.id, gap.error)) {
          throw unreadableAnnouncement(blobName("pending", id));
        }
      }, true);
    }
  }

  /** Whether a purge has rewritten a snapshot that was marked. Its old content may then have been copied. */
  get sawPurge(): boolean {
    const roots = new Map(this.snapshots.map(({ id, root }) => [id, root.content?.id]));
    return this.list.snapshots.some(({ replaces = [], root }) =>
      replaces.some((id) => roots.has(id) && roots.get(id) !== root.content?.id)
    );
  }

  [Symbol.dispose](): void {
    this.chunks[Symbol.dispose]();
  }

  async #readPending(skip: (pending: BlobInfo) => boolean): Promise<Snapshot[]> {
    const { store, blobs } = this.repository;
    while (true) {
      const listed = [...await listFolder(store, "pending")].filter(([, blob]) => !skip(blob));
      const drafts = await Array.fromAsync(mapEach(listed, store.connections, async ([id, { name }]) => {
        try {
          const bytes = await blobs.read(name, MAX_SNAPSHOT_BYTES);
          return bytes && decodeSnapshot(bytes, id);
        } catch (error) {
          throw isDamage(error) ? unreadableAnnouncement(name) : error;
        }
      }));
      if (!drafts.includes(undefined)) return drafts.filter((draft) => typeof draft === "object");
    }
  }

  /** Newest first: later snapshots lead to the newer meta packs, and to most of what the earlier ones hold. */
  async #readSnapshots(): Promise<Snapshot[]> {
    const list = this.list = await listSnapshots(this.repository, "store", this.list);
    const fault = [...list.unreadable, ...list.fromSpare].find(({ id }) =>
      !this.without.has(id) && !this.accepted.hasSnapshot(id)
    );
    if (fault) throw blockedByDamage(`snapshot ${shortId(fault.id)} cannot be read: ${fault.reason}`);
    const marked = new Set(this.snapshots.map(({ id }) => id)).union(this.without);
    return storedSnapshots(list).filter(({ id }) => !marked.has(id)).sort((a, b) =>
      b.time.localeCompare(a.time)
    );
  }
}

/** Why no pack may be deleted. It may be only what another run looked like halfway, so prune tries again. */
export class PruneBlocked extends FirnError {}

/** `what` completes "firn deletes nothing while …". */
export function blockedByDamage(what: string): PruneBlocked {
  return new PruneBlocked(
    "damaged",
    `firn deletes nothing while ${what}\n` +
      "`firn check` tells what is affected, and `firn repair` repairs it.\n" +
      "`firn repair --accept-loss` accepts that the rest is gone.",
  );
}

/** Reads frames as `readPackFrames` does, and returns false if the pack has gone. Damage is marked, and blocks. */
export async function readOrBlock<Wanted extends Frame>(
  view: View,
  source: PackSource,
  frames: readonly Wanted[],
  take: (opened: OpenedFrame<Wanted>) => void | Promise<void>,
): Promise<boolean> {
  const failed = await readPackFrames(view, source, frames, take);
  const damaged = failed.filter(({ cause }) => cause === "damaged");
  if (damaged.length === 0) return failed.length === 0;
  await markDamaged(view, source.pack.name, [...new Set(damaged.map(({ frame }) => frame.offset))]);
  throw blockedByDamage(damaged[0].reason);
}

/** For a pending blob or a notice, which its author or a later prune will remove. */
function unreadableAnnouncement(name: string): PruneBlocked {
  return new PruneBlocked(
    "announcement-unreadable",
    `firn deletes nothing while ${name} cannot be read whole. Run it again once the other run has ended; ` +
      "if that run crashed, prune clears what it left after a day.",
  );
}

/** A notice that cannot be read might name any pack. */
export function requireReadable(notices: readonly PruneNotice[]): void {
  const unreadable = notices.find(({ packs }) => !packs);
  if (unreadable) throw unreadableAnnouncement(unreadable.blob.name);
}

function blockedByNoSnapshots(): PruneBlocked {
  return new PruneBlocked(
    "no-snapshots",
    "Prune deletes nothing: this repository has packs but no snapshot, and none was forgotten.\n" +
      "If the first backup has not finished, run it again. If this is a copy, copy the rest.\n" +
      "To give up the packs, run `firn repair --accept-loss`, and then prune again.",
  );
}
