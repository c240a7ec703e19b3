import { DamageError } from "../base/errors.ts";
import { openFrame, takeChunk } from "../format/frame.ts";
import { type ChunkId, type PackName, shortId } from "../format/ids.ts";
import type { Keyring } from "../format/keyring.ts";
import { isStoreError, type Store } from "../store/store.ts";
import { type Bytes, MiB, release } from "../base/buffers.ts";
import type { ChunkCopy, ChunkIndex, Pack } from "./chunk_index.ts";
import { ChunkLocator } from "./chunk_locator.ts";
import { blobName } from "./layout.ts";
import type { MetaPackCache } from "./meta_pack_cache.ts";
import { isDamage } from "./sealed_blobs.ts";

const OPEN_FRAME_BYTES = 6 * MiB;
export const MAX_META_PACK_BYTES = 64 * MiB;

/** Where listings and chunk lists come from. */
export interface MetadataSource {
  /** The chunk, checked against its id; not to be changed or released. Fails with a `DamageError`. */
  read(id: ChunkId): Promise<Bytes>;
}

/** Reads meta chunks through the local copies of their packs, and keeps the latest frames open. */
export class MetadataReader implements MetadataSource {
  /** In order of last use. */
  readonly #frames = new Map<string, { plain: Promise<Bytes>; length: number }>();
  #frameBytes = 0;
  readonly #downloads = new Map<PackName, Promise<void>>();
  readonly #locator: ChunkLocator;

  constructor(
    private readonly store: Store,
    private readonly keys: Keyring,
    private readonly index: ChunkIndex,
    private readonly cache: MetaPackCache,
    private readonly warn: (message: string) => void,
  ) {
    this.#locator = new ChunkLocator(index, (id) => index.copies(id, "meta"));
  }

  async read(id: ChunkId): Promise<Bytes> {
    try {
      return await this.#readAnyCopy(id);
    } catch (error) {
      if (!isDamage(error)) throw error;
      await this.index.reloadOnce();
      return await this.#readAnyCopy(id);
    }
  }

  async #readAnyCopy(id: ChunkId): Promise<Bytes> {
    let failure: unknown;
    const tried = new Set<PackName>();
    const untried = (): ChunkCopy | undefined =>
      this.index.copies(id, "meta").find(({ pack }) => !tried.has(pack.name));
    for (let copy = this.#locator.locate(id); copy; copy = untried()) {
      tried.add(copy.pack.name);
      try {
        return takeChunk(this.keys, "meta", await this.#frameOf(copy), copy).slice();
      } catch (error) {
        if (isStoreError(error, "not-found")) await this.index.refreshWithout(copy.pack);
        else if (isDamage(error)) {
          failure ??= new DamageError(`${copy.pack.blob.name} is damaged: ${error.message}`);
        } else if (isStoreError(error, "offline")) failure = error;
        else throw error;
      }
    }
    throw failure ?? new DamageError(`No pack holds metadata chunk ${shortId(id)}.`);
  }

  #frameOf(copy: ChunkCopy): Promise<Bytes> {
    const { offset, length, plainLength, codec } = copy.frame;
    const key = `${copy.pack.name} ${offset} ${length} ${plainLength} ${codec}`;
    let frame = this.#frames.get(key);
    if (frame) this.#frames.delete(key);
    else {
      frame = { plain: this.#openOrSpare(copy), length: copy.frame.plainLength };
      this.#frameBytes += frame.length;
    }
    this.#frames.set(key, frame);
    for (const [oldest, { plain, length }] of this.#frames) {
      if (this.#frameBytes <= OPEN_FRAME_BYTES || oldest === key) break;
      this.#frames.delete(oldest);
      this.#frameBytes -= length;
      // Those who wait for it come first, and have copied their chunks by then.
      plain.then(release, () => {});
    }
    return frame.plain;
  }

  async #openOrSpare(copy: ChunkCopy): Promise<Bytes> {
    const { frame, pack: { name, blob, spare } } = copy;
    const warn = (state: string): void =>
      this.warn(`${blobName("meta", name)} is ${state}, so firn uses its spare copy. Run \`firn repair\`.`);
    try {
      const plain = await this.#open(copy);
      if (blob === spare) warn("missing");
      return plain;
    } catch (error) {
      if (!isDamage(error) || !spare || spare === blob || spare.tier === "archive") throw error;
      const plain = await openFrame(this.keys, "meta", frame, await this.store.readRange(spare.name, frame));
      warn("damaged");
      return plain;
    }
  }

  async #open({ pack, frame }: ChunkCopy): Promise<Bytes> {
    const openCached = async (): Promise<Bytes | undefined> => {
      const sealed = this.cache.read(pack.name, frame);
      if (!sealed) return undefined;
      return await openFrame(this.keys, "meta", frame, sealed).catch(() => undefined).finally(() =>
        release(sealed)
      );
    };
    const cached = await openCached();
    if (cached) return cached;
    await this.#downloads.getOrInsertComputed(pack.name, () => this.#download(pack));
    return await openCached() ??
      await openFrame(this.keys, "meta", frame, await this.store.readRange(pack.blob.name, frame));
  }

  async #download({ name, blob }: Pack): Promise<void> {
    try {
      const bytes = await this.store.read(blob.name, MAX_META_PACK_BYTES);
      this.cache.save(name, bytes);
      release(bytes);
    } catch (error) {
      // Single frames may still be readable.
      if (!isDamage(error)) throw error;
    }
  }
}
