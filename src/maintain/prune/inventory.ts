import { totalLength } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import type { DiskList, DiskMap, Scratch } from "../../base/scratch.ts";
import { SortedList } from "../../base/sorting.ts";
import { placeChunks } from "../../format/bundle.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { Frame, FrameView, TableOfContents } from "../../format/table_of_contents.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { idsIn, keepChunks } from "../../repository/read/frame_runs.ts";
import type { View } from "../../repository/repository.ts";
import type { WrittenPack } from "../../repository/write/upload_packs.ts";
import { blockedByDamage, type Needs, PruneBlocked } from "./needs.ts";

/** A pack whose contents are known. */
export interface PackUsage {
  pack: Pack;
  frameBytes: number;
  /** About how much of the frames nothing needs here. It stays 0 where that is too little to matter. */
  deadBytes: number;
  isEmpty: boolean;
}

/** The pack that a needed chunk is kept in. */
export interface Holder extends Pack {
  /** Whether this prune has written it. */
  isNew?: boolean;
}

export function isDamaged({ fault }: Pack): boolean {
  return fault === "damaged" || fault === "wrong-size" || fault === "only-spare";
}

function ifItDescribes<Table extends TableOfContents<unknown>>(
  { name, kind }: Pack,
  table?: Table,
): Table | undefined {
  return table?.pack === name && table.kind === kind ? table : undefined;
}

/** Returns the most of these frames that can be dead if `count` of their chunks are. */
function mostDeadBytes(frames: readonly FrameView[], count: number): number {
  const shares: number[] = [];
  for (const frame of frames) {
    const first = shares.length;
    let plainBytes = 0;
    placeChunks(frame, (_id, _offset, length) => {
      shares.push(length);
      plainBytes += length;
    });
    for (let at = first; at < shares.length; at++) shares[at] *= frame.length / plainBytes;
  }
  return Float64Array.from(shares).sort().subarray(shares.length - count).reduce(
    (sum, share) => sum + share,
    0,
  );
}

/**
 * Gives each needed chunk one pack as its holder, and so finds how much of each pack is dead. It goes by whole
 * tables of contents, which carry checksums, and never by the cache's rows for single chunks.
 */
export class Inventory implements Disposable {
  /** The best holders first. */
  readonly usages: DiskList<PackUsage>;
  /** The packs whose tables of contents are nowhere to be found, and which so may hold any chunk. */
  readonly unknown: DiskList<Pack>;
  /** The packs that this prune has written. */
  readonly written: DiskList<Pack>;
  /** Room for what must last as long as the inventory. */
  readonly scratch: Scratch;
  /** The holders by their numbers, from 1. */
  readonly #holders: DiskMap<Holder>;

  private constructor(private readonly repository: View, private readonly needs: Needs) {
    this.scratch = repository.local.newScratch();
    this.usages = this.scratch.list();
    this.unknown = this.scratch.list();
    this.written = this.scratch.list();
    this.#holders = this.scratch.map();
  }

  /** Fails if a snapshot lacks a chunk. A data pack that is surely less than `maxDead` percent dead is not measured. */
  static async take(
    repository: View,
    needs: Needs,
    maxDead: number,
    signal?: AbortSignal,
  ): Promise<Inventory> {
    using onFailure = new DisposableStack();
    const inventory = onFailure.use(new Inventory(repository, needs));
    await inventory.#distrustBadCache();
    await inventory.#fill(maxDead, pauser(signal));
    onFailure.move();
    return inventory;
  }

  /** Whether this key decrypts the pack's frames. */
  canOpen({ kind }: Pack): boolean {
    return kind === "meta" || !this.repository.keys.writeOnly;
  }

  /** Whether this key can read the pack as it stands. */
  canRead(pack: Pack): boolean {
    return !isOffline(pack) && this.canOpen(pack);
  }

  table(pack: Pack): TableOfContents | undefined {
    return ifItDescribes(pack, this.repository.index.table(pack.name));
  }

  /** For a pack whose table was there. A prune that shares the cache drops the tables of the packs that it deletes. */
  knownTable(pack: Pack): TableOfContents {
    const table = this.table(pack);
    if (table) return table;
    throw new PruneBlocked(
      "prune-cancelled",
      `Another prune has deleted ${pack.blob.name} meanwhile. Run prune again.`,
    );
  }

  /** The needed ones among the chunks, each with its holder. One that came to be needed late has none. */
  holders(ids: readonly ChunkId[]): Map<ChunkId, Holder | undefined> {
    const packs = new Map<number, Holder | undefined>();
    const packOf = (holder: number): Holder | undefined => this.#holders.get(String(holder));
    return new Map(
      this.needs.chunks.holders(ids).entries().map((
        [id, holder],
      ) => [id, packs.getOrInsertComputed(holder, packOf)]),
    );
  }

  /** The live chunks, in their frames. A copy of a needed chunk is dead if its holder can stand in for it. */
  liveFrames(pack: Pack, frames = this.table(pack)?.frames ?? []): Frame[] {
    const holders = this.holders(idsIn(frames));
    return keepChunks(frames, (id) => {
      const holder = holders.get(id);
      return holders.has(id) && (!holder || holder.name === pack.name || !this.#canStandIn(holder));
    });
  }

  /** The pack's chunks that nothing needs, here or elsewhere. */
  unneeded(pack: Pack): ChunkId[] {
    const ids = idsIn(this.table(pack)?.frames ?? []);
    const holders = this.holders(ids);
    return ids.filter((id) => !holders.has(id));
  }

  /** Whether some needed chunk of the pack has no better copy. */
  holdsOnlyCopy(pack: Pack): boolean {
    const holders = this.holders(idsIn(this.table(pack)?.frames ?? []));
    return holders.values().some((holder) => holder?.name === pack.name);
  }

  /** Makes a pack that this prune has just written the holder of its chunks. */
  adopt({ pack: name, chunks }: WrittenPack): void {
    const pack = this.repository.index.packs.get(name);
    if (!pack) return;
    this.written.add(pack);
    this.needs.chunks.handOver(chunks.map(({ id }) => id), this.#addHolder({ ...pack, isNew: true }));
  }

  areRewritten(ids: readonly ChunkId[]): boolean[] {
    const holders = this.holders(ids);
    return ids.map((id) => holders.get(id)?.isNew === true);
  }

  [Symbol.dispose](): void {
    this.scratch[Symbol.dispose]();
  }

  /** Returns the holder's number. */
  #addHolder(pack: Holder): number {
    this.#holders.add(String(this.#holders.size + 1), pack);
    return this.#holders.size;
  }

  #canStandIn(holder: Holder): boolean {
    return holder.isNew || (!holder.fault && this.canRead(holder));
  }

  /** The best holders first. Of equals the newest wins, which finishes the work of a compaction that was cut off. */
  #inOrder(): Iterable<Pack> {
    const rank = (pack: Pack): number => isDamaged(pack) ? 3 : pack.fault ? 2 : this.canRead(pack) ? 0 : 1;
    return new SortedList<Pack>(this.scratch, (a, b) => rank(a) - rank(b) || b.blob.created - a.blob.created)
      .addAll(this.repository.index.packs.values());
  }

  async #distrustBadCache(): Promise<void> {
    const { index } = this.repository;
    const isSuspect = ({ name, fault }: Pack): boolean => {
      if (fault === "unknown") return false;
      return fault === "wrong-size" || !index.cache.encoded(name);
    };
    if (index.packs.values().some(isSuspect)) await index.reloadOnce();
  }

  async #fill(maxDead: number, pause: () => Promise<void>): Promise<void> {
    const { chunks } = this.needs;
    const offers = this.scratch.list<[usage: PackUsage, holder: number, chunks: number]>();
    let lastSound = 0;
    for (const pack of this.#inOrder()) {
      await pause();
      const table = ifItDescribes(pack, this.repository.index.tableView(pack.name));
      if (!table) this.unknown.add(pack);
      else {
        const holder = this.#addHolder(pack);
        if (!isDamaged(pack)) lastSound = holder;
        const usage = { pack, frameBytes: totalLength(table.frames), deadBytes: 0, isEmpty: false };
        offers.add([usage, holder, chunks.offer(table, holder)]);
      }
    }
    const held = await chunks.assign();
    this.#refuseIfLacking(lastSound);
    for (const [usage, holder, offered] of offers) {
      await pause();
      const notHeld = offered - held[holder];
      if (held[holder] === 0 || (notHeld > 0 && this.#mayBeSparse(usage, notHeld, maxDead))) {
        this.#measureDead(usage);
      }
      this.usages.add(usage);
    }
  }

  /** Most packs have a few dead chunks, and finding out which takes a look-up for each of the others too. */
  #mayBeSparse({ pack, frameBytes }: PackUsage, notHeld: number, maxDead: number): boolean {
    const table = pack.kind === "data" ? this.repository.index.tableView(pack.name) : undefined;
    return !table || mostDeadBytes(table.frames, notHeld) * 100 >= frameBytes * maxDead;
  }

  #measureDead(usage: PackUsage): void {
    const { frames } = this.knownTable(usage.pack);
    const live = new Map(
      this.liveFrames(usage.pack, frames).map((frame) => [frame.offset, totalLength(frame.chunks)]),
    );
    usage.isEmpty = live.size === 0;
    for (const frame of frames) {
      usage.deadBytes += frame.length * (1 - (live.get(frame.offset) ?? 0) / totalLength(frame.chunks));
    }
  }

  #refuseIfLacking(soundHolders: number): void {
    let lacking = 0;
    for (const { id, pending } of this.needs.chunks.unclaimed(soundHolders)) {
      if (!pending && !this.needs.isGivenUp(id)) lacking++;
    }
    if (lacking === 0) return;
    throw blockedByDamage(
      `the snapshots need ${lacking === 1 ? "a chunk" : `${lacking} chunks`} that no undamaged pack holds.`,
    );
  }
}
