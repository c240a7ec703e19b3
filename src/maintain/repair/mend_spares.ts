// A small blob and its spare are mended from each other. A snapshot can also come from a cache or `index/`.
import { DamageError } from "../../errors.ts";
import { randomId } from "../../format/ids.ts";
import { encodeSnapshot, MAX_SNAPSHOT_BYTES } from "../../format/snapshot.ts";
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
import type { TreeReader } from "../../repository/tree_reader.ts";
import type { Bytes } from "../../streams/buffers.ts";
import { idOf } from "../check/problems.ts";
import type { Survey } from "../check/survey.ts";
import type { Mend } from "./repair_options.ts";

interface Copy {
  stored: Stored;
  sealed: Bytes;
  isSpare: boolean;
}

async function findCopy(fresh: Repository, lasting: Repository, id: string): Promise<Copy | undefined> {
  const spare = await readSnapshot(fresh, id, "spare");
  if (spare.stored) return { ...spare, isSpare: true };
  for (const sealed of [lasting, fresh].flatMap((repository) => cachedSnapshot(repository, id) ?? [])) {
    try {
      return { stored: await openSnapshot(fresh, id, sealed), sealed, isSpare: false };
    } catch (error) {
      if (!isDamage(error)) throw error;
    }
  }
  return undefined;
}

/** Nothing is left of a snapshot that an older firn has forgotten and pruned, so it must not come back. */
async function holdsAnything(trees: TreeReader, stored: Stored): Promise<boolean> {
  try {
    if (stored !== "tombstone") await trees.cursor(stored.root).peek();
    return true;
  } catch (error) {
    if (error instanceof DamageError) return false;
    throw error;
  }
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

/** Stores each damaged or lost snapshot again. `lasting` is the repository over this machine's own cache. */
export async function mendSnapshots(
  fresh: Repository,
  lasting: Repository,
  trees: TreeReader,
  list: SnapshotList,
  dryRun = false,
): Promise<Mend[]> {
  const { store, blobs } = fresh;
  const mends: Mend[] = [];
  for (const { id } of [...list.fromSpare, ...list.unreadable]) {
    const blob = blobName("snapshots", id);
    const copy = await findCopy(fresh, lasting, id);
    if (!copy || !await holdsAnything(trees, copy.stored)) continue;
    if (dryRun) {
      mends.push({ action: "snapshot-put-back", blob });
      continue;
    }
    // The spare comes first, so that a repair that dies after the next step has not hidden the loss.
    if (!copy.isSpare) {
      await deleteIfAllowed(store, spareName(blob));
      await blobs.createSealed(spareName(blob), copy.sealed);
    }
    if (list.blobs.has(id) && !await deleteIfAllowed(store, blob)) {
      await storeUnderNewId(fresh, id, copy, list);
      mends.push({ action: "snapshot-copied", blob });
    } else if (await putBack(fresh, id, copy)) mends.push({ action: "snapshot-put-back", blob });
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
