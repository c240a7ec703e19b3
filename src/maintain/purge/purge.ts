// Purge takes paths out of every snapshot, and their content out of the store. It may be killed after any step:
//
//   1. record the chunks that must go, in `purges/`, as nothing else will name them afterwards
//   2. commit each snapshot anew without the paths (removal.ts), and forget the original
//   3. prune the packs that hold those chunks or old listings, however young or full they are
//   4. look again, for snapshots that were committed meanwhile and for packs that still hold a chunk
//   5. delete the record
import { pauser } from "../../base/concurrency.ts";
import { type Context, startPhase } from "../../base/context.ts";
import { DamageError, FirnError } from "../../base/errors.ts";
import type { DiskList, DiskSet, Scratch } from "../../base/scratch.ts";
import type { RelativePath } from "../../files/names.ts";
import { type ChunkId, randomId } from "../../format/ids.ts";
import { decodePurge, encodePurge, MAX_PURGE_BYTES } from "../../format/records.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import { framesIn, idsIn } from "../../repository/read/frame_runs.ts";
import { finishReplacing, replaceSnapshot, type SnapshotChanges } from "../../repository/replace_snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { scrubStats } from "../../repository/saved_stats.ts";
import { deleteAll } from "../../repository/sealed_blobs.ts";
import { listSnapshots, type SnapshotList, storedSnapshots } from "../../repository/snapshots.ts";
import { treesAreStored } from "../../repository/tree/needed_chunks.ts";
import { feedPacks } from "../../repository/write/write_packs.ts";
import { acceptAbsent, findGivenUp, readAcceptedLoss } from "../accepted_loss.ts";
import type { CompactionOptions } from "../prune/compact.ts";
import { makeSureOfDeleting } from "../prune/deletion.ts";
import type { Waiting } from "../prune/plan.ts";
import { type Pruned, type PruneOptions, prunePacks } from "../prune/prune.ts";
import { type PathTest, type PurgedPath, Removal, type SharingPath } from "./removal.ts";

const CHUNKS_PER_RECORD = 50_000;
/** Other runs may commit new snapshots, or prune the new listings, while a round is under way. */
const MAX_ROUNDS = 4;

export interface PurgeOptions {
  /** Returns undefined for a snapshot that is to be left alone. */
  testFor(snapshot: Snapshot): PathTest | undefined;
  /** Leaves the data of snapshots that were forgotten earlier, though it may hold older versions. */
  onlyMatches?: boolean;
  from?: string;
  onSharing(sharing: SharingPath): void;
}

interface Purged {
  /** Each snapshot that was rewritten, in its new form. */
  snapshots: Snapshot[];
  pruned: Pruned[];
  /** The packs that may still hold some of the content. */
  left: DiskList<Waiting>;
  /** Whether other runs kept adding the paths again, or kept a snapshot from being rewritten. */
  isOverrun: boolean;
}

export class Purge {
  /** The snapshots that hold a matching path, as of the last look. */
  affected: Snapshot[] = [];
  /** Whether `onlyMatches` may leave some of the content, because damage hides which chunks that is. */
  mayMissContent = false;
  readonly #removal: Removal;
  readonly #records = new Set<string>();
  #list!: SnapshotList;

  private constructor(
    private readonly context: Context,
    private readonly view: View,
    private readonly scratch: Scratch,
    private readonly options: PurgeOptions,
  ) {
    this.#removal = new Removal(view, scratch, options.testFor, context.signal);
  }

  /** Finds what would go, also what a purge that was killed has left. It writes nothing. */
  static async find(context: Context, view: View, scratch: Scratch, options: PurgeOptions): Promise<Purge> {
    // A purge holds its own databases beside those of a prune.
    view.local.database.shrinkCache();
    const purge = new Purge(context, view, scratch, options);
    await purge.#readRecords();
    await purge.#look();
    await purge.#findSharing();
    return purge;
  }

  /** In the order of their names. */
  *paths(): Generator<PurgedPath> {
    for (const [, path] of this.#removal.paths) yield path;
  }

  /** The folders that could not be searched to their end. */
  get unsearched(): DiskSet<RelativePath> {
    return this.#removal.unsearched;
  }

  /** Whether an earlier purge is yet to be finished. */
  get isResumed(): boolean {
    return this.#records.size > 0;
  }

  /** Returns what `run` would do to the packs, and has `retrieval` price it. Fails if the repository is damaged. */
  foresee({ retrieval }: CompactionOptions): Promise<Pruned> {
    const { content, shared, listings } = this.#removal;
    function* unneeded(): Generator<ChunkId> {
      for (const id of content) if (!shared.has(id)) yield id;
      yield* listings;
    }
    return this.#prune({ retrieval, dryRun: { without: [], unneeded } });
  }

  /** Without `isAgreed`, it leaves alone the snapshots that turn up later. */
  async run({ retrieval }: CompactionOptions, isAgreed = true): Promise<Purged> {
    const { view } = this;
    const result: Purged = { snapshots: [], pruned: [], left: this.scratch.list(), isOverrun: false };
    await makeSureOfDeleting(view);
    for (let round = 1; round <= MAX_ROUNDS; round++) {
      const isRewritten = await this.#rewrite(result.snapshots);
      // Either way, because a notice that a crashed prune has left may be what stood in the way.
      result.pruned.push(await this.#prune({ retrieval }));
      await this.#look();
      result.isOverrun = !isRewritten || this.affected.length > 0;
      if (!result.isOverrun || !isAgreed) break;
      await this.#findSharing();
    }
    result.left = await this.#packsLeft(result.pruned.at(-1)!.waiting);
    await retrieval.states.deleteOrphanCopies();
    await scrubStats(view, this.#list.snapshots, this.context.signal);
    view.index.forgetGone();
    view.local.scrub(this.#list.blobs.keys());
    if (result.left.length === 0 && !result.isOverrun) await deleteAll(view.store, this.#records);
    return result;
  }

  async #look(): Promise<void> {
    const { context, view } = this;
    const list = this.#list = await listSnapshots(view, "store", this.#list);
    await view.view();
    startPhase(context, "Looking through the snapshots");
    this.affected = [];
    this.#removal.reopen();
    for (const snapshot of storedSnapshots(list)) {
      if (await this.#removal.find(snapshot)) this.affected.push(snapshot);
    }
    if (this.options.onlyMatches && this.#removal.passedDamage) this.mayMissContent = true;
  }

  async #findSharing(): Promise<void> {
    startPhase(this.context, "Looking for other files with the same content");
    await this.#removal.findSharing(this.#list.snapshots, this.options.onSharing);
  }

  async #readRecords(): Promise<void> {
    const { store, blobs } = this.view;
    for (const { name } of (await listFolder(store, "purges")).values()) {
      const chunks = await blobs.decode(name, MAX_PURGE_BYTES, decodePurge);
      if (chunks === "damaged" && this.options.onlyMatches) {
        throw new FirnError(
          "damaged",
          `${name} is damaged, so firn cannot tell what an earlier purge left. Run it without --only-matches.`,
        );
      }
      if (chunks) this.#records.add(name);
      if (Array.isArray(chunks)) { for (const id of chunks) this.#removal.content.add(id); }
    }
  }

  async #writeRecords(): Promise<void> {
    const chunks: ChunkId[] = [];
    const write = async (): Promise<void> => {
      const name = blobName("purges", randomId());
      this.#records.add(name);
      await this.view.blobs.create(name, encodePurge(chunks.splice(0)));
    };
    for (const id of this.#removal.content) if (chunks.push(id) === CHUNKS_PER_RECORD) await write();
    await write();
  }

  /** Returns false if a prune took something that the new snapshots need. */
  async #rewrite(done: Snapshot[]): Promise<boolean> {
    const { context, context: { workers, signal }, view, affected } = this;
    if (affected.length === 0) return true;
    const list = this.#list;
    await this.#writeRecords();
    view.local.forgetPaths(this.paths().map(({ path }) => path));
    startPhase(context, "Rewriting the lists of files");
    const current = await this.#stillStored(affected.filter((snapshot) => !list.replaced.includes(snapshot)));
    const checkedAt = view.index.losses;
    const accepted = await readAcceptedLoss(view);
    const isGivenUp = await findGivenUp(view, accepted);
    let changes: SnapshotChanges[] = [];
    try {
      await feedPacks(view, { workers, signal, tier: view.config.indexTier }, async (write) => {
        changes = await this.#removal.rewrite(current, isGivenUp, write);
      });
    } catch (error) {
      // The listings of a snapshot that is forgotten and pruned meanwhile look damaged.
      if (error instanceof DamageError && (await this.#stillStored(current)).length < current.length) {
        return false;
      }
      throw error;
    }
    const { absent } = this.#removal;
    await acceptAbsent(view, absent);
    const mayLack = (id: ChunkId): boolean => accepted.hasChunk(id) || absent.has(id);
    // All the trees at once, where each commit would walk its own.
    const isChecked = await treesAreStored(view, changes.map(({ root }) => root!), mayLack, signal);
    for (const [at, snapshot] of current.entries()) {
      signal.throwIfAborted();
      startPhase(context, `Rewriting snapshot ${at + 1} of ${current.length}`);
      try {
        done.push(
          await replaceSnapshot(view, list, snapshot, changes[at], isChecked ? checkedAt : undefined),
        );
      } catch (error) {
        if (error instanceof FirnError && error.code === "commit-failed") return false;
        throw error;
      }
    }
    // What a run that was killed had replaced already.
    const leftOver = new Set(affected.map(({ id }) => id));
    for (const snapshot of list.snapshots) {
      if (!leftOver.has(snapshot.id) && snapshot.replaces?.some((id) => leftOver.has(id))) {
        await finishReplacing(view, list, snapshot);
      }
    }
    return true;
  }

  /** The question may have waited for hours. A snapshot that was forgotten meanwhile must not come back. */
  async #stillStored(snapshots: readonly Snapshot[]): Promise<Snapshot[]> {
    const now = await listSnapshots(this.view, "store", this.#list);
    const ids = new Set([...storedSnapshots(now), ...now.unreadable].map(({ id }) => id));
    return snapshots.filter(({ id }) => ids.has(id));
  }

  #prune(options: Pick<PruneOptions, "retrieval" | "dryRun">): Promise<Pruned> {
    const { onlyMatches, from } = this.options;
    const { content } = this.#removal;
    const mustGo = (pack: Pack, dead: readonly ChunkId[]): boolean =>
      pack.kind === "meta" || !onlyMatches || dead.some((id) => content.has(id));
    this.view.metadata.closeFrames();
    return prunePacks(this.context, this.view, { ...options, from, rehydrate: true, mustGo });
  }

  /** Goes by the tables of contents, whatever the prune has reported. A running archive may still need a chunk. */
  async #packsLeft(waiting: DiskList<Waiting>): Promise<DiskList<Waiting>> {
    const { view, context } = this;
    const { content, shared } = this.#removal;
    startPhase(context, "Making sure");
    const left = this.scratch.list<Waiting>()
      .addAll(waiting.values().filter(({ pack }) => view.index.packs.has(pack.name)));
    const known = this.scratch.set().addAll(left.values().map(({ pack }) => pack.name));
    const pause = pauser(context.signal);
    for (const pack of content.size > 0 ? view.index.packs.values() : []) {
      await pause();
      if (pack.kind !== "data" || known.has(pack.name)) continue;
      if (idsIn(framesIn(view, pack)).some((id) => content.has(id) && !shared.has(id))) {
        left.add({ pack, bytes: pack.blob.size, reason: "in-use" });
      }
    }
    return left;
  }
}
