// Gives a repository the spares that it lacks: an older firn wrote none, and a run may die before it has.
import { type Bytes, release } from "../base/buffers.ts";
import { runForEach } from "../base/concurrency.ts";
import { DamageError } from "../base/errors.ts";
import { openFrame } from "../format/frame.ts";
import { isStoreError } from "../store/store.ts";
import { isOffline, type Pack } from "./index/chunk_index.ts";
import { markDamaged } from "./index/damage_marks.ts";
import { blobName, spareName } from "./layout.ts";
import { MAX_META_PACK_BYTES } from "./read/metadata_reader.ts";
import type { Repository } from "./repository.ts";
import { isDamage, readIfPresent, readsAtOnce } from "./sealed_blobs.ts";
import { readSnapshot, type SnapshotList } from "./snapshots.ts";

/** The sound packs and snapshots that have no spare. */
export function withoutSpare(
  { index }: Repository,
  list: SnapshotList,
): { packs: Pack[]; snapshots: string[] } {
  const packs = index.packs.values().filter((pack) =>
    pack.kind === "meta" && !pack.fault && !pack.spare && !isOffline(pack)
  );
  return { packs: [...packs], snapshots: [...list.sound.keys().filter((id) => !list.spares.has(id))] };
}

async function badFrames({ index, keys }: Repository, pack: Pack, bytes: Bytes): Promise<number[]> {
  const bad: number[] = [];
  for (const frame of index.outline(pack.name)?.frames ?? []) {
    try {
      release(
        await openFrame(keys, "meta", frame, bytes.subarray(frame.offset, frame.offset + frame.length)),
      );
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      bad.push(frame.offset);
    }
  }
  return bad;
}

/** A copy of a damaged pack would protect nothing. Such a pack is marked, so that its chunks are stored again. */
async function sparePack(repository: Repository, pack: Pack): Promise<"written" | "damaged" | "gone"> {
  const { store, blobs } = repository;
  // The first fault may have been the network's.
  for (let reads = 1;; reads++) {
    const bytes = await readIfPresent(store, pack.blob.name, MAX_META_PACK_BYTES)
      .catch((error) => isDamage(error) ? new Uint8Array() : Promise.reject(error));
    if (!bytes) return "gone";
    const bad = await badFrames(repository, pack, bytes);
    if (bad.length === 0) await blobs.createSealed(spareName(pack.blob.name), bytes);
    release(bytes);
    if (bad.length === 0) return "written";
    if (reads === 1) continue;
    await markDamaged(repository, pack.name, bad);
    repository.warn(`${pack.blob.name} is damaged. Run \`firn check\` to see what that affects.`);
    return "damaged";
  }
}

/** Returns the names of the spares that it wrote, and adds those of snapshots to `list`. Refresh the index first. */
export async function completeSpares(repository: Repository, list: SnapshotList): Promise<string[]> {
  const { store, blobs, index } = repository;
  const { packs, snapshots } = withoutSpare(repository, list);
  const written: string[] = [];
  let foundDamage = false;
  try {
    await runForEach(packs, readsAtOnce(store, packs.map(({ blob }) => blob)), async (pack) => {
      const outcome = await sparePack(repository, pack);
      if (outcome === "written") written.push(spareName(pack.blob.name));
      foundDamage ||= outcome === "damaged";
    });
    await runForEach(snapshots, store.connections, async (id) => {
      const read = await readSnapshot(repository, id);
      if (!read.stored) return;
      const name = spareName(blobName("snapshots", id));
      await blobs.createSealed(name, read.sealed);
      list.spares.set(id, { name, size: read.sealed.length, created: Date.now(), access: "online" });
      written.push(name);
    });
  } catch (error) {
    // A run that has nothing else to write must still succeed where it may not write.
    if (!isStoreError(error, "denied", "immutable", "store-full")) throw error;
  }
  if (foundDamage) await index.refresh();
  return written;
}
