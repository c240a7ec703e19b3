import { type ChunkId, randomId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { isOffline } from "../../repository/index/chunk_index.ts";
import { mendKeysAndConfig } from "../../repository/key_copies.ts";
import { blobName } from "../../repository/layout.ts";
import { writeReceipt } from "../../repository/receipts.ts";
import type { Repository } from "../../repository/repository.ts";
import { deleteIfAllowed } from "../../repository/sealed_blobs.ts";
import { TreeReader } from "../../repository/tree/tree_reader.ts";
import { recordLoss } from "../accepted_loss.ts";
import { AffectedFiles } from "../check/affected_files.ts";
import { idOf, type Problem } from "../check/problems.ts";
import { needOfWhole } from "../check/read_data.ts";
import { type Survey, survey } from "../check/survey.ts";
import { replaceNotice } from "../prune/deletion.ts";
import { mendSpares, putBackSnapshots, recoverSpares } from "./mend_spares.ts";
import { mendTables, recallTables, rehydrateTables } from "./mend_tables.ts";
import type { Mend, RepairOptions } from "./repair_options.ts";
import { replaceChunks, type Replaced } from "./replace_chunks.ts";
import { SpareMetadata } from "./spare_metadata.ts";

export interface RepairResult {
  mends: Mend[];
  replaced: Replaced;
  /** Those that are `repairable` have been mended. */
  affected: AffectedFiles;
  /** What is wrong apart from chunks, and stays so. */
  remaining: Problem[];
  /** Whether a loss was recorded. */
  accepted: boolean;
  /** Whether a pack whose table awaits rehydration may hold what seems lost. */
  mayYetFind: boolean;
}

/** Reads the online packs that are known to be faulty, to learn which of their frames are good. */
async function examineFaultyPacks(
  repository: Repository,
  { health, retrieval, dryRun }: RepairOptions,
): Promise<Mend[]> {
  const { store, index } = repository;
  const mends: Mend[] = [];
  await health.update();
  const faulty = [...index.packs.values()].filter((pack) =>
    !health.isSound(pack) && pack.fault !== "unknown" && !isOffline(pack)
  );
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
  repository: Repository,
  found: Survey,
  remaining: Problem[],
  dryRun = false,
): Promise<boolean> {
  const { harmed, gaps, culprits } = found;
  const snapshots = remaining.filter(({ kind }) => kind === "damaged-snapshot").map(idOf);
  const isBlank = found.problems.some(({ kind }) => kind === "no-snapshots");
  // A receipt gives up a snapshot that has no blob. One of any id shows that no snapshot is expected.
  const absent = isBlank ? [randomId()] : snapshots.filter((id) => !found.blobs.has(id));
  if (!dryRun) { for (const id of absent) await writeReceipt(repository, id); }
  if (isBlank) return true;
  if (snapshots.length === 0 && !harmed.unfound().some(({ harm }) => harm === "lost")) return false;
  function* chunks(): Generator<ChunkId> {
    for (const { id, harm } of harmed.unfound()) if (harm === "lost") yield id;
    yield* gaps;
  }
  if (!dryRun) await recordLoss(repository, { chunks: chunks(), packs: [...culprits.keys()], snapshots });
  return true;
}

/**
 * Mends what can be mended. It only adds: no snapshot and no pack is deleted. `fresh` is the repository over
 * an empty cache, and `lasting` the same over this machine's own, which is one more place to look.
 */
export async function repair(
  fresh: Repository,
  lasting: Repository,
  options: RepairOptions,
): Promise<RepairResult> {
  const { retrieval, source, signal, dryRun, progress = { phase: "" } } = options;
  fresh.keys.requireFullKey("repair");
  const spare = new SpareMetadata(fresh, lasting, source);
  const trees = new TreeReader(spare);
  progress.phase = "Reading metadata";
  await fresh.index.refresh();
  await recallTables(fresh, lasting);
  const mends = await examineFaultyPacks(fresh, options);
  for (const blob of await mendKeysAndConfig(lasting, dryRun)) mends.push({ action: "copy-written", blob });
  let found = await survey(fresh, { ...options, trees });

  const recovered = await recoverSpares(fresh, lasting, found, dryRun);
  const mayHoldLoss = found.problems.some(({ kind, harmless }) => kind === "unknown-pack" && !harmless);
  const rehydrated = mayHoldLoss ? await rehydrateTables(fresh, options) : [];
  if (!dryRun && recovered.length + rehydrated.length > 0) {
    found = await survey(fresh, { ...options, trees, reading: undefined });
  }

  progress.phase = "Storing chunks again";
  const replaced = await replaceChunks(fresh, found, spare, options);
  mends.push(...await mendTables(fresh, found, dryRun), ...await mendSpares(fresh, found, dryRun));
  for (const problem of found.problems.filter(({ kind }) => kind === "damaged-notice")) {
    if (dryRun || await replaceNotice(fresh, idOf(problem))) {
      mends.push({ action: "removed", blob: problem.blob });
    }
  }
  for (const pack of rehydrated) await retrieval.done(pack);

  progress.phase = "Tracing damage";
  const affected = await AffectedFiles.trace(fresh.local, trees, found, signal);
  const harms = new Map(affected.snapshots.map(({ snapshot, counts }) => [snapshot.id, counts]));
  const isWanted = ({ id, root }: Snapshot): boolean => {
    const { lost = 0, "at-risk": atRisk = 0, repairable = 0 } = harms.get(id) ?? {};
    return options.acceptLoss
      ? !(root.content && found.gaps.has(root.content.id))
      : lost + atRisk <= repairable;
  };
  mends.push(...await putBackSnapshots(fresh, found, isWanted, dryRun));
  for (const id of dryRun ? recovered : []) {
    mends.push({ action: "snapshot-put-back", blob: blobName("snapshots", id) });
  }
  const remaining = found.problems.filter(({ kind, blob, harmless }) =>
    !harmless && !kind.endsWith("-pack") && !mends.some((mend) => mend.blob === blob)
  );
  const mayYetFind = mayHoldLoss && retrieval.pending !== undefined;
  const accepted = !!options.acceptLoss && !mayYetFind && await acceptLoss(fresh, found, remaining, dryRun);
  return { mends, replaced, affected, remaining, accepted, mayYetFind };
}
