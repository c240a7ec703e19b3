// The one reader of chunks. Every job reads packs through this folder, so one rule holds for a bad read:
//
//   1. read the frame again, as the fault may have happened on the way (this file);
//   2. heal it with the pack's parity (this file);
//   3. take a spare or another copy, also one that a prune has just made (copies.ts);
//   4. only then is the chunk lost.
//
// The entrances differ only in the order of their reads. `FetchPlan` with `readRuns` goes by the order of the packs,
// `WindowReader` by that of a stream, and `ChunkCache` takes one chunk at a time. `readPackFrames` reads chosen frames
// of one pack, and `PackVerifier` all of them. Those two are about that pack, so they stop after step 2.
import { hash } from "node:crypto";
import { type Bytes, release } from "../../base/buffers.ts";
import type { FramePlace } from "../../format/frame.ts";
import { PARITY_BLOCK } from "../../format/galois.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { Keyring } from "../../format/keyring.ts";
import { healRange } from "../../format/parity.ts";
import { type ByteRange, isStoreError, type Store, StoreError } from "../../store/store.ts";
import type { ChunkIndex, Pack } from "../index/chunk_index.ts";
import { isDamage } from "../sealed_blobs.ts";
import {
  type BadChunk,
  forEachWanted,
  type FrameRun,
  frameRuns,
  placeOf,
  type SealedRun,
  visitChunks,
  type WantedFrame,
} from "./frame_runs.ts";

/** How often a bad frame is read by itself, at most. */
const MOST_READS = 4;

/** The part of a `View` that the reader uses. */
export interface ReadAccess {
  readonly store: Store;
  readonly keys: Keyring;
  readonly index: ChunkIndex;
  readonly healed: Set<PackName>;
  warn(message: string): void;
}

export type ReadRange = (range: ByteRange) => Promise<Bytes>;

/** A pack that can be read now, where it lies or from a rehydrated copy. */
export interface PackSource {
  pack: Pack;
  read: ReadRange;
  /** Serves the first read of a run from bytes that are at hand. A bad frame is then read again with `read`. */
  firstRead?: ReadRange;
  /** For a caller that reports damage itself. Otherwise the pack joins `healed`, and the user is warned. */
  onHealed?(cause: "damaged" | "unsteady"): void;
}

/** Calls `visitChunks`, here or on a worker. A frame that was bad comes again, with its bad chunks alone. */
export type OpenRun<Use> = (run: SealedRun<Use>) => Promise<BadChunk<Use>[]>;

export interface FailedChunk<Use> extends BadChunk<Use> {
  /** Only `damaged` may earn a mark: an `unsteady` frame gave other bad bytes at every read. */
  cause: "gone" | "damaged" | "unsteady";
}

/** The bytes of a range, or none and the store's reason. */
export interface RangeRead {
  bytes: Bytes;
  fault?: { cause: "gone" | "damaged"; reason: string };
}

export function packInStore({ store }: Pick<ReadAccess, "store">, pack: Pack): PackSource {
  return { pack, read: (range) => store.readRange(pack.blob.name, range) };
}

/** A fault of this one blob, such as a bad sector, is part of the result. An outage of the store is thrown. */
export async function downloadRange({ pack, read }: PackSource, range: ByteRange): Promise<RangeRead> {
  try {
    return { bytes: await read(range) };
  } catch (error) {
    const bytes = new Uint8Array();
    if (isDamage(error)) return { bytes, fault: { cause: "damaged", reason: error.message } };
    if (!isStoreError(error, "not-found")) throw error;
    return { bytes, fault: { cause: "gone", reason: `${pack.blob.name} is missing` } };
  }
}

export function unsteadyError({ store }: Pick<ReadAccess, "store">, pack: Pack): StoreError {
  return new StoreError(
    "store-failed",
    `Cannot verify ${pack.blob.name} in ${store.location}: each read returns different data. ` +
      "Test the network, the disk's cable and this machine's memory.",
  );
}

/**
 * Reads a range again until `isSound` takes its bytes. A fault on the way must not pass for damage, so only the
 * same bad bytes twice in a row count as that.
 */
export async function readAgain(
  source: PackSource,
  range: ByteRange,
  isSound: (download: RangeRead) => Promise<boolean>,
): Promise<"sound" | FailedChunk<never>["cause"]> {
  let previous: string | undefined;
  for (let reads = 0; reads < MOST_READS; reads++) {
    const download = await downloadRange(source, range);
    const digest = hash("sha256", download.bytes, "hex");
    if (await isSound(download)) return "sound";
    if (download.fault?.cause === "gone") return "gone";
    if (digest === previous) return "damaged";
    previous = digest;
  }
  return "unsteady";
}

/** Opens a downloaded run, and returns its bad chunks. */
export async function openDownload<Use>(
  { kind, blob }: Pack,
  { range, frames }: FrameRun<WantedFrame<Use>>,
  { bytes, fault }: RangeRead,
  open: OpenRun<Use>,
): Promise<FailedChunk<Use>[]> {
  if (!fault) {
    const bad = await open({ kind, range, frames, bytes });
    return bad.map((chunk) => ({
      ...chunk,
      cause: "damaged",
      reason: `${blob.name} is damaged: ${chunk.reason}`,
    }));
  }
  const failed: FailedChunk<Use>[] = [];
  for (const wanted of frames) {
    const frame = placeOf(wanted);
    forEachWanted(wanted, (chunk) => failed.push({ ...chunk, frame, ...fault }));
  }
  return failed;
}

/** Returns the range as the pack's parity restores it, or undefined for a pack without parity. */
async function downloadHealed(
  { index }: ReadAccess,
  source: PackSource,
  range: ByteRange,
): Promise<RangeRead | undefined> {
  const { pack, read } = source;
  const table = index.tableView(pack.name);
  if (table) release(table.bytes);
  // A pack that was cut short within its frames has lost all of its parity.
  if (!table?.parity || pack.blob.size <= table.parity.blocks * PARITY_BLOCK) return undefined;
  // A bad sector gives no bytes, as a pack that ends too soon does.
  const readOrNothing: ReadRange = (range) =>
    read(range).catch((error) => isDamage(error) ? new Uint8Array() : Promise.reject(error));
  return await downloadRange(
    { pack, read: (range) => healRange(table.parity!, readOrNothing, range) },
    range,
  );
}

/** Tries the bad chunks of one frame again, and returns those that stay bad. `bad` shrinks as they are read. */
export async function mendFrame<Use>(
  access: ReadAccess,
  source: PackSource,
  bad: FailedChunk<Use>[],
  open: OpenRun<Use>,
): Promise<FailedChunk<Use>[]> {
  const { frame, cause } = bad[0];
  if (cause === "gone") return bad;
  const range = { offset: frame.offset, length: frame.length };
  const isSound = async (download: RangeRead): Promise<boolean> => {
    const still = await openDownload(
      source.pack,
      { range, frames: [{ ...frame, chunks: bad }] },
      download,
      open,
    );
    bad.length = 0;
    for (const chunk of still) bad.push(chunk);
    return bad.length === 0;
  };
  const outcome = await readAgain(source, range, isSound);
  if (outcome === "sound") return [];
  const healed = outcome === "gone" ? undefined : await downloadHealed(access, source, range);
  if (outcome === "gone" || !healed || !await isSound(healed)) {
    return bad.map((chunk) => ({ ...chunk, cause: healed?.fault?.cause === "gone" ? "gone" : outcome }));
  }
  if (source.onHealed) source.onHealed(outcome);
  else if (outcome === "damaged") {
    access.healed.add(source.pack.name);
    access.warn(
      `${source.pack.blob.name} is damaged, but its parity made up for that. Run \`firn check --read-data\` ` +
        "and then `firn repair`, before the damage grows.",
    );
  }
  return [];
}

export function byFrame<Chunk extends { frame: FramePlace }>(chunks: Chunk[]): Chunk[][] {
  return [...Map.groupBy(chunks, ({ frame }) => Object.values(frame).join()).values()];
}

/** Reads one run, and returns the chunks that this pack cannot give. */
export async function readRun<Use>(
  access: ReadAccess,
  source: PackSource,
  run: FrameRun<WantedFrame<Use>>,
  open: OpenRun<Use>,
): Promise<FailedChunk<Use>[]> {
  const download = await downloadRange(
    { pack: source.pack, read: source.firstRead ?? source.read },
    run.range,
  );
  const failed: FailedChunk<Use>[][] = [];
  for (const bad of byFrame(await openDownload(source.pack, run, download, open))) {
    failed.push(await mendFrame(access, source, bad, open));
  }
  return failed.flat();
}

/** Its bytes last until the promise of `take` settles, so copy what is to stay. */
export interface OpenedFrame<Frame> {
  frame: Frame;
  /** Sound, also where the pack's own bytes had to be healed, and so fit to be moved as it is. */
  sealed: Bytes;
  /** The wanted chunks that match their ids. */
  chunks: { id: ChunkId; bytes: Bytes }[];
}

/**
 * Reads chosen frames of one pack on this thread, and hands each to `take`. `frames` are in the order of their
 * offsets. Returns the chunks that the pack cannot give, and goes on past them.
 */
export async function readPackFrames<Frame extends WantedFrame<undefined>>(
  access: ReadAccess,
  source: PackSource,
  frames: readonly Frame[],
  take: (opened: OpenedFrame<Frame>) => void | Promise<void>,
): Promise<FailedChunk<undefined>[]> {
  const byOffset = new Map(frames.map((frame) => [frame.offset, frame]));
  const open: OpenRun<undefined> = (run) => {
    const chunks: OpenedFrame<Frame>["chunks"] = [];
    return visitChunks(
      access.keys,
      run,
      (_, bytes, id) => chunks.push({ id, bytes }),
      ({ offset }, sealed) => {
        if (chunks.length > 0) {
          return take({
            frame: byOffset.get(offset)!,
            sealed,
            chunks: chunks.splice(0),
          });
        }
      },
    );
  };
  const failed: FailedChunk<undefined>[][] = [];
  for (const run of frameRuns(frames)) failed.push(await readRun(access, source, run, open));
  if (failed.flat().some(({ cause }) => cause === "unsteady")) throw unsteadyError(access, source.pack);
  return failed.flat();
}
