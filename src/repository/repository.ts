// A repository is a store with its keys. open.ts unlocks one, snapshots.ts lists its snapshots, and commit.ts adds one.
// A `View` of it finds chunks (index/), reads them (read/), walks trees (tree/) and stores new chunks (write/).
import { join } from "node:path";
import type { PackName } from "../format/ids.ts";
import type { KeyFile } from "../format/key_file.ts";
import type { Keyring } from "../format/keyring.ts";
import type { RepositoryConfig } from "../format/repository_config.ts";
import type { Store } from "../store/store.ts";
import { ChunkIndex } from "./index/chunk_index.ts";
import { TableCache } from "./index/table_cache.ts";
import { TableLoader } from "./index/table_loader.ts";
import { LocalState } from "./local_state.ts";
import { Memory } from "./memory.ts";
import { MetadataReader, MetaPackCache } from "./read/metadata_reader.ts";
import { SealedBlobs } from "./sealed_blobs.ts";
import { TreeReader } from "./tree/tree_reader.ts";

/** A repository whose index has listed the store, so that chunks can be found and read. Only `view()` makes one. */
export type View = Repository & { readonly hasListed: true };

/** An unlocked repository. */
export class Repository implements Disposable {
  readonly local: LocalState;
  readonly blobs: SealedBlobs;
  readonly metaPacks: MetaPackCache;
  readonly index: ChunkIndex;
  readonly metadata: MetadataReader;
  readonly trees: TreeReader;
  /** The packs whose damage their parity has made up for, in any read so far. */
  readonly healed = new Set<PackName>();
  /** Tells the user of damage that the job got round. Each message is given once. */
  readonly warn: (message: string) => void;
  /** Whether opening it showed work for `mendKeysAndConfig`. */
  lacksCopies = false;
  /** The key that opened it, if that has no copy that matches its checksum. */
  rescuedKey?: KeyFile;

  /** `keyId` names the key that opened it. */
  constructor(
    readonly store: Store,
    readonly config: RepositoryConfig,
    readonly keys: Keyring,
    readonly keyId: string,
    cacheDirectory: string,
    readonly memory: Memory = new Memory(),
    onWarning: (message: string) => void = () => {},
    avoidsCache = false,
  ) {
    const said = new Set<string>();
    this.warn = (message) => {
      if (!said.has(message)) onWarning(message);
      said.add(message);
    };
    this.local = new LocalState(cacheDirectory, config.id, store.location, avoidsCache);
    this.blobs = new SealedBlobs(store, keys, config.indexTier);
    this.metaPacks = new MetaPackCache(join(this.local.directory, "meta"));
    const tables = new TableCache(this.local.database);
    const loader = new TableLoader(store, keys, this.blobs, this.local.database, tables, this.warn);
    this.index = new ChunkIndex(
      store,
      this.blobs,
      tables,
      loader,
      this.metaPacks,
      () => this.local.newScratch(),
    );
    this.metadata = new MetadataReader(this, this.metaPacks);
    this.trees = new TreeReader(this.metadata);
  }

  /** Lists the store anew. The view covers the snapshots that were picked before this call. */
  async view(): Promise<View> {
    await this.index.refresh();
    return this as Repository as View;
  }

  close(): void {
    this.local.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
