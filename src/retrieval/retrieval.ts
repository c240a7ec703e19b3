// Retrieval is the way from a job's list of packs to their bytes, in whatever tier they lie.
//
//   if (!await retrieval.agree(plan.needs())) return refused;
//   await retrieval.deliver(plan.needs()).pipeThrough(readRuns(plan, …)).pipeTo(retrieval.receipts());
//
// Nothing that costs money starts without a price and consent. Prices, priorities and waits come from the
// store's `Tariff`, and the way to rehydrate from its `Tiers`. For a store without tiers, this file does it all.
//
//   pack_states.ts   where each pack can be read       rehydration.ts  the loop: agree, request, read, look again
//   estimate.ts      the price and the wait            requests.ts     asking the store, and polling it
//   budget.ts        what is left, and consent         claims.ts       which jobs still need which copies
//   price_text.ts    prices in words                   metadata.ts     metadata that was archived by mistake
import type { Bytes } from "../base/buffers.ts";
import { runForEach } from "../base/concurrency.ts";
import type { Scratch } from "../base/scratch.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { PackRead } from "../repository/read/fetch_plan.ts";
import type { PackNeed, PackNeeds } from "../repository/read/frame_runs.ts";
import type { View } from "../repository/repository.ts";
import { tariffOf } from "../store/open_store.ts";
import type { ByteRange } from "../store/store.ts";
import type { Tariff } from "../store/tariff.ts";
import type { ClaimedPacks } from "./claims.ts";
import { type Quote, quotePacks } from "./estimate.ts";
import type { Delivery, Pending, RetrievalOptions } from "./options.ts";
import { PackStates } from "./pack_states.ts";
import type { Rehydration } from "./rehydration.ts";

export interface RetrievalPlan {
  /** In the order of the waves. */
  packs: PackNeeds;
  quote: Quote;
}

export type PackReader = (pack: Pack, range: ByteRange) => Promise<Bytes>;

/**
 * One job's retrieval. A job may come back with further needs, as for other copies of damaged chunks; the cap
 * holds for all of them together. For packs in Hot it makes no request of its own and sends no event.
 */
export class Retrieval {
  readonly #receipts = new Map<Delivery, PromiseWithResolvers<void>>();
  #firstQuote?: Quote;
  #sparesEarlier = false;

  private constructor(
    private readonly repository: View,
    private readonly signal: AbortSignal | undefined,
    readonly prices: Tariff,
    /** Choose among a chunk's copies with `states.copiesOf(id)`, not with `index.copies(id)`. */
    readonly states: PackStates,
    /** Holds what is known of each pack. It lasts until the repository is closed. */
    private readonly scratch: Scratch,
    private readonly rehydration?: Rehydration,
  ) {}

  /**
   * The caller must `close` it. `job` is the same for each run of one command, on any
   * machine, and tells its copies from those that other jobs wait for.
   */
  static async open(repository: View, options: RetrievalOptions = {}, job = ""): Promise<Retrieval> {
    const { store, store: { tiers }, config } = repository;
    const prices = tariffOf(store, options.region ?? config.region);
    const states = await PackStates.list(repository);
    const scratch = repository.local.newScratch();
    const rehydration = tiers &&
      new (await import("./rehydration.ts")).Rehydration(repository, states, options, {
        tiers,
        prices,
        job,
        scratch,
      });
    return new Retrieval(repository, options.context?.signal, prices, states, scratch, rehydration);
  }

  /**
   * Returns the archived packs that this job's earlier runs are waiting for, and those that they were done with.
   * For a job that leaves no other trace of its progress, so that it does not pay twice. Empty once it finishes.
   */
  async earlier(): Promise<ClaimedPacks> {
    return await this.rehydration?.keeper.earlier() ??
      { awaited: this.scratch.set(), finished: this.scratch.set() };
  }

  /** For a run that does not take up where the job's earlier ones stopped: they may need copies that it does not. */
  spareEarlier(): void {
    this.#sparesEarlier = true;
  }

  /** Tells the price of `needs`, from listings alone. It spends nothing, so a dry run stops here. */
  async plan(packs: PackNeeds): Promise<RetrievalPlan> {
    const quote = await this.rehydration?.plan(packs) ?? this.estimate(packs);
    if (!this.#firstQuote?.bytes) this.#firstQuote = quote;
    return { packs, quote };
  }

  /** As `plan`, for a job that will not read them. It holds none of the needs. */
  estimate(needs: Iterable<PackNeed>): Quote {
    if (this.rehydration) return this.rehydration.estimate(needs);
    return {
      ...quotePacks(this.prices, []),
      bytes: Iterator.from(needs).reduce((sum, { bytes }) => sum + bytes, 0),
    };
  }

  /** Plans `needs`, and returns whether there is consent for all that is left, asking if need be. */
  async agree(needs: PackNeeds = []): Promise<boolean> {
    await this.#planOnce(needs);
    return await this.rehydration?.agree() ?? true;
  }

  /**
   * Streams the packs as they are or come online. Pipe it through `readRuns` and into `receipts`: a pack that
   * went offline while it was read comes again. Without consent, only what needs none comes. `pending` then
   * says why.
   */
  deliver(needs: PackNeeds): ReadableStream<Delivery> {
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

  /**
   * As `deliver`, for a job that reads whole packs by itself: calls `read` for up to `atOnce` packs at a time.
   * Returns the packs that it did not deliver.
   */
  async readEach(
    needs: PackNeeds,
    read: (delivery: Delivery) => Promise<void>,
    atOnce = 1,
  ): Promise<Iterable<Pack>> {
    await this.#planOnce(needs);
    if (this.rehydration) return await this.rehydration.readEach(needs, read, atOnce);
    await runForEach(needs, atOnce, async ({ pack }) => {
      this.signal?.throwIfAborted();
      await read({ pack, blob: pack.blob.name, read: (range) => this.#readDirectly(pack, range) });
    });
    return [];
  }

  /**
   * For a job that reads in an order of its own: has all the packs online at once, or throws if they are not.
   * The reader that it returns does the same if a pack goes offline later.
   */
  async bringOnline({ packs }: RetrievalPlan): Promise<PackReader> {
    return await this.rehydration?.bringOnline(packs) ??
      ((pack, range) => this.#readDirectly(pack, range));
  }

  /** Says that no rerun would need this pack again, so that its copy can go. A copy stays until then. */
  async done(pack: Pack): Promise<void> {
    await this.rehydration?.done(pack);
  }

  /** The quote of the first plan that had any packs. */
  get quote(): Quote {
    return this.#firstQuote ?? quotePacks(this.prices, []);
  }

  /** Set if packs that were to be delivered still await consent or rehydration. */
  get pending(): Pending | undefined {
    return this.rehydration?.pending;
  }

  /** How many of the planned packs cannot be read yet. */
  get packsOffline(): number {
    return this.rehydration?.packsOffline ?? 0;
  }

  /**
   * Records which copies this job still needs, and deletes those that no job does. Those that only its earlier
   * runs needed go if this one `ranToEnd`.
   */
  async close(ranToEnd = false): Promise<void> {
    await this.rehydration?.keeper.close(ranToEnd && this.rehydration.attempted && !this.#sparesEarlier);
  }

  async #planOnce(needs: PackNeeds): Promise<void> {
    if (!this.rehydration?.isPlanned(needs)) await this.plan(needs);
  }

  #readDirectly(pack: Pack, range: ByteRange): Promise<Bytes> {
    return this.repository.store.readRange(pack.blob.name, range);
  }
}
