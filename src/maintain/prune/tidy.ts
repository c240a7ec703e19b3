import { mapEach } from "../../base/stages.ts";
import type { PackName } from "../../format/ids.ts";
import type { IndexRecord } from "../../format/index_blob.ts";
import { listFolder } from "../../repository/layout.ts";
import { deleteAll, readsAtOnce } from "../../repository/sealed_blobs.ts";
import type { View } from "../../repository/repository.ts";
import { INDEX_TARGET_BYTES, indexTables, readIndexBlob } from "../../repository/save_index.ts";
import { mergeStats, outdatedStats } from "../../repository/saved_stats.ts";
import { cachedSnapshot, type SnapshotList } from "../../repository/snapshots.ts";
import { UnchangedRuns } from "../../repository/unchanged_runs.ts";
import { COPY_LIFETIME } from "../../retrieval/claims.ts";
import type { BlobInfo } from "../../store/store.ts";
import { unlessFull } from "../room.ts";
import { WORTH_MERGING } from "./plan.ts";

function isExpired({ created, tierChanged = created, rehydrating }: BlobInfo, now: number): boolean {
  return !rehydrating && now - tierChanged > COPY_LIFETIME;
}

/** The rehydrated copies that no restore has come back for. */
export async function expiredCopies({ store }: View, now: number): Promise<BlobInfo[]> {
  return [...(await listFolder(store, "rehydrated")).values()].filter((blob) => isExpired(blob, now));
}

/**
 * Removes what refers only to packs and snapshots that are gone, and merges `index/`. Returns how many index blobs
 * it replaced.
 */
export async function tidy(
  repository: View,
  snapshots: SnapshotList,
  now: number,
  isThorough: boolean,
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
    ...(await UnchangedRuns.list(repository, now)).outdated(snapshots.snapshots),
  ];
  await deleteAll(store, useless.map(({ name }) => name));
  await unlessFull(mergeStats(repository, snapshots.snapshots, WORTH_MERGING));
  await deleteAll(store, (await outdatedStats(repository, snapshots.snapshots, now)).map(({ name }) => name));
  const sound = new Map(snapshots.blobs.entries().filter(([id]) => snapshots.sound.has(id)));
  return await mergeIndex(repository, indexBlobs.values(), sound, isThorough);
}

// Losing an index blob only costs time, so merging them needs no notice.

const SMALL_INDEX_BYTES = INDEX_TARGET_BYTES / 2;

/**
 * Leaves `index/` as few blobs that hold every table of contents and the `snapshots`. List it before the packs,
 * so that no table in it is of a pack too new to be known. Returns how many blobs it replaced. Unless it
 * `isThorough`, a blob that is mostly useful stays as it is.
 */
async function mergeIndex(
  repository: View,
  listed: Iterable<BlobInfo>,
  snapshots: ReadonlyMap<string, BlobInfo>,
  isThorough: boolean,
): Promise<number> {
  const { store, index } = repository;
  const largestFirst = [...listed].sort((a, b) => b.size - a.size || (a.name < b.name ? -1 : 1));
  using scratch = repository.local.newScratch();
  /** The name of the blob that holds each record. */
  const homes = scratch.map<string>();
  const retired = new Set<string>();
  const small: string[] = [];
  const atOnce = readsAtOnce(store, largestFirst);
  for await (const read of mapEach(largestFirst, atOnce, (blob) => readIndexBlob(repository, blob))) {
    if (!read) continue;
    let balance = 0;
    for (const [id, bytes] of read.records) {
      const isUseful = (snapshots.has(id) || index.packs.has(id as PackName)) &&
        homes.add(id, read.blob.name);
      balance += isUseful ? bytes : isThorough ? -Infinity : -bytes;
    }
    if (balance <= 0) retired.add(read.blob.name);
    if (read.blob.size < SMALL_INDEX_BYTES) small.push(read.blob.name);
  }
  if (small.length >= WORTH_MERGING) small.forEach((name) => retired.add(name));
  const isHomeless = (id: string): boolean => {
    const home = homes.get(id);
    return home === undefined || retired.has(home);
  };
  const packs = scratch.list<PackName>();
  for (const { name, fault } of index.packs.values()) {
    if (fault !== "unknown" && isHomeless(name)) packs.add(name);
  }
  const loose = [...snapshots].filter(([id]) => isHomeless(id));
  function* records(): Generator<IndexRecord> {
    for (const [id, blob] of loose) {
      const bytes = cachedSnapshot(repository, id, blob);
      if (bytes) yield { kind: "snapshot", id, bytes };
    }
  }
  if (!packs.isEmpty || loose.length >= WORTH_MERGING) await indexTables(repository, packs, records());
  await deleteAll(store, retired);
  return retired.size;
}
