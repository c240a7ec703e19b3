import type { Bytes } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import type { Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import { type SealedRun, visitChunks } from "../../repository/read/frame_runs.ts";
import type { View } from "../../repository/repository.ts";
import type { MetadataSource } from "../../repository/tree/tree_reader.ts";
import type { SourceFolder } from "../check/source_folder.ts";

export type ChunkOrigin = "salvaged" | "cache" | "source" | "copy";

interface FoundChunk {
  bytes: Bytes;
  origin: ChunkOrigin;
}

/** Reads listings and chunk lists from the store, else from this machine's cache, else from the source. */
export class SpareMetadata implements MetadataSource {
  readonly #spares: Database;
  readonly #openedPacks = new Set<PackName>();
  #rebuilding?: Promise<void>;

  /** `cached` is the repository over the real cache, whose index must not be refreshed: that forgets lost packs. */
  constructor(
    private readonly fresh: View,
    private readonly cached: View,
    scratch: Scratch,
    private readonly source?: SourceFolder,
  ) {
    this.#spares = scratch.sql("CREATE TABLE spares (id BLOB PRIMARY KEY, bytes BLOB, origin TEXT)");
  }

  async read(id: ChunkId): Promise<Bytes> {
    const found = await this.find(id);
    if (!found) throw new DamageError("A list of files or chunks is lost.");
    return found.bytes;
  }

  async find(id: ChunkId): Promise<FoundChunk | undefined> {
    try {
      return { bytes: await this.fresh.metadata.read(id), origin: "salvaged" };
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
    if (!this.#kept(id)) await this.#keepFromCache(id);
    if (!this.#kept(id)) await this.#keepFromSource();
    return this.#kept(id);
  }

  #kept(id: ChunkId): FoundChunk | undefined {
    const found = this.#spares.get<FoundChunk>("SELECT bytes, origin FROM spares WHERE id = unhex(?)", id);
    return found && this.fresh.keys.chunkId("meta", found.bytes) === id ? found : undefined;
  }

  #keep(id: ChunkId, bytes: Bytes, origin: ChunkOrigin): void {
    const sql = "INSERT OR IGNORE INTO spares VALUES (unhex(?), ?, ?)";
    this.#spares.run(sql, id, bytes, origin);
  }

  /** Keeps all of each cached pack that holds the chunk. Either cache may have the table of a pack that is gone. */
  async #keepFromCache(id: ChunkId): Promise<void> {
    const { keys, metaPacks } = this.cached;
    for (const { index } of [this.cached, this.fresh]) {
      for (const { pack: name } of index.cache.copies(id)) {
        const table = !this.#openedPacks.has(name) && index.table(name);
        if (!table || table.kind !== "meta") continue;
        this.#openedPacks.add(name);
        for (const frame of table.frames) {
          const bytes = metaPacks.read(name, frame);
          if (!bytes) continue;
          const run: SealedRun<undefined> = { kind: "meta", range: frame, frames: [frame], bytes };
          await visitChunks(keys, run, (_, chunk, id) => this.#keep(id, chunk, "cache"));
        }
      }
    }
  }

  /** One pass over the source yields all that it can, as what lies below a lost listing may be lost too. */
  async #keepFromSource(): Promise<void> {
    await (this.#rebuilding ??= this.source?.rebuildListings((id, bytes) => {
      if (!this.fresh.index.hasGoodCopy(id)) this.#keep(id, bytes, "source");
    }));
  }
}
