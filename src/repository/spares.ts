// Gives a repository the spares that it lacks: an older firn wrote none, and a run may die before it has.
import { runForEach } from "../base/concurrency.ts";
import { isStoreError } from "../store/store.ts";
import { isOffline, type Pack } from "./index/chunk_index.ts";
import { markDamaged } from "./index/damage_marks.ts";
import { blobName, spareName } from "./layout.ts";
import { MAX_META_PACK_BYTES } from "../format/pack.ts";
import { packInStore, type PackSource, readPackFrames } from "./read/read_frames.ts";
import type { View } from "./repository.ts";
import { isDamage, readIfPresent, readsAtOnce } from "./sealed_blobs.ts";
import { readSnapshot, type SnapshotList } from "./snapshots.ts";

/** The sound packs and snapshots that have no spare. */
export function withoutSpare(
  { index }: View,
  list: SnapshotList,
): { packs: Pack[]; snapshots: string[] } {
  const packs = index.packs.values().filter((pack) =>
    pack.kind === "meta" && !pack.fault && !pack.spare && !isOffline(pack)
  );
  return { packs: [...packs], snapshots: [...list.sound.keys().filter((id) => !list.spares.has(id))] };
}

/**
 * Copies a pack with each frame as the reader vouches for it. A copy of a damaged pack would protect nothing, so
 * such a pack is marked, and its chunks are stored again.
 */
async function sparePack(view: View, pack: Pack): Promise<"written" | "damaged" | "skipped"> {
  const bytes = await readIfPresent(view.store, pack.blob.name, MAX_META_PACK_BYTES)
    .catch((error) => isDamage(error) ? new Uint8Array() : Promise.reject(error));
  const frames = view.index.tableView(pack.name)?.frames;
  if (!bytes || !frames) return "skipped";
  const isWhole = bytes.length === pack.blob.size;
  const source: PackSource = {
    ...packInStore(view, pack),
    firstRead: ({ offset, length }) => Promise.resolve(bytes.slice(offset, offset + length)),
  };
  const failed = await readPackFrames(view, source, frames, ({ frame, sealed }) => {
    if (isWhole) bytes.set(sealed, frame.offset);
  });
  const isCopied = isWhole && failed.length === 0;
  if (isCopied) await view.blobs.createSealed(spareName(pack.blob.name), bytes);
  const bad = new Set(failed.filter(({ cause }) => cause === "damaged").map(({ frame }) => frame.offset));
  if (bad.size === 0) return isCopied ? "written" : "skipped";
  await markDamaged(view, pack.name, [...bad]);
  view.warn(`${pack.blob.name} is damaged. Run \`firn check\` to see what that affects.`);
  return "damaged";
}

/** Returns the names of the spares that it wrote, and adds those of snapshots to `list`. */
export async function completeSpares(view: View, list: SnapshotList): Promise<string[]> {
  const { store, blobs, index } = view;
  const { packs, snapshots } = withoutSpare(view, list);
  const written: string[] = [];
  let foundDamage = false;
  try {
    await runForEach(packs, readsAtOnce(store, packs.map(({ blob }) => blob)), async (pack) => {
      const outcome = await sparePack(view, pack);
      if (outcome === "written") written.push(spareName(pack.blob.name));
      foundDamage ||= outcome === "damaged";
    });
    await runForEach(snapshots, store.connections, async (id) => {
      const read = await readSnapshot(view, id);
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
