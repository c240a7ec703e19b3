// Announce first, look second: the order of these requests is what keeps an archive's chunks safe.
import { chunksOf } from "../../format/frame_chunks.ts";
import { type ChunkId, shortId } from "../../format/ids.ts";
import { decodeSnapshot, MAX_SNAPSHOT_BYTES, type Snapshot } from "../../format/snapshot.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import { isDamage } from "../../repository/sealed_blobs.ts";
import { listSnapshots, type SnapshotList } from "../../repository/snapshots.ts";
import type { BlobInfo } from "../../store/store.ts";
import { mapEach } from "../../base/stages.ts";
import type { AcceptedLoss } from "../accepted_loss.ts";
import { tablesOfMissingPacks } from "../missing_packs.ts";
import { NeededChunks } from "../needed_chunks.ts";
import { storedTrees } from "../stored_trees.ts";
import type { Gap } from "../tree_marker.ts";
import { damageObstacle, noSnapshotsObstacle, unreadableAnnouncement } from "./obstacle.ts";

/** What the snapshots and the running archives need. It only grows, however often it looks. */
export class Needs {
  readonly chunks: NeededChunks;
  /** Those that have been marked. */
  readonly snapshots: Snapshot[] = [];
  /** As of the last look. */
  list!: SnapshotList;
  #passedGap = false;
  /** Accepted chunks that were stored again, in a pack that is missing too. */
  readonly #lostAgain = new Set<ChunkId>();

  /** The snapshots in `without` are taken as forgotten. */
  constructor(
    private readonly repository: Repository,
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
    if (this.list.isBlank && this.repository.index.packs.size > 0) throw noSnapshotsObstacle();
    if (!this.accepted.isEmpty) await this.#findLostAgain();
    // An archive may have stored a lost listing again, and so made what it leads to needed.
    if (this.#passedGap) this.chunks.reopen();
    for (const snapshot of this.#passedGap ? fresh.concat(this.snapshots.splice(0)) : fresh) {
      await this.chunks.mark(snapshot.root, (gap) => {
        this.#passedGap = true;
        if (this.#isGivenUp(gap)) return;
        const place = `snapshot ${shortId(snapshot.id)} cannot be read whole, at "${gap.path || "."}"`;
        throw damageObstacle(`${place}: ${gap.error.message}`);
      });
      this.snapshots.push(snapshot);
    }
    for (const { id, root } of pending) {
      // A chunk that a pending blob lacks is no damage: its author will find out, and store it again.
      await this.chunks.mark(root, (gap) => {
        this.#passedGap = true;
        if (!gap.entry.lost || !this.#isGivenUp(gap)) throw unreadableAnnouncement(blobName("pending", id));
      }, true);
    }
  }

  /** A chunk that was stored again after its loss was accepted, and is now damaged or missing there, is a new loss. */
  isAccepted(id: ChunkId): boolean {
    const { accepted, repository: { index } } = this;
    return accepted.hasChunk(id) && !this.#lostAgain.has(id) &&
      index.copies(id).every(({ pack }) => accepted.hasPack(pack.name));
  }

  [Symbol.dispose](): void {
    this.chunks.close();
  }

  #isGivenUp({ id, entry }: Gap): boolean {
    // A listing of several chunks goes by the id of its chunk list, which may itself be sound.
    const isLongListing = entry.kind === "directory" && entry.content!.depth > 0;
    return isLongListing ? this.accepted.hasChunk(id) : this.isAccepted(id);
  }

  async #findLostAgain(): Promise<void> {
    for await (const { pack, frames } of tablesOfMissingPacks(this.repository)) {
      if (this.accepted.hasPack(pack)) continue;
      for (const { id } of frames.flatMap(chunksOf)) if (this.accepted.hasChunk(id)) this.#lostAgain.add(id);
    }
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
    if (fault) throw damageObstacle(`snapshot ${shortId(fault.id)} cannot be read: ${fault.reason}`);
    const marked = new Set(this.snapshots.map(({ id }) => id)).union(this.without);
    return list.snapshots.filter(({ id }) => !marked.has(id)).sort((a, b) => b.time.localeCompare(a.time));
  }
}
