import type { ChunkBatch } from "../repository/chunk_stream.ts";
import type { Repository } from "../repository/repository.ts";
import {
  DEFAULT_COMPRESSION,
  DEFAULT_PACK_SIZE,
  storeChunks,
  type WriteOptions,
} from "../repository/store_chunks.ts";

/** Resolves once there is room for the next batch. */
export type WriteBatch = (batch: ChunkBatch) => Promise<void>;

/** Puts what `feed` writes into new packs, and resolves once they are durable. If it fails, open packs are dropped. */
export async function storeAgain(
  repository: Repository,
  options: Omit<WriteOptions, "packSize" | "compression">,
  feed: (write: WriteBatch) => Promise<void>,
): Promise<void> {
  const { readable, writable } = new TransformStream<ChunkBatch, ChunkBatch>();
  const writer = writable.getWriter();
  const fed = feed((batch) => writer.write(batch)).then(() => writer.close(), (error) => writer.abort(error));
  try {
    const defaults = { packSize: DEFAULT_PACK_SIZE, compression: DEFAULT_COMPRESSION };
    await storeChunks(repository, readable, { ...options, ...defaults });
  } finally {
    await fed.catch(() => {});
  }
}
