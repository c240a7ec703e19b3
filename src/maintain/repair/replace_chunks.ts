import { findLocalChunks } from "../../local/find_chunks.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import type { Repository } from "../../repository/repository.ts";
import { DATA_LANE, META_LANE, type NewChunk } from "../../repository/write/chunk_stream.ts";
import { isStoreError } from "../../store/store.ts";
import type { Tier } from "../../store/tariff.ts";
import type { Source } from "../check/source.ts";
import type { Survey } from "../check/survey.ts";
import { storeAgain } from "../store_again.ts";
import type { RepairOptions } from "./repair_options.ts";
import { Salvage } from "./salvage.ts";
import type { Origin, SpareMetadata } from "./spare_metadata.ts";

/** How many chunks came from where. */
export type Replaced = Record<Origin, number> & { bytes: number };

/** That of the pack which is replaced or, if that is gone, of the latest one: runs may override the default. */
function tierFor({ index, config }: Repository, { culprits }: Survey): Tier {
  const packs = [...index.packs.values()].filter(({ kind }) => kind === "data")
    .sort((a, b) => a.blob.created - b.blob.created);
  return (packs.findLast(({ name }) => culprits.has(name)) ?? packs.at(-1))?.blob.tier ?? config.dataTier;
}

type Add = (chunks: NewChunk[], origin: Origin) => Promise<void>;

/** Stores harmed chunks again, from one place at a time. Each step resolves once what it found is durable. */
class Replacer {
  readonly replaced: Replaced = { salvaged: 0, cache: 0, source: 0, bytes: 0 };
  readonly #tier: Tier;

  constructor(
    private readonly repository: Repository,
    private readonly found: Survey,
    private readonly options: RepairOptions,
  ) {
    this.#tier = options.tier ?? tierFor(repository, found);
  }

  fromSpareMetadata(spare: SpareMetadata): Promise<void> {
    const { harmed } = this.found;
    return this.#store(async (add) => {
      for (const { id } of harmed.unfound().filter(({ kind }) => kind === "meta")) {
        const chunk = await spare.find(id);
        if (!chunk) {
          harmed.markLost(id);
          continue;
        }
        await add([{ id, bytes: new Uint8Array(chunk.bytes), lane: META_LANE, small: true }], chunk.origin);
      }
    });
  }

  async fromDamagedPacks(which: (pack: Pack) => boolean): Promise<void> {
    const { retrieval, health, dryRun } = this.options;
    const salvage = new Salvage(this.repository, health, this.found.harmed);
    const plan = await retrieval.plan(salvage.needs().filter(({ pack }) => which(pack)));
    if (dryRun && !plan.quote.plain) return;
    const delivered: Pack[] = [];
    await this.#store(async (add) => {
      await retrieval.deliver(plan, async (delivery) => {
        try {
          for await (const chunks of salvage.chunks(delivery)) await add(chunks, "salvaged");
        } catch (error) {
          if (!isStoreError(error, "not-found")) throw error;
        }
        delivered.push(delivery.pack);
      });
    });
    for (const pack of delivered) await retrieval.done(pack);
  }

  fromSource(source: Source): Promise<void> {
    const { harmed, snapshots } = this.found;
    const search = { ...source, wanted: harmed.wantedData(), snapshots, signal: this.options.signal };
    return this.#store(async (add) => {
      for await (const chunk of findLocalChunks(this.repository, search)) {
        await add([{ ...chunk, lane: DATA_LANE }], "source");
      }
    });
  }

  async #store(search: (add: Add) => Promise<void>): Promise<void> {
    const { workers, signal, dryRun } = this.options;
    if (dryRun) return await search((chunks, origin) => Promise.resolve(this.#count(chunks, origin)));
    let searched!: Promise<void>;
    await storeAgain(
      this.repository,
      { workers, signal, tier: this.#tier, areStored: (ids) => ids.map(() => false) },
      (write) => {
        searched = search((chunks, origin) => {
          this.#count(chunks, origin);
          return write({ chunks, spent: chunks.map(({ bytes }) => bytes) });
        });
        // What has been found so far is worth keeping, whatever stops the search.
        return searched.catch(() => {});
      },
    );
    await searched;
  }

  #count(chunks: readonly NewChunk[], origin: Origin): void {
    for (const { id, bytes } of chunks) {
      this.found.harmed.markFound(id);
      this.replaced[origin]++;
      this.replaced.bytes += bytes.length;
    }
  }
}

/** Stores every harmed chunk that can be found: what costs nothing first, offline packs last. */
export async function replaceChunks(
  repository: Repository,
  found: Survey,
  spare: SpareMetadata,
  options: RepairOptions,
): Promise<Replaced> {
  const replacer = new Replacer(repository, found, options);
  await replacer.fromSpareMetadata(spare);
  await replacer.fromDamagedPacks((pack) => !isOffline(pack));
  if (options.source) await replacer.fromSource(options.source);
  await replacer.fromDamagedPacks(isOffline);
  return replacer.replaced;
}
