import { FirnError } from "../../base/errors.ts";
import type { KeyFile } from "../../format/key_file.ts";
import { repositoryIdOf, type Secrets } from "../../format/secrets.ts";
import {
  addKey,
  hasTombstone,
  MAX_KEY_BLOBS,
  MAX_KEYS,
  type OpenedKey,
  openKey,
  readAllKeys,
  readKeys,
  type StoredKey,
} from "../../repository/keys.ts";
import { listFolder } from "../../repository/layout.ts";
import type { Store, Tier } from "../../store/store.ts";

/** Changing or removing a key takes two more for a moment, and a repository with too many does not open. */
const SPARE_PLACES = 8;

export const OPEN_DOOR = "One key has no passphrase, so the other keys' passphrases protect nothing. " +
  "Remove it with `firn key remove`.";

export function accessOf(secrets: Secrets): KeyFile["access"] {
  return secrets.privateKey ? "full" : "write-only";
}

/** With no passphrase, the unwrapped ones. */
export async function keysOpenedBy(
  keys: readonly StoredKey[],
  repositoryId: string,
  passphrase: string | undefined,
): Promise<OpenedKey[]> {
  const opened: (OpenedKey | undefined)[] = [];
  for (const key of keys) opened.push(await openKey(key, repositoryId, passphrase));
  return opened.filter((key) => key !== undefined);
}

/** Whether a key without a passphrase undoes the protection that the others give. */
export function hasOpenDoor(keys: readonly StoredKey[]): boolean {
  return keys.some(({ file }) => file && !file.kdf) && keys.some(({ file }) => file?.kdf);
}

export async function requireRoomForKey(store: Store): Promise<void> {
  const { length: size } = await readAllKeys(store);
  if (size < MAX_KEYS - SPARE_PLACES) return;
  throw new FirnError(
    "too-many-keys",
    `${store.location} has ${size} keys, which is the limit. Remove one first.`,
  );
}

/** Makes sure that the passphrase opens a key with these secrets, and no key with other rights. */
export async function ensureKey(
  store: Store,
  secrets: Secrets,
  passphrase: string | undefined,
  tier: Tier,
): Promise<{ id: string; created: boolean }> {
  const repositoryId = repositoryIdOf(secrets);
  const opened = await keysOpenedBy(await readKeys(store, repositoryId), repositoryId, passphrase);
  const other = opened.find(({ file }) => file.access !== accessOf(secrets));
  if (other) {
    throw new FirnError(
      "passphrase-in-use",
      `The new passphrase already opens a ${other.file.access} key. Whoever had it for the write-only key ` +
        "could open the full one too. Choose another.",
    );
  }
  const existing = opened.find(({ key }) => key.file && !hasTombstone(key));
  if (existing) return { id: existing.key.id, created: false };
  if ((await listFolder(store, "keys")).size >= MAX_KEY_BLOBS - 2 * SPARE_PLACES) {
    throw new FirnError(
      "too-many-keys",
      `${store.location} holds too many tombstones of removed keys. Each \`firn key remove\` clears those over 30 days old.`,
    );
  }
  const id = await addKey(store, secrets, passphrase, tier);
  const written = (await readKeys(store, repositoryId)).filter((key) => key.id === id && key.file);
  if ((await keysOpenedBy(written, repositoryId, passphrase)).length === 0) {
    throw new FirnError(
      "verification-failed",
      `The new key did not open when it was read back from ${store.location}. No other key was changed.`,
    );
  }
  return { id, created: true };
}
