import type { Repository } from "../../repository/repository.ts";
import { isReadable } from "../../retrieval/pack_states.ts";
import type { RetrievalPlan } from "../../retrieval/retrieval.ts";
import { type Tier, TIERS } from "../../store/store.ts";
import { needOf } from "../frames.ts";
import { storeAgain, type WriteBatch } from "../store_again.ts";
import type { Inventory, Stock } from "./inventory.ts";
import { LocalSources } from "./local_sources.ts";
import type { Needs } from "./needs.ts";
import { type Waiting, waitingFor } from "./plan.ts";
import type { PruneOptions } from "./prune_options.ts";
import { readFrames } from "./read_frames.ts";

/** Moves the live chunks of sparse packs into new packs of the same tier. It deletes nothing. */
export class Compaction {
  /** The packs whose live chunks can be had. */
  readonly packs: Stock[] = [];
  readonly waiting: Waiting[] = [];
  #local = new Set<Stock>();
  #downloads!: RetrievalPlan;

  private constructor(
    private readonly repository: Repository,
    private readonly inventory: Inventory,
    private readonly sources: LocalSources | undefined,
    private readonly options: PruneOptions,
  ) {}

  /** Finds where each pack's live chunks can come from, and has the downloads priced. It writes nothing. */
  static async prepare(
    repository: Repository,
    { snapshots }: Needs,
    inventory: Inventory,
    sparse: readonly Stock[],
    options: PruneOptions,
  ): Promise<Compaction> {
    const { from: folder, signal, onWarning } = options;
    const sources = folder === undefined ? undefined : new LocalSources(repository, inventory, {
      folder,
      snapshots,
      signal,
      onUnreadable: ({ message }) => onWarning?.(message),
    });
    const compaction = new Compaction(repository, inventory, sources, options);
    await compaction.#choose(sparse);
    return compaction;
  }

  /** Gives the packs whose live chunks are now all in new ones. */
  async run(): Promise<Stock[]> {
    const { inventory } = this;
    for (const tier of TIERS) {
      const packs = this.packs.filter(({ pack }) => (pack.blob.tier ?? "hot") === tier);
      if (packs.length > 0) await this.#store(tier, packs);
    }
    // This is also what lets go of the copies of a prune that was killed.
    if (this.packs.length === 0) await this.#feed([], () => Promise.resolve());
    const moved: Stock[] = [];
    for (const stock of this.packs) {
      if (inventory.liveFrames(stock.pack).length > 0) this.waiting.push(waitingFor("retrieval", stock));
      else moved.push(stock);
    }
    return moved;
  }

  async #choose(sparse: readonly Stock[]): Promise<void> {
    const { retrieval, rehydrate } = this.options;
    if (this.sources) this.#local = await this.sources.covered(sparse);
    for (const stock of sparse) {
      const { pack } = stock;
      const state = retrieval.states.of(pack);
      const canOpen = this.inventory.canOpen(pack);
      if (state === "rehydrating" && !(rehydrate && canOpen)) {
        this.waiting.push(waitingFor("rehydrating", stock));
      } else if (this.#local.has(stock) || (canOpen && (rehydrate || isReadable(state)))) {
        this.packs.push(stock);
      } else this.waiting.push(waitingFor(canOpen ? "offline" : "write-only-key", stock));
    }
    this.#downloads = await retrieval.plan(
      this.packs.filter((stock) => !this.#local.has(stock)).map(({ pack }) =>
        needOf(pack, this.inventory.liveFrames(pack))
      ),
    );
  }

  async #feed(packs: readonly Stock[], write: WriteBatch): Promise<void> {
    const local = packs.filter((stock) => this.#local.has(stock));
    for await (const batch of this.sources?.batches(local) ?? []) await write(batch);
    const names = new Set(packs.map(({ pack }) => pack.name));
    await this.options.retrieval.deliver(
      { ...this.#downloads, packs: this.#downloads.packs.filter(({ pack }) => names.has(pack.name)) },
      async (delivery) =>
        void await readFrames(this.repository, delivery, this.inventory.liveFrames(delivery.pack), write),
    );
  }

  #store(tier: Tier, packs: readonly Stock[]): Promise<void> {
    const { repository, inventory, options: { workers, signal } } = this;
    return storeAgain(repository, {
      workers,
      signal,
      tier,
      areStored: (ids) => inventory.areRewritten(ids),
      onPack: (written) => inventory.adopt(written),
    }, (write) => this.#feed(packs, write));
  }
}
