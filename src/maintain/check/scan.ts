// A scan marks the chunks that the snapshots need, and looks for a good copy of each. Other jobs may change the
// store meanwhile, so a scan that finds trouble is repeated.
import { createHash } from "node:crypto";
import { pauser } from "../../base/concurrency.ts";
import type { Context } from "../../base/context.ts";
import type { DiskSet, Scratch } from "../../base/scratch.ts";
import { SortedList } from "../../base/sorting.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { ChunkDamageError } from "../../repository/read/chunk_cache.ts";
import type { View } from "../../repository/repository.ts";
import { listSnapshots, type SnapshotList, storedSnapshots } from "../../repository/snapshots.ts";
import { NeededChunks } from "../../repository/tree/needed_chunks.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import type { AcceptedLoss } from "../accepted_loss.ts";
import { DamagedChunks } from "./damage.ts";
import type { PackHealth } from "./pack_health.ts";
import { type DataRead, type DataReading, readData } from "./read_data.ts";

export interface ScanOptions extends Pick<Context, "signal" | "progress"> {
  scratch: Scratch;
  health: PackHealth;
  trees: TreeReader;
  reading?: DataReading;
}

interface MarkedNeeds {
  needed: NeededChunks;
  /** The listings and chunk lists that could not be read. */
  gaps: Set<ChunkId>;
  /** The chunks at which they broke off. */
  breaks: Set<ChunkId>;
}

export interface Resolution extends Pick<MarkedNeeds, "gaps"> {
  damagedChunks: DamagedChunks;
  /** Whether a listing is lost and not given up, so that what lies below it may need any pack. */
  isBlind: boolean;
  /** The sound packs that the snapshots rely on. Of two with the same chunks, the older counts. */
  inUse: DiskSet<PackName>;
  /** The packs, listed or not, that held a damaged chunk, each with whether all of that loss is accepted. */
  culprits: Map<PackName, boolean>;
}

async function markNeeds(
  { local }: View,
  trees: TreeReader,
  snapshots: readonly Snapshot[],
  signal?: AbortSignal,
): Promise<MarkedNeeds> {
  const needs: MarkedNeeds = {
    needed: new NeededChunks({ local, trees }, signal),
    gaps: new Set(),
    breaks: new Set(),
  };
  await needs.needed.mark(snapshots.map(({ root }) => root), ({ id, error }) => {
    needs.gaps.add(id);
    if (error instanceof ChunkDamageError) needs.breaks.add(error.chunk);
  });
  return needs;
}

/** Looks for a good copy of each needed chunk. */
async function resolveNeeds(
  repository: View,
  { needed, gaps, breaks }: MarkedNeeds,
  accepted: AcceptedLoss,
  { health, scratch, signal }: ScanOptions,
): Promise<Resolution> {
  const { index } = repository;
  const resolution: Resolution = {
    damagedChunks: new DamagedChunks(scratch),
    inUse: scratch.set(),
    culprits: new Map(),
    gaps,
    isBlind: false,
  };
  const { damagedChunks, inUse, culprits } = resolution;
  const pause = pauser(signal);
  const sound = new SortedList<Pack>(
    scratch,
    (a, b) => Number(!!a.fault) - Number(!!b.fault) || a.blob.created - b.blob.created,
  ).addAll(index.packs.values().filter((pack) => health.isSound(pack)));
  let holder = 0;
  for (const pack of sound) {
    needed.offer(index.tableView(pack.name), ++holder);
    await pause();
  }
  const held = await needed.assign();
  for (const { name } of sound.values().filter((_, at) => held[at + 1] > 0)) {
    inUse.add(name);
    await pause();
  }
  for (const { id, kind, length } of needed.unclaimed()) {
    const holders = index.cache.copies(id).map(({ pack }) => pack);
    const isAccepted = accepted.hasChunk(id) && holders.every(accepted.hasPack);
    resolution.isBlind ||= !isAccepted && breaks.has(id);
    const isReadable = index.copies(id).some((copy) => health.isReadable(copy));
    const damage = isAccepted ? "accepted" : isReadable ? "at-risk" : "lost";
    damagedChunks.add({ id, kind, length, damage });
    for (const name of holders) culprits.set(name, damage === "accepted" && (culprits.get(name) ?? true));
    await pause();
  }
  for (const id of gaps) {
    const isKnown = accepted.hasChunk(id);
    resolution.isBlind ||= !isKnown;
    damagedChunks.add({ id, kind: "unreadable", length: 0, damage: isKnown ? "accepted" : "lost" });
  }
  return resolution;
}

const MOST_SCANS = 5;

/** One attempt to resolve every snapshot, and the state of the store that it rests on. */
interface Scan extends SnapshotList, Resolution {
  needed: NeededChunks;
  state: string;
}

function stateOf({ index }: View, health: PackHealth, list: SnapshotList): string {
  const state = createHash("sha256").update(storedSnapshots(list).map(({ id }) => id).join());
  for (const pack of index.packs.values()) {
    state.update(`;${pack.name} ${health.isSound(pack)} ${health.badFrames(pack)}`);
  }
  return state.digest("hex");
}

async function scan(
  repository: View,
  list: SnapshotList,
  accepted: AcceptedLoss,
  options: ScanOptions,
): Promise<Scan> {
  const { health, trees, signal } = options;
  const state = stateOf(repository, health, list);
  const needs = await markNeeds(repository, trees, storedSnapshots(list), signal);
  return {
    ...list,
    ...await resolveNeeds(repository, needs, accepted, options),
    needed: needs.needed,
    state,
  };
}

/** Reading data keeps the workers busy while this thread walks the trees. If it fails, the walk stops. */
export async function scanWhileReading(
  repository: View,
  list: SnapshotList,
  accepted: AcceptedLoss,
  options: ScanOptions,
): Promise<[Scan, DataRead | undefined]> {
  const { health, reading, signal, progress } = options;
  const failure = new AbortController();
  const stop = AbortSignal.any([failure.signal, signal]);
  const scanning = scan(repository, list, accepted, { ...options, signal: stop });
  const settled = scanning.catch(() => {});
  try {
    const read = reading &&
      await readData(repository, health, async () => (await scanning).needed, reading, progress);
    return [await scanning, read];
  } finally {
    failure.abort();
    await settled;
  }
}

/**
 * A snapshot may be forgotten and pruned while it is checked, and a listing may miss both a pack that is
 * being replaced and its replacement. So trouble counts only if the store has held still since, or if a
 * second scan finds as much.
 */
export async function scanUntilStill(
  repository: View,
  first: Scan,
  accepted: AcceptedLoss,
  options: ScanOptions,
): Promise<Scan> {
  const { index } = repository;
  const { health } = options;
  const isClean = first.damagedChunks.size + first.unreadable.length === 0 &&
    index.packs.values().every((pack) => health.isSound(pack));
  if (isClean && first.state === stateOf(repository, health, first)) return first;
  const listed = new Set([...storedSnapshots(first), ...first.unreadable].map(({ id }) => id));
  for (let last = first, scans = 2;; scans++) {
    const now = await listSnapshots(repository, "store");
    const [snapshots, replaced] = [now.snapshots, now.replaced].map((some) =>
      some.filter(({ id }) => listed.has(id))
    );
    const list = { ...now, snapshots, replaced };
    await index.refresh();
    await health.update();
    if (stateOf(repository, health, list) === last.state) return { ...last, ...list };
    last.needed[Symbol.dispose]();
    const next = await scan(repository, list, accepted, options);
    if (
      next.damagedChunks.size === 0 || (scans > 2 && next.damagedChunks.size === last.damagedChunks.size) ||
      scans === MOST_SCANS
    ) return next;
    last = next;
  }
}
