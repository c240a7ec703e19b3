import { FirnError } from "../../base/errors.ts";
import { shortId } from "../../format/ids.ts";
import { encodeKeyTombstone, withChecksum } from "../../format/key_file.ts";
import {
  copyNames,
  hasTombstone,
  newKeyId,
  readKeyCopy,
  readKeys,
  type StoredKey,
} from "../../repository/keys.ts";
import { listFolder } from "../../repository/layout.ts";
import type { Repository } from "../../repository/repository.ts";
import { type Store, StoreError } from "../../store/store.ts";
import { DAY } from "../../base/time.ts";

/** Far longer than a run takes between reading a key and writing its copy. */
const TOMBSTONE_LIFETIME = 30 * DAY;
const MAX_ROUNDS = 4;

/**
 * Puts a tombstone in the place of each copy. A run that is mending the key then finds the name taken, however
 * late it comes. The sound copy goes last, so a removal that is cut short leaves a key that is still listed.
 */
async function bury({ store, config }: Repository, id: string): Promise<void> {
  for (let round = 0;; round++) {
    const key = (await readKeys(store, config.id)).find((key) => key.id === id);
    if (!key) return;
    if (round === MAX_ROUNDS) {
      throw new StoreError(
        "store-failed",
        `Key ${shortId(id)} is still in ${store.location} after it was deleted.`,
      );
    }
    const soundLast = key.copies.toSorted((a, b) =>
      Number(a.state === "sound") - Number(b.state === "sound")
    );
    for (const { name } of soundLast.filter(({ state }) => state !== "removed")) {
      await store.delete(name);
      if (await store.create(name, encodeKeyTombstone(), config.indexTier) === "exists") break;
    }
  }
}

/** Every command reads all of `keys/`, so tombstones must not pile up. */
async function sweepTombstones(store: Store): Promise<void> {
  const listed = await listFolder(store, "keys");
  for (const [id, { created }] of listed) {
    if (Date.now() - created < TOMBSTONE_LIFETIME) continue;
    const copies = await Promise.all(copyNames(id).map((name) => readKeyCopy(store, name)));
    if (copies.some(({ file }) => file) || !copies.some(({ state }) => state === "removed")) continue;
    for (const { name } of copies) await store.delete(name);
  }
}

/**
 * Deletes keys on the strength of `keeper`, a key that the caller can open. Two people who delete each
 * other's key would leave none, so each first copies their own, then deletes, then looks whether their own
 * is still there. At least one finds it gone and keeps the copy, whose id this gives.
 */
export async function deleteKeys(
  repository: Repository,
  ids: readonly string[],
  keeper: string,
): Promise<string | undefined> {
  const { store, config, rescuedKey } = repository;
  const readKeeper = async (): Promise<StoredKey | undefined> =>
    (await readKeys(store, config.id)).find((key) => key.id === keeper && !hasTombstone(key));
  const own = await readKeeper();
  const file = own && (own.file ?? rescuedKey);
  if (!file) {
    throw new FirnError(
      "key-removed",
      `Someone has just removed key ${
        shortId(keeper)
      }, which this passphrase opens, so no other was removed.`,
    );
  }
  const copy = newKeyId();
  const [first, second] = copyNames(copy);
  // Credentials that cannot delete must fail here, before they leave a copy that they cannot take back.
  await store.delete(first);
  await store.create(first, withChecksum(file), config.indexTier);
  let failure: StoreError | undefined;
  try {
    for (const id of ids) await bury(repository, id);
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    failure = error;
  }
  const keeperStands = await readKeeper() !== undefined;
  if (!keeperStands) await store.create(second, withChecksum(file), config.indexTier);
  for (const name of keeperStands ? [first, second] : []) {
    await store.delete(name).catch((error) => failure ??= error);
  }
  if (failure) throw failure;
  await sweepTombstones(store);
  return keeperStands ? undefined : copy;
}
