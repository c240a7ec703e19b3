// Prune's half of the protocol that needs no lock. The order of the steps is what keeps data safe.
import { pauser } from "../../base/concurrency.ts";
import { FirnError } from "../../base/errors.ts";
import { DAY } from "../../base/time.ts";
import { type PackName, randomId } from "../../format/ids.ts";
import { tableBlob } from "../../format/pack.ts";
import {
  decodeVerdict,
  encodeNotice,
  encodeVerdict,
  MAX_NOTICE_BYTES,
  type Verdict,
} from "../../format/records.ts";
import { encodeTombstone } from "../../format/snapshot.ts";
import type { Frame } from "../../format/table_of_contents.ts";
import type { Pack, PruneNotice } from "../../repository/index/chunk_index.ts";
import { blobName, listFolder, spareName } from "../../repository/layout.ts";
import { idsIn, keepChunks, needOf } from "../../repository/read/frame_runs.ts";
import type { View } from "../../repository/repository.ts";
import { deleteAll, deleteIfAllowed } from "../../repository/sealed_blobs.ts";
import { createSnapshot } from "../../repository/snapshots.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { type BlobInfo, type CreateResult, isStoreError } from "../../store/store.ts";
import { withRoom } from "../room.ts";
import type { Holder, Inventory } from "./inventory.ts";
import { readOrBlock, requireReadable } from "./needs.ts";

/** A notice that could not be taken back would have every archive store its packs' chunks again. */
export async function makeSureOfDeleting(repository: View): Promise<void> {
  const { store, blobs, index } = repository;
  const probe = blobName("notices", randomId());
  const earlierProbes = index.notices.filter(({ packs }) => packs?.length === 0).map(({ blob }) => blob.name);
  try {
    // These two fail sooner, so that refusals do not leave a new blob each time.
    await deleteAll(store, [probe, ...earlierProbes]);
    await withRoom(repository, () => blobs.create(probe, encodeNotice([])));
    await store.delete(probe);
  } catch (error) {
    if (!isStoreError(error, "denied", "immutable")) throw error;
    throw new FirnError(
      error.code,
      `Prune needs permission to write and to delete in the repository. ${error.message}`,
    );
  }
}

/** The last step: the packs, their spares, their tables of contents, and then the notice that kept archives off them. */
async function carryOut(
  { store }: View,
  noticeId: string,
  packs: readonly Pack[],
): Promise<void> {
  await deleteAll(store, packs.map(({ kind, name }) => blobName(kind, name)));
  const metaPacks = packs.filter(({ kind }) => kind === "meta");
  await deleteAll(store, metaPacks.map(({ name }) => spareName(blobName("meta", name))));
  await deleteAll(store, packs.map(({ name }) => tableBlob(name)));
  await store.delete(blobName("notices", noticeId));
}

/** Announces the victims, has `secondLook` say which of them may still go, and deletes those. Returns them. */
export async function deletePacks(
  repository: View,
  victims: readonly PackName[],
  secondLook: () => Promise<Pack[]>,
): Promise<Pack[]> {
  const { store, blobs } = repository;
  const id = randomId();
  const notice = blobName("notices", id);
  await withRoom(repository, () => blobs.create(notice, encodeNotice(victims)));
  let final: Pack[];
  try {
    final = await secondLook();
  } catch (error) {
    // With no verdict, nobody will delete on this notice. If it has to stay, a later prune clears it.
    await store.delete(notice).catch(() => {});
    throw error;
  }
  const verdict = encodeVerdict(final.map(({ name }) => name));
  const decide = (): Promise<CreateResult> => blobs.create(blobName("verdicts", id), verdict);
  if (final.length > 0 && await withRoom(repository, decide) === "exists") {
    throw new FirnError(
      "prune-cancelled",
      "Another prune thought that this one had crashed, and cancelled it. No pack was deleted. Run prune again.",
    );
  }
  await carryOut(repository, id, final);
  return final;
}

// What crashed runs leave. Winning the name that the author would create next fences one that is only asleep.

export interface LeftoverRule {
  /** Whether prune may clear this pending blob or notice. */
  isLeftover(blob: BlobInfo): boolean;
  /** How many more are old enough, but have an author who cannot be fenced. */
  unfenced: number;
}

/**
 * Without create-only writes no name can be won, so age is not enough. The author must have taken its last step
 * already, or the user must say that nothing is running.
 */
export async function leftoverRule(
  { store }: View,
  now: number,
  nothingRunning = false,
): Promise<LeftoverRule> {
  const isOld = ({ created }: BlobInfo): boolean => nothingRunning || now - created > DAY;
  if (nothingRunning || !store.hasCreateOnly) return { isLeftover: isOld, unfenced: 0 };
  const lists = await Promise.all(
    (["pending", "notices"] as const).map((folder) => listFolder(store, folder)),
  );
  const old = new Map(lists.flatMap((list) => [...list]).filter(([, blob]) => isOld(blob)));
  if (old.size === 0) return { isLeftover: () => false, unfenced: 0 };
  if (await store.hasCreateOnly()) return { isLeftover: isOld, unfenced: 0 };
  const ended = new Set<string>();
  for (const folder of ["snapshots", "forgotten", "verdicts"] as const) {
    for (const id of (await listFolder(store, folder, (id) => old.has(id))).keys()) {
      ended.add(old.get(id)!.name);
    }
  }
  return { isLeftover: (blob) => isOld(blob) && ended.has(blob.name), unfenced: old.size - ended.size };
}

/** `pending` are the ids of pending blobs. */
export async function findLeftovers(
  { store, index }: View,
  { isLeftover }: LeftoverRule,
): Promise<{ pending: string[]; notices: PruneNotice[] }> {
  const pending = [...await listFolder(store, "pending")].filter(([, blob]) => isLeftover(blob));
  return {
    pending: pending.map(([id]) => id),
    notices: index.notices.filter(({ blob }) => isLeftover(blob)),
  };
}

export const ASK_FOR_QUIET = "On this store, firn cannot safely cancel a run that may only be paused. " +
  "When no other firn is using the repository, run `firn prune --nothing-running`.";

/** Where the snapshot is there already, that stands, and the pending blob has served its purpose. */
export async function clearPending(repository: View, id: string): Promise<void> {
  await withRoom(repository, () => createSnapshot(repository, id, encodeTombstone()));
  await repository.store.delete(blobName("pending", id));
}

/** Undefined if the author's verdict is there but cannot be read. */
async function settle(repository: View, id: string): Promise<Verdict | undefined> {
  const { blobs } = repository;
  const name = blobName("verdicts", id);
  if (await withRoom(repository, () => blobs.create(name, encodeVerdict("abort"))) === "created") {
    return "abort";
  }
  const verdict = await blobs.decode(name, MAX_NOTICE_BYTES, decodeVerdict);
  return verdict === "damaged" ? undefined : verdict;
}

/**
 * Aborts the notice, or finishes its author's deletions, and returns the packs deleted. Returns undefined if the
 * notice has to stay: it then goes on keeping archives off its packs, until the last of them has gone.
 */
export async function clearNotice(
  repository: View,
  { id, packs: noticed }: PruneNotice,
  holdsOnlyCopy: (pack: Pack) => boolean,
): Promise<Pack[] | undefined> {
  const verdict = await settle(repository, id);
  // With both blobs unreadable nothing can be learnt, and the notice would stop every archive for good.
  if (!verdict && noticed) return undefined;
  const condemned: PackName[] = Array.isArray(verdict) ? verdict : [];
  const packs = condemned.flatMap((name) => repository.index.packs.get(name) ?? []);
  // The copies that the verdict relied on may have been damaged since.
  if (packs.some(holdsOnlyCopy)) return undefined;
  await carryOut(repository, id, packs);
  return packs;
}

/**
 * Clears a notice that cannot be read, and so stops every archive. Its prune is cancelled. If that has decided
 * already, a new notice takes over the verdict first. Returns false if the verdict cannot be read either.
 */
export async function replaceNotice(repository: View, id: string): Promise<boolean> {
  const { store, blobs } = repository;
  if (await store.hasCreateOnly?.() === false && !(await listFolder(store, "verdicts")).has(id)) {
    repository.warn(`${blobName("notices", id)} cannot be read, and has to stay. ${ASK_FOR_QUIET}`);
    return false;
  }
  const verdict = await settle(repository, id);
  if (!verdict) return false;
  if (verdict !== "abort") {
    const successor = randomId();
    await blobs.create(blobName("verdicts", successor), encodeVerdict(verdict));
    await blobs.create(blobName("notices", successor), encodeNotice(verdict));
  }
  return await deleteIfAllowed(store, blobName("notices", id));
}

/**
 * The packs whose needed chunks all have a good copy in another pack, by the index's last listing. A copy
 * counts only if this prune wrote it, or has read and verified it.
 */
export async function findReplaceable(
  repository: View,
  inventory: Inventory,
  packs: readonly Pack[],
  { retrieval, signal }: { retrieval: Retrieval; signal?: AbortSignal },
): Promise<Pack[]> {
  const { index } = repository;
  requireReadable(index.notices);
  const going = new Set(packs.map(({ name }) => name));
  const canServe = (holder: Holder | undefined): boolean => {
    const listed = holder && index.packs.get(holder.name);
    return listed !== undefined && !listed.fault && !going.has(listed.name) &&
      (holder!.isNew || inventory.canRead(listed));
  };
  using scratch = repository.local.newScratch();
  const relied = scratch.set();
  const reliedFrames = (holder: Pack): Frame[] =>
    keepChunks(inventory.table(holder)?.frames ?? [], (id) => relied.has(holder.name + id));
  const pause = pauser(signal);
  const toVerify = new Map<PackName, Set<PackName>>();
  const toRead = new Map<PackName, Pack>();
  for (const pack of packs) {
    await pause();
    const table = inventory.table(pack);
    const holders = table && inventory.holders(idsIn(table.frames));
    if (!holders?.values().every(canServe)) continue;
    const unverified = toVerify.getOrInsert(pack.name, new Set());
    for (const [id, holder] of holders as Map<string, Holder>) {
      if (holder.isNew) continue;
      unverified.add(holder.name);
      toRead.set(holder.name, holder);
      relied.add(holder.name + id);
    }
  }
  const verified = new Set<PackName>();
  const downloads = Array.from(toRead.values(), (holder) => needOf(holder, reliedFrames(holder)));
  await retrieval.readEach(downloads, async (source) => {
    const { pack: { name } } = source;
    const frames = reliedFrames(source.pack);
    const isWhole = await readOrBlock(repository, source, frames, () => {});
    // A copy that needed its parity is not good enough to be the only one.
    if (isWhole && frames.length > 0 && !repository.healed.has(name)) verified.add(name);
  }, Math.min(4, repository.store.connections));
  return packs.filter(({ name }) => toVerify.get(name)?.isSubsetOf(verified));
}
