import { release } from "../../base/buffers.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import { findLocalChunks, type LocalChunk, type LocalSearch, WantedChunks } from "../../local/find_chunks.ts";
import { type ChunkBatch, DATA_LANE } from "../../repository/chunk_stream.ts";
import type { Repository } from "../../repository/repository.ts";
import { idsIn } from "../frames.ts";
import type { Inventory, Stock } from "./inventory.ts";

/** The live chunks of packs, as the files of `--from` hold them. */
export class LocalSources {
  constructor(
    private readonly repository: Repository,
    private readonly inventory: Inventory,
    private readonly search: Omit<LocalSearch, "wanted">,
  ) {}

  /** The packs whose every live chunk is there. To rewrite only a part would free nothing, and add to the bill. */
  async covered(packs: readonly Stock[]): Promise<Set<Stock>> {
    const data = packs.filter(({ pack }) => pack.kind === "data");
    const wanted = this.#wanted(data);
    for await (const { bytes } of this.#find(wanted)) release(bytes);
    return new Set(data.filter((stock) => !idsIn(this.#frames(stock)).some((id) => wanted.has(id))));
  }

  async *batches(packs: readonly Stock[]): AsyncGenerator<ChunkBatch> {
    for await (const { id, bytes, small } of this.#find(this.#wanted(packs))) {
      yield { chunks: [{ id, bytes, small, lane: DATA_LANE }], spent: [bytes] };
    }
  }

  #frames({ pack }: Stock): Frame[] {
    return this.inventory.liveFrames(pack);
  }

  #wanted(packs: readonly Stock[]): WantedChunks {
    const wanted = new WantedChunks(this.repository.local);
    for (const stock of packs) {
      for (const { chunks } of this.#frames(stock)) {
        for (const { id, length } of chunks) wanted.add(id, length);
      }
    }
    return wanted;
  }

  #find(wanted: WantedChunks): AsyncGenerator<LocalChunk> {
    return findLocalChunks(this.repository, { ...this.search, wanted });
  }
}
