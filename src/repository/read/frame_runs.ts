// Runs of frames: how they are cut, and how their chunks are opened and checked. It runs on any thread.
import { type Bytes, fromUtf8, MiB, release, totalLength } from "../../base/buffers.ts";
import type { DiskList } from "../../base/scratch.ts";
import { DamageError } from "../../base/errors.ts";
import { type ChunkPlace, type FrameChunks, idAt, placeChunks } from "../../format/bundle.ts";
import { type FramePlace, openFrame, takeChunk } from "../../format/frame.ts";
import type { ChunkId, PackKind } from "../../format/ids.ts";
import type { Keyring } from "../../format/keyring.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import type { ByteRange, Store } from "../../store/store.ts";
import type { ChunkIndex, Pack } from "../index/chunk_index.ts";

export const RUN_BYTES = 4 * MiB;
/**
 * A run that is little work to open may be longer: each costs a millisecond to fetch and hand to a worker. That is
 * only for a directory. A server needs more connections, and each holds a run in memory.
 */
const LIGHT_RUN_PLAIN_BYTES = 8 * MiB;

/** Frames that lie end to end in a pack, and so take one request. */
export interface FrameRun<Frame extends FramePlace> {
  range: ByteRange;
  frames: Frame[];
}

/** Groups frames of one pack, given in the order of their offsets. */
export function* frameRuns<Frame extends FramePlace>(
  frames: Iterable<Frame>,
  store?: Pick<Store, "directory">,
): Generator<FrameRun<Frame>> {
  const lightBytes = store?.directory ? LIGHT_RUN_PLAIN_BYTES : 0;
  let run: FrameRun<Frame> | undefined;
  let plainBytes = 0;
  for (const frame of frames) {
    const follows = run && run.range.offset + run.range.length === frame.offset;
    plainBytes += frame.plainLength;
    const isFull = run && run.range.length + frame.length > RUN_BYTES && plainBytes > lightBytes;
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

export interface WantedChunk<Use> extends ChunkPlace {
  /** What the caller wants the chunk for. The chunks of a table of contents have none. */
  use?: Use;
  /** The copies that have failed before. */
  tried?: string[];
}

/** A wanted chunk as a `FetchPlan` stores it. A tuple goes through JSON in half the time. */
export type PackedChunk<Use> = [id: ChunkId, offset: number, length: number, use: Use, tried?: string[]];

/**
 * A frame with the chunks that are wanted from it: a list, all that its table names, or JSON arrays of
 * `PackedChunk`s. The last two spare the main thread an object for each chunk. The JSON is bytes, because strings
 * that last as long as a task would swell the heaps of both threads.
 */
export type WantedFrame<Use> =
  & FramePlace
  & ({ chunks: WantedChunk<Use>[] } | FrameChunks | { packed: Bytes[] });

/** A run as it came from the store. To send it to a worker, move `buffersOf(run)`. */
export interface SealedRun<Use> extends FrameRun<WantedFrame<Use>> {
  kind: PackKind;
  bytes: Bytes;
}

function ownBytes({ bytes, frames }: SealedRun<unknown>): Bytes[] {
  return [bytes, ...frames.flatMap((frame) => "packed" in frame ? frame.packed : [])];
}

export function buffersOf(run: SealedRun<unknown>): ArrayBuffer[] {
  return ownBytes(run).map(({ buffer }) => buffer);
}

export interface BadChunk<Use> extends WantedChunk<Use> {
  frame: FramePlace;
  reason: string;
}

/** Returns the place alone, without the chunks or whatever else the frame carries. */
export function placeOf({ offset, length, plainLength, codec, runKey }: FramePlace): FramePlace {
  return { offset, length, plainLength, codec, runKey };
}

export function forEachWanted<Use>(frame: WantedFrame<Use>, visit: (chunk: WantedChunk<Use>) => void): void {
  if ("chunks" in frame) { for (const chunk of frame.chunks) visit(chunk); }
  else if ("refs" in frame) {
    placeChunks(frame, (idStart, offset, length) => visit({ id: idAt(frame, idStart), offset, length }));
  } else {
    for (const json of frame.packed) {
      for (const [id, offset, length, use, tried] of JSON.parse(fromUtf8(json)) as PackedChunk<Use>[]) {
        visit({ id, offset, length, use, tried });
      }
    }
  }
}

function onlyDamage(error: unknown): DamageError {
  if (error instanceof DamageError) return error;
  throw error;
}

/**
 * Opens a run, and shows `visit` each wanted chunk that matches its id. Returns the chunks that do not, and
 * those for which `visit` throws a `DamageError`. Call it inside your own worker task, so that plain bytes need
 * not cross threads. `afterFrame` follows the chunks of each frame that opened, and no bytes outlast it.
 */
export async function visitChunks<Use>(
  keys: Keyring,
  run: SealedRun<Use>,
  visit: (use: Use, bytes: Bytes, id: ChunkId) => void,
  afterFrame?: (frame: FramePlace, sealed: Bytes, plain: Bytes) => void | Promise<void>,
): Promise<BadChunk<Use>[]> {
  const { kind, range, bytes, frames } = run;
  const bad: BadChunk<Use>[] = [];
  for (const frame of frames) {
    const place = placeOf(frame);
    const sealed = sealedFrame(range, bytes, frame);
    const plain = await openFrame(keys, kind, frame, sealed).catch(onlyDamage);
    const fail = ({ id, offset, length, use, tried }: WantedChunk<Use>, error: unknown): void =>
      void bad.push({ id, offset, length, use, tried, frame: place, reason: onlyDamage(error).message });
    // All are checked first. Hashing between a caller's system calls takes longer, as they empty the caches.
    const good: [WantedChunk<Use>, Bytes][] = [];
    forEachWanted(frame, (chunk) => {
      try {
        if (plain instanceof DamageError) throw plain;
        good.push([chunk, takeChunk(keys, kind, plain, chunk)]);
      } catch (error) {
        fail(chunk, error);
      }
    });
    for (const [chunk, bytes] of good) {
      try {
        visit(chunk.use as Use, bytes, chunk.id);
      } catch (error) {
        fail(chunk, error);
      }
    }
    if (plain instanceof DamageError) continue;
    await afterFrame?.(place, sealed, plain);
    if (!plain.buffer.detached) release(plain);
  }
  ownBytes(run).forEach(release);
  return bad;
}

/** Returns a pack's frames, or none if its table is unknown. */
export function framesIn({ index }: { index: ChunkIndex }, pack: Pack): Frame[] {
  return index.table(pack.name)?.frames ?? [];
}

export function idsIn(frames: readonly Frame[]): ChunkId[] {
  return frames.flatMap(({ chunks }) => chunks.map(({ id }) => id));
}

/** Returns the frames that hold a wanted chunk, each with only those. */
export function keepChunks(frames: readonly Frame[], isWanted: (id: ChunkId) => boolean): Frame[] {
  return frames.map((frame) => ({ ...frame, chunks: frame.chunks.filter(({ id }) => isWanted(id)) }))
    .filter(({ chunks }) => chunks.length > 0);
}

/** What a job will download from a pack. */
export interface PackNeed {
  pack: Pack;
  bytes: number;
  reads: number;
}

/** Needs that can be gone through more than once. A job that may need every pack keeps them on disk. */
export type PackNeeds = readonly PackNeed[] | DiskList<PackNeed>;

/** Returns what downloading these frames of a pack takes. */
export function needOf(pack: Pack, frames: readonly FramePlace[]): PackNeed {
  return { pack, bytes: totalLength(frames), reads: [...frameRuns(frames)].length };
}
