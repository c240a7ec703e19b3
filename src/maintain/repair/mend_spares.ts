// A small blob and its spare are mended from each other. A snapshot can also come from a cache or `index/`.
import { randomId } from "../../format/ids.ts";
import { encodeSnapshot, MAX_SNAPSHOT_BYTES, type Snapshot } from "../../format/snapshot.ts";
import { blobName, originalName, spareName, twinOf } from "../../repository/layout.ts";
import { readReceipt, writeReceipt } from "../../repository/receipts.ts";
import type { Repository } from "../../repository/repository.ts";
import { deleteIfAllowed, isDamage, readIfPresent } from "../../repository/sealed_blobs.ts";
import {
  cachedSnapshot,
  createSnapshot,
  openSnapshot,
  readSnapshot,
  type SnapshotList,
  type Stored,
} from "../../repository/snapshots.ts";
import { completeSpares, withoutSpare } from "../../repository/spares.ts";
import type { Bytes } from "../../base/buffers.ts";
import { idOf } from "../check/problems.ts";
import type { Survey } from "../check/survey.ts";
import type { Mend } from "./repair_options.ts";

interface Copy {
  stored: Stored;
  sealed: Bytes;
}

async function opens(repository: Repository, id: string, sealed: Bytes): Promise<boolean> {
  try {
    await openSnapshot(repository, id, sealed);
    return true;
  } catch (error) {
    if (isDamage(error)) return false;
    throw error;
  }
}

/**
 * Writes the spare of each unreadable snapshot that a cache has. Returns their ids. `lasting` is the repository
 * over this machine's own cache, and `fresh` holds what `index/` does.
 */
export async function recoverSpares(
  fresh: Repository,
  lasting: Repository,
  { unreadable }: SnapshotList,
  dryRun = false,
): Promise<string[]> {
  const recovered: string[] = [];
  for (const { id } of unreadable) {
    for (const sealed of [lasting, fresh].flatMap((repository) => cachedSnapshot(repository, id) ?? [])) {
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
async function putBack(repository: Repository, id: string, { stored, sealed }: Copy): Promise<boolean> {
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
  repository: Repository,
  id: string,
  { stored }: Copy,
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
  repository: Repository,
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
export async function mendSpares(repository: Repository, found: Survey, dryRun = false): Promise<Mend[]> {
  const { store, blobs, index } = repository;
  const written = (blob: string): Mend => ({ action: "spare-written", blob });
  const isRecord = (blob: string): boolean => originalName(blob).startsWith("losses/");
  // A damaged spare beside no sound blob is the last trace of what was there.
  const damaged = found.problems.filter((problem) =>
    isRecord(problem.blob) ||
    (problem.kind === "damaged-spare" && (found.sound.has(idOf(problem)) || index.packs.has(idOf(problem))))
  ).map(({ blob }) => blob);
  const lacking = [...damaged.filter(isRecord), ...found.lone.map(twinOf)];
  if (dryRun) {
    const { packs, snapshots } = withoutSpare(repository, found);
    const due = [...packs.map(({ blob }) => blob.name), ...snapshots.map((id) => blobName("snapshots", id))];
    return [...new Set([...damaged, ...lacking, ...due.map(spareName)])].map(written);
  }
  for (const blob of damaged) {
    if (await deleteIfAllowed(store, blob)) found.spares.delete(idOf({ blob }));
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
