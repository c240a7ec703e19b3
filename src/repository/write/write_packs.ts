// The one writer. Every job stores chunks through `writePacks`, which is one chain of streams:
//
//   drop known chunks → bundle the small ones → compress and seal, on workers → pack, add parity and upload
//
// Frames that are moved from another pack skip the first three stages.
import { MiB, totalLength } from "../../base/buffers.ts";
import { mapInOrder, type Stage } from "../../base/stages.ts";
import type { TaskRunner, Workers } from "../../base/workers.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { PackSettings } from "../../format/table_of_contents.ts";
import type { Traffic } from "../../store/net/pacing.ts";
import type { Tier } from "../../store/tariff.ts";
import type { Flush, MovedFrames, PackInput, PlainFrame } from "./chunk_stream.ts";
import { type FrameTasks, frameTasks } from "./frame_tasks.ts";
import { bundleChunks } from "./make_frames.ts";
import { type SealedFrame, uploadPacks, type WriteAccess, type WrittenPack } from "./upload_packs.ts";

export const DEFAULT_PACK_SIZE = 64 * MiB;
export const DEFAULT_COMPRESSION = 3;

/** To keep the settings of a pack that is rewritten, spread `index.table(pack).settings` into these. */
export interface WriteOptions extends Partial<PackSettings> {
  workers: Workers;
  /** For data packs. */
  tier: Tier;
  signal?: AbortSignal;
  /** Which chunks need not be stored. By default, those that have a good copy. Moved frames are always stored. */
  areStored?(ids: readonly ChunkId[]): boolean[];
  /** Told of each pack once it is durable. */
  onPack?(written: WrittenPack): void;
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
): Stage<PackInput, PackInput> {
  return new TransformStream({
    transform(batch, output): void {
      if ("onDurable" in batch) return output.enqueue(batch);
      if ("frames" in batch) {
        const { frames } = batch;
        for (const { record } of frames) for (const { id } of record.chunks) inFlight.add(id);
        forecast.take(totalLength(frames.map(({ sealed }) => sealed)));
        return output.enqueue(batch);
      }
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
): Stage<PlainFrame[] | MovedFrames | Flush, SealedFrame[] | Flush> {
  return mapInOrder(tasks.size + 2, async (frames: PlainFrame[] | MovedFrames | Flush) => {
    if ("onDurable" in frames) return frames;
    if ("frames" in frames) return frames.frames.map((frame) => ({ ...frame, lane: frames.lane }));
    const requests = frames.map(({ lane: { kind, compress }, layout, plain }) => (
      { kind, layout, plain, level: kind === "meta" ? DEFAULT_COMPRESSION : compress ? compression : 0 }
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

async function storeAll(
  view: WriteAccess,
  input: ReadableStream<PackInput>,
  options: WriteOptions,
): Promise<void> {
  const { keys, index } = view;
  const { compression = DEFAULT_COMPRESSION, packSize = DEFAULT_PACK_SIZE, parity = "auto" } = options;
  const { areStored = (ids) => index.haveGoodCopies(ids) } = options;
  const runKey = await keys.newRunKey();
  const tasks = options.workers.use(frameTasks, { secrets: keys.secrets, runKey: runKey.key });
  const inFlight = new Set<ChunkId>();
  const forecast = new UploadForecast(view.store.traffic);
  const onPack = (written: WrittenPack): void => {
    for (const { id } of written.chunks) inFlight.delete(id);
    options.onPack?.(written);
  };
  await input
    .pipeThrough(dropKnownChunks(areStored, inFlight, forecast))
    .pipeThrough(bundleChunks(packSize))
    .pipeThrough(sealFrames(tasks, runKey.publicKey, compression, forecast))
    .pipeTo(uploadPacks(view, { compression, packSize, parity }, options.tier, onPack), {
      signal: options.signal,
    });
}

/**
 * Stores each chunk that the repository lacks, once. The stream closes when all are durable and in the index.
 * If it fails or is aborted, its unfinished packs are dropped first.
 */
export function writePacks(view: WriteAccess, options: WriteOptions): WritableStream<PackInput> {
  const { readable, writable } = new TransformStream<PackInput, PackInput>();
  const input = writable.getWriter();
  const stored = storeAll(view, readable, options);
  // The chain's own error says more than that of its cancelled input.
  const failed = async (error: unknown): Promise<never> => {
    await stored;
    throw error;
  };
  return new WritableStream({
    start(controller): void {
      stored.catch((error) => {
        controller.error(error);
        // A chain that failed before it started leaves the first write waiting.
        readable.cancel(error).catch(() => {});
      });
    },
    write: (item) => input.write(item).catch(failed),
    close: () => input.close().then(() => stored, failed),
    abort: async (reason) => void await Promise.allSettled([input.abort(reason), stored]),
  });
}

/** Resolves once there is room for more. */
export type WriteInput = (input: PackInput) => Promise<void>;

/** Runs `writePacks` for a producer that is no stream. If `produce` fails, the unfinished packs are dropped. */
export async function feedPacks(
  view: WriteAccess,
  options: WriteOptions,
  produce: (write: WriteInput) => Promise<void>,
): Promise<void> {
  const writer = writePacks(view, options).getWriter();
  // A write or close after the stream has failed may only say that it is closed.
  const cause = (): Promise<void> => writer.closed;
  try {
    await produce((input) => writer.write(input).catch(cause));
  } catch (error) {
    await writer.abort(error);
    throw error;
  }
  await writer.close().catch(cause);
}
