// Every small blob is stored more than once, and is mended from its other copies. A table of contents stands in
// `toc/`, in `index/` and in its pack. A snapshot has a spare, and can also come from a cache or `index/`.
import { type Bytes, MiB } from "../../base/buffers.ts";
import { type PackName, randomId } from "../../format/ids.ts";
import { tableBlob } from "../../format/pack.ts";
import { encodeSnapshot, MAX_SNAPSHOT_BYTES, type Snapshot } from "../../format/snapshot.ts";
import { viewTable } from "../../format/table_of_contents.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { blobName, forEachBlob, originalName, spareName, twinOf } from "../../repository/layout.ts";
import type { View } from "../../repository/repository.ts";
import { saveIndex } from "../../repository/save_index.ts";
import { deleteIfAllowed, isDamage, readIfPresent } from "../../repository/sealed_blobs.ts";
import {
  cachedSnapshot,
  createSnapshot,
  openSnapshot,
  readReceipt,
  readSnapshot,
  type SnapshotList,
  type SnapshotOrTombstone,
  writeReceipt,
} from "../../repository/snapshots.ts";
import { completeSpares, withoutSpare } from "../../repository/spares.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { isStoreError } from "../../store/store.ts";
import type { FoundDamage } from "../check/check.ts";
import { blobIdOf, type Problem } from "../check/problems.ts";

/** One thing done to one blob, or that a dry run would do. */
export interface Mend {
  action:
    | "table-written"
    | "index-written"
    | "snapshot-put-back"
    | "snapshot-copied"
    | "spare-written"
    /** Of a key or of `config`. */
    | "copy-written"
    | "mark-lifted"
    | "removed";
  blob: string;
}

function unknownPacks({ index }: View): Pack[] {
  return [...index.packs.values().filter(({ fault }) => fault === "unknown")];
}

/** Takes from this machine's cache the tables that the store cannot give. */
export async function recallTables(fresh: View, cached: View): Promise<void> {
  const recalled = unknownPacks(fresh).flatMap(({ name }) => cached.index.cache.encoded(name) ?? []);
  for (const bytes of recalled) fresh.index.cache.add([viewTable(bytes)], false);
  if (recalled.length > 0) await fresh.index.refresh();
}

/** Reads the tables that only offline packs themselves still hold. Returns the packs whose table it has found. */
export async function rehydrateTables(
  repository: View,
  { retrieval, dryRun }: { retrieval: Retrieval; dryRun?: boolean },
): Promise<Pack[]> {
  const { index } = repository;
  const packs = unknownPacks(repository).filter(isOffline);
  if (packs.length === 0) return [];
  const plan = await retrieval.plan(
    packs.map((pack) => ({ pack, bytes: Math.min(MiB, pack.blob.size), reads: 2 })),
  );
  if (dryRun) return [];
  const found: Pack[] = [];
  await retrieval.readEach(plan.packs, async ({ pack, blob }) => {
    try {
      const table = await index.loader.fromPack(pack.name, { name: blob, size: pack.blob.size });
      index.cache.add([table], false);
      found.push(pack);
    } catch (error) {
      if (!isDamage(error) && !isStoreError(error, "not-found")) throw error;
      await retrieval.done(pack);
    }
  });
  return found;
}

/** Whether nothing is left to learn from a blob, so that removing it takes no trace of a loss away. */
function isSpent(
  repository: View,
  problem: Problem,
  { culprits, damagedChunks, isBlind }: FoundDamage,
): boolean {
  if (problem.kind === "damaged-index") return true;
  if (problem.kind !== "missing-pack" || isBlind) return false;
  const name = blobIdOf(problem);
  const frames = culprits.has(name) ? repository.index.table(name)?.frames ?? [] : [];
  return frames.every(({ chunks }) => chunks.every(({ id }) => damagedChunks.get(id)?.found !== false));
}

/** Gives every pack its `toc/` blob and its place in `index/`, and removes what is left of the broken ones. */
export async function mendTables(
  repository: View,
  found: FoundDamage,
  dryRun = false,
): Promise<Mend[]> {
  const { store, index, blobs } = repository;
  const mends: Mend[] = [];
  const remove = async (blob: string): Promise<boolean> => dryRun || await deleteIfAllowed(store, blob);
  const lacksIndex = index.cache.unindexed().some((name) => found.inUse.has(name));
  if (lacksIndex) mends.push({ action: "index-written", blob: "index/" });
  // First, so that no table is only in this process while its corrupt `toc/` blob is being replaced.
  if (!dryRun) await saveIndex(repository);
  using scratch = repository.local.newScratch();
  const tables = scratch.set();
  await forEachBlob(store, "toc", (id) => tables.add(id));
  const corrupt = new Set<PackName>(
    found.problems.filter(({ kind }) => kind === "damaged-table").map(blobIdOf),
  );
  for (const { name, fault } of index.packs.values()) {
    const isDue = fault !== "noticed" && fault !== "only-spare" && (corrupt.has(name) || !tables.has(name));
    const bytes = isDue && index.cache.encoded(name);
    const blob = tableBlob(name);
    if (!bytes || (corrupt.has(name) && !await remove(blob))) continue;
    if (!dryRun) await blobs.create(blob, bytes);
    mends.push({ action: "table-written", blob });
  }
  for (const problem of found.problems.filter((problem) => isSpent(repository, problem, found))) {
    const isPack = problem.kind === "missing-pack";
    const blob = isPack ? tableBlob(blobIdOf(problem)) : problem.blob;
    if ((!isPack || tables.has(blobIdOf(problem))) && await remove(blob)) {
      mends.push({ action: "removed", blob });
    }
  }
  return mends;
}

interface SnapshotSpare {
  stored: SnapshotOrTombstone;
  sealed: Bytes;
}

async function opens(repository: View, id: string, sealed: Bytes): Promise<boolean> {
  try {
    await openSnapshot(repository, id, sealed);
    return true;
  } catch (error) {
    if (isDamage(error)) return false;
    throw error;
  }
}

/**
 * Writes the spare of each unreadable snapshot that a cache has. Returns their ids. `cached` is the repository
 * over this machine's own cache, and `fresh` holds what `index/` does.
 */
export async function recoverSpares(
  fresh: View,
  cached: View,
  { unreadable }: SnapshotList,
  dryRun = false,
): Promise<string[]> {
  const recovered: string[] = [];
  for (const { id } of unreadable) {
    for (const sealed of [cached, fresh].flatMap((repository) => cachedSnapshot(repository, id) ?? [])) {
      if (!await opens(fresh, id, sealed)) continue;
      const spare = spareName(blobName("snapshots", id));
      if (!dryRun) await deleteIfAllowed(fresh.store, spare);
      if (dryRun || await fresh.blobs.createSealed(spare, sealed) === "created") recovered.push(id);
      break;
    }
  }
  return recovered;
}

/** Like a commit, it announces first and looks second, in case the snapshot is being forgotten and pruned. */
async function putBack(
  repository: View,
  id: string,
  { stored, sealed }: SnapshotSpare,
): Promise<boolean> {
  const { store, blobs } = repository;
  const pending = blobName("pending", id);
  if (stored !== "tombstone") await blobs.create(pending, encodeSnapshot(stored));
  const isBack = !await readReceipt(repository, id) &&
    await blobs.createSealed(blobName("snapshots", id), sealed) === "created";
  await deleteIfAllowed(store, pending);
  return isBack;
}

/** Where the damaged blob may not be deleted, the snapshot takes a new id, and a receipt voids the old one. */
async function storeUnderNewId(
  repository: View,
  id: string,
  { stored }: SnapshotSpare,
  list: SnapshotList,
): Promise<void> {
  // An interrupted repair may have made the copy already.
  if (
    stored !== "tombstone" &&
    !list.snapshots.some(({ parent, time }) => parent === id && time === stored.time)
  ) {
    const { id: _, ...draft } = stored;
    await createSnapshot(repository, randomId(), encodeSnapshot({ ...draft, parent: id }));
  }
  await writeReceipt(repository, id);
}

/**
 * Stores snapshots again from their spares. A missing one comes back only if it `isWanted`, because an older
 * firn may have forgotten it and pruned its data.
 */
export async function putBackSnapshots(
  repository: View,
  list: SnapshotList,
  isWanted: (snapshot: Snapshot) => boolean,
  dryRun = false,
): Promise<Mend[]> {
  const mends: Mend[] = [];
  for (const { id } of list.fromSpare) {
    const blob = blobName("snapshots", id);
    const copy = await readSnapshot(repository, id, "spare");
    if (!copy.stored || !(list.blobs.has(id) || copy.stored === "tombstone" || isWanted(copy.stored))) {
      continue;
    }
    if (!dryRun && list.blobs.has(id) && !await deleteIfAllowed(repository.store, blob)) {
      await storeUnderNewId(repository, id, copy, list);
      mends.push({ action: "snapshot-copied", blob });
    } else if (dryRun || await putBack(repository, id, copy)) {
      mends.push({ action: "snapshot-put-back", blob });
    }
  }
  return mends;
}

/** Replaces the damaged spares of sound blobs, and writes those that are missing. */
export async function mendSpares(
  repository: View,
  found: FoundDamage,
  dryRun = false,
): Promise<Mend[]> {
  const { store, blobs, index } = repository;
  const written = (blob: string): Mend => ({ action: "spare-written", blob });
  const isRecord = (blob: string): boolean => originalName(blob).startsWith("losses/");
  // A damaged spare beside no sound blob is the last trace of what was there.
  const damaged = found.problems.filter((problem) =>
    isRecord(problem.blob) ||
    (problem.kind === "damaged-spare" &&
      (found.sound.has(blobIdOf(problem)) || index.packs.has(blobIdOf(problem))))
  ).map(({ blob }) => blob);
  const lacking = [...damaged.filter(isRecord), ...found.lone.map(twinOf)];
  if (dryRun) {
    const { packs, snapshots } = withoutSpare(repository, found);
    const due = [...packs.map(({ blob }) => blob.name), ...snapshots.map((id) => blobName("snapshots", id))];
    return [...new Set([...damaged, ...lacking, ...due.map(spareName)])].map(written);
  }
  for (const blob of damaged) {
    if (await deleteIfAllowed(store, blob)) found.spares.delete(blobIdOf({ blob }));
  }
  const mends: Mend[] = [];
  for (const blob of lacking) {
    const sealed = await readIfPresent(store, twinOf(blob), 2 * MAX_SNAPSHOT_BYTES);
    if (sealed && await blobs.createSealed(blob, sealed) === "created") mends.push(written(blob));
    else if (damaged.includes(blob)) mends.push({ action: "removed", blob });
  }
  await index.refresh();
  return mends.concat((await completeSpares(repository, found)).map(written));
}
