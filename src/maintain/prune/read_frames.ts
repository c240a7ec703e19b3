import { release } from "../../base/buffers.ts";
import { openFrame, takeChunk } from "../../format/frame.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import { markDamaged } from "../../repository/index/damage_marks.ts";
import { type FrameRun, frameRuns, sealedFrame } from "../../repository/read/frame_runs.ts";
import type { Repository } from "../../repository/repository.ts";
import { isDamage } from "../../repository/sealed_blobs.ts";
import type { ChunkBatch } from "../../repository/write/chunk_stream.ts";
import type { Delivery } from "../../retrieval/options.ts";
import { isStoreError } from "../../store/store.ts";
import { blockedByDamage } from "./needs.ts";

async function* openRun(
  repository: Repository,
  delivery: Delivery,
  { range, frames }: FrameRun<Frame>,
  isSecondTry = false,
): AsyncGenerator<ChunkBatch> {
  const { keys } = repository;
  const { pack, read } = delivery;
  let at = 0;
  try {
    const bytes = await read(range);
    for (; at < frames.length; at++) {
      const frame = frames[at];
      const plain = await openFrame(keys, pack.kind, frame, sealedFrame(range, bytes, frame));
      const lane = { kind: pack.kind, compress: pack.kind === "meta" || frame.codec !== "raw" };
      const small = frame.layout === "bundle";
      const chunks = frame.chunks.map((chunk) => ({
        id: chunk.id,
        bytes: takeChunk(keys, pack.kind, plain, chunk),
        lane,
        small,
      }));
      yield { chunks, spent: [plain] };
    }
    release(bytes);
  } catch (error) {
    if (!isDamage(error)) throw error;
    // A mark is for good, so a fault on the way here must not earn one.
    if (!isSecondTry) return yield* openRun(repository, delivery, { range, frames: frames.slice(at) }, true);
    await markDamaged(repository, pack.name, [frames[at].offset]);
    throw blockedByDamage(`${pack.blob.name} is damaged: ${error.message}`);
  }
}

/**
 * Hands over the chunks that `frames` name, each checked against its id. Gives false if the pack has gone
 * meanwhile. Damage is marked, and is an obstacle.
 */
export async function readFrames(
  repository: Repository,
  delivery: Delivery,
  frames: readonly Frame[],
  take: (batch: ChunkBatch) => void | Promise<void>,
): Promise<boolean> {
  try {
    for (const run of frameRuns(frames)) {
      for await (const batch of openRun(repository, delivery, run)) await take(batch);
    }
    return true;
  } catch (error) {
    if (isStoreError(error, "not-found")) return false;
    throw error;
  }
}
