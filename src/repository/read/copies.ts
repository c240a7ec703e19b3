// Choosing among the copies of a chunk, once one of them has failed.
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { ChunkCopy, ChunkIndex, Pack } from "../chunk_index.ts";
import { placeOf } from "./frame_runs.ts";
import type { FailedChunk } from "./read_frames.ts";

/** Only a store that lists packs which it cannot give gets this far. */
const MOST_ATTEMPTS = 20;

/** Returns a chunk's copies, the best first. */
export type CopiesOf = (id: ChunkId) => ChunkCopy[];

/** A chunk that has to come from another copy. */
export interface FailedFetch<Use> {
  id: ChunkId;
  use: Use;
  /** A key for each attempt. That of a pack that was gone is empty, as the pack may be listed again. */
  tried: string[];
  /** Why the last attempt failed. */
  reason: string;
}

export function encodePlace(frame: FramePlace): string {
  return JSON.stringify(placeOf(frame));
}

/** Holds the place too, as a bad cache can make a sound copy look damaged. */
function copyKey({ pack, frame, offset, length }: Omit<ChunkCopy, "id">): string {
  return `${pack.blob.name} ${encodePlace(frame)} ${offset} ${length}`;
}

export function failedFetch<Use>(pack: Pack, chunk: FailedChunk<Use>): FailedFetch<Use> {
  const { id, use, tried = [], cause, reason } = chunk;
  return {
    id,
    use: use as Use,
    tried: [...tried, cause === "gone" ? "" : copyKey({ ...chunk, pack })],
    reason,
  };
}

export function untriedCopy(copiesOf: CopiesOf, { id, tried }: FailedFetch<unknown>): ChunkCopy | undefined {
  return tried.length < MOST_ATTEMPTS
    ? copiesOf(id).find((copy) => !tried.includes(copyKey(copy)))
    : undefined;
}

/**
 * The looks to take, one after the other, before a chunk counts as lost. A prune may have moved it, even while the
 * store was being listed, and the cache may be bad.
 */
export function looksBeforeLoss(index: ChunkIndex): (() => Promise<void>)[] {
  return [() => index.refresh(), () => index.reloadOnce(), () => index.refresh()];
}
