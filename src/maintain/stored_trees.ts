import { Buffer } from "node:buffer";
import { join } from "node:path";
import type { PackName } from "../format/ids.ts";
import { MetaPackCache } from "../repository/meta_pack_cache.ts";
import { MetadataReader } from "../repository/metadata_reader.ts";
import type { Repository } from "../repository/repository.ts";
import { TreeReader } from "../repository/tree_reader.ts";
import type { ByteRange } from "../store/store.ts";
import { type Bytes, release } from "../base/buffers.ts";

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
export function storedTrees({ store, keys, index, local, warn }: Repository): TreeReader {
  const packs = new ConfirmedMetaPacks(join(local.directory, "meta"));
  return new TreeReader(new MetadataReader(store, keys, index, packs, warn));
}
