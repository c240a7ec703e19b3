import { MiB, totalLength } from "../base/buffers.ts";
import { mapInOrder, type Stage } from "../base/stages.ts";
import type { TaskRunner, Workers } from "../base/workers.ts";
import type { ChunkId } from "../format/ids.ts";
import type { Traffic } from "../store/pacing.ts";
import type { Tier } from "../store/store.ts";
import { bundleChunks } from "./bundle_chunks.ts";
import type { Checkpoint, ChunkBatch, PlainFrame, SealedFrame } from "./chunk_stream.ts";
import { type FrameTasks, frameTasks } from "./frame_tasks.ts";
import type { Repository } from "./repository.ts";
import { type PackOptions, uploadPacks } from "./upload_packs.ts";

export const DEFAULT_PACK_SIZE = 64 * MiB;
export const DEFAULT_COMPRESSION = 3;

export interface WriteOptions extends PackOptions {
  workers: Workers;
  /** A zstd level, or 0 for none. */
  compression: number;
  tier: Tier;
  signal?: AbortSignal;
  /** Which chunks need not be stored. By default, those that have a good copy. */
  areStored?(ids: readonly ChunkId[]): boolean[];
}

/** Tells how much is due for upload, taking what is not yet sealed to compress as the rest did. */
class UploadForecast {
  readonly #start: number;
  #taken = 0;
  #plain = 0;
  #sealed = 0;

  constructor(private readonly traffic?: Traffic) {
    this.#start = traffic?.upload.moved ?? 0;
  }

  take(bytes: number): void {
    this.#taken += bytes;
    this.#tell();
  }

  seal(plain: number, sealed: number): void {
    this.#plain += plain;
    this.#sealed += sealed;
    this.#tell();
  }

  #tell(): void {
    if (this.traffic) this.traffic.uploadDue = this.#start + this.#taken * (this.#sealed / this.#plain || 1);
  }
}

function dropKnownChunks(
  areStored: (ids: ChunkId[]) => boolean[],
  inFlight: Set<ChunkId>,
  forecast: UploadForecast,
): Stage<ChunkBatch, ChunkBatch> {
  return new TransformStream({
    transform(batch, output): void {
      const stored = areStored(batch.chunks.map(({ id }) => id));
      const chunks = batch.chunks.filter(({ id }, at) =>
        !stored[at] && !inFlight.has(id) && inFlight.add(id)
      );
      forecast.take(chunks.reduce((sum, { bytes }) => sum + bytes.length, 0));
      output.enqueue({ ...batch, chunks });
    },
  });
}

function sealFrames(
  tasks: TaskRunner<FrameTasks>,
  runKey: string,
  compression: number,
  forecast: UploadForecast,
): Stage<PlainFrame[] | Checkpoint, SealedFrame[] | Checkpoint> {
  return mapInOrder(tasks.size * 2, async (frames: PlainFrame[] | Checkpoint) => {
    if (typeof frames === "function") return frames;
    const requests = frames.map(({ lane: { kind, compress }, plain }) => (
      { kind, plain, level: kind === "meta" ? DEFAULT_COMPRESSION : compress ? compression : 0 }
    ));
    const result = await tasks.run("seal", requests, [...new Set(frames.map(({ plain }) => plain.buffer))]);
    return result.frames.map(({ codec, sealed }, at): SealedFrame => {
      const { lane, layout, chunks } = frames[at];
      forecast.seal(totalLength(chunks), sealed.length);
      const record = {
        length: sealed.length,
        codec,
        layout,
        chunks,
        runKey: lane.kind === "data" ? runKey : undefined,
      };
      return { lane, record, sealed };
    });
  });
}

/** Stores each chunk that the repository lacks, once. Resolves when all are durable and in the index. */
export async function storeChunks(
  repository: Repository,
  batches: ReadableStream<ChunkBatch>,
  options: WriteOptions,
): Promise<void> {
  const { keys, index } = repository;
  const { areStored = (ids) => index.haveGoodCopies(ids) } = options;
  const runKey = await keys.newRunKey();
  const tasks = options.workers.use(frameTasks, { secrets: keys.secrets, runKey: runKey.key });
  const inFlight = new Set<ChunkId>();
  const forecast = new UploadForecast(repository.store.traffic);
  const packs = uploadPacks(repository, {
    ...options,
    onPack(written): void {
      for (const { id } of written.chunks) inFlight.delete(id);
      options.onPack?.(written);
    },
  });
  await batches
    .pipeThrough(dropKnownChunks(areStored, inFlight, forecast))
    .pipeThrough(bundleChunks(options.packSize))
    .pipeThrough(sealFrames(tasks, runKey.publicKey, options.compression, forecast))
    .pipeTo(packs, { signal: options.signal });
}
