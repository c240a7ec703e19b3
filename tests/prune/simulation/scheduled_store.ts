import type { BlobInfo } from "../../../src/store/store.ts";
import type { Tier } from "../../../src/store/tariff.ts";
import { MemoryStore, type MemoryStoreOptions } from "../../support/memory_store.ts";
import { type Actor, Crash, type Outcome, type Scheduler, Timeout } from "./scheduler.ts";

/** The store as one run sees it. After a crash no request gets through, as if the process had been killed. */
export class ScheduledStore extends MemoryStore {
  crashed = false;
  timedOut = false;
  #crashesAfter = false;

  constructor(
    private readonly scheduler: Scheduler,
    private readonly actor: Actor,
    private readonly options: MemoryStoreOptions,
  ) {
    super(options);
    this.hook = async ({ phase, ...request }) => {
      if (phase === "after") this.crashed ||= this.#crashesAfter;
      else if (!this.crashed) {
        const outcome = await new Promise<Outcome>((decide) => actor.waiting.push({ request, decide }));
        this.crashed ||= outcome === "crash-before";
        this.#crashesAfter = outcome === "crash-after";
        this.timedOut ||= outcome === "timeout";
        if (outcome === "timeout") throw new Timeout();
      }
      if (this.crashed) throw new Crash();
    };
  }

  override create(name: string, bytes: Uint8Array, tier?: Tier) {
    const copy = bytes.slice();
    return this.#mayLandLate(super.create(name, bytes, tier), (store) => store.create(name, copy, tier));
  }

  override delete(name: string) {
    return this.#mayLandLate(super.delete(name), (store) => store.delete(name));
  }

  async #mayLandLate<Result>(request: Promise<Result>, again: (store: MemoryStore) => Promise<unknown>) {
    try {
      return await request;
    } catch (error) {
      if (error instanceof Timeout) {
        this.scheduler.start(`${this.actor.name} (late)`, (late) => {
          const hook: MemoryStoreOptions["hook"] = async ({ phase, ...request }) => {
            if (phase === "before") await new Promise((decide) => late.waiting.push({ request, decide }));
          };
          return again(new MemoryStore({ ...this.options, hook }));
        }).wakesAt = this.scheduler.runsEnded + 3;
      }
      throw error;
    }
  }
}

/** A server without create-only writes. A write looks first, and then replaces whatever is there by then. */
export class RacyStore extends ScheduledStore {
  constructor(scheduler: Scheduler, actor: Actor, options: MemoryStoreOptions) {
    super(scheduler, actor, { ...options, overwrites: true });
  }

  override async create(name: string, bytes: Uint8Array, tier?: Tier) {
    const isTaken = await this.readRange(name, { offset: 0, length: 0 }).then(() => true, (error) => {
      if (error.code !== "not-found") throw error;
    });
    return isTaken ? "exists" : await super.create(name, bytes, tier);
  }
}

/**
 * Takes a run's second look away: once it has written to `announcement`, its listings show no new snapshot,
 * pending blob or notice, and no pack as gone.
 */
export function blindAfter(announcement: string, store: MemoryStore) {
  const [list, create] = [store.list.bind(store), store.create.bind(store)];
  const earlier = new Map<string, BlobInfo[]>();
  let announced = false;
  store.create = (name, ...rest) => {
    announced ||= name.startsWith(announcement);
    return create(name, ...rest);
  };
  store.list = async function* (folder) {
    const now = (await Array.fromAsync(list(folder))).flat();
    const before = announced && earlier.get(folder);
    if (!before) earlier.set(folder, now);
    if (before && /^(data|meta)/.test(folder)) yield [...before, ...now];
    else if (before && /^(pending|(backup\/)?snapshots|notices)/.test(folder)) {
      yield now.filter(({ name }) => before.some((blob) => blob.name === name));
    } else yield now;
  };
}
