// One seeded schedule: machines that archive, forget, prune, restore and mend at once, on one store.
// In some, an accident has taken one small blob. In the others, nothing may ever look lost.
import assert from "node:assert/strict";
import { join } from "node:path";
import { FirnError } from "../../../src/base/errors.ts";
import { DAY } from "../../../src/base/time.ts";
import { INLINE_WORKERS } from "../../../src/base/workers.ts";
import { foreignId } from "../../../src/format/ids.ts";
import type { Snapshot } from "../../../src/format/snapshot.ts";
import { copySnapshots } from "../../../src/maintain/copy/copy.ts";
import { forgetSnapshots } from "../../../src/maintain/forget/forget.ts";
import { prunePacks } from "../../../src/maintain/prune/prune.ts";
import { Purge } from "../../../src/maintain/purge/purge.ts";
import { replaceSnapshot } from "../../../src/repository/replace_snapshot.ts";
import { putBackSnapshots } from "../../../src/maintain/repair/mend_blobs.ts";
import type { Repository } from "../../../src/repository/repository.ts";
import { listSnapshots } from "../../../src/repository/snapshots.ts";
import { completeSpares } from "../../../src/repository/spares.ts";
import { Retrieval } from "../../../src/retrieval/retrieval.ts";
import { quietContext, restore } from "../../support/memory_box.ts";
import { MemoryStore } from "../../support/memory_store.ts";
import { Determinism, Dice } from "./determinism.ts";
import { History } from "./history.ts";
import { blindAfter, RacyStore, ScheduledStore } from "./scheduled_store.ts";
import { type Actor, Scheduler } from "./scheduler.ts";
import { archiveSource, describeFolder, PURGED, type Stage } from "./stage.ts";

type Job = "archive" | "forget" | "prune" | "restore" | "mend" | "purge" | "tag" | "copy";

/** How a run may end because of what others did. */
const GIVING_WAY: Record<Job, string[]> = {
  archive: ["commit-failed"],
  forget: ["no-snapshot"],
  prune: ["announcement-unreadable", "prune-cancelled"],
  restore: [],
  mend: [],
  purge: ["announcement-unreadable", "prune-cancelled"],
  tag: ["commit-failed"],
  copy: ["commit-failed"],
};
const LINES: Job[][] = [["archive"], ["archive", "archive"], ["forget", "prune"], ["prune"], ["restore"], [
  "archive",
  "prune",
]];
const SPARED = /^(backup\/)?(snapshots|meta|forgotten)\//;
const ANNOUNCEMENTS = { archive: "pending/", prune: "notices/", copy: "pending/" };

export type Tally = Record<string, number>;

interface ScheduleOptions {
  /** The side whose second look is taken away. */
  blind?: keyof typeof ANNOUNCEMENTS;
  /** The store has no create-only writes, and has told firn so or not. */
  racy?: "known" | "hidden";
  /** Purges and tags join the other jobs. */
  purges?: boolean;
  /** Copies come in from a second store, which has archives, forgets and prunes of its own. */
  copies?: boolean;
  /** Counts of what happened are added to it. */
  tally?: Tally;
}

class Schedule {
  readonly scheduler: Scheduler;
  readonly #dice: Dice;
  readonly #blobs = new History();
  /** The jobs on the store that copies come from. */
  #source?: Schedule;
  #targets = 0;
  #isQuiet = false;

  constructor(
    private readonly stage: Stage,
    seed: number,
    private readonly determinism: Determinism,
    private readonly folder: string,
    private readonly options: ScheduleOptions,
    beside?: Schedule,
  ) {
    this.#dice = beside ? beside.#dice : new Dice(seed);
    this.scheduler = beside?.scheduler ?? new Scheduler(this.#dice, determinism);
  }

  async play() {
    const dice = this.#dice;
    this.#start("A", dice.pick<Job[]>([["archive"], ["archive", "archive"], ["archive", "forget"]]));
    if (this.options.copies) {
      const { stage, determinism, folder, options: { tally } } = this;
      this.#source = new Schedule(stage, 0, determinism, join(folder, "source"), { tally }, this);
      this.#source.#start("S", ["archive", "archive"]);
    }
    await this.scheduler.run(false);
    if (!this.options.blind && dice.oneIn(4)) {
      this.#blobs.lose(dice.pick([...this.#blobs.keys()].filter((name) => SPARED.test(name))));
      this.scheduler.trace.push(`${this.#blobs.lost} is lost`);
      this.#count("blobs lost");
      if (dice.oneIn(2)) this.#start("M", ["mend"]);
    }
    this.#start("A", this.#source ? ["copy", "forget", "copy"] : dice.pick(LINES.slice(0, 2)));
    if (this.#source) {
      this.#source.#start("S", dice.pick<Job[]>([["forget", "prune"], ["archive", "forget", "prune"]]));
    }
    this.#start("B", ["forget", "prune"]);
    if (this.options.purges) {
      this.#start(dice.pick(["A", "P"]), dice.pick<Job[]>([["purge"], ["purge", "purge"], ["tag", "purge"]]));
      if (dice.oneIn(3)) this.#start("Q", [dice.pick<Job>(["purge", "tag"])]);
    }
    // Some share a cache, as two processes on one machine do.
    for (let more = 1 + dice.below(2); more > 0; more--) {
      this.#start(dice.pick(["A", "B", "C"]) + more, dice.pick(LINES));
    }
    await this.scheduler.run(true);
    for (const [mishap, count] of Object.entries(this.scheduler.tally)) this.#count(mishap, count);
    if (this.#source) await this.determinism.drive(this.#source.#judge());
    await this.determinism.drive(this.#judge());
  }

  #start(machine: string, jobs: Job[]) {
    this.scheduler.start(machine, async (actor) => {
      for (const job of jobs) await this.#run(actor, job);
    });
  }

  async #run(actor: Actor, job: Job) {
    const { scheduler, options: { blind, racy } } = this;
    const store = new (racy ? RacyStore : ScheduledStore)(scheduler, actor, {
      blobs: this.#blobs,
      pageSize: this.#dice.pick([1, 2, 3, 5000]),
    });
    if (racy === "known") Object.assign(store, { hasCreateOnly: () => Promise.resolve(false) });
    if (job === blind) blindAfter(ANNOUNCEMENTS[blind], store);
    scheduler.trace.push(`${actor.name} starts to ${job}`);
    using repository = this.stage.open(store, join(this.folder, actor.name[0]));
    try {
      await this[job](repository, actor);
      this.#count(`${job} finished`);
    } catch (error) {
      const reasons = (job === "prune" || job === "purge") && this.#blobs.lost
        ? ["damaged", ...GIVING_WAY[job]]
        : GIVING_WAY[job];
      const gaveWay = error instanceof FirnError && reasons.includes(error.code);
      if (!store.crashed && !store.timedOut && !gaveWay) throw error;
      if (gaveWay) this.#count(`${job} gave way: ${error.code}`);
    } finally {
      scheduler.runsEnded++;
    }
  }

  /** No other run, whatever moment it has reached, may make a snapshot look lost. */
  async #list(repository: Repository) {
    const list = await listSnapshots(repository);
    assert.deepEqual(list.unreadable, []);
    assert.deepEqual(list.fromSpare.filter(({ id }) => `snapshots/${id}` !== this.#blobs.lost), []);
    return list;
  }

  async mend(repository: Repository) {
    const list = await this.#list(repository);
    await repository.index.refresh();
    this.#count(
      "snapshots put back",
      (await putBackSnapshots(repository, list, () => true)).length,
    );
    await completeSpares(repository, list);
  }

  async archive(repository: Repository) {
    const dice = this.#dice;
    await archiveSource(
      repository,
      dice.pick(["x", "y"]),
      dice.pick([...this.stage.sources.keys()]),
      dice.pick([1024, 16_384]),
    );
  }

  async forget(repository: Repository) {
    const { snapshots } = await this.#list(repository);
    const named = snapshots.filter(() => !this.#dice.oneIn(3)).map(({ id }) => id);
    await forgetSnapshots(repository, {
      filter: {},
      ...this.#dice.oneIn(4) ? { policy: { keepLast: 1 } } : { snapshots: named },
    });
  }

  async prune(repository: Repository) {
    const retrieval = await Retrieval.open(repository);
    const result = await prunePacks(quietContext(), repository, {
      retrieval,
      grace: 0,
      maxDead: this.#dice.pick([0, 30, 100]),
    });
    this.#count("packs deleted", result.deleted.length);
    this.#count("packs compacted", result.compacted);
    this.#count("packs spared", [...result.waiting].filter(({ reason }) => reason === "in-use").length);
    this.#count("pending blobs cleared", result.cleared.pending);
    this.#count("notices cleared", result.cleared.notices);
  }

  async purge(repository: Repository) {
    using scratch = repository.local.newScratch();
    const view = await repository.view();
    const purge = await Purge.find(quietContext(), view, scratch, {
      testFor: () => (path) => PURGED.test(path),
      onlyMatches: this.#dice.oneIn(2) && !this.#isQuiet,
      onSharing: ({ path }) => assert.fail(path),
    });
    const retrieval = await Retrieval.open(view);
    await purge.foresee({ retrieval });
    const result = await purge.run({ retrieval });
    this.#count("snapshots purged", result.snapshots.length);
    return result;
  }

  /** No snapshot may fail, and none may come that had been forgotten here when the copy began. */
  async copy(destination: Repository, actor?: Actor) {
    const { scheduler, stage } = this;
    const options = { blobs: this.#source!.#blobs, pageSize: this.#dice.pick([1, 3, 5000]) };
    const scheduled = actor && new ScheduledStore(scheduler, actor, options);
    using source = stage.open(scheduled ?? new MemoryStore(options), join(this.#source!.folder, "copier"));
    const receipts = new Set(this.#blobs.keys());
    try {
      const list = await this.#source!.#list(source);
      const view = await source.view();
      const copying = { list, retrieval: await Retrieval.open(view), tier: "hot" as const };
      const { snapshots } = await copySnapshots(quietContext(), view, destination, list.snapshots, copying);
      for (const [{ id }, { state }] of snapshots) {
        const wasForgotten = receipts.has(`forgotten/${foreignId("original", id)}`);
        assert.ok(
          ["present", "forgotten", ...wasForgotten ? [] : ["copied"]].includes(state),
          `${id}: ${state}`,
        );
        this.#count(`copies ${state}`);
      }
    } catch (error) {
      if (!scheduled?.crashed && !scheduled?.timedOut) throw error;
    }
  }

  async tag(repository: Repository) {
    const list = await this.#list(repository);
    if (list.snapshots.length === 0) return;
    await replaceSnapshot(await repository.view(), list, this.#dice.pick(list.snapshots), { tags: ["kept"] });
  }

  /** Once all is quiet, one more purge must leave none of the content, whatever the others have left. */
  async #assertPurges(repository: Repository) {
    this.#isQuiet = true;
    this.determinism.now += 2 * DAY;
    const { left, isOverrun } = await this.purge(repository);
    assert.deepEqual([left.length, isOverrun], [0, false]);
    const sources = [...this.stage.sources.values()];
    const staying = new Set(sources.flatMap(([, purged]) => purged.chunks));
    const going = sources.flatMap(([whole]) => whole.chunks).filter((id) => !staying.has(id));
    const { index } = await repository.view();
    assert.deepEqual(going.filter((id) => index.copies(id).length > 0), []);
    await this.#blobs.assertNothingWasEverLost(this.stage);
  }

  /** It may fail only if its snapshot is forgotten meanwhile. */
  async restore(repository: Repository) {
    const { snapshots } = await this.#list(repository);
    if (snapshots.length === 0) return;
    const snapshot = this.#dice.pick(snapshots);
    const listed = this.#blobs.get(`snapshots/${snapshot.id}`);
    await repository.index.refresh();
    await this.#assertRestores(repository, snapshot).catch((error) => {
      if (listed && listed === this.#blobs.get(`snapshots/${snapshot.id}`)) throw error;
    });
  }

  async #assertRestores(repository: Repository, snapshot: Snapshot) {
    const target = join(this.folder, `target-${++this.#targets}`);
    const { counts } = await restore(repository, { snapshot, target, workers: INLINE_WORKERS });
    assert.equal(counts.failed, 0, `Snapshot ${snapshot.id} did not restore.`);
    assert.deepEqual(describeFolder(target), this.stage.expected(snapshot).tree);
  }

  async #judge() {
    await this.#blobs.assertNothingWasEverLost(this.stage);
    using repository = this.stage.open(new MemoryStore({ blobs: this.#blobs }), join(this.folder, "cold"));
    if (this.#source) await this.copy(repository);
    const { snapshots, replaced, sound } = await this.#list(repository);
    const isThere = (id: string) => sound.has(id) || [...snapshots, ...replaced].some((one) => one.id === id);
    assert.deepEqual(this.#blobs.unforgotten().filter((id) => !isThere(id)), []);
    await repository.index.refresh();
    for (const snapshot of snapshots) await this.#assertRestores(repository, snapshot);
    this.#count("snapshots restored", snapshots.length);
    if (this.options.purges && !this.#blobs.lost) await this.#assertPurges(repository);
    const leftovers = () => [...this.#blobs.keys()].filter((name) => /^(pending|notices)/.test(name));
    if (leftovers().length === 0 || this.#blobs.lost) return;
    this.determinism.now += 2 * DAY;
    await this.prune(repository);
    assert.deepEqual(leftovers(), []);
    await this.#blobs.assertNothingWasEverLost(this.stage);
  }

  #count(what: string, count = 1) {
    const { tally } = this.options;
    if (tally) tally[what] = (tally[what] ?? 0) + count;
  }
}

/** Gives the requests that were made, and the failure if there was one. */
export async function playSchedule(stage: Stage, seed: number, options: ScheduleOptions = {}) {
  using determinism = new Determinism(seed);
  const folder = join(stage.root, "schedule");
  const schedule = new Schedule(stage, seed, determinism, folder, options);
  const failure = await schedule.play().catch((error: Error) => error);
  Deno.removeSync(folder, { recursive: true });
  return { trace: schedule.scheduler.trace, failure };
}
