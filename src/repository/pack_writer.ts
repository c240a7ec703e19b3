import type { ChunkRef } from "../format/bundle.ts";
import { type PackKind, type PackName, randomId } from "../format/ids.ts";
import { endPack, tableBlob } from "../format/pack.ts";
import type { FrameRecord } from "../format/table_of_contents.ts";
import { StoreError, type Tier, type Upload } from "../store/store.ts";
import { type Bytes, concat, release } from "../base/buffers.ts";
import type { TaskGroup } from "../base/concurrency.ts";
import { blobName, spareName } from "./layout.ts";
import type { Repository } from "./repository.ts";

export interface WrittenPack {
  pack: PackName;
  kind: PackKind;
  chunks: ChunkRef[];
}

/** Streams one pack to the store as it fills. */
export class PackWriter {
  readonly name = randomId() as PackName;
  /** Of the frames so far. */
  size = 0;
  chunkCount = 0;
  readonly #records: FrameRecord[] = [];
  readonly #upload: Upload;
  readonly #puts: Promise<void>[] = [];
  #sentBytes = 0;
  #unsent: Bytes[] = [];
  /** A meta pack is kept whole, for its spare and the local cache. */
  readonly #kept: Bytes[] = [];

  /** `transfers` bounds the blocks in flight, over all packs. */
  constructor(
    private readonly repository: Repository,
    readonly kind: PackKind,
    private readonly tier: Tier,
    private readonly transfers: TaskGroup,
  ) {
    this.#upload = repository.store.upload(blobName(kind, this.name), tier);
  }

  /** Takes over `sealed`. Resolves when there is room for more. */
  async add(record: FrameRecord, sealed: Bytes): Promise<void> {
    this.#records.push(record);
    this.size += sealed.length;
    this.chunkCount += record.chunks.length;
    this.#unsent.push(sealed);
    if (this.size - this.#sentBytes >= this.repository.store.blockSize) await this.#send();
  }

  /** Makes the pack durable, then its `toc/` blob and its spare, and adds it to the index. */
  async finish(): Promise<WrittenPack> {
    const { store, keys, blobs, index, metaPacks } = this.repository;
    const { table, sealedTable, trailer } = await endPack(keys, this.name, this.kind, this.#records);
    this.#unsent.push(trailer);
    await this.#send();
    await Promise.all(this.#puts);
    const name = blobName(this.kind, this.name);
    if (await this.#upload.commit() === "exists") {
      throw new StoreError("store-failed", `Cannot write ${name} to ${store.location}: that name is taken.`);
    }
    await blobs.createSealed(tableBlob(this.name), sealedTable);
    const tier = store.hasTiers ? this.tier : undefined;
    const blob = { name, size: table.size, created: Date.now(), tier };
    const spare = this.kind === "meta" ? { ...blob, name: spareName(name) } : undefined;
    if (spare) {
      const whole = concat(this.#kept);
      this.#kept.forEach(release);
      await blobs.createSealed(spare.name, whole);
      metaPacks.save(this.name, whole);
      release(whole);
    }
    index.add(table, blob, spare);
    release(table.bytes);
    return { pack: this.name, kind: this.kind, chunks: this.#records.flatMap(({ chunks }) => chunks) };
  }

  abort(): Promise<void> {
    return this.#upload.abort();
  }

  #send(): Promise<void> {
    const parts = this.#unsent.splice(0);
    const bytes = parts.length === 1 ? parts[0] : concat(parts);
    if (parts.length > 1) parts.forEach(release);
    const offset = this.#sentBytes;
    this.#sentBytes += bytes.length;
    return this.transfers.start(() => {
      const put = this.#upload.put({ index: this.#puts.length, offset, bytes }).then(() => {
        this.repository.blobs.bytesUploaded += bytes.length;
        if (this.kind === "meta") this.#kept[this.#puts.indexOf(put)] = bytes;
        else release(bytes);
      });
      this.#puts.push(put);
      return put;
    });
  }
}
