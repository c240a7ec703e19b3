import type { FramePlace } from "../format/frame.ts";
import type { ByteRange } from "../store/store.ts";
import { type Bytes, MiB } from "../base/buffers.ts";

export const RUN_BYTES = 4 * MiB;
/** A run that is little work to open may be longer: each costs a millisecond to fetch and hand to a worker. */
const LIGHT_RUN_PLAIN_BYTES = 8 * MiB;

/** Frames that lie end to end in a pack, and so take one request. */
export interface FrameRun<Frame extends FramePlace> {
  range: ByteRange;
  frames: Frame[];
}

/** Groups frames of one pack, given in the order of their offsets. */
export function* frameRuns<Frame extends FramePlace>(frames: Iterable<Frame>): Generator<FrameRun<Frame>> {
  let run: FrameRun<Frame> | undefined;
  let plainBytes = 0;
  for (const frame of frames) {
    const follows = run && run.range.offset + run.range.length === frame.offset;
    plainBytes += frame.plainLength;
    const isFull = run && run.range.length + frame.length > RUN_BYTES && plainBytes > LIGHT_RUN_PLAIN_BYTES;
    if (run && (!follows || isFull)) {
      yield run;
      run = undefined;
      plainBytes = frame.plainLength;
    }
    run ??= { range: { offset: frame.offset, length: 0 }, frames: [] };
    run.range.length += frame.length;
    run.frames.push(frame);
  }
  if (run) yield run;
}

/** A view of one frame within the bytes of its run. It is short where the pack is. */
export function sealedFrame(range: ByteRange, bytes: Bytes, { offset, length }: FramePlace): Bytes {
  return bytes.subarray(offset - range.offset, offset - range.offset + length);
}
