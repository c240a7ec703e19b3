import { createHash } from "node:crypto";
import type { Repository } from "../../repository/repository.ts";
import { listSnapshots, type SnapshotList } from "../../repository/snapshots.ts";
import type { AcceptedLoss } from "../accepted_loss.ts";
import type { NeededChunks } from "../../repository/tree/needed_chunks.ts";
import type { PackHealth } from "./pack_health.ts";
import { type DataRead, readData } from "./read_data.ts";
import { markNeeds, type Resolution, resolveNeeds } from "./resolve_snapshots.ts";
import type { SurveyOptions } from "./survey.ts";

const MOST_LOOKS = 5;

/** One attempt to resolve every snapshot, and the state of the store that it rests on. */
interface Look extends SnapshotList, Resolution {
  needed: NeededChunks;
  state: string;
}

function stateOf({ index }: Repository, health: PackHealth, { snapshots }: SnapshotList): string {
  const state = createHash("sha256").update(snapshots.map(({ id }) => id).join());
  for (const name of [...index.packs.keys()].sort()) {
    const pack = index.packs.get(name)!;
    state.update(`;${name} ${health.isSound(pack)} ${health.badFrames(pack)}`);
  }
  return state.digest("hex");
}

async function look(
  repository: Repository,
  list: SnapshotList,
  accepted: AcceptedLoss,
  { health, trees, signal }: SurveyOptions,
): Promise<Look> {
  const state = stateOf(repository, health, list);
  const needs = await markNeeds(repository, trees, list.snapshots, signal);
  return {
    ...list,
    ...await resolveNeeds(repository, needs, health, accepted, signal),
    needed: needs.needed,
    state,
  };
}

/** Reading data keeps the workers busy while this thread walks the trees. If it fails, the walk stops. */
export async function lookWhileReading(
  repository: Repository,
  list: SnapshotList,
  accepted: AcceptedLoss,
  options: SurveyOptions,
): Promise<[Look, DataRead | undefined]> {
  const { health, reading, signal, progress = {} } = options;
  const failure = new AbortController();
  const stop = signal ? AbortSignal.any([failure.signal, signal]) : failure.signal;
  const looking = look(repository, list, accepted, { ...options, signal: stop });
  const settled = looking.catch(() => {});
  const onPlanned = (bytes: number): void =>
    void Object.assign(progress, { phase: "Reading data", totalBytes: health.verifier.bytes + bytes });
  try {
    const read = reading &&
      await readData(repository, health, async () => (await looking).needed, reading, onPlanned);
    return [await looking, read];
  } finally {
    failure.abort();
    await settled;
  }
}

/**
 * A snapshot may be forgotten and pruned while it is checked, and a listing may miss both a pack that is
 * being replaced and its replacement. So trouble counts only if the store has held still since, or if a
 * second look finds as much.
 */
export async function lookUntilStill(
  repository: Repository,
  first: Look,
  accepted: AcceptedLoss,
  options: SurveyOptions,
): Promise<Look> {
  const { index } = repository;
  const { health } = options;
  const isClean = first.harmed.size + first.unreadable.length === 0 &&
    index.packs.values().every((pack) => health.isSound(pack));
  if (isClean && first.state === stateOf(repository, health, first)) return first;
  const listed = new Set([...first.snapshots, ...first.unreadable].map(({ id }) => id));
  for (let last = first, looks = 2;; looks++) {
    const now = await listSnapshots(repository, "store");
    const list = { ...now, snapshots: now.snapshots.filter(({ id }) => listed.has(id)) };
    await index.refresh();
    await health.update();
    if (stateOf(repository, health, list) === last.state) return { ...last, ...list };
    last.needed.close();
    const next = await look(repository, list, accepted, options);
    if (
      next.harmed.size === 0 || (looks > 2 && next.harmed.size === last.harmed.size) || looks === MOST_LOOKS
    ) return next;
    last = next;
  }
}
