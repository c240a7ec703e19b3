// Opens and verifies the source's frames on workers, and turns them into what the destination's writer takes.
import { MiB, release } from "../../base/buffers.ts";
import type { TaskRunner, TaskSet } from "../../base/workers.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId, GroupId } from "../../format/ids.ts";
import { Keyring } from "../../format/keyring.ts";
import type { Secrets } from "../../format/secrets.ts";
import {
  type BadChunk,
  sealedFrame,
  type SealedRun,
  visitChunks,
  type WantedFrame,
} from "../../repository/read/frame_runs.ts";
import type { OpenedFrame } from "../../repository/read/read_frames.ts";
import type { ChunkBatch, MovedFrames } from "../../repository/write/chunk_stream.ts";
import { looseChunks, repackFrame } from "../../repository/write/repack.ts";

/** A run of well compressed frames can open to a thousand times its size, so it goes in parts. */
const PLAIN_BYTES_PER_TASK = 4 * MiB;

interface Repacked {
  inputs: (ChunkBatch | MovedFrames)[];
  /** Under other secrets, what each chunk is called at the destination. */
  renamed: { sourceId: ChunkId; id: ChunkId }[];
  /** Before compression. */
  bytes: number;
  bad: BadChunk<0>[];
  transfer: ArrayBuffer[];
}

interface CopyTasks {
  repack(part: SealedRun<0> & { group?: GroupId }): Promise<Repacked>;
}

export const copyTasks: TaskSet<{ source: Secrets; destination: Secrets }, CopyTasks> = {
  name: "copy",
  create(secrets): CopyTasks {
    const [source, destination] = [new Keyring(secrets.source), new Keyring(secrets.destination)];
    const sharesSecrets = source.repositoryId === destination.repositoryId;
    return {
      async repack({ group, ...run }) {
        const result: Repacked = { inputs: [], renamed: [], bytes: 0, bad: [], transfer: [] };
        const chunks: OpenedFrame<FramePlace>["chunks"] = [];
        result.bad = await visitChunks(source, run, (_, bytes, sourceId) => {
          const id = sharesSecrets ? sourceId : destination.chunkId("data", bytes);
          if (!sharesSecrets) result.renamed.push({ sourceId, id });
          result.bytes += bytes.length;
          chunks.push({ id, bytes });
        }, (frame, sealed) => {
          if (chunks.length === 0) return;
          const lane = { kind: run.kind, group, compress: frame.codec === "zstd" };
          const opened = { frame, sealed, chunks: chunks.splice(0) };
          const input = sharesSecrets ? repackFrame(opened, lane) : looseChunks(opened, lane);
          // Under other secrets, only what the destination takes for a small file comes this way.
          if ("chunks" in input) { for (const chunk of input.chunks) chunk.small = true; }
          result.inputs.push(input);
          const buffers = "chunks" in input ? input.spent! : input.frames.map(({ sealed }) => sealed);
          result.transfer.push(...buffers.map(({ buffer }) => buffer));
        });
        return result;
      },
    };
  },
};

function* partsOf(frames: readonly WantedFrame<0>[]): Generator<WantedFrame<0>[]> {
  let part: WantedFrame<0>[] = [], plainBytes = 0;
  for (const frame of frames) {
    if (part.length > 0 && plainBytes + frame.plainLength > PLAIN_BYTES_PER_TASK) {
      yield part;
      [part, plainBytes] = [[], 0];
    }
    part.push(frame);
    plainBytes += frame.plainLength;
  }
  if (part.length > 0) yield part;
}

/** Hands a downloaded run to the workers, and each result to `take`. Returns the chunks that are bad. */
export async function repackRun(
  tasks: TaskRunner<CopyTasks>,
  { kind, range, bytes, frames }: SealedRun<0>,
  group: GroupId | undefined,
  take: (repacked: Repacked) => Promise<void>,
): Promise<BadChunk<0>[]> {
  const bad: BadChunk<0>[][] = [];
  for (const part of partsOf(frames)) {
    const [{ offset }, last] = [part[0], part.at(-1)!];
    const span = { offset, length: last.offset + last.length - offset };
    const sealed = sealedFrame(range, bytes, { ...last, ...span }).slice();
    const request = { kind, group, range: span, frames: part, bytes: sealed };
    const repacked = await tasks.run("repack", request, [sealed.buffer]);
    bad.push(repacked.bad);
    await take(repacked);
  }
  release(bytes);
  return bad.flat();
}
