// Moves the live chunks of sparse packs into new packs with the same tier, settings and group. It deletes nothing.
import { totalLength } from "../../base/buffers.ts";
import type { Context } from "../../base/context.ts";
import type { DiskList, Scratch } from "../../base/scratch.ts";
import { SortedList } from "../../base/sorting.ts";
import { BARE_HEADER_BYTES, BUNDLE_END_BYTES, bundledLength } from "../../format/bundle.ts";
import { wasCompressed } from "../../format/frame.ts";
import { groupId, type PackName } from "../../format/ids.ts";
import { approximateSize } from "../../format/pack.ts";
import type { Frame, PackSettings, TableOfContents } from "../../format/table_of_contents.ts";
import { LocalChunks } from "../../local/find_chunks.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { idsIn, needOf, type PackNeed } from "../../repository/read/frame_runs.ts";
import { packInStore, type PackSource } from "../../repository/read/read_frames.ts";
import type { View } from "../../repository/repository.ts";
import type { Lane } from "../../repository/write/chunk_stream.ts";
import { bundledSize, repackFrame } from "../../repository/write/repack.ts";
import {
  DEFAULT_COMPRESSION,
  DEFAULT_PACK_SIZE,
  feedPacks,
  type WriteInput,
} from "../../repository/write/write_packs.ts";
import { isReadable } from "../../retrieval/pack_states.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import type { Inventory, PackUsage } from "./inventory.ts";
import { type Needs, readOrBlock } from "./needs.ts";
import { type Waiting, waitingFor } from "./plan.ts";

export interface CompactionOptions {
  retrieval: Retrieval;
  /** An absolute folder whose files may hold the live chunks of packs to compact. */
  from?: string;
  /** Lets offline packs be rehydrated for compaction, on the terms of `retrieval`. */
  rehydrate?: boolean;
}

/** A frame with only its live chunks. */
interface LiveFrame extends Frame {
  isWhole: boolean;
  lane: Lane;
}

/** A pack of release 0.1.0 does not say how it was made. It may have been larger than the default. */
function settingsOf({ settings, size }: Pick<TableOfContents, "settings" | "size">): PackSettings {
  const packSize = Math.max(size, DEFAULT_PACK_SIZE);
  return settings ?? { compression: DEFAULT_COMPRESSION, packSize, parity: "auto" };
}

/** A pack whose live chunks can be had. */
interface Movable {
  usage: PackUsage;
  /** Absent if they come from local files. */
  download?: PackNeed;
}

export class Compaction implements Disposable {
  readonly waiting: DiskList<Waiting>;
  readonly #movable: DiskList<Movable>;
  readonly #scratch: Scratch;
  #files?: LocalChunks;

  constructor(
    private readonly context: Context,
    private readonly view: View,
    private readonly inventory: Inventory,
    private readonly options: CompactionOptions,
  ) {
    this.#scratch = view.local.newScratch();
    this.waiting = this.#scratch.list();
    this.#movable = this.#scratch.list();
  }

  /** The packs that `prepare` has found a way to read. */
  get packs(): Iterable<PackUsage> {
    return this.#movable.values().map(({ usage }) => usage);
  }

  /** Returns the packs that would shrink. Sizes are rounded up, and dead bytes may have compressed to nothing. */
  async worthwhile(sparse: Iterable<PackUsage>): Promise<DiskList<PackUsage>> {
    const chosen = this.#scratch.list<PackUsage>();
    for (const usage of sparse) {
      this.context.signal.throwIfAborted();
      if (usage.pack.kind === "meta" || await this.#wouldShrink(usage)) chosen.add(usage);
    }
    return chosen;
  }

  /** Finds where each pack's live chunks can come from, and has the downloads priced. It writes nothing. */
  async prepare(sparse: DiskList<PackUsage>, { snapshots }: Needs): Promise<void> {
    const { inventory, options: { retrieval, rehydrate, from } } = this;
    if (from !== undefined) await this.#searchFolder(from, sparse, snapshots);
    for (const usage of sparse) {
      const { pack } = usage;
      const state = retrieval.states.of(pack);
      const canOpen = inventory.canOpen(pack);
      if (state === "rehydrating" && !(rehydrate && canOpen)) {
        this.waiting.add(waitingFor("rehydrating", usage));
      } else if (this.#isInFolder(pack)) this.#movable.add({ usage });
      else if (canOpen && (rehydrate || isReadable(state))) {
        this.#movable.add({ usage, download: needOf(pack, inventory.liveFrames(pack)) });
      } else this.waiting.add(waitingFor(canOpen ? "offline" : "write-only-key", usage));
    }
    await retrieval.plan(this.#downloads(this.#movable));
  }

  /** Returns the packs whose live chunks are now all in new ones. */
  async run(): Promise<DiskList<PackUsage>> {
    const { inventory, view, context: { workers, signal } } = this;
    const alike = new Map<string, DiskList<Movable>>();
    for (const movable of this.#movable) {
      const { pack } = movable.usage;
      const key = pack.kind === "meta" ? [] : [pack.blob.tier, settingsOf(inventory.knownTable(pack))];
      alike.getOrInsertComputed(JSON.stringify(key), () => this.#scratch.list()).add(movable);
    }
    for (const packs of alike.values()) {
      const [{ usage: { pack } }] = packs;
      const settings = settingsOf(inventory.knownTable(pack));
      // Small meta packs would be merged again and again.
      if (pack.kind === "meta") settings.packSize = DEFAULT_PACK_SIZE;
      await feedPacks(view, {
        ...{ ...settings, workers, signal, tier: pack.blob.tier ?? "hot" },
        areStored: (ids) => inventory.areRewritten(ids),
        onPack: (written) => inventory.adopt(written),
      }, (write) => this.#feed(packs, write));
    }
    // This is also what lets go of the copies of a prune that was killed.
    if (alike.size === 0) await this.#feed([], () => Promise.resolve());
    const moved = inventory.scratch.list<PackUsage>();
    for (const usage of this.packs) {
      if (inventory.liveFrames(usage.pack).length > 0) this.waiting.add(waitingFor("retrieval", usage));
      else moved.add(usage);
    }
    return moved;
  }

  [Symbol.dispose](): void {
    this.#files?.[Symbol.dispose]();
    this.#scratch[Symbol.dispose]();
  }

  #liveFrames(pack: Pack): LiveFrame[] {
    const table = this.inventory.knownTable(pack);
    const { kind } = pack;
    const group = this.#groupOf(table);
    const whole = new Map(table.frames.map((frame) => [frame.offset, frame]));
    return this.inventory.liveFrames(pack, table.frames).map((frame) => {
      const original = whole.get(frame.offset)!;
      const lane = { kind, group, compress: kind === "meta" || wasCompressed(original) };
      return { ...frame, lane, isWhole: frame.chunks.length === original.chunks.length };
    });
  }

  /** A data pack of release 0.1.0 does not say whether it is a group, so it shares with no other. */
  #groupOf({ pack, kind, group, settings }: TableOfContents): Lane["group"] {
    return kind === "data" && !settings ? groupId(pack) : group;
  }

  #downloads(packs: Iterable<Movable>): DiskList<PackNeed> {
    return this.#scratch.list<PackNeed>().addAll(
      Iterator.from(packs).flatMap(({ download }) => download ? [download] : []),
    );
  }

  async #wouldShrink({ pack, frameBytes, deadBytes }: PackUsage): Promise<boolean> {
    const { view, inventory } = this;
    const table = inventory.knownTable(pack);
    const { compression, parity } = settingsOf(table);
    const before = approximateSize(frameBytes, table.parity !== undefined);
    const isSmaller = (bytes: number): boolean =>
      approximateSize(bytes, parity === "auto" && !view.store.verifiesAtRest) < before;
    // Where a read has a price, the estimate has to do.
    if (view.store.tiers || !inventory.canRead(pack)) return isSmaller(frameBytes - deadBytes);
    const frames = this.#liveFrames(pack);
    const atMost = ({ length, chunks, isWhole, lane }: LiveFrame): number => {
      if (isWhole) return length;
      const padded = chunks.reduce((sum, chunk) => sum + bundledLength(chunk.length), BUNDLE_END_BYTES);
      return Math.min(
        length,
        lane.compress ? padded : totalLength(chunks) + chunks.length * BARE_HEADER_BYTES,
      );
    };
    let bytes = frames.reduce((sum, frame) => sum + atMost(frame), 0);
    for (const frame of frames.filter(({ isWhole, lane }) => !isWhole && lane.compress)) {
      if (isSmaller(bytes)) return true;
      await readOrBlock(view, packInStore(view, pack), [frame], ({ chunks }) => {
        bytes += bundledSize(chunks, compression) - atMost(frame);
      });
    }
    return isSmaller(bytes);
  }

  async #searchFolder(
    folder: string,
    packs: DiskList<PackUsage>,
    snapshots: Needs["snapshots"],
  ): Promise<void> {
    const { context: { signal, emit }, inventory } = this;
    const data = packs.values().filter(({ pack }) => pack.kind === "data");
    this.#files = await LocalChunks.find(
      this.view,
      data.flatMap(({ pack }) => inventory.liveFrames(pack)).flatMap(({ chunks }) => chunks),
      { folder, snapshots, signal, onUnreadable: ({ message }) => emit({ kind: "warning", message }) },
    );
  }

  /** A pack comes from the folder only if all of it is there. A part would free nothing, and add to the bill. */
  #isInFolder(pack: Pack): boolean {
    const files = this.#files;
    return files !== undefined && pack.kind === "data" &&
      idsIn(this.inventory.liveFrames(pack)).every((id) => files.has(id));
  }

  /** The writer needs the chunks of a group one after another. Each group stands where its first pack did. */
  #byGroup(packs: Iterable<Movable>): Iterable<Movable> {
    const places = this.#scratch.map<number>();
    const sorted = new SortedList<Movable & { place: number }>(this.#scratch, (a, b) => a.place - b.place);
    for (const movable of packs) {
      const group = this.#groupOf(this.inventory.knownTable(movable.usage.pack)) ?? "";
      places.add(group, places.size);
      sorted.add({ ...movable, place: places.get(group)! });
    }
    return sorted;
  }

  async #feed(given: Iterable<Movable>, write: WriteInput): Promise<void> {
    const packs = this.#byGroup(given);
    for (const { usage, download } of packs) if (!download) await this.#copyFromFiles(usage.pack, write);
    const sent = new Map<PackName, Set<number>>();
    await this.options.retrieval.readEach(this.#downloads(packs), async (source) => {
      await this.#copyFromPack(source, sent.getOrInsert(source.pack.name, new Set()), write);
      sent.delete(source.pack.name);
    });
  }

  async #copyFromFiles(pack: Pack, write: WriteInput): Promise<void> {
    for (const { chunks, lane, layout } of this.#liveFrames(pack)) {
      for (const { id } of chunks) {
        const bytes = this.#files!.read(id);
        if (bytes) await write({ chunks: [{ id, bytes, lane, small: layout === "bundle" }], spent: [bytes] });
      }
    }
  }

  /** `sent` has the offsets of the frames that are written, in case the pack goes offline and comes again. */
  async #copyFromPack(source: PackSource, sent: Set<number>, write: WriteInput): Promise<void> {
    const frames = this.#liveFrames(source.pack).filter(({ offset }) => !sent.has(offset));
    await readOrBlock(this.view, source, frames, (opened) => {
      const { frame, chunks } = opened;
      // A frame that is partly bad comes again with the rest of its chunks.
      if (chunks.length === frame.chunks.length) sent.add(frame.offset);
      return write(repackFrame(opened, frame.lane));
    });
  }
}
