// The loop that gets packs out of a store with tiers: agree, request a wave, read what is online, look again.
import type { Bytes } from "../base/buffers.ts";
import { TaskGroup } from "../base/concurrency.ts";
import type { DiskList, Scratch } from "../base/scratch.ts";
import { SortedList } from "../base/sorting.ts";
import { DAY } from "../base/time.ts";
import type { PackName } from "../format/ids.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { PackNeed, PackNeeds } from "../repository/read/frame_runs.ts";
import type { View } from "../repository/repository.ts";
import { type ByteRange, isStoreError, type Tiers } from "../store/store.ts";
import type { Tariff } from "../store/tariff.ts";
import { Budget, type PlannedPack } from "./budget.ts";
import { CopyKeeper } from "./claims.ts";
import { type Quote, sumAlike, waitFor } from "./estimate.ts";
import {
  type Delivery,
  type Pending,
  PendingError,
  reportRetrieval,
  type RetrievalOptions,
} from "./options.ts";
import { isReadable, type PackStates } from "./pack_states.ts";
import { LONGEST_PAUSE, MOST_TRIES, PackRequests, Poller } from "./requests.ts";

/** How long a job that needs all its packs at once is given to read them, once the last has arrived. */
const TIME_TO_READ = DAY;

function isEmpty(items: IteratorObject<unknown>): boolean {
  return !items.some(() => true);
}

/** The part of `Retrieval` that only a store with tiers needs. Its methods are described there. */
export class Rehydration {
  readonly keeper: CopyKeeper;
  /** Whether this run has gone beyond asking for the price. */
  attempted = false;
  readonly #budget: Budget;
  readonly #requests: PackRequests;
  readonly #failedReads = new Map<PackName, number>();

  constructor(
    private readonly repository: View,
    private readonly states: PackStates,
    private readonly options: RetrievalOptions,
    { tiers, prices, job, scratch }: { tiers: Tiers; prices: Tariff; job: string; scratch: Scratch },
  ) {
    this.#budget = new Budget(prices, states, options, scratch);
    this.#requests = new PackRequests(repository, tiers, states, this.#budget, options, scratch);
    this.keeper = new CopyKeeper(repository, states, job, options, scratch);
  }

  async plan(needs: PackNeeds): Promise<Quote> {
    if (needs.values().some(({ pack }) => this.states.of(pack) !== "online")) await this.states.refresh();
    return this.#budget.add(needs);
  }

  estimate(needs: Iterable<PackNeed>): Quote {
    return this.#budget.estimate(needs);
  }

  isPlanned(needs: PackNeeds): boolean {
    return needs.values().every((need) => this.#budget.has(need));
  }

  async agree(): Promise<boolean> {
    this.attempted = true;
    using scratch = this.repository.local.newScratch();
    // A yes covers the packs as they stood when the question was asked.
    const items = scratch.list<PlannedPack>().addAll(this.#budget.left());
    const archived = (): IteratorObject<PlannedPack> =>
      items.values().filter(({ state }) => state !== "online");
    this.keeper.want(archived().map(({ pack }) => pack.name));
    if (!isEmpty(archived())) {
      const { awaited } = await this.keeper.earlier();
      for (const { pack, name } of archived()) {
        if (awaited.has(pack.name)) this.#budget.consent.agreedEarlier(name);
      }
    }
    if (!await this.#budget.agreeTo(items)) return false;
    await this.keeper.announce();
    return true;
  }

  async readEach(
    needs: PackNeeds,
    read: (delivery: Delivery) => Promise<void>,
    atOnce: number,
  ): Promise<Iterable<Pack>> {
    const unread = (): IteratorObject<PlannedPack> => this.#budget.left(needs);
    await this.#advance(unread, this.#budget.waveBytes, async (ready) => {
      if (!await this.#handOver(ready, read, atOnce)) await this.#look(true);
    });
    return unread().map(({ pack }) => pack);
  }

  async bringOnline(needs: PackNeeds): Promise<(pack: Pack, range: ByteRange) => Promise<Bytes>> {
    await this.#gather(needs);
    let gathering: Promise<void> | undefined;
    return async (pack, range) => {
      for (let tries = 1;; tries++) {
        try {
          return await this.states.read(pack, this.states.locate(pack).source.name, range);
        } catch (error) {
          if (!isStoreError(error, "offline") || tries === MOST_TRIES) throw error;
          if (!gathering) reportRetrieval(this.options, { kind: "went-offline", blob: pack.blob.name });
          gathering ??= this.#look(true).then(() => this.#gather(needs)).finally(() => gathering = undefined);
          await gathering;
        }
      }
    };
  }

  async done(pack: Pack): Promise<void> {
    this.#budget.settle(pack);
    await this.keeper.release(pack.name);
  }

  get pending(): Pending | undefined {
    if (!this.attempted) return undefined;
    const pending = this.#budget.pending();
    const { offline, rehydrating } = pending.quote.states;
    return pending.refusal || offline.count + rehydrating.count > 0 ? pending : undefined;
  }

  get packsOffline(): number {
    return this.#budget.left().reduce((count, { state }) => count + Number(!isReadable(state)), 0);
  }

  /** Has all the packs online at one time, or throws a `PendingError`. */
  async #gather(needs: PackNeeds): Promise<void> {
    const budget = this.#budget;
    const wait = waitFor(budget.prices, sumAlike(budget.left(needs)), budget.consent.priority);
    // More days for a pack that is online cost less than its second rehydration.
    if (wait > 0) this.states.neededUntil = Date.now() + wait + TIME_TO_READ;
    const awaited = (): IteratorObject<PlannedPack> =>
      budget.left(needs).filter(({ state, expiresTooSoon }) => !isReadable(state) || expiresTooSoon);
    await this.agree();
    await this.#advance(awaited, Infinity);
    const pending = budget.pending(needs);
    if (pending.refusal || !isEmpty(awaited())) throw new PendingError(pending);
    this.states.neededUntil = 0;
  }

  /** Requests, consumes and looks again, until nothing is wanted or nothing more can happen in this run. */
  async #advance(
    wanted: () => IteratorObject<PlannedPack>,
    waveBytes: number,
    consume?: (ready: DiskList<PlannedPack>) => Promise<void>,
  ): Promise<void> {
    this.attempted = true;
    const poller = new Poller(this.options);
    while (true) {
      using scratch = this.repository.local.newScratch();
      const items = scratch.list<PlannedPack>().addAll(wanted());
      if (items.isEmpty) return;
      const agreed = await this.agree();
      const requested = agreed && await this.#requests.send(items, waveBytes);
      const readable = scratch.list<PlannedPack>();
      if (consume) readable.addAll(items.values().filter(({ state }) => isReadable(state)));
      const ready = agreed ? readable : this.#budget.freeOf(readable, scratch);
      await consume?.(ready);
      if (isEmpty(wanted())) return;
      const underWay = (): IteratorObject<PlannedPack> =>
        items.values().filter(({ state }) => state === "rehydrating");
      if (!requested && ready.isEmpty) {
        if (isEmpty(underWay())) return this.#requests.failIfHopeless(items);
        if (!this.options.wait || !this.#budget.consent.given) return;
        await poller.pause(this.#budget.pendingOf(items));
      }
      await this.#look(
        !this.states.makesCopies || underWay().some(({ name, source }) => source.name === name),
      );
    }
  }

  /**
   * Gives readable packs to `read`, a few at a time. Rehydrated ones go first, as they cost by the day and may
   * expire. Returns false, and starts no more, once a pack has gone offline.
   */
  async #handOver(
    ready: DiskList<PlannedPack>,
    read: (delivery: Delivery) => Promise<void>,
    atOnce: number,
  ): Promise<boolean> {
    const signal = this.options.context?.signal;
    const readers = new TaskGroup(atOnce);
    const areAllOnline = this.#budget.left().every(({ state }) => isReadable(state));
    using scratch = this.repository.local.newScratch();
    const expiry = ({ source }: PlannedPack): number => source.onlineUntil ?? 0;
    const inOrder = new SortedList<PlannedPack>(
      scratch,
      (a, b) => Number(a.state === "online") - Number(b.state === "online") || expiry(a) - expiry(b),
    ).addAll(ready);
    // Reading pauses now and then for a look, so that new copies do not sit and the next wave is not late.
    const until = performance.now() + (areAllOnline ? Infinity : LONGEST_PAUSE);
    let stayedOnline = true;
    for (const item of inOrder) {
      if (!stayedOnline || performance.now() > until || signal?.aborted) break;
      const started = readers.start(async () => {
        if (!await this.#deliver(item, read)) stayedOnline = false;
      });
      // `finish` throws the failure, once the other readers have settled.
      if (!await started.then(() => true, () => false)) break;
    }
    await readers.finish();
    signal?.throwIfAborted();
    return stayedOnline;
  }

  async #deliver(
    { pack, source }: PlannedPack,
    read: (delivery: Delivery) => Promise<void>,
  ): Promise<boolean> {
    try {
      await read({ pack, blob: source.name, read: (range) => this.states.read(pack, source.name, range) });
    } catch (error) {
      const failures = (this.#failedReads.get(pack.name) ?? 0) + 1;
      if (!isStoreError(error, "offline") || failures === MOST_TRIES) throw error;
      this.#failedReads.set(pack.name, failures);
      reportRetrieval(this.options, { kind: "went-offline", blob: pack.blob.name });
      return false;
    }
    this.#budget.settle(pack);
    this.keeper.delivered(pack.name);
    return true;
  }

  async #look(atPacksToo: boolean): Promise<void> {
    if (atPacksToo) await this.repository.index.refresh();
    await this.states.refresh();
  }
}
