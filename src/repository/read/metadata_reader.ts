// Listings and chunk lists. Their packs are small and read at every run, so this machine keeps a copy of each.
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { type Bytes, MiB, release } from "../../base/buffers.ts";
import { type ChunkId, type PackName, randomId, shortId } from "../../format/ids.ts";
import { MAX_META_PACK_BYTES } from "../../format/pack.ts";
import { type ByteRange, isStoreError } from "../../store/store.ts";
import { type ChunkCopy, isOffline, isSpare, type Pack } from "../index/chunk_index.ts";
import { blobName } from "../layout.ts";
import { LocalState } from "../local_state.ts";
import { isDamage } from "../sealed_blobs.ts";
import { type MetadataSource, TreeReader } from "../tree/tree_reader.ts";
import { ChunkCache } from "./chunk_cache.ts";
import { packInStore, type PackSource, type ReadAccess } from "./read_frames.ts";

const OPEN_FRAME_BYTES = 6 * MiB;
/** A snapshot's listings lie in the packs of many runs, and a walk reads from all of those by turns. */
const MAX_OPEN_FRAME_BYTES = 24 * MiB;

/** Reads meta chunks through the local copies of their packs, and falls back on the spares of those. */
export class MetadataReader implements MetadataSource {
  readonly #chunks: ChunkCache;
  /** The downloads that are under way or have succeeded. */
  readonly #downloads = new Map<PackName, Promise<void>>();
  /** The blobs whose last download found them in the Archive tier, whatever the listing said. */
  readonly #offline = new Set<string>();

  constructor(private readonly access: ReadAccess, private readonly cache: MetaPackCache) {
    this.#chunks = new ChunkCache(access, {
      capacity: OPEN_FRAME_BYTES,
      maxCapacity: MAX_OPEN_FRAME_BYTES,
      // A pack in the Archive tier is not damaged. The job must hear of it, to warn of the lifecycle rule.
      copiesOf: (id) =>
        access.index.copies(id, "meta").flatMap((copy) =>
          this.#offline.has(copy.pack.blob.name) ? [copy] : withSpare(copy)
        ),
      sourceOf: (pack) => this.#sourceOf(pack),
      notStored: (id) => `No pack holds metadata chunk ${shortId(id)}.`,
      onOpened: (pack) => this.#warnOfSpare(pack),
    });
  }

  read(id: ChunkId): Promise<Bytes> {
    return this.#chunks.read(id);
  }

  /** For a job that is done with the listings, and needs the memory for content. */
  closeFrames(): void {
    this.#chunks[Symbol.dispose]();
  }

  #sourceOf(pack: Pack): PackSource {
    const { read } = packInStore(this.access, pack);
    const fromCache = (range: ByteRange): Bytes | undefined => this.cache.read(pack.name, range);
    return {
      pack,
      firstRead: async (range) =>
        fromCache(range) ?? await this.#downloadOnce(pack).then(() => fromCache(range) ?? read(range)),
      // The local copy may be what was bad, so a second read replaces it too.
      read: (range) => this.#downloadOnce(pack).then(() => read(range)),
    };
  }

  #downloadOnce({ name, blob }: Pack): Promise<void> {
    return this.#downloads.getOrInsertComputed(
      name,
      () =>
        this.access.store.read(blob.name, MAX_META_PACK_BYTES).then((bytes) => {
          this.#offline.delete(blob.name);
          this.cache.save(name, bytes);
          release(bytes);
        }, (error) => {
          // Single frames may still be readable.
          if (isDamage(error)) return;
          if (isStoreError(error, "offline")) this.#offline.add(blob.name);
          this.#downloads.delete(name);
          throw error;
        }),
    );
  }

  #warnOfSpare(pack: Pack): void {
    if (!isSpare(pack)) return;
    const { name, blob } = pack;
    const state = this.access.index.packs.get(name)?.blob.name === blob.name ? "missing" : "damaged";
    this.access.warn(
      `${blobName("meta", name)} is ${state}, so firn uses its spare copy. Run \`firn repair\`.`,
    );
  }
}

/** Returns the copy, and then the same place in its pack's spare. */
function withSpare(copy: ChunkCopy): ChunkCopy[] {
  const { spare } = copy.pack;
  const pack = spare && !isSpare(copy.pack) && { ...copy.pack, blob: spare };
  return pack && !isOffline(pack) ? [copy, { ...copy, pack }] : [copy];
}

/** Local copies of `meta/` packs, still sealed. Any failure here only means a download. */
export class MetaPackCache {
  constructor(private readonly directory: string) {}

  /** Undefined if the pack is not here. The bytes are not to be trusted until they open. */
  read(pack: PackName, { offset, length }: ByteRange): Bytes | undefined {
    try {
      using file = Deno.openSync(join(this.directory, pack));
      const bytes = new Uint8Array(length);
      file.seekSync(offset, Deno.SeekMode.Start);
      file.readSync(bytes);
      return bytes;
    } catch {
      return undefined;
    }
  }

  save(pack: PackName, ...parts: Uint8Array[]): void {
    const temporary = `${pack}.${randomId()}`;
    try {
      for (const part of parts) Deno.writeFileSync(join(this.directory, temporary), part, { append: true });
      Deno.renameSync(join(this.directory, temporary), join(this.directory, pack));
    } catch {
      this.remove(temporary);
    }
  }

  remove(name: string): void {
    try {
      Deno.removeSync(join(this.directory, name));
    } catch {
      // Most packs were never here.
    }
  }
}

/** Serves a cached pack only once a download has matched it. One that differs stays: repair may need it. */
class ConfirmedMetaPacks extends MetaPackCache {
  readonly #confirmed = new Set<PackName>();

  override read(pack: PackName, range: ByteRange): Bytes | undefined {
    return this.#confirmed.has(pack) ? super.read(pack, range) : undefined;
  }

  override save(pack: PackName, bytes: Uint8Array): void {
    const cached = super.read(pack, { offset: 0, length: bytes.length });
    if (!cached) super.save(pack, bytes);
    if (!cached || Buffer.compare(cached, bytes) === 0) this.#confirmed.add(pack);
    if (cached) release(cached);
  }
}

/** Reads trees as the store has them now, so that the cache cannot hide damage. */
export function storedTrees(view: ReadAccess & { local: LocalState }): TreeReader {
  return new TreeReader(new MetadataReader(view, new ConfirmedMetaPacks(join(view.local.directory, "meta"))));
}
