// A table of contents stands in `toc/`, in `index/` and in its pack, and each place is mended from the others.
import type { PackName } from "../../format/ids.ts";
import { tableBlob } from "../../format/pack.ts";
import { outlineTable } from "../../format/table_of_contents.ts";
import { isOffline, type Pack } from "../../repository/index/chunk_index.ts";
import { listFolder } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import { saveIndex } from "../../repository/save_index.ts";
import { deleteIfAllowed, isDamage } from "../../repository/sealed_blobs.ts";
import { isStoreError } from "../../store/store.ts";
import { MiB } from "../../base/buffers.ts";
import { idOf, type Problem } from "../check/problems.ts";
import type { Survey } from "../check/survey.ts";
import type { Mend, RepairOptions } from "./repair_options.ts";

function unknownPacks({ index }: Repository): Pack[] {
  return [...index.packs.values()].filter(({ fault }) => fault === "unknown");
}

/** Takes from this machine's cache the tables that the store cannot give. */
export async function recallTables(fresh: Repository, lasting: Repository): Promise<void> {
  const recalled = unknownPacks(fresh).flatMap(({ name }) => lasting.index.cache.encoded(name) ?? []);
  for (const bytes of recalled) fresh.index.cache.add([outlineTable(bytes)], false);
  if (recalled.length > 0) await fresh.index.refresh();
}

/** Reads the tables that only offline packs themselves still hold. Gives the packs whose table it has found. */
export async function rehydrateTables(
  repository: Repository,
  { retrieval, dryRun }: RepairOptions,
): Promise<Pack[]> {
  const { index } = repository;
  const packs = unknownPacks(repository).filter(isOffline);
  if (packs.length === 0) return [];
  const plan = await retrieval.plan(
    packs.map((pack) => ({ pack, bytes: Math.min(MiB, pack.blob.size), reads: 2 })),
  );
  if (dryRun) return [];
  const found: Pack[] = [];
  await retrieval.deliver(plan, async ({ pack, blob }) => {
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
function isSpent(repository: Repository, problem: Problem, { culprits, harmed, isBlind }: Survey): boolean {
  if (problem.kind === "damaged-index") return true;
  if (problem.kind !== "missing-pack" || isBlind) return false;
  const name = idOf(problem);
  const frames = culprits.has(name) ? repository.index.table(name)?.frames ?? [] : [];
  return frames.every(({ chunks }) => chunks.every(({ id }) => harmed.get(id)?.found !== false));
}

/** Gives every pack its `toc/` blob and its place in `index/`, and removes what is left of the broken ones. */
export async function mendTables(repository: Repository, found: Survey, dryRun = false): Promise<Mend[]> {
  const { store, index, blobs } = repository;
  const mends: Mend[] = [];
  const remove = async (blob: string): Promise<boolean> => dryRun || await deleteIfAllowed(store, blob);
  const lacksIndex = index.cache.unindexed().some((name) => found.inUse.has(name));
  if (lacksIndex) mends.push({ action: "index-written", blob: "index/" });
  // First, so that no table is only in this process while its corrupt `toc/` blob is being replaced.
  if (!dryRun) await saveIndex(repository);
  const tables = await listFolder(store, "toc");
  const corrupt = new Set<PackName>(found.problems.filter(({ kind }) => kind === "damaged-table").map(idOf));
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
    const blob = isPack ? tableBlob(idOf(problem)) : problem.blob;
    if ((!isPack || tables.has(idOf(problem))) && await remove(blob)) mends.push({ action: "removed", blob });
  }
  return mends;
}
