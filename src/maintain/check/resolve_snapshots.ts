import type { ChunkId, PackName } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import { release } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import type { AcceptedLoss } from "../accepted_loss.ts";
import { NeededChunks } from "../../repository/tree/needed_chunks.ts";
import { HarmedChunks } from "./harmed_chunks.ts";
import type { PackHealth } from "./pack_health.ts";

export interface Needs {
  needed: NeededChunks;
  /** The listings and chunk lists that could not be read. */
  gaps: Set<ChunkId>;
}

export interface Resolution extends Pick<Needs, "gaps"> {
  harmed: HarmedChunks;
  /** Whether a listing is lost and not given up, so that what lies below it may need any pack. */
  isBlind: boolean;
  /** The sound packs that the snapshots rely on. Of two with the same chunks, the older counts. */
  inUse: Set<PackName>;
  /** The packs, listed or not, that held a harmed chunk, each with whether all of that loss is accepted. */
  culprits: Map<PackName, boolean>;
}

export async function markNeeds(
  { local }: Repository,
  trees: TreeReader,
  snapshots: readonly Snapshot[],
  signal?: AbortSignal,
): Promise<Needs> {
  const needs: Needs = { needed: new NeededChunks({ local, trees }, signal), gaps: new Set() };
  for (const { root } of snapshots) {
    await needs.needed.mark(root, ({ id }) => needs.gaps.add(id));
  }
  return needs;
}

/** Looks for a good copy of each needed chunk. */
export async function resolveNeeds(
  repository: Repository,
  { needed, gaps }: Needs,
  health: PackHealth,
  accepted: AcceptedLoss,
  signal?: AbortSignal,
): Promise<Resolution> {
  const { index, local } = repository;
  const resolution: Resolution = {
    harmed: new HarmedChunks(local),
    inUse: new Set(),
    culprits: new Map(),
    gaps,
    isBlind: false,
  };
  const { harmed, inUse, culprits } = resolution;
  const pause = pauser(signal);
  const sound = [...index.packs.values()].filter((pack) => health.isSound(pack))
    .sort((a, b) => Number(!!a.fault) - Number(!!b.fault) || a.blob.created - b.blob.created);
  for (const [at, pack] of sound.entries()) {
    const table = index.outline(pack.name);
    needed.offer(table?.frames ?? [], at + 1);
    if (table) release(table.bytes);
    await pause();
  }
  for (const holder of (await needed.assign()).keys()) if (holder > 0) inUse.add(sound[holder - 1].name);
  let names: Map<number, PackName> | undefined;
  for (const { id, kind, length } of needed.unclaimed()) {
    names ??= new Map(index.cache.packs().map(({ number, name }) => [number, name]));
    const holders = index.cache.packsHolding(id).map(({ pack }) => names!.get(pack)!);
    const isAccepted = accepted.hasChunk(id) && holders.every(accepted.hasPack);
    const isReadable = index.copies(id).some((copy) => health.isReadable(copy));
    const harm = isAccepted ? "accepted" : isReadable ? "at-risk" : "lost";
    harmed.add({ id, kind, length, harm });
    for (const name of holders) culprits.set(name, harm === "accepted" && (culprits.get(name) ?? true));
    await pause();
  }
  for (const id of gaps) {
    const isKnown = accepted.hasChunk(id);
    resolution.isBlind ||= !isKnown;
    harmed.add({ id, kind: "unreadable", length: 0, harm: isKnown ? "accepted" : "lost" });
  }
  return resolution;
}
