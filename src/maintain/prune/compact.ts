import { release } from "../../base/buffers.ts";
import type { Context } from "../../base/context.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import { findLocalChunks, type LocalChunk, type LocalSearch, WantedChunks } from "../../local/find_chunks.ts";
import { idsIn, needOf } from "../../repository/read/frame_runs.ts";
import type { Repository } from "../../repository/repository.ts";
import { type ChunkBatch, DATA_LANE } from "../../repository/write/chunk_stream.ts";
import { feedPacks, type WriteInput } from "../../repository/write/write_packs.ts";
import { isReadable } from "../../retrieval/pack_states.ts";
import type { Retrieval, RetrievalPlan } from "../../retrieval/retrieval.ts";
import { type Tier, TIERS } from "../../store/tariff.ts";
import type { Inventory, PackUsage } from "./inventory.ts";
import type { Needs } from "./needs.ts";
import { type Waiting, waitingFor } from "./plan.ts";
import { readFrames } from "./read_frames.ts";

export interface CompactionOptions {
  retrieval: Retrieval;
  /** An absolute folder whose files may hold the live chunks of packs to compact. */
  from?: string;
  /** Lets offline packs be rehydrated for compaction, on the terms of `retrieval`. */
  rehydrate?: boolean;
}

/** Moves the live chunks of sparse packs into new packs of the same tier. It deletes nothing. */
export class Compaction {
  /** The packs whose live chunks can be had. */
  readonly packs: PackUsage[] = [];
  readonly waiting: Waiting[] = [];
  #local = new Set<PackUsage>();
  #downloads!: RetrievalPlan;

  private constructor(
    private readonly context: Context,
    private readonly repository: Repository,
    private readonly inventory: Inventory,
    private readonly sources: LocalSources | undefined,
    private readonly options: CompactionOptions,
  ) {}

  /** Finds where each pack's live chunks can come from, and has the downloads priced. It writes nothing. */
  static async prepare(
    context: Context,
    repository: Repository,
    { needs: { snapshots }, inventory, packs }: {
      needs: Needs;
      inventory: Inventory;
      packs: readonly PackUsage[];
    },
    options: CompactionOptions,
  ): Promise<Compaction> {
    const [{ from: folder }, { signal }] = [options, context];
    const sources = folder === undefined ? undefined : new LocalSources(repository, inventory, {
      folder,
      snapshots,
      signal,
      onUnreadable: ({ message }) => context.emit({ kind: "warning", message }),
    });
    const compaction = new Compaction(context, repository, inventory, sources, options);
    await compaction.#choose(packs);
    return compaction;
  }

  /** Gives the packs whose live chunks are now all in new ones. */
  async run(): Promise<PackUsage[]> {
    const { inventory } = this;
    for (const tier of TIERS) {
      const packs = this.packs.filter(({ pack }) => (pack.blob.tier ?? "hot") === tier);
      if (packs.length > 0) await this.#store(tier, packs);
    }
    // This is also what lets go of the copies of a prune that was killed.
    if (this.packs.length === 0) await this.#feed([], () => Promise.resolve());
    const moved: PackUsage[] = [];
    for (const usage of this.packs) {
      if (inventory.liveFrames(usage.pack).length > 0) this.waiting.push(waitingFor("retrieval", usage));
      else moved.push(usage);
    }
    return moved;
  }

  async #choose(sparse: readonly PackUsage[]): Promise<void> {
    const { retrieval, rehydrate } = this.options;
    if (this.sources) this.#local = await this.sources.covered(sparse);
    for (const usage of sparse) {
      const { pack } = usage;
      const state = retrieval.states.of(pack);
      const canOpen = this.inventory.canOpen(pack);
      if (state === "rehydrating" && !(rehydrate && canOpen)) {
        this.waiting.push(waitingFor("rehydrating", usage));
      } else if (this.#local.has(usage) || (canOpen && (rehydrate || isReadable(state)))) {
        this.packs.push(usage);
      } else this.waiting.push(waitingFor(canOpen ? "offline" : "write-only-key", usage));
    }
    this.#downloads = await retrieval.plan(
      this.packs.filter((usage) => !this.#local.has(usage)).map(({ pack }) =>
        needOf(pack, this.inventory.liveFrames(pack))
      ),
    );
  }

  async #feed(packs: readonly PackUsage[], write: WriteInput): Promise<void> {
    const local = packs.filter((usage) => this.#local.has(usage));
    for await (const batch of this.sources?.batches(local) ?? []) await write(batch);
    const names = new Set(packs.map(({ pack }) => pack.name));
    await this.options.retrieval.deliver(
      { ...this.#downloads, packs: this.#downloads.packs.filter(({ pack }) => names.has(pack.name)) },
      async (delivery) =>
        void await readFrames(this.repository, delivery, this.inventory.liveFrames(delivery.pack), write),
    );
  }

  #store(tier: Tier, packs: readonly PackUsage[]): Promise<void> {
    const { repository, inventory, context: { workers, signal } } = this;
    return feedPacks(repository, {
      workers,
      signal,
      tier,
      areStored: (ids) => inventory.areRewritten(ids),
      onPack: (written) => inventory.adopt(written),
    }, (write) => this.#feed(packs, write));
  }
}

/** The live chunks of packs, as the files of `--from` hold them. */
export class LocalSources {
  constructor(
    private readonly repository: Repository,
    private readonly inventory: Inventory,
    private readonly search: Omit<LocalSearch, "wanted">,
  ) {}

  /** The packs whose every live chunk is there. To rewrite only a part would free nothing, and add to the bill. */
  async covered(packs: readonly PackUsage[]): Promise<Set<PackUsage>> {
    const data = packs.filter(({ pack }) => pack.kind === "data");
    const wanted = this.#wanted(data);
    for await (const { bytes } of this.#find(wanted)) release(bytes);
    return new Set(data.filter((usage) => !idsIn(this.#frames(usage)).some((id) => wanted.has(id))));
  }

  async *batches(packs: readonly PackUsage[]): AsyncGenerator<ChunkBatch> {
    for await (const { id, bytes, small } of this.#find(this.#wanted(packs))) {
      yield { chunks: [{ id, bytes, small, lane: DATA_LANE }], spent: [bytes] };
    }
  }

  #frames({ pack }: PackUsage): Frame[] {
    return this.inventory.liveFrames(pack);
  }

  #wanted(packs: readonly PackUsage[]): WantedChunks {
    const wanted = new WantedChunks(this.repository.local);
    for (const usage of packs) {
      for (const { chunks } of this.#frames(usage)) {
        for (const { id, length } of chunks) wanted.add(id, length);
      }
    }
    return wanted;
  }

  #find(wanted: WantedChunks): AsyncGenerator<LocalChunk> {
    return findLocalChunks(this.repository, { ...this.search, wanted });
  }
}
