// Opens and verifies the source's frames, on workers. What cannot move as it is comes back as plain chunks.
import { type Bytes, concat } from "../../base/buffers.ts";
import type { TaskSet } from "../../base/workers.ts";
import { BUNDLE_END_BYTES, bundledLength, type ChunkRef } from "../../format/bundle.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId } from "../../format/ids.ts";
import { Keyring } from "../../format/keyring.ts";
import type { Secrets } from "../../format/secrets.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import { type BadChunk, type SealedRun, visitChunks } from "../../repository/read/frame_runs.ts";

export interface OpenedRun {
  bad: BadChunk<0>[];
  /** The frames whose chunks are all wanted and sound. */
  whole: (FramePlace & Pick<Frame, "layout"> & { chunks: ChunkRef[] })[];
  /** The other wanted chunks, which lie end to end in `bytes`. `id` is the destination's. */
  loose: (ChunkRef & { sourceId: ChunkId; compress: boolean })[];
  bytes: Bytes;
  transfer: ArrayBuffer[];
}

export interface CopyTasks {
  open(run: SealedRun<0>): Promise<OpenedRun>;
}

/** Returns the frame's layout if these distinct chunks fill it. */
function layoutFilledBy({ plainLength }: FramePlace, chunks: readonly Bytes[]): Frame["layout"] | undefined {
  if (chunks.length === 1 && chunks[0].length === plainLength) return "chunk";
  const bundled = chunks.reduce((sum, { length }) => sum + bundledLength(length), BUNDLE_END_BYTES);
  return bundled === plainLength ? "bundle" : undefined;
}

export const copyTasks: TaskSet<{ source: Secrets; destination: Secrets }, CopyTasks> = {
  name: "copy",
  create(secrets): CopyTasks {
    const [source, destination] = [new Keyring(secrets.source), new Keyring(secrets.destination)];
    const sharesSecrets = source.repositoryId === destination.repositoryId;
    return {
      async open(run) {
        const whole: OpenedRun["whole"] = [];
        const loose: OpenedRun["loose"] = [];
        const parts: Bytes[] = [];
        const seen: { id: ChunkId; bytes: Bytes }[] = [];
        const bad = await visitChunks(source, run, (_, bytes, id) => seen.push({ id, bytes }), (frame) => {
          const found = seen.splice(0).sort((a, b) => a.bytes.byteOffset - b.bytes.byteOffset);
          const views = found.map(({ bytes }) => bytes);
          const layout = sharesSecrets && layoutFilledBy(frame, views);
          if (layout) {
            const chunks = found.map(({ id, bytes }) => ({ id, length: bytes.length }));
            return void whole.push({ ...frame, layout, chunks });
          }
          for (const { id: sourceId, bytes } of found) {
            const id = sharesSecrets ? sourceId : destination.chunkId("data", bytes);
            loose.push({ id, sourceId, length: bytes.length, compress: frame.codec === "zstd" });
          }
          parts.push(concat(views));
        });
        const bytes = parts.length === 1 ? parts[0] : concat(parts);
        return { bad, whole, loose, bytes, transfer: [bytes.buffer] };
      },
    };
  },
};
