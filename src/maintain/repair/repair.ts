// A repair mends what a check finds. It only adds: no snapshot and no pack is deleted.
//
//   replace_chunks.ts  stores damaged chunks again, from damaged packs, the cache or a source folder
//   from_copy.ts       takes the rest from a copy of the repository
//   spare_metadata.ts  finds lost listings, so that what lies below them can be mended too
//   mend_blobs.ts      mends tables of contents, snapshots and spares from their other copies
//
// What stays lost is given up only on request, and then recorded (../accepted_loss.ts).
import { startPhase } from "../../base/context.ts";
import { type ChunkId, type PackName, randomId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { isOffline } from "../../repository/index/chunk_index.ts";
import { mendKeysAndConfig } from "../../repository/key_copies.ts";
import { blobName } from "../../repository/layout.ts";
import { writeReceipt } from "../../repository/snapshots.ts";
import type { View } from "../../repository/repository.ts";
import { deleteIfAllowed } from "../../repository/sealed_blobs.ts";
import { TreeReader } from "../../repository/tree/tree_reader.ts";
import { recordLoss, withdrawLoss } from "../accepted_loss.ts";
import { findDamage, type FoundDamage } from "../check/check.ts";
import { AffectedFiles } from "../check/damage.ts";
import { blobIdOf, type Problem } from "../check/problems.ts";
import { needOfWhole } from "../check/read_data.ts";
import type { ScanOptions } from "../check/scan.ts";
import { replaceNotice } from "../prune/deletion.ts";
import {
  type Mend,
  mendSpares,
  mendTables,
  putBackSnapshots,
  recallTables,
  recoverSpares,
  rehydrateTables,
} from "./mend_blobs.ts";
import { replaceChunks, type ReplacedChunks, type ReplaceOptions } from "./replace_chunks.ts";
import { SpareMetadata } from "./spare_metadata.ts";

interface RepairOptions extends Omit<ScanOptions, "trees">, ReplaceOptions {
  acceptLoss?: boolean;
}

export interface Repairs {
  mends: Mend[];
  replaced: ReplacedChunks;
  /** Those that are `repairable` have been mended. */
  affected: AffectedFiles;
  /** What is wrong apart from chunks, and stays so. */
  remaining: Problem[];
  /** Whether a loss was recorded. */
  accepted: boolean;
  /** Whether a pack that awaits rehydration, here without its table or in the copy, may hold what seems lost. */
  mayYetFind: boolean;
}

/** Reads the online packs that are known to be faulty, to learn which of their frames are good. */
async function examineFaultyPacks(
  repository: View,
  { health, retrieval, dryRun }: RepairOptions,
): Promise<Mend[]> {
  const { store, index } = repository;
  const mends: Mend[] = [];
  await health.update();
  const faulty = index.packs.values().filter((pack) =>
    !health.isSound(pack) && pack.fault !== "unknown" && !isOffline(pack)
  ).toArray();
  const unread = faulty.filter((pack) => !health.wasRead(pack));
  if (unread.length > 0) {
    // Without all of them repair cannot tell what is lost, so a refused price ends it here.
    const read = await retrieval.bringOnline(await retrieval.plan(unread.map(needOfWhole)));
    for (const pack of unread) {
      await health.verify(pack, (range) => read(pack, range));
      await retrieval.done(pack);
    }
  }
  for (const pack of faulty) {
    const blob = blobName("damaged", pack.name);
    if (health.hasRecovered(pack) && (dryRun || await deleteIfAllowed(store, blob))) {
      mends.push({ action: "mark-lifted", blob });
    }
  }
  return mends;
}

/** What can still be read, as from a pack that awaits rehydration, is not given up. */
async function acceptLoss(
  repository: View,
  found: FoundDamage,
  remaining: Problem[],
  dryRun = false,
): Promise<boolean> {
  const { damagedChunks, gaps, culprits } = found;
  const snapshots = remaining.filter(({ kind }) => kind === "damaged-snapshot").map(blobIdOf);
  const isBlank = found.problems.some(({ kind }) => kind === "no-snapshots");
  // A receipt gives up a snapshot that has no blob. One of any id shows that no snapshot is expected.
  const absent = isBlank ? [randomId()] : snapshots.filter((id) => !found.blobs.has(id));
  if (!dryRun) { for (const id of absent) await writeReceipt(repository, id); }
  if (isBlank) return true;
  if (snapshots.length === 0 && !damagedChunks.unfound().some(({ damage }) => damage === "lost")) {
    return false;
  }
  function* chunks(): Generator<ChunkId> {
    for (const { id, damage } of damagedChunks.unfound()) if (damage === "lost") yield id;
    yield* gaps;
  }
  if (!dryRun) await recordLoss(repository, { chunks: chunks(), packs: [...culprits.keys()], snapshots });
  return true;
}

/** What is whole again is no longer given up. */
function withdrawRecovered(
  repository: View,
  { sound }: FoundDamage,
  mends: Mend[],
  { health }: RepairOptions,
): Promise<void> {
  const putBack = new Set<string>(mends.filter(({ action }) => action === "snapshot-put-back").map(blobIdOf));
  const isPackBack = (name: PackName): boolean => {
    const pack = repository.index.packs.get(name);
    return !!pack && !pack.fault && health.isSound(pack);
  };
  return withdrawLoss(repository, isPackBack, (id) => sound.has(id) || putBack.has(id));
}

/**
 * Mends what can be mended. `fresh` is the repository over an empty cache, and `cached` the same over this machine's
 * own, which is one more place to look.
 */
export async function repairDamage(
  fresh: View,
  cached: View,
  options: RepairOptions,
): Promise<Repairs> {
  const { retrieval, source, dryRun } = options;
  const spare = new SpareMetadata(fresh, cached, options.scratch, source);
  const trees = new TreeReader(spare);
  startPhase(options, "Reading metadata");
  await fresh.index.refresh();
  await recallTables(fresh, cached);
  const mends = await examineFaultyPacks(fresh, options);
  for (const blob of await mendKeysAndConfig(cached, dryRun)) mends.push({ action: "copy-written", blob });
  let found = await findDamage(fresh, { ...options, trees });

  const recovered = await recoverSpares(fresh, cached, found, dryRun);
  const mayHoldLoss = found.problems.some(({ kind, harmless }) => kind === "unknown-pack" && !harmless);
  const rehydrated = mayHoldLoss ? await rehydrateTables(fresh, options) : [];
  if (!dryRun && recovered.length + rehydrated.length > 0) {
    found = await findDamage(fresh, { ...options, trees, reading: undefined });
  }

  startPhase(options, "Storing chunks again");
  const replaced = await replaceChunks(fresh, found, spare, options);
  // The copy may have closed gaps, and only a new look shows what lay below them.
  if (!dryRun && replaced.copy > 0 && found.gaps.size > 0) {
    found = await findDamage(fresh, { ...options, trees, reading: undefined });
  }
  mends.push(...await mendTables(fresh, found, dryRun), ...await mendSpares(fresh, found, dryRun));
  for (const problem of found.problems.filter(({ kind }) => kind === "damaged-notice")) {
    if (dryRun || await replaceNotice(fresh, blobIdOf(problem))) {
      mends.push({ action: "removed", blob: problem.blob });
    }
  }
  for (const pack of rehydrated) await retrieval.done(pack);

  startPhase(options, "Tracing damage");
  const affected = await AffectedFiles.trace({ ...options, trees }, found);
  const damages = new Map(affected.snapshots.map(({ snapshot, counts }) => [snapshot.id, counts]));
  const isWanted = ({ id, root }: Snapshot): boolean => {
    const { lost = 0, "at-risk": atRisk = 0, repairable = 0 } = damages.get(id) ?? {};
    return options.acceptLoss
      ? !(root.content && found.gaps.has(root.content.id))
      : lost + atRisk <= repairable;
  };
  mends.push(...await putBackSnapshots(fresh, found, isWanted, dryRun));
  for (const id of dryRun ? recovered : []) {
    mends.push({ action: "snapshot-put-back", blob: blobName("snapshots", id) });
  }
  if (!dryRun) await withdrawRecovered(fresh, found, mends, options);
  const remaining = found.problems.filter(({ kind, blob, harmless }) =>
    !harmless && !kind.endsWith("-pack") && !mends.some((mend) => mend.blob === blob)
  );
  const mayYetFind = (mayHoldLoss && retrieval.pending !== undefined) ||
    options.copy?.retrieval.pending !== undefined;
  const accepted = !!options.acceptLoss && !mayYetFind && await acceptLoss(fresh, found, remaining, dryRun);
  return { mends, replaced, affected, remaining, accepted, mayYetFind };
}
