import type { ChunkId } from "../format/ids.ts";
import type { Repository } from "../repository/repository.ts";
import { type Bytes, release } from "../base/buffers.ts";
import type { ArchiveOptions } from "./archive_options.ts";
import { capture } from "./capture.ts";
import { Pass } from "./pass.ts";
import { startRun } from "./start_run.ts";

/** Gives `onChunk` each listing and chunk list that archiving this folder would make. It writes nothing. */
export async function rebuildListings(
  repository: Repository,
  options: ArchiveOptions & { onChunk(id: ChunkId, bytes: Bytes): unknown },
): Promise<void> {
  using pass = new Pass(await startRun(repository, { ...options, dryRun: true, force: true }), true);
  await capture(pass, async (batches) => {
    for await (const batch of batches) {
      if (!("chunks" in batch)) continue;
      const { chunks, spent } = batch;
      options.signal?.throwIfAborted();
      for (const { id, bytes, lane } of chunks) if (lane.kind === "meta") await options.onChunk(id, bytes);
      spent?.forEach(release);
    }
  });
}
