// Prune's half of the protocol that needs no lock. The order of the steps is what keeps data safe.
import { FirnError } from "../../base/errors.ts";
import { type PackName, randomId } from "../../format/ids.ts";
import { encodeNotice } from "../../format/notice.ts";
import { tableBlob } from "../../format/pack.ts";
import { encodeVerdict } from "../../format/verdict.ts";
import type { Pack } from "../../repository/chunk_index.ts";
import { blobName, spareName } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import { type CreateResult, isStoreError } from "../../store/store.ts";
import { deleteAll } from "../delete_all.ts";
import { withRoom } from "../room.ts";

/** A notice that could not be taken back would have every archive store its packs' chunks again. */
export async function makeSureOfDeleting(repository: Repository): Promise<void> {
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
    throw new FirnError(error.code, `Prune has to write and delete, and may not here. ${error.message}`);
  }
}

/** The last step: the packs, their spares, their tables of contents, and then the notice that kept archives off them. */
export async function carryOut(
  { store }: Repository,
  noticeId: string,
  packs: readonly Pack[],
): Promise<void> {
  await deleteAll(store, packs.map(({ kind, name }) => blobName(kind, name)));
  const metaPacks = packs.filter(({ kind }) => kind === "meta");
  await deleteAll(store, metaPacks.map(({ name }) => spareName(blobName("meta", name))));
  await deleteAll(store, packs.map(({ name }) => tableBlob(name)));
  await store.delete(blobName("notices", noticeId));
}

/** Announces the victims, has `secondLook` say which of them may still go, and deletes those. Gives them. */
export async function deletePacks(
  repository: Repository,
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
      "Another prune took this one for dead and cancelled it, so no pack was deleted. Run prune again.",
    );
  }
  await carryOut(repository, id, final);
  return final;
}
