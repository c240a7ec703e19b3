import { FirnError } from "../../errors.ts";
import { type KeyFile, unlockKeyFile } from "../../format/key_file.ts";
import { repositoryIdOf, type Secrets } from "../../format/secrets.ts";
import { addKey, MAX_KEYS, readKeys, type StoredKey } from "../../repository/keys.ts";
import { listFolder } from "../../repository/layout.ts";
import type { Store, Tier } from "../../store/store.ts";

/** Changing or removing a key takes two more for a moment, and a repository with too many does not open. */
const SPARE_PLACES = 8;

export const OPEN_DOOR = "One key has no passphrase, so the other keys' passphrases protect nothing. " +
  "Remove it with `firn key remove`.";

type SoundKey = Required<StoredKey>;

export function accessOf(secrets: Secrets): KeyFile["access"] {
  return secrets.privateKey ? "full" : "write-only";
}

/** With no passphrase, the unwrapped ones. */
export async function keysOpenedBy(
  keys: readonly StoredKey[],
  passphrase: string | undefined,
): Promise<SoundKey[]> {
  const opened: SoundKey[] = [];
  for (const { id, file } of keys) {
    if (file && await unlockKeyFile(file, passphrase)) opened.push({ id, file });
  }
  return opened;
}

/** Whether a key without a passphrase undoes the protection that the others give. */
export function hasOpenDoor(keys: readonly StoredKey[]): boolean {
  return keys.some(({ file }) => file && !file.kdf) && keys.some(({ file }) => file?.kdf);
}

export async function requireRoomForKey(store: Store): Promise<void> {
  const { size } = await listFolder(store, "keys");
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
  const opened = await keysOpenedBy(await readKeys(store, repositoryId), passphrase);
  const other = opened.find(({ file }) => file.access !== accessOf(secrets));
  if (other) {
    throw new FirnError(
      "passphrase-in-use",
      `The new passphrase already opens a ${other.file.access} key. Whoever had it for the write-only key ` +
        "could open the full one too. Choose another.",
    );
  }
  if (opened.length > 0) return { id: opened[0].id, created: false };
  const id = await addKey(store, secrets, passphrase, tier);
  const written = (await readKeys(store, repositoryId)).filter((key) => key.id === id);
  if ((await keysOpenedBy(written, passphrase)).length === 0) {
    throw new FirnError(
      "verification-failed",
      `The new key did not open when it was read back from ${store.location}. No other key was changed.`,
    );
  }
  return { id, created: true };
}
