// A `damaged/<pack>` mark keeps a pack's chunks from counting as stored, so the next archive stores them again.
import * as v from "valibot";
import type { PackName } from "../../format/ids.ts";
import { Count, parseJson } from "../../format/json.ts";
import { blobName } from "../layout.ts";
import type { Repository } from "../repository.ts";
import { isStoreError } from "../../store/store.ts";
import { MiB, utf8 } from "../../base/buffers.ts";

const MAX_MARK_BYTES = MiB;

const Mark = v.object({
  requires: v.array(v.string()),
  frames: v.array(Count),
  healable: v.optional(v.boolean()),
});

export interface DamageMark {
  /** The offsets of the frames that cannot be read. */
  frames: readonly number[];
  /** Set if the whole pack was read, and every frame opened or was healed by the parity. */
  healable?: boolean;
}

/** Returns false where firn may not write. */
export async function markDamaged(
  { blobs }: Repository,
  pack: PackName,
  frames: DamageMark["frames"],
  healable?: boolean,
): Promise<boolean> {
  try {
    await blobs.create(blobName("damaged", pack), utf8(JSON.stringify({ requires: [], frames, healable })));
    return true;
  } catch (error) {
    if (isStoreError(error, "denied", "immutable", "store-full")) return false;
    throw error;
  }
}

/** Returns undefined if the pack is not marked. An unreadable mark names no frame. */
export async function readMark({ blobs }: Repository, pack: PackName): Promise<DamageMark | undefined> {
  const mark = await blobs.decode(
    blobName("damaged", pack),
    MAX_MARK_BYTES,
    (bytes, name) => parseJson(Mark, bytes, name),
  );
  return mark === "damaged" ? { frames: [] } : mark;
}
