import type { Bytes } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import type { Database } from "../../base/sqlite.ts";
import { openFrame, takeChunk } from "../../format/frame.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { Repository } from "../../repository/repository.ts";
import type { MetadataSource } from "../../repository/tree/tree_reader.ts";
import type { Source } from "../check/source.ts";

export type Origin = "salvaged" | "cache" | "source";

/** Reads listings and chunk lists from the store, else from this machine's cache, else from the source. */
export class SpareMetadata implements MetadataSource {
  readonly #spares: Database;
  readonly #packNames = new Map<Repository, Map<number, PackName>>();
  #rebuilding?: Promise<void>;
  #lastFrame?: { key: string; plain: Bytes };

  /** `lasting` is the repository over the real cache, whose index must not be refreshed: that forgets lost packs. */
  constructor(
    private readonly fresh: Repository,
    private readonly lasting: Repository,
    private readonly source?: Source,
  ) {
    this.#spares = fresh.local.scratch("CREATE TABLE spares (id BLOB PRIMARY KEY, bytes BLOB)");
  }

  async read(id: ChunkId): Promise<Bytes> {
    const found = await this.find(id);
    if (!found) throw new DamageError("A listing or chunk list is lost.");
    return found.bytes;
  }

  async find(id: ChunkId): Promise<{ bytes: Bytes; origin: Origin } | undefined> {
    try {
      return { bytes: await this.fresh.metadata.read(id), origin: "salvaged" };
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
    const cached = await this.#fromCache(id);
    if (cached) return { bytes: cached, origin: "cache" };
    const rebuilt = await this.#fromSource(id);
    return rebuilt && { bytes: rebuilt, origin: "source" };
  }

  /** Either cache may have the table of a pack that is gone. */
  async #fromCache(id: ChunkId): Promise<Bytes | undefined> {
    const { keys, metaPacks } = this.lasting;
    for (const repository of [this.lasting, this.fresh]) {
      const { cache } = repository.index;
      const names = this.#packNames.getOrInsertComputed(
        repository,
        () => new Map(Array.from(cache.packs(), ({ number, name }) => [number, name])),
      );
      for (const { pack, frame, offset, length } of cache.copies(id)) {
        const name = names.get(pack);
        const key = `${name} ${frame.offset}`;
        try {
          if (this.#lastFrame?.key !== key) {
            const sealed = name && !frame.runKey && metaPacks.read(name, frame);
            if (!sealed) continue;
            this.#lastFrame = { key, plain: await openFrame(keys, "meta", frame, sealed) };
          }
          return takeChunk(keys, "meta", this.#lastFrame.plain, { id, offset, length });
        } catch (error) {
          if (!(error instanceof DamageError)) throw error;
        }
      }
    }
    return undefined;
  }

  /** One pass over the source yields all that it can, as what lies below a lost listing may be lost too. */
  async #fromSource(id: ChunkId): Promise<Bytes | undefined> {
    await (this.#rebuilding ??= this.source?.rebuildListings((made, bytes) => {
      if (this.fresh.index.hasGoodCopy(made)) return;
      this.#spares.run("INSERT OR IGNORE INTO spares VALUES (unhex(?), ?)", made, bytes);
    }));
    const bytes = this.#spares.get<{ bytes: Bytes }>("SELECT bytes FROM spares WHERE id = unhex(?)", id)
      ?.bytes;
    return bytes && this.fresh.keys.chunkId("meta", bytes) === id ? bytes : undefined;
  }
}
