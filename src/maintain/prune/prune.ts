// Prune deletes the packs that nothing needs, and compacts those that are mostly dead. It takes no lock.
//
//   needs.ts      which chunks the snapshots and the running archives need
//   inventory.ts  which pack holds each of them, and so how much of each pack is dead
//   plan.ts       which packs go, which are compacted, and which wait
//   compact.ts    moves live chunks into new packs
//   deletion.ts   announces, looks again, and only then deletes
//   tidy.ts       the small blobs that are left over
import { totalSize } from "../../base/buffers.ts";
import { type Context, startPhase } from "../../base/context.ts";
import { inBatches } from "../../base/sorting.ts";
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

type Stored = Pick<BlobInfo, "size" | "tier" | "storageClass">;

/** In a dry run, what a real one would do. */
export interface Pruned {
  /** The packs deleted, and how many of them had live chunks that moved. */
  deleted: BlobInfo[];
  compacted: number;
  /** The new packs. A dry run gives the live part of each old one. */
  written: Stored[];
  waiting: Waiting[];
  /** Rehydrated copies, deleted for their age. */
  copies: Stored[];
  /** What crashed runs had left. */
  cleared: { pending: number; notices: number; unfinishedBytes: number };
  indexBlobsMerged: number;
}

/** One prune. Its result adds up over the attempts. */
class Prune {
  private readonly result: Pruned = {
    deleted: [],
    compacted: 0,
    written: [],
    waiting: [],
    copies: [],
    cleared: { pending: 0, notices: 0, unfinishedBytes: 0 },
    indexBlobsMerged: 0,
  };
  readonly #now: number;
  readonly #writtenDuringPurge = new Set<PackName>();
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
    using inventory = await Inventory.take(repository, needs, signal);
    if (!this.#leftoversCleared && await this.#clearLeftovers(inventory, rule)) return undefined;
    await retrieval.states.refresh();
    const plan = planPacks(inventory, retrieval, {
      grace,
      maxDead,
      now: this.#now,
      mustGo: this.#mustGo,
      onlyThose: options.mustGo !== undefined,
    });
    result.waiting = plan.waiting;
    using compaction = new Compaction(context, repository, inventory, options);
    const sparse = plan.urgent.concat(await compaction.worthwhile(plan.sparse));
    if (dryRun) {
      await compaction.prepare(sparse, needs);
      this.#foresee(plan.empty, compaction.packs);
      result.waiting = result.waiting.concat(compaction.waiting);
      return needs.list;
    }
    await unlessFull(completeTables(repository));
    for (const packs of inBatches(plan.empty, PACKS_PER_NOTICE)) await this.#delete(packs, needs, inventory);
    const fitted = this.#room === Infinity
      ? await this.#compact(sparse, needs, inventory)
      : await this.#compactInSteps(
        sparse.filter((usage) => isSparse(usage, maxDead) || plan.urgent.includes(usage)),
        needs,
        inventory,
      );
    if (!fitted) return undefined;
    if (inventory.written.size === 0 || !needs.sawPurge) return needs.list;
    // The purge may have ended before it could see these.
    for (const name of inventory.written.keys()) this.#writtenDuringPurge.add(name);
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
    repository.index.forgetGone(result.deleted.map(({ name }) => parseBlobName(name)!.id as PackName));
    await tidyCache(repository, snapshots);
    return result;
  }

  /** Gives whether a notice has gone. */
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
      for (const { blob } of packs ?? []) deleted.push(blob);
    }
    this.#leftoversCleared = true;
    return cleared.notices > 0;
  }

  #foresee(empty: Iterable<PackUsage>, sparse: readonly PackUsage[]): void {
    this.result.deleted = [empty, sparse].flatMap((usages) => Array.from(usages, ({ pack }) => pack.blob));
    this.result.compacted = sparse.length;
    this.result.written = sparse.map((usage) => ({ tier: usage.pack.blob.tier, size: liveBytes(usage) }));
  }

  /** Moves the packs' live chunks and deletes the packs. Gives false if the disk filled up first. */
  async #compact(packs: readonly PackUsage[], needs: Needs, inventory: Inventory): Promise<boolean> {
    const { repository, options, result } = this;
    const move = async (): Promise<{ moved: PackUsage[]; waiting: Waiting[] }> => {
      using compaction = new Compaction(this.context, repository, inventory, options);
      await compaction.prepare(packs, needs);
      startPhase(this.context, "Compacting");
      return { moved: await compaction.run(), waiting: compaction.waiting };
    };
    const isSmallestStep = this.#room === 0 && packs.length === 1;
    const writtenBefore = inventory.written.size;
    const done = await unlessFull(isSmallestStep ? withRoom(repository, move, liveBytes(packs[0])) : move());
    for (const { blob } of inventory.written.values().drop(writtenBefore)) result.written.push(blob);
    if (!done) {
      this.#room = isSmallestStep ? -1 : 0;
      return false;
    }
    await this.#delete(done.moved, needs, inventory);
    for (const { pack } of done.moved) await options.retrieval.done(pack);
    result.waiting = result.waiting.concat(done.waiting);
    return true;
  }

  /** Starts with the pack that needs the least room. Each later step also uses what the earlier ones freed. */
  async #compactInSteps(packs: readonly PackUsage[], needs: Needs, inventory: Inventory): Promise<boolean> {
    const left = packs.toSorted((a, b) => liveBytes(a) - liveBytes(b));
    while (left.length > 0 && this.#room >= 0) {
      let bytes = 0;
      const tooMany = left.findIndex((usage, at) => (bytes += liveBytes(usage)) > this.#room && at > 0);
      const step = left.splice(0, tooMany < 0 ? left.length : tooMany);
      if (!await this.#compact(step, needs, inventory)) return false;
      this.#room = Math.max(this.#room, totalSize(step.map(({ pack }) => pack.blob)));
    }
    this.result.waiting = this.result.waiting.concat(left.map((usage) => waitingFor("no-room", usage)));
    return true;
  }

  async #delete(victims: readonly PackUsage[], needs: Needs, inventory: Inventory): Promise<void> {
    if (victims.length === 0) return;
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
        result.deleted.push(usage.pack.blob);
        if (!usage.isEmpty) result.compacted++;
      } else if (index.packs.has(usage.pack.name)) {
        result.waiting.push(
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
