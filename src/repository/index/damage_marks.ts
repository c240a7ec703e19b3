// A `damaged/<pack>` mark keeps a pack's chunks from counting as stored, so the next archive stores them again.
import type { PackName } from "../../format/ids.ts";
import { type DamageMark, decodeMark, encodeMark, MAX_MARK_BYTES } from "../../format/records.ts";
import { isStoreError } from "../../store/store.ts";
import { blobName } from "../layout.ts";
import type { Repository } from "../repository.ts";

/** Returns false where firn may not write. */
export async function markDamaged(
  { blobs }: Repository,
  pack: PackName,
  frames: DamageMark["frames"],
  healable?: boolean,
): Promise<boolean> {
  try {
    await blobs.create(blobName("damaged", pack), encodeMark({ frames, healable }));
    return true;
  } catch (error) {
    if (isStoreError(error, "denied", "immutable", "store-full")) return false;
    throw error;
  }
}

/** Returns undefined if the pack is not marked. An unreadable mark names no frame. */
export async function readMark({ blobs }: Repository, pack: PackName): Promise<DamageMark | undefined> {
  const mark = await blobs.decode(blobName("damaged", pack), MAX_MARK_BYTES, decodeMark);
  return mark === "damaged" ? { frames: [] } : mark;
}
