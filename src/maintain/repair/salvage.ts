import { type Bytes, release, totalLength } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import { openFrame, takeChunk } from "../../format/frame.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { framesIn } from "../../repository/read/frame_runs.ts";
import type { ReadRange } from "../../repository/read/read_frames.ts";
import { readOrNothing } from "../../repository/read/verify_pack.ts";
import type { Repository } from "../../repository/repository.ts";
import { DATA_LANE, type NewChunk } from "../../repository/write/chunk_stream.ts";
import type { Delivery } from "../../retrieval/options.ts";
import type { Need } from "../../retrieval/retrieval.ts";
import type { HarmedChunks } from "../check/harmed_chunks.ts";
import type { PackHealth } from "../check/pack_health.ts";

/** A frame is given up only when it has failed this often: the first time may have been the network's fault. */
const READS = 3;

/** Takes the chunks that can still be read out of damaged data packs. */
export class Salvage {
  constructor(
    private readonly repository: Repository,
    private readonly health: PackHealth,
    private readonly harmed: HarmedChunks,
  ) {}

  /** The damaged packs that hold a chunk which is still to be found. */
  needs(): Need[] {
    return [...this.repository.index.packs.values()].flatMap((pack) => {
      const frames = pack.kind === "data" && !this.health.isSound(pack) ? this.#framesToTry(pack) : [];
      return frames.length > 0 ? [{ pack, bytes: totalLength(frames), reads: frames.length }] : [];
    });
  }

  /** Yields each frame's harmed chunks, checked against their ids. */
  async *chunks({ pack, read }: Pick<Delivery, "pack" | "read">): AsyncGenerator<NewChunk[]> {
    for (const frame of this.#framesToTry(pack)) {
      const plain = await this.#open(frame, read);
      const chunks: NewChunk[] = [];
      for (const place of frame.chunks.filter(({ id }) => this.harmed.get(id)?.found === false)) {
        try {
          const bytes = new Uint8Array(takeChunk(this.repository.keys, "data", plain, place));
          chunks.push({ id: place.id, bytes, lane: DATA_LANE, small: frame.layout === "bundle" });
        } catch (error) {
          if (!(error instanceof DamageError)) throw error;
          this.harmed.markLost(place.id);
        }
      }
      release(plain);
      yield chunks;
    }
  }

  /** An offline pack is paid for only where there is hope. */
  #framesToTry(pack: Pack): Frame[] {
    return framesIn(this.repository, pack).filter((frame) =>
      frame.chunks.some((place) => {
        const chunk = this.harmed.get(place.id);
        if (!chunk || chunk.found) return false;
        return !isOffline(pack) ||
          (chunk.harm !== "accepted" && this.health.isReadable({ ...place, pack, frame }));
      })
    );
  }

  /** Empty if it does not open. */
  async #open(frame: Frame, read: ReadRange): Promise<Bytes> {
    for (let reads = 0; reads < READS; reads++) {
      try {
        return await openFrame(this.repository.keys, "data", frame, await readOrNothing(read, frame));
      } catch (error) {
        if (!(error instanceof DamageError)) throw error;
      }
    }
    return new Uint8Array();
  }
}
