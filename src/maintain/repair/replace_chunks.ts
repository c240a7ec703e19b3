// Stores damaged chunks again, in new packs. The damaged packs stay until a prune finds them unneeded.
import type { Bytes } from "../../base/buffers.ts";
import type { Context } from "../../base/context.ts";
import type { ChunkRef } from "../../format/bundle.ts";
import { wasCompressed } from "../../format/frame.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import { findLocalChunks } from "../../local/find_chunks.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { framesIn, needOf } from "../../repository/read/frame_runs.ts";
import { type PackSource, readPackFrames } from "../../repository/read/read_frames.ts";
import type { View } from "../../repository/repository.ts";
import {
  type ChunkBatch,
  DATA_LANE,
  META_LANE,
  type MovedFrames,
} from "../../repository/write/chunk_stream.ts";
import { repackFrame } from "../../repository/write/repack.ts";
import { feedPacks, type WriteInput } from "../../repository/write/write_packs.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { Tier } from "../../store/tariff.ts";
import type { FoundDamage } from "../check/check.ts";
import type { DamagedChunks } from "../check/damage.ts";
import type { PackHealth } from "../check/pack_health.ts";
import type { SourceFolder } from "../check/source_folder.ts";
import { type SecondCopy, storeFromCopy } from "./from_copy.ts";
import type { ChunkOrigin, SpareMetadata } from "./spare_metadata.ts";

export interface ReplaceOptions extends Context {
  health: PackHealth;
  retrieval: Retrieval;
  source?: SourceFolder;
  copy?: SecondCopy;
  /** For the file content that is stored again. */
  tier?: Tier;
  dryRun?: boolean;
}

/** How many chunks came from where. */
export type ReplacedChunks = Record<ChunkOrigin, number> & { bytes: number };

/** Writes `input`, which replaces these chunks. */
type Replace = (
  input: ChunkBatch | MovedFrames,
  chunks: readonly { id: ChunkId; bytes: Bytes }[],
  origin: ChunkOrigin,
) => Promise<void>;

/** Returns a damaged data pack or, if those are gone, the latest one: a run may have overridden the defaults. */
function modelPack({ index }: View, { culprits }: FoundDamage): Pack | undefined {
  const compare = (a: Pack, b: Pack): number =>
    Number(culprits.has(a.name)) - Number(culprits.has(b.name)) || a.blob.created - b.blob.created;
  let model: Pack | undefined;
  for (const pack of index.packs.values()) {
    if (pack.kind === "data" && (!model || compare(pack, model) >= 0)) model = pack;
  }
  return model;
}

/** Stores damaged chunks again, from one place at a time. Each step resolves once what it found is durable. */
class Replacer {
  readonly replaced: ReplacedChunks = { salvaged: 0, cache: 0, source: 0, copy: 0, bytes: 0 };
  readonly #chunks: DamagedChunks;
  readonly #model?: Pack;

  constructor(
    private readonly repository: View,
    private readonly found: FoundDamage,
    private readonly options: ReplaceOptions,
  ) {
    this.#chunks = found.damagedChunks;
    this.#model = modelPack(repository, found);
  }

  fromSpareMetadata(spare: SpareMetadata): Promise<void> {
    return this.#store(this.#model, async (replace) => {
      for (const { id } of this.#chunks.unfound().filter(({ kind }) => kind === "meta")) {
        const chunk = await spare.find(id);
        if (!chunk) {
          this.#chunks.markLost(id);
          continue;
        }
        const bytes = new Uint8Array(chunk.bytes);
        const chunks = [{ id, bytes, lane: META_LANE, small: true }];
        await replace({ chunks, spent: [bytes] }, chunks, chunk.origin);
      }
    });
  }

  /** Gives each damaged pack a successor with all that it can still give, healed where its parity can. */
  async fromDamagedPacks(which: (pack: Pack) => boolean): Promise<void> {
    const { retrieval, health, dryRun } = this.options;
    const needs = this.repository.index.packs.values().flatMap((pack) => {
      const frames = pack.kind === "data" && !health.isSound(pack) && which(pack)
        ? this.#framesToTry(pack)
        : [];
      return frames.length > 0 ? [needOf(pack, frames)] : [];
    }).toArray();
    const plan = await retrieval.plan(needs);
    if (dryRun && !plan.quote.plain) return;
    await retrieval.readEach(needs, async (source) => {
      await this.#store(source.pack, (replace) => this.#salvage(source, replace));
      await retrieval.done(source.pack);
    });
  }

  fromSource(source: SourceFolder): Promise<void> {
    const wanted = this.#chunks.wantedData(this.repository.local);
    const search = { ...source, wanted, snapshots: this.found.snapshots, signal: this.options.signal };
    return this.#store(this.#model, async (replace) => {
      for await (const found of findLocalChunks(this.repository, search)) {
        const chunk = { ...found, bytes: found.bytes.slice(), lane: DATA_LANE };
        await replace({ chunks: [chunk], spent: [chunk.bytes] }, [chunk], "source");
      }
    });
  }

  /** It also stores what lies below a lost listing, which no scan has met. */
  async fromCopy(copy: SecondCopy): Promise<void> {
    const { repository, repository: { index, config }, options, replaced } = this;
    if (this.#chunks.unfound().next().done) return;
    const { dryRun, tier = this.#model?.blob.tier ?? config.dataTier } = options;
    const take = ({ id, length }: ChunkRef): void => {
      this.#chunks.markFound(id);
      replaced.copy++;
      replaced.bytes += length;
    };
    await storeFromCopy(options, repository, this.found.snapshots, copy, {
      ...{ tier, dryRun, onPack: ({ chunks }) => chunks.forEach(take) },
      parity: this.#model && index.tableView(this.#model.name)?.settings?.parity,
    });
    if (dryRun) this.#chunks.unfound().filter(({ id }) => copy.view.index.hasGoodCopy(id)).forEach(take);
  }

  #isWanted(id: ChunkId): boolean {
    return this.#chunks.get(id)?.found === false;
  }

  /** Returns the frames with a chunk that is still to be found. An offline pack is paid for only where there is hope. */
  #framesToTry(pack: Pack): Frame[] {
    return framesIn(this.repository, pack).filter((frame) =>
      frame.chunks.some((place) =>
        this.#isWanted(place.id) && (!isOffline(pack) ||
          (this.#chunks.get(place.id)!.damage !== "accepted" &&
            this.options.health.isReadable({ ...place, pack, frame })))
      )
    );
  }

  async #salvage(source: PackSource, replace: Replace): Promise<void> {
    const group = this.repository.index.tableView(source.pack.name)?.group;
    const failed = await readPackFrames(this.repository, source, this.#framesToTry(source.pack), (opened) => {
      const chunks = opened.chunks.filter(({ id }) => this.#isWanted(id));
      if (chunks.length === 0) return;
      const lane = { ...DATA_LANE, group, compress: wasCompressed(opened.frame) };
      return replace(repackFrame({ ...opened, chunks }, lane), chunks, "salvaged");
    });
    for (const { id, cause } of failed) if (cause === "damaged") this.#chunks.markLost(id);
  }

  /** The new packs get the tier and the settings of `model`. */
  async #store(model: Pack | undefined, search: (replace: Replace) => Promise<void>): Promise<void> {
    const { index, config } = this.repository;
    const { workers, signal, dryRun, tier = model?.blob.tier ?? config.dataTier } = this.options;
    const searchInto = (write: WriteInput): Promise<void> =>
      search((input, chunks, origin) => {
        for (const { id, bytes } of chunks) {
          this.#chunks.markFound(id);
          this.replaced[origin]++;
          this.replaced.bytes += bytes.length;
        }
        return write(input);
      });
    if (dryRun) return await searchInto(() => Promise.resolve());
    const settings = model && index.tableView(model.name)?.settings;
    let searched!: Promise<void>;
    await feedPacks(
      this.repository,
      { parity: "auto", ...settings, workers, signal, tier, areStored: (ids) => ids.map(() => false) },
      // What has been found so far is worth keeping, whatever stops the search.
      (write) => (searched = searchInto(write)).catch(() => {}),
    );
    await searched;
  }
}

/** Stores every damaged chunk that can be found: what costs nothing first, offline packs last. */
export async function replaceChunks(
  repository: View,
  found: FoundDamage,
  spare: SpareMetadata,
  options: ReplaceOptions,
): Promise<ReplacedChunks> {
  const replacer = new Replacer(repository, found, options);
  await replacer.fromSpareMetadata(spare);
  await replacer.fromDamagedPacks((pack) => !isOffline(pack));
  if (options.source) await replacer.fromSource(options.source);
  if (options.copy) await replacer.fromCopy(options.copy);
  await replacer.fromDamagedPacks(isOffline);
  return replacer.replaced;
}
