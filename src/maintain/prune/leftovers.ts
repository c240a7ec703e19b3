// What crashed runs leave. Winning the name that the author would create next fences one that is only asleep.
import { type PackName, randomId } from "../../format/ids.ts";
import { encodeNotice, MAX_NOTICE_BYTES } from "../../format/notice.ts";
import { encodeTombstone } from "../../format/snapshot.ts";
import { decodeVerdict, encodeVerdict, type Verdict } from "../../format/verdict.ts";
import type { Pack } from "../../repository/chunk_index.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import type { Notice } from "../../repository/notices.ts";
import type { Repository } from "../../repository/repository.ts";
import { deleteIfAllowed } from "../../repository/sealed_blobs.ts";
import { createSnapshot } from "../../repository/snapshots.ts";
import type { BlobInfo } from "../../store/store.ts";
import { DAY } from "../../base/time.ts";
import { withRoom } from "../room.ts";
import { carryOut } from "./deletion.ts";

interface Leftovers {
  /** The ids of pending blobs. */
  pending: string[];
  notices: Notice[];
}

export function isLeftover({ created }: BlobInfo, now: number): boolean {
  return now - created > DAY;
}

export async function findLeftovers({ store, index }: Repository, now: number): Promise<Leftovers> {
  const pending = [...await listFolder(store, "pending")].filter(([, blob]) => isLeftover(blob, now));
  return {
    pending: pending.map(([id]) => id),
    notices: index.notices.filter(({ blob }) => isLeftover(blob, now)),
  };
}

/** Where the snapshot is there already, that stands, and the pending blob has served its purpose. */
export async function clearPending(repository: Repository, id: string): Promise<void> {
  await withRoom(repository, () => createSnapshot(repository, id, encodeTombstone()));
  await repository.store.delete(blobName("pending", id));
}

/** Undefined if the author's verdict is there but cannot be read. */
async function settle(repository: Repository, id: string): Promise<Verdict | undefined> {
  const { blobs } = repository;
  const name = blobName("verdicts", id);
  if (await withRoom(repository, () => blobs.create(name, encodeVerdict("abort"))) === "created") {
    return "abort";
  }
  const verdict = await blobs.decode(name, MAX_NOTICE_BYTES, decodeVerdict);
  return verdict === "damaged" ? undefined : verdict;
}

/**
 * Aborts the notice, or finishes its author's deletions, and gives the packs deleted. Gives undefined if the
 * notice has to stay: it then goes on keeping archives off its packs, until the last of them has gone.
 */
export async function clearNotice(
  repository: Repository,
  { id, packs: noticed }: Notice,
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
export async function replaceNotice(repository: Repository, id: string): Promise<boolean> {
  const { store, blobs } = repository;
  const verdict = await settle(repository, id);
  if (!verdict) return false;
  if (verdict !== "abort") {
    const successor = randomId();
    await blobs.create(blobName("verdicts", successor), encodeVerdict(verdict));
    await blobs.create(blobName("notices", successor), encodeNotice(verdict));
  }
  return await deleteIfAllowed(store, blobName("notices", id));
}
