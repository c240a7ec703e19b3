// The end of the writer's chain: sealed frames go into packs, and each pack streams to the store as it fills.
import { type Bytes, concat, MiB, release } from "../../base/buffers.ts";
import { TaskGroup } from "../../base/concurrency.ts";
import type { ChunkRef } from "../../format/bundle.ts";
import { type PackKind, type PackName, randomId } from "../../format/ids.ts";
import { endPack, parityEncoderFor, tableBlob } from "../../format/pack.ts";
import type { ParityEncoder } from "../../format/parity.ts";
import type { FrameRecord, PackLabel, PackSettings } from "../../format/table_of_contents.ts";
import { StoreError, type Upload, writtenBlob } from "../../store/store.ts";
import type { Tier } from "../../store/tariff.ts";
import { blobName, spareName } from "../layout.ts";
import type { View } from "../repository.ts";
import type { Flush, MovedFrames } from "./chunk_stream.ts";

/** Meta packs are downloaded whole. */
const META_PACK_BYTES = 8 * MiB;
/** Bounds a table of contents, and the ids held in memory, where files are tiny. */
const MAX_PACK_CHUNKS = 16_384;

/** The part of a `View` that the writer uses. */
export type WriteAccess = Pick<View, "store" | "config" | "keys" | "blobs" | "index" | "metaPacks">;

export interface SealedFrame {
  lane: MovedFrames["lane"];
  record: FrameRecord;
  /** Released once it is uploaded. */
  sealed: Bytes;
}

export interface WrittenPack {
  pack: PackName;
  kind: PackKind;
  chunks: ChunkRef[];
}

/** Streams one pack to the store as it fills. */
class PackWriter {
  /** Of the frames so far. */
  #size = 0;
  #chunkCount = 0;
  readonly #limit: number;
  readonly #records: FrameRecord[] = [];
  readonly #parity?: ParityEncoder;
  readonly #upload: Upload;
  readonly #puts: Promise<void>[] = [];
  #sentBytes = 0;
  #unsent: Bytes[] = [];
  #unsentBytes = 0;
  /** A meta pack is kept whole, for its spare and the local cache. */
  readonly #kept: Bytes[] = [];

  /** `transfers` bounds the blocks in flight, over all packs. */
  constructor(
    private readonly view: WriteAccess,
    private readonly label: PackLabel & { settings: PackSettings },
    private readonly tier: Tier,
    private readonly transfers: TaskGroup,
  ) {
    const { pack, kind, settings } = label;
    this.#limit = Math.min(settings.packSize, kind === "meta" ? META_PACK_BYTES : Infinity);
    if (settings.parity === "auto" && !view.store.verifiesAtRest) {
      this.#parity = parityEncoderFor(this.#limit);
    }
    this.#upload = view.store.upload(blobName(kind, pack), tier);
  }

  accepts({ lane, sealed }: SealedFrame): boolean {
    return lane.group === this.label.group && this.#size + sealed.length <= this.#limit &&
      this.#chunkCount < MAX_PACK_CHUNKS;
  }

  /** Resolves when there is room for more. */
  async add({ record, sealed }: SealedFrame): Promise<void> {
    this.#records.push(record);
    this.#size += sealed.length;
    this.#chunkCount += record.chunks.length;
    this.#parity?.add(sealed);
    this.#queue(sealed);
    if (this.#unsentBytes >= this.view.store.blockSize) await this.#send();
  }

  /** Makes the pack durable, then its `toc/` blob and its spare, and adds it to the index. */
  async finish(): Promise<WrittenPack> {
    const { store, keys, blobs, index, metaPacks } = this.view;
    const { pack, kind } = this.label;
    const { table, sealedTable, trailer } = await endPack(keys, this.label, this.#records, this.#parity);
    for (const piece of trailer) {
      if (this.#unsentBytes >= Math.max(store.blockSize, MiB)) await this.#send();
      this.#queue(piece);
    }
    await this.#send();
    await Promise.all(this.#puts);
    const name = blobName(kind, pack);
    if (await this.#upload.commit() === "exists") {
      throw new StoreError("store-failed", `Cannot write ${name} to ${store.location}: that name is taken.`);
    }
    await blobs.createSealed(tableBlob(pack), sealedTable);
    const tier = store.tiers ? this.tier : undefined;
    const blob = writtenBlob(name, table.size, tier);
    const spare = kind === "meta" ? { ...blob, name: spareName(name) } : undefined;
    if (spare) {
      const whole = concat(this.#kept);
      this.#kept.forEach(release);
      await blobs.createSealed(spare.name, whole);
      metaPacks.save(pack, whole);
      release(whole);
    }
    index.add(table, blob, spare);
    release(table.bytes);
    return { pack, kind, chunks: this.#records.flatMap(({ chunks }) => chunks) };
  }

  abort(): Promise<void> {
    return this.#upload.abort();
  }

  #queue(bytes: Bytes): void {
    this.#unsent.push(bytes);
    this.#unsentBytes += bytes.length;
  }

  #send(): Promise<void> {
    this.#unsentBytes = 0;
    const parts = this.#unsent.splice(0);
    const bytes = parts.length === 1 ? parts[0] : concat(parts);
    if (parts.length > 1) parts.forEach(release);
    const offset = this.#sentBytes;
    this.#sentBytes += bytes.length;
    return this.transfers.start(() => {
      const put = this.#upload.put({ index: this.#puts.length, offset, bytes }).then(() => {
        this.view.blobs.bytesUploaded += bytes.length;
        if (this.label.kind === "meta") this.#kept[this.#puts.indexOf(put)] = bytes;
        else release(bytes);
      });
      this.#puts.push(put);
      return put;
    });
  }
}

/** Closes once every pack is durable, and drops unfinished packs if it fails. `tier` is for data packs. */
export function uploadPacks(
  view: WriteAccess,
  settings: PackSettings,
  tier: Tier,
  onPack: (written: WrittenPack) => void,
): WritableStream<SealedFrame[] | Flush> {
  const transfers = new TaskGroup(view.store.connections);
  const finishing = new TaskGroup(view.store.connections);
  const open = new Map<"meta" | "data" | "group", PackWriter>();
  const unfinished = new Set<PackWriter>();

  const finish = async (slot: "meta" | "data" | "group"): Promise<void> => {
    const pack = open.get(slot);
    if (!pack) return;
    open.delete(slot);
    await finishing.start(async () => {
      const written = await pack.finish();
      unfinished.delete(pack);
      onPack(written);
    });
  };
  const finishAll = async (): Promise<void> => {
    for (const slot of [...open.keys()]) await finish(slot);
    await finishing.finish();
  };
  const packFor = async (frame: SealedFrame): Promise<PackWriter> => {
    const { kind, group } = frame.lane;
    const slot = group === undefined ? kind : "group";
    const current = open.get(slot);
    if (current?.accepts(frame)) return current;
    await finish(slot);
    const label = { pack: randomId() as PackName, kind, group, settings };
    const fresh = new PackWriter(view, label, kind === "meta" ? view.config.indexTier : tier, transfers);
    open.set(slot, fresh);
    unfinished.add(fresh);
    return fresh;
  };
  const add = async (frames: SealedFrame[]): Promise<void> => {
    for (const frame of frames) await (await packFor(frame)).add(frame);
  };
  const abandon = async (): Promise<void> => {
    await finishing.settle();
    await transfers.settle();
    await Promise.all([...unfinished].map((pack) => pack.abort()));
  };
  const orAbandon = (work: Promise<void>): Promise<void> =>
    work.catch(async (error) => {
      await abandon();
      throw error;
    });

  return new WritableStream({
    write: (item) =>
      orAbandon(
        Array.isArray(item) ? add(item) : finishAll().then(() => item.onDurable()),
      ),
    close: () => orAbandon(finishAll()),
    abort: abandon,
  });
}
