import { BundleBuilder, bundledLength } from "../../format/bundle.ts";
import { type Bytes, MiB, release } from "../../base/buffers.ts";
import type { Flush, Lane, MovedFrames, NewChunk, PackInput, PlainFrame } from "./chunk_stream.ts";

// Metadata is read a listing at a time, so its bundles are smaller.
const BUNDLE_BYTES = { data: 4 * MiB, meta: 1 * MiB };

/**
 * Makes frames of chunks: small ones are copied into bundles, across directories, and each other is its own.
 * The buffers behind the frames of a batch are theirs alone.
 */
export function bundleChunks(
  packSize: number,
): TransformStream<PackInput, PlainFrame[] | MovedFrames | Flush> {
  const open = new Map<string, { lane: Lane; bundle: BundleBuilder }>();
  const frames: PlainFrame[] = [];
  let group: string | undefined;

  const close = (key: string): void => {
    const { lane, bundle } = open.get(key)!;
    open.delete(key);
    frames.push({ lane, layout: "bundle", chunks: bundle.chunks, plain: bundle.finish() });
  };
  const closeAll = (which: (lane: Lane) => boolean): void => {
    for (const [key, { lane }] of open) if (which(lane)) close(key);
  };
  const enter = (lane: MovedFrames["lane"]): void => {
    if (lane.kind === "meta" || lane.group === group) return;
    closeAll((other) => other.group !== undefined);
    group = lane.group;
  };
  const add = ({ id, bytes, lane, small }: NewChunk, spent: readonly Bytes[]): void => {
    enter(lane);
    const capacity = Math.min(BUNDLE_BYTES[lane.kind], packSize);
    if (!small || bundledLength(bytes.length) > capacity) {
      const plain = spent.some(({ buffer }) => buffer === bytes.buffer) ? bytes : bytes.slice();
      return void frames.push({ lane, layout: "chunk", chunks: [{ id, length: bytes.length }], plain });
    }
    const key = lane.kind === "meta" ? "meta" : `${lane.compress} ${lane.group === undefined}`;
    if (open.get(key)?.bundle.fits(bytes.length) === false) close(key);
    if (!open.has(key)) open.set(key, { lane, bundle: new BundleBuilder(capacity) });
    open.get(key)!.bundle.add(id, bytes);
  };

  return new TransformStream({
    transform(input, output): void {
      if ("chunks" in input) {
        const { chunks, spent = [] } = input;
        for (const chunk of chunks) add(chunk, spent);
        spent.filter(({ buffer }) => !frames.some(({ plain }) => plain.buffer === buffer)).forEach(release);
      } else if ("frames" in input) enter(input.lane);
      else closeAll(() => true);
      if (frames.length > 0) output.enqueue(frames.splice(0));
      if (!("chunks" in input)) output.enqueue(input);
    },
    flush(output): void {
      closeAll(() => true);
      for (const frame of frames) output.enqueue([frame]);
    },
  });
}
