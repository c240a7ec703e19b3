// Choosing among the frames of a table of contents.
import type { ChunkId } from "../format/ids.ts";
import type { Frame } from "../format/table_of_contents.ts";
import type { Pack } from "../repository/chunk_index.ts";
import { frameRuns } from "../repository/read/frame_runs.ts";
import type { Repository } from "../repository/repository.ts";
import type { Need } from "../retrieval/retrieval.ts";
import { totalLength } from "../base/buffers.ts";

/** None if the pack's table is unknown. */
export function framesIn({ index }: Repository, pack: Pack): Frame[] {
  return index.table(pack.name)?.frames ?? [];
}

export function idsIn(frames: readonly Frame[]): ChunkId[] {
  return frames.flatMap(({ chunks }) => chunks.map(({ id }) => id));
}

/** The frames that hold a wanted chunk, each with only those. */
export function keepChunks(frames: readonly Frame[], isWanted: (id: ChunkId) => boolean): Frame[] {
  return frames.map((frame) => ({ ...frame, chunks: frame.chunks.filter(({ id }) => isWanted(id)) }))
    .filter(({ chunks }) => chunks.length > 0);
}

/** What downloading these frames of a pack takes. */
export function needOf(pack: Pack, frames: readonly Frame[]): Need {
  return { pack, bytes: totalLength(frames), reads: [...frameRuns(frames)].length };
}
