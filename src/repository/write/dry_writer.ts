import { release } from "../../base/buffers.ts";
import type { ChunkBatch, Flush, NewChunk } from "./chunk_stream.ts";

/** Stands in for the writer, and stores nothing. `onChunk` must copy the bytes that it keeps. */
export function eachChunk(
  signal: AbortSignal,
  onChunk: (chunk: NewChunk) => unknown,
): (batches: ReadableStream<ChunkBatch | Flush>) => Promise<void> {
  return (batches) =>
    batches.pipeTo(
      new WritableStream({
        async write(batch): Promise<void> {
          if (!("chunks" in batch)) return;
          for (const chunk of batch.chunks) await onChunk(chunk);
          batch.spent?.forEach(release);
        },
      }),
      { signal },
    );
}
