// Choosing among the copies of a chunk, once one of them has failed.
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { ChunkCopy, ChunkIndex, Pack } from "../index/chunk_index.ts";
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
  /** A key for each copy that has failed. */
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
  // A pack that was gone and is then listed again gets a second try.
  const key = cause === "gone" && !tried.includes(pack.blob.name)
    ? pack.blob.name
    : copyKey({ ...chunk, pack });
  return { id, use: use as Use, tried: [...tried, key], reason };
}

export function untriedCopy(copiesOf: CopiesOf, { id, tried }: FailedFetch<unknown>): ChunkCopy | undefined {
  return tried.length < MOST_ATTEMPTS
    ? copiesOf(id).find((copy) => !tried.includes(copyKey(copy)))
    : undefined;
}

/** Returns the next copy to try, for a reader that cannot wait for others. Undefined means that the chunk is lost. */
export async function nextCopy(
  index: ChunkIndex,
  copiesOf: CopiesOf,
  fetch: FailedFetch<unknown>,
): Promise<ChunkCopy | undefined> {
  return untriedCopy(copiesOf, fetch) ?? await index.reloadOnce().then(() => untriedCopy(copiesOf, fetch));
}

/**
 * The looks to take, one after the other, before many chunks count as lost. A prune may have moved them, even while the
 * store was being listed, and the cache may be bad.
 */
export function looksBeforeLoss(index: ChunkIndex): (() => Promise<void>)[] {
  return [() => index.refresh(), () => index.reloadOnce(), () => index.refresh()];
}
