// Hands a downloaded run to the workers, and what they have verified to the destination's writer.
import { MiB, release } from "../../base/buffers.ts";
import type { TaskRunner } from "../../base/workers.ts";
import type { GroupId } from "../../format/ids.ts";
import {
  type BadChunk,
  sealedFrame,
  type SealedRun,
  type WantedFrame,
} from "../../repository/read/frame_runs.ts";
import type { ChunkBatch, MovedFrames } from "../../repository/write/chunk_stream.ts";
import type { CopyTasks, OpenedRun } from "./frame_tasks.ts";

/** A run of well compressed frames can open to a thousand times its size, so it goes in parts. */
const PLAIN_BYTES_PER_TASK = 4 * MiB;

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

/** Returns the chunks that are bad. No byte of their frames is written sealed, so damage cannot spread. */
export async function moveFrames(
  tasks: TaskRunner<CopyTasks>,
  { kind, range, bytes, frames }: SealedRun<0>,
  group: GroupId | undefined,
  write: (input: ChunkBatch | MovedFrames, opened: OpenedRun) => Promise<void>,
): Promise<BadChunk<0>[]> {
  const bad: BadChunk<0>[][] = [];
  for (const part of partsOf(frames)) {
    const [{ offset }, last] = [part[0], part.at(-1)!];
    const span = { offset, length: last.offset + last.length - offset };
    const sealed = sealedFrame(range, bytes, { ...last, ...span }).slice();
    const opened = await tasks.run("open", { kind, range: span, frames: part, bytes: sealed }, [
      sealed.buffer,
    ]);
    bad.push(opened.bad);
    const moved = opened.whole.map((record) => ({ record, sealed: sealedFrame(range, bytes, record) }));
    if (moved.length > 0) await write({ lane: { kind, group }, frames: moved }, opened);
    let at = 0;
    const chunks = opened.loose.map(({ id, length, compress }) => (
      { id, bytes: opened.bytes.subarray(at, at += length), lane: { kind, compress, group }, small: true }
    ));
    if (chunks.length > 0) await write({ chunks, spent: [opened.bytes] }, opened);
  }
  release(bytes);
  return bad.flat();
}
