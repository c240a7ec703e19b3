import type { PackName } from "../../format/ids.ts";
import { listFolder } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import type { SnapshotList } from "../../repository/snapshots.ts";
import { COPY_LIFETIME } from "../../retrieval/claims.ts";
import type { BlobInfo } from "../../store/store.ts";
import { deleteAll } from "../delete_all.ts";
import { mergeIndex } from "./merge_index.ts";

function isExpired({ created, tierChanged = created, rehydrating }: BlobInfo, now: number): boolean {
  return !rehydrating && now - tierChanged > COPY_LIFETIME;
}

/** The rehydrated copies that no restore has come back for. */
export async function expiredCopies({ store }: Repository, now: number): Promise<BlobInfo[]> {
  return [...(await listFolder(store, "rehydrated")).values()].filter((blob) => isExpired(blob, now));
}

/** Removes what refers only to packs and snapshots that are gone, and merges `index/`. Gives the index blobs replaced. */
export async function tidy(
  repository: Repository,
  snapshots: SnapshotList,
  now: number,
): Promise<number> {
  const { store, index } = repository;
  const isGone = (pack: string): boolean => !index.packs.has(pack as PackName);
  // These are written after their pack, so a pack that a later listing lacks has gone for good.
  const tables = await listFolder(store, "toc", isGone);
  const [marks, indexBlobs, claims] = await Promise.all(
    (["damaged", "index", "claims"] as const).map((folder) => listFolder(store, folder)),
  );
  await index.refresh();
  const useless = [
    ...snapshots.void.flatMap((id) => snapshots.spares.get(id) ?? []),
    ...[...tables, ...marks].filter(([pack]) => isGone(pack)).map(([, blob]) => blob),
    ...index.notices.filter(({ packs }) => packs?.every(isGone)).map(({ blob }) => blob),
    ...claims.values().filter((blob) => isExpired(blob, now)),
  ];
  await deleteAll(store, useless.map(({ name }) => name));
  const sound = new Map(snapshots.blobs.entries().filter(([id]) => snapshots.sound.has(id)));
  return await mergeIndex(repository, indexBlobs.values(), sound);
}
