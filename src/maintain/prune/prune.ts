// Prune deletes the packs that nothing needs, and compacts those that are mostly dead. It takes no lock.
//
//   needs.ts      which chunks the snapshots and the running archives need
//   inventory.ts  which pack holds each of them, and so how much of each pack is dead
//   plan.ts       which packs go, which are compacted, and which wait
//   compact.ts    moves live chunks into new packs
//   deletion.ts   announces, looks again, and only then deletes
//   tidy.ts       the small blobs that are left over
import { type Context, startPhase } from "../../base/context.ts";
import type { DiskList, DiskSet, Scratch } from "../../base/scratch.ts";
import { inBatches, SortedList } from "../../base/sorting.ts";
import { plural } from "../../base/text.ts";
import { DAY } from "../../base/time.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { parseBlobName } from "../../repository/layout.ts";
import type { View } from "../../repository/repository.ts";
import { completeTables } from "../../repository/save_index.ts";
import { deleteAll } from "../../repository/sealed_blobs.ts";
import type { SnapshotList } from "../../repository/snapshots.ts";
import { tidyCache } from "../../repository/tidy_cache.ts";
import type { BlobInfo } from "../../store/store.ts";
import { readAcceptedLoss } from "../accepted_loss.ts";
import { unlessFull, withRoom } from "../room.ts";
import { Compaction, type CompactionOptions } from "./compact.ts";
import {
  ASK_FOR_QUIET,
  clearNotice,
  clearPending,
  deletePacks,
  findLeftovers,
  findReplaceable,
  type LeftoverRule,
  leftoverRule,
  makeSureOfDeleting,
} from "./deletion.ts";
import { Inventory, type PackUsage } from "./inventory.ts";
import { Needs, PruneBlocked, requireReadable } from "./needs.ts";
import { isSparse, liveBytes, type MustGo, planPacks, type Waiting, waitingFor } from "./plan.ts";
import { expiredCopies, tidy } from "./tidy.ts";

const MAX_ATTEMPTS = 4;
/** Every run that starts meanwhile holds the notice in memory. Each notice takes another listing of the store. */
const PACKS_PER_NOTICE = 30_000;
const DEFAULT_GRACE = 7 * DAY;
const DEFAULT_MAX_DEAD = 30;

export interface PruneOptions extends CompactionOptions {
  /** Milliseconds for which a new pack is left alone. */
  grace?: number;
  /** The percentage of a pack that may be dead before it is compacted. */
  maxDead?: number;
  /** For a purge: only the packs that this picks go, and nothing is left of their tables. */
  mustGo?: MustGo;
  /** A dry run takes the snapshots in `without` as forgotten, and the `unneeded` chunks as purged. */
  dryRun?: { without: readonly string[]; unneeded?(): Iterable<ChunkId> };
  /** The user says that no other run is under way, so that all announcements are leftovers. */
  nothingRunning?: boolean;
  now?: number;
}

export type Stored = Pick<BlobInfo, "size" | "tier" | "storageClass">;

/** In a dry run, what a real one would do. The lists on disk last until the repository is closed. */
export interface Pruned {
  /** The packs deleted, and how many of them had live chunks that moved. */
  deleted: DiskList<BlobInfo>;
  compacted: number;
  /** The new packs. A dry run gives the live part of each old one. */
  written: DiskList<Stored>;
  waiting: DiskList<Waiting>;
  /** Rehydrated copies, deleted for their age. */
  copies: Stored[];
  /** What crashed runs had left. */
  cleared: { pending: number; notices: number; unfinishedBytes: number };
  indexBlobsMerged: number;
}

/** One prune. Its result adds up over the attempts. */
class Prune {
  private readonly result: Pruned;
  readonly #scratch: Scratch;
  readonly #now: number;
  readonly #writtenDuringPurge: DiskSet<PackName>;
  #leftoversCleared = false;
  #hasWarned = false;
  /** The live bytes that one step of compaction may move. It is negative once not even one pack has fitted. */
  #room = Infinity;

  constructor(
    private readonly context: Context,
    private readonly repository: View,
    private readonly options: PruneOptions,
  ) {
    this.#now = options.now ?? Date.now();
    const scratch = this.#scratch = repository.local.newScratch();
    this.#writtenDuringPurge = scratch.set();
    this.result = {
      deleted: scratch.list(),
      compacted: 0,
      written: scratch.list(),
      waiting: scratch.list(),
      copies: [],
      cleared: { pending: 0, notices: 0, unfinishedBytes: 0 },
      indexBlobsMerged: 0,
    };
  }

  /** Returns the snapshots, or undefined if a cleared notice, a full disk or a purge calls for a new plan. */
  async attempt(): Promise<SnapshotList | undefined> {
    const { context, context: { signal }, repository, options, result } = this;
    const { retrieval, dryRun, grace = DEFAULT_GRACE, maxDead = DEFAULT_MAX_DEAD } = options;
    startPhase(this.context, "Finding what is needed");
    using needs = new Needs(repository, await readAcceptedLoss(repository), new Set(dryRun?.without), signal);
    const rule = await leftoverRule(repository, this.#now, options.nothingRunning);
    if (rule.unfenced > 0 && !this.#hasWarned) {
      repository.warn(
        `Prune keeps what ${plural(rule.unfenced, "interrupted run")} may need. ${ASK_FOR_QUIET}`,
      );
      this.#hasWarned = true;
    }
    await needs.look(rule.isLeftover);
    needs.chunks.remove(dryRun?.unneeded?.() ?? []);
    using inventory = await Inventory.take(repository, needs, this.#mustGo ? 0 : maxDead, signal);
    if (!this.#leftoversCleared && await this.#clearLeftovers(inventory, rule)) return undefined;
    await retrieval.states.refresh();
    const criteria = { grace, maxDead, now: this.#now, mustGo: this.#mustGo, onlyThose: !!options.mustGo };
    const plan = planPacks(inventory, retrieval, criteria, this.#scratch);
    result.waiting = plan.waiting;
    using compaction = new Compaction(context, repository, inventory, options);
    const worthwhile = await compaction.worthwhile(plan.sparse);
    const sparse = inventory.scratch.list<PackUsage>().addAll(plan.urgent).addAll(worthwhile);
    if (dryRun) {
      await compaction.prepare(sparse, needs);
      this.#foresee(plan.empty, compaction);
      return needs.list;
    }
    await unlessFull(completeTables(repository));
    await this.#delete(plan.empty, needs, inventory);
    const fitted = this.#room === Infinity
      ? await this.#compact(sparse, needs, inventory)
      : await this.#compactInSteps(
        sparse.values().filter((usage, at) => at < plan.urgent.length || isSparse(usage, maxDead)),
        needs,
        inventory,
      );
    if (!fitted) return undefined;
    if (inventory.written.isEmpty || !needs.sawPurge) return needs.list;
    // The purge may have ended before it could see these.
    for (const { name } of inventory.written) this.#writtenDuringPurge.add(name);
    return undefined;
  }

  get #mustGo(): MustGo | undefined {
    const [{ mustGo }, written] = [this.options, this.#writtenDuringPurge];
    return written.size === 0 ? mustGo : (pack, dead) => written.has(pack.name) || !!mustGo?.(pack, dead);
  }

  async finish(snapshots: SnapshotList): Promise<Pruned> {
    const { repository, options, result } = this;
    const copies = result.copies = await expiredCopies(repository, this.#now);
    if (options.dryRun) return result;
    startPhase(this.context, "Tidying");
    await deleteAll(repository.store, copies.map(({ name }) => name));
    result.indexBlobsMerged =
      await unlessFull(tidy(repository, snapshots, this.#now, options.mustGo !== undefined)) ?? 0;
    // Tables may have been given up for room.
    await unlessFull(completeTables(repository));
    result.cleared.unfinishedBytes = await repository.store.sweep(this.#now - DAY);
    const deleted = result.deleted.values().map(({ name }) => parseBlobName(name)!.id as PackName);
    repository.index.forgetGone(this.#scratch.set<PackName>().addAll(deleted));
    await tidyCache(repository, snapshots);
    return result;
  }

  /** Returns whether a notice has gone. */
  async #clearLeftovers(inventory: Inventory, rule: LeftoverRule): Promise<boolean> {
    const { repository, options, result: { cleared, deleted } } = this;
    requireReadable(repository.index.notices.filter(({ blob }) => !rule.isLeftover(blob)));
    const { pending, notices } = await findLeftovers(repository, rule);
    if (options.dryRun) {
      Object.assign(cleared, { pending: pending.length, notices: notices.length });
      return false;
    }
    await makeSureOfDeleting(repository);
    for (const id of pending) await clearPending(repository, id);
    cleared.pending += pending.length;
    for (const notice of notices) {
      const packs = await clearNotice(repository, notice, (pack) => inventory.holdsOnlyCopy(pack));
      if (packs) cleared.notices++;
      for (const { blob } of packs ?? []) deleted.add(blob);
    }
    this.#leftoversCleared = true;
    return cleared.notices > 0;
  }

  #foresee(empty: Iterable<PackUsage>, { packs, waiting }: Compaction): void {
    const { result } = this;
    for (const { pack } of empty) result.deleted.add(pack.blob);
    for (const usage of packs) {
      result.deleted.add(usage.pack.blob);
      result.compacted++;
      result.written.add({ tier: usage.pack.blob.tier, size: liveBytes(usage) });
    }
    result.waiting.addAll(waiting);
  }

  /** Moves the packs' live chunks and deletes the packs. Returns false if the disk filled up first. */
  async #compact(packs: DiskList<PackUsage>, needs: Needs, inventory: Inventory): Promise<boolean> {
    const { repository, options, result } = this;
    const move = async (): Promise<DiskList<PackUsage>> => {
      using compaction = new Compaction(this.context, repository, inventory, options);
      await compaction.prepare(packs, needs);
      startPhase(this.context, "Compacting");
      const moved = await compaction.run();
      result.waiting.addAll(compaction.waiting);
      return moved;
    };
    const [first] = packs;
    const isSmallestStep = this.#room === 0 && packs.length === 1;
    const writtenBefore = inventory.written.length;
    const moved = await unlessFull(isSmallestStep ? withRoom(repository, move, liveBytes(first)) : move());
    for (const { blob } of inventory.written.values().drop(writtenBefore)) result.written.add(blob);
    if (!moved) {
      this.#room = isSmallestStep ? -1 : 0;
      return false;
    }
    await this.#delete(moved, needs, inventory);
    for (const { pack } of moved) await options.retrieval.done(pack);
    return true;
  }

  /** Starts with the pack that needs the least room. Each later step also uses what the earlier ones freed. */
  async #compactInSteps(packs: Iterable<PackUsage>, needs: Needs, inventory: Inventory): Promise<boolean> {
    const { scratch } = inventory;
    const sorted = new SortedList<PackUsage>(scratch, (a, b) => liveBytes(a) - liveBytes(b)).addAll(packs);
    const left = sorted[Symbol.iterator]();
    let next: PackUsage | undefined = left.next().value;
    while (next && this.#room >= 0) {
      const step = scratch.list<PackUsage>();
      let [moved, freed] = [0, 0];
      do {
        step.add(next);
        moved += liveBytes(next);
        freed += next.pack.blob.size;
        next = left.next().value;
      } while (next && moved + liveBytes(next) <= this.#room);
      if (!await this.#compact(step, needs, inventory)) return false;
      this.#room = Math.max(this.#room, freed);
    }
    for (; next; next = left.next().value) this.result.waiting.add(waitingFor("no-room", next));
    return true;
  }

  async #delete(victims: Iterable<PackUsage>, needs: Needs, inventory: Inventory): Promise<void> {
    for (const some of inBatches(victims, PACKS_PER_NOTICE)) await this.#deleteAtOnce(some, needs, inventory);
  }

  async #deleteAtOnce(victims: readonly PackUsage[], needs: Needs, inventory: Inventory): Promise<void> {
    const { repository, options, result } = this;
    startPhase(this.context, "Deleting");
    const { index } = repository;
    const { states } = options.retrieval;
    const secondLook = async (): Promise<Pack[]> => {
      await needs.look();
      await states.refresh();
      const packs = victims.map(({ pack }) => pack)
        .filter((pack) => index.packs.has(pack.name) && states.of(pack) !== "rehydrating");
      return await findReplaceable(repository, inventory, packs, { ...options, signal: this.context.signal });
    };
    const deleted = new Set(await deletePacks(repository, victims.map(({ pack }) => pack.name), secondLook));
    for (const usage of victims) {
      if (deleted.has(usage.pack)) {
        result.deleted.add(usage.pack.blob);
        if (!usage.isEmpty) result.compacted++;
      } else if (index.packs.has(usage.pack.name)) {
        result.waiting.add(
          waitingFor(states.of(usage.pack) === "rehydrating" ? "rehydrating" : "in-use", usage),
        );
      }
    }
  }
}

/** Deletes what no snapshot and no running archive needs. It may be killed at any moment. */
export async function prunePacks(
  context: Context,
  repository: View,
  options: PruneOptions,
): Promise<Pruned> {
  const run = new Prune(context, repository, options);
  const reasons: string[] = [];
  while (true) {
    try {
      const snapshots = await run.attempt();
      if (snapshots) return await run.finish(snapshots);
    } catch (error) {
      if (!(error instanceof PruneBlocked) || error.message === reasons.at(-1)) throw error;
      if (reasons.push(error.message) === MAX_ATTEMPTS) throw error;
    }
  }
}
