import type { Bytes } from "../base/buffers.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { PackRead } from "../repository/read/fetch_plan.ts";
import type { Repository } from "../repository/repository.ts";
import { type ByteRange, isStoreError } from "../store/store.ts";
import type { Need, PlannedPack } from "./backlog.ts";
import { Bill, type RetrievalPlan } from "./bill.ts";
import type { Progress } from "./claims.ts";
import { CopyKeeper } from "./copy_keeper.ts";
import { CopyRequests, MOST_TRIES } from "./copy_requests.ts";
import { type Delivery, HandOver, readPack } from "./hand_over.ts";
import { isReadable, PackStates } from "./pack_states.ts";
import { LONGEST_PAUSE, Poller } from "./poller.ts";
import { type Prices, pricesFor } from "./prices.ts";
import { type Pending, PendingError, type Quote, type Terms } from "./terms.ts";

export type { Delivery, Need, RetrievalPlan };

export type PackReader = (pack: Pack, range: ByteRange) => Promise<Bytes>;

/**
 * The way to a job's packs, in whatever tier: `plan`, then `deliver` or `bringOnline`, and `done` for each.
 * A job may plan again, as for other copies of damaged chunks; the cap holds for all of it together.
 * For a directory and for Hot packs it makes no request of its own and sends no event.
 */
export class Retrieval {
  readonly prices: Prices;
  readonly #bill: Bill;
  readonly #requests: CopyRequests;
  readonly #keeper: CopyKeeper;
  readonly #receipts = new Map<Delivery, PromiseWithResolvers<void>>();
  #attempted = false;
  #sparesEarlier = false;

  private constructor(
    private readonly repository: Repository,
    /** Choose among a chunk's copies with `states.copiesOf(id)`, not with `index.copies(id)`. */
    readonly states: PackStates,
    job: string,
    private readonly terms: Terms,
  ) {
    this.prices = pricesFor(terms.region ?? repository.config.region);
    this.#bill = new Bill(this.prices, states, terms);
    this.#requests = new CopyRequests(repository, states, this.#bill.consent, this.prices, terms);
    this.#keeper = new CopyKeeper(repository, states, job, terms);
  }

  /**
   * Call it after `index.refresh()`, and `close` it. `job` is the same for each run of one command, on any
   * machine, and tells its copies from those that other jobs wait for.
   */
  static async open(repository: Repository, terms: Terms = {}, job = ""): Promise<Retrieval> {
    return new Retrieval(repository, await PackStates.list(repository), job, terms);
  }

  /**
   * The archived packs that this job's earlier runs are waiting for, and those that they were done with. For
   * a job that leaves no other trace of its progress, so that it does not pay twice. Empty once it finishes.
   */
  earlier(): Promise<Progress> {
    return this.#keeper.earlier();
  }

  /** For a run that does not take up where the job's earlier ones stopped: they may need copies that it does not. */
  spareEarlier(): void {
    this.#sparesEarlier = true;
  }

  /** States and prices from listings alone. It spends nothing, so a dry run stops here. */
  async plan(needs: Iterable<Need>): Promise<RetrievalPlan> {
    const wanted = [...needs];
    if (wanted.some(({ pack }) => this.states.of(pack) !== "online")) await this.states.refresh();
    return this.#bill.add(wanted);
  }

  /** Tells the price of `needs`, and returns whether there is consent for all that is left, asking if need be. */
  async agree(needs?: readonly Need[]): Promise<boolean> {
    if (needs) await this.#planOnce(needs);
    this.#attempted = true;
    const items = this.#bill.left.all();
    const archived = items.filter(({ state }) => state !== "online");
    this.#keeper.want(archived.map(({ pack }) => pack.name));
    if (archived.length > 0) {
      const { awaited } = await this.earlier();
      for (const { pack, name } of archived) {
        if (awaited.has(pack.name)) this.#bill.consent.agreedEarlier(name);
      }
    }
    if (!await this.#bill.agreeTo(items)) return false;
    await this.#keeper.announce();
    return true;
  }

  /**
   * Streams the packs as they are or come online. Pipe it through `readRuns` and into `receipts`: a pack that
   * went offline while it was read comes again. Without consent, only what needs none comes. `pending` then
   * says why.
   */
  deliver(needs: readonly Need[]): ReadableStream<Delivery>;
  deliver(plan: RetrievalPlan, read: (delivery: Delivery) => Promise<void>, atOnce?: number): Promise<Pack[]>;
  deliver(
    needs: readonly Need[] | RetrievalPlan,
    read?: (delivery: Delivery) => Promise<void>,
    atOnce = 1,
  ): ReadableStream<Delivery> | Promise<Pack[]> {
    if ("packs" in needs) return this.readEach(needs.packs, read!, atOnce);
    const cancelled = new AbortController();
    return new ReadableStream({
      start: (controller) => {
        const send = (delivery: Delivery): Promise<void> => {
          cancelled.signal.throwIfAborted();
          const receipt = Promise.withResolvers<void>();
          this.#receipts.set(delivery, receipt);
          controller.enqueue(delivery);
          return receipt.promise;
        };
        this.readEach(needs, send, this.repository.store.connections * 2)
          .then(() => controller.close()).catch((error) => controller.error(error));
      },
      cancel: (reason) => {
        cancelled.abort(reason);
        for (const { reject } of this.#receipts.values()) reject(reason);
        this.#receipts.clear();
      },
    });
  }

  /** The end of a chain that `deliver` starts. `onRead` hears of each pack that was read, and may call `done`. */
  receipts(onRead?: (pack: Pack) => void | Promise<void>): WritableStream<PackRead<Delivery>> {
    return new WritableStream({
      write: async ({ source, offline }) => {
        if (!offline) await onRead?.(source.pack);
        const receipt = this.#receipts.get(source);
        this.#receipts.delete(source);
        if (offline) receipt?.reject(offline);
        else receipt?.resolve();
      },
    });
  }

  async #planOnce(needs: readonly Need[]): Promise<RetrievalPlan["packs"]> {
    return needs.every((need) => this.#bill.left.has(need))
      ? this.#bill.left.among(needs)
      : (await this.plan(needs)).packs;
  }

  /**
   * As `deliver`, for a job that reads whole packs by itself.
   * Seeks consent, rehydrates in waves, and calls `read` for each pack that is or comes online, up to `atOnce`
   * at a time. Without consent it delivers only what needs none. Gives the packs that it did not deliver;
   * `pending` then says why.
   */
  async readEach(
    needs: readonly Need[],
    read: (delivery: Delivery) => Promise<void>,
    atOnce = 1,
  ): Promise<Pack[]> {
    await this.#planOnce(needs);
    const unread = (): PlannedPack[] => this.#bill.left.among(needs);
    const handOver = new HandOver(this.repository.store, this.terms, async (delivery) => {
      await read(delivery);
      this.#bill.settle(delivery.pack);
      this.#keeper.delivered(delivery.pack.name);
    }, atOnce);
    await this.#advance(unread, this.#bill.waveBytes, async (ready) => {
      // Reading pauses now and then for a look, so that new copies do not sit and the next wave is not late.
      const timeLimit = this.packsOffline > 0 ? LONGEST_PAUSE : Infinity;
      if (!await handOver.run(ready, timeLimit)) await this.#look(true);
    });
    return unread().map(({ pack }) => pack);
  }

  /**
   * For a job that reads in an order of its own: has all the packs online at once, or throws a `PendingError`.
   * The reader that it gives does the same if a pack goes offline later.
   */
  async bringOnline(plan: RetrievalPlan): Promise<PackReader> {
    const undone = (): PlannedPack[] => this.#bill.left.among(plan.packs);
    const awaited = (): PlannedPack[] => undone().filter(({ state }) => !isReadable(state));
    const gather = async (): Promise<void> => {
      await this.agree();
      await this.#advance(awaited, Infinity, () => Promise.resolve());
      const pending = this.#bill.pendingOf(undone());
      if (pending.refusal || awaited().length > 0) throw new PendingError(pending);
    };
    await gather();
    let gathering: Promise<void> | undefined;
    return async (pack, range) => {
      for (let tries = 1;; tries++) {
        try {
          return await readPack(this.repository.store, pack, this.states.locate(pack).source.name, range);
        } catch (error) {
          if (!isStoreError(error, "offline") || tries === MOST_TRIES) throw error;
          if (!gathering) this.terms.onEvent?.({ kind: "went-offline", blob: pack.blob.name });
          await (gathering ??= this.#look(true).then(gather).finally(() => gathering = undefined));
        }
      }
    };
  }

  /** Says that no rerun would need this pack again, so that its copy can go. A copy stays until then. */
  async done(pack: Pack): Promise<void> {
    this.#bill.settle(pack);
    await this.#keeper.release(pack.name);
  }

  /** That of the first plan that had any packs. */
  get quote(): Quote {
    return this.#bill.firstQuote;
  }

  /** Set if packs that were to be delivered still await consent or rehydration. */
  get pending(): Pending | undefined {
    if (!this.#attempted) return undefined;
    const pending = this.#bill.pendingOf(this.#bill.left.all());
    return pending.refusal || this.packsOffline > 0 ? pending : undefined;
  }

  /** How many of the planned packs cannot be read yet. */
  get packsOffline(): number {
    return this.#bill.left.all().filter(({ state }) => !isReadable(state)).length;
  }

  /**
   * Records which copies this job still needs, and deletes those that no job does. Those that only its earlier
   * runs needed go if this one `ranToEnd`.
   */
  close(ranToEnd = false): Promise<void> {
    return this.#keeper.close(ranToEnd && this.#attempted && !this.#sparesEarlier);
  }

  /** Requests, consumes and looks again, until nothing is wanted or nothing more can happen in this run. */
  async #advance(
    wanted: () => PlannedPack[],
    waveBytes: number,
    consume: (ready: PlannedPack[]) => Promise<void>,
  ): Promise<void> {
    this.#attempted = true;
    const poller = new Poller(this.terms);
    for (let items = wanted(); items.length > 0; items = wanted()) {
      const agreed = await this.agree();
      const requested = agreed && await this.#requests.send(items, waveBytes);
      const readable = items.filter(({ state }) => isReadable(state));
      const ready = agreed ? readable : this.#bill.freeOf(readable);
      await consume(ready);
      if (wanted().length === 0) return;
      const underWay = items.filter(({ state }) => state === "rehydrating");
      if (!requested && ready.length === 0) {
        if (underWay.length === 0) return this.#requests.failIfHopeless(items);
        if (!this.terms.wait || !this.#bill.consent.given) return;
        await poller.pause(this.#bill.pendingOf(items));
      }
      await this.#look(underWay.some(({ name, source }) => source.name === name));
    }
  }

  async #look(atPacksToo: boolean): Promise<void> {
    if (atPacksToo) await this.repository.index.refresh();
    await this.states.refresh();
  }
}
