// A `damaged/<pack>` mark keeps a pack's chunks from counting as stored, so the next archive stores them again.
import * as v from "valibot";
import type { PackName } from "../../format/ids.ts";
import { Count, parseJson } from "../../format/json.ts";
import { blobName } from "../layout.ts";
import type { Repository } from "../repository.ts";
import { isStoreError } from "../../store/store.ts";
import { MiB, utf8 } from "../../base/buffers.ts";

const MAX_MARK_BYTES = MiB;

const Mark = v.object({ requires: v.array(v.string()), frames: v.array(Count) });

/** `frames` are the offsets of those found bad. Gives false where firn may not write. */
export async function markDamaged(
  { blobs }: Repository,
  pack: PackName,
  frames: readonly number[],
): Promise<boolean> {
  try {
    await blobs.create(blobName("damaged", pack), utf8(JSON.stringify({ requires: [], frames })));
    return true;
  } catch (error) {
    if (isStoreError(error, "denied", "immutable", "store-full")) return false;
    throw error;
  }
}

/** The frames that were bad when the pack was marked, or undefined if it is not. An unreadable mark names none. */
export async function markedFrames({ blobs }: Repository, pack: PackName): Promise<number[] | undefined> {
  const mark = await blobs.decode(
    blobName("damaged", pack),
    MAX_MARK_BYTES,
    (bytes, name) => parseJson(Mark, bytes, name),
  );
  return mark === "damaged" ? [] : mark?.frames;
}
