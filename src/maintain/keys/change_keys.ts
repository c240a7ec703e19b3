// The keys of a repository. This file adds and removes them, and changes a passphrase. delete_keys.ts does the
// deleting, and import_sheet.ts makes a key from a recovery sheet.
import { FirnError, UsageError } from "../../base/errors.ts";
import { shortId } from "../../format/ids.ts";
import { type KeyFile, labelOf } from "../../format/key_file.ts";
import { repositoryIdOf, type Secrets } from "../../format/secrets.ts";
import { mendKeysAndConfig } from "../../repository/key_copies.ts";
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
import type { Repository } from "../../repository/repository.ts";
import { type Store, StoreError } from "../../store/store.ts";
import type { Tier } from "../../store/tariff.ts";
import { deleteKeys } from "./delete_keys.ts";

/** Changing or removing a key takes two more for a moment, and a repository with too many does not open. */
const SPARE_PLACES = 8;

export const UNWRAPPED_KEY_WARNING =
  "One key has no passphrase, so the other keys' passphrases protect nothing. " +
  "Remove it with `firn key remove`.";

/** Asked for only once the change is known to be allowed. */
type NewPassphrase = () => Promise<string>;

export interface KeyRemoval {
  removed: string[];
  /** Set if someone removed the caller's key at the same moment: the id under which it was kept. */
  keptAs?: string;
}

/** A new key has two copies. Beside it, a copy that an older repository never had would pass for a lost one. */
async function completeCopies(repository: Repository): Promise<void> {
  if (repository.lacksCopies) await mendKeysAndConfig(repository);
}

export async function addPassphrase(
  repository: Repository,
  access: KeyFile["access"],
  newPassphrase: NewPassphrase,
  label?: string,
): Promise<{ id: string; created: boolean }> {
  const { store, keys, config } = repository;
  if (access === "full") keys.requireFullKey("add a full key");
  if ((await keysOpenedBy(await readKeys(store, config.id), config.id, undefined)).length > 0) {
    throw new FirnError(
      "unwrapped-key",
      "This repository has a key without a passphrase, so whoever can read the location can read everything, " +
        "whatever keys are added. Set a passphrase with `firn key passwd` first.",
    );
  }
  await requireRoomForKey(store);
  const { master, publicKey } = keys.secrets;
  const secrets = access === "full" ? keys.secrets : { master, publicKey };
  const passphrase = await newPassphrase();
  await completeCopies(repository);
  return await ensureKey(store, secrets, passphrase, config.indexTier, label);
}

function keyWithPrefix(keys: readonly StoredKey[], typed: string): StoredKey {
  const prefix = typed.trim().toLowerCase().replace(/^keys\//, "");
  const matches = prefix === ""
    ? []
    : keys.filter(({ copies }) => copies.some(({ name }) => name.startsWith(`keys/${prefix}`)));
  if (matches.length === 1) return matches[0];
  // What was typed is not repeated: it may be a passphrase in the wrong place.
  const problem = matches.length === 0
    ? "No key has that id"
    : "Several keys have an id that starts like that";
  throw new UsageError("no-key", `${problem}. \`firn key list\` shows the ids.`);
}

/** The key in use stays: nothing else shows that anyone can open one of the keys that would be left. */
export async function removeKey(repository: Repository, idPrefix: string): Promise<KeyRemoval> {
  const { store, config, keyId } = repository;
  repository.keys.requireFullKey("remove a key");
  const keys = await readKeys(store, config.id);
  const { id } = keyWithPrefix(keys, idPrefix);
  if (id !== keyId) return { removed: [id], keptAs: await deleteKeys(repository, [id], keyId) };
  if (keys.some((key) => key.id !== id && key.file?.access === "full")) {
    throw new FirnError(
      "key-in-use",
      `Cannot remove key ${shortId(id)}: it is the one that opened the repository. Run this with the ` +
        "passphrase of another full key, which shows that you can still get in.",
    );
  }
  throw new FirnError(
    "last-key",
    `Cannot remove key ${shortId(id)}: it is the last full key, and without one nobody can restore. ` +
      "`firn key passwd` changes its passphrase.",
  );
}

/**
 * Writes the new key and reads it back, then deletes every key that the old passphrase, or none, opens.
 * If that is cut short both passphrases work, and the same command finishes the job.
 */
export async function changePassphrase(
  repository: Repository,
  oldPassphrase: string | undefined,
  newPassphrase: NewPassphrase,
  label?: string,
): Promise<KeyRemoval & { id: string }> {
  const { store, config, keys: { secrets, writeOnly } } = repository;
  const passphrase = await newPassphrase();
  if (passphrase.normalize("NFC") === oldPassphrase?.normalize("NFC")) {
    throw new UsageError(
      "same-passphrase",
      "The new passphrase is the same as the old one, so nothing was changed.",
    );
  }
  const keys = await readKeys(store, config.id);
  const old = (await keysOpenedBy(keys, config.id, oldPassphrase)).filter(({ file }) =>
    file.access === accessOf(secrets)
  );
  const unwrapped = writeOnly ? [] : await keysOpenedBy(keys, config.id, undefined);
  const removed = [...new Set([...old, ...unwrapped].map(({ key }) => key.id))];
  await completeCopies(repository);
  label ??= old[0] && await labelOf(old[0].file, repository.keys);
  const { id } = await ensureKey(store, secrets, passphrase, config.indexTier, label);
  try {
    return { id, removed, keptAs: await deleteKeys(repository, removed, id) };
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
    throw new FirnError(
      error.code,
      `The new passphrase works, but the old key may still open the repository too. ${error.message}\n` +
        "Run the same command again to finish, or look with `firn key list`.",
    );
  }
}

export function accessOf(secrets: Secrets): KeyFile["access"] {
  return secrets.privateKey ? "full" : "write-only";
}

/** With no passphrase, the unwrapped ones. */
async function keysOpenedBy(
  keys: readonly StoredKey[],
  repositoryId: string,
  passphrase: string | undefined,
): Promise<OpenedKey[]> {
  const opened: (OpenedKey | undefined)[] = [];
  for (const key of keys) opened.push(await openKey(key, repositoryId, passphrase));
  return opened.filter((key) => key !== undefined);
}

/** Whether a key without a passphrase undoes the protection that the others give. */
export function hasUnwrappedKeyAmongOthers(keys: readonly StoredKey[]): boolean {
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
  label?: string,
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
      `${store.location} holds too many records of removed keys. Each \`firn key remove\` clears those over 30 days old.`,
    );
  }
  const { id } = await addKey(store, secrets, passphrase, tier, label);
  const written = (await readKeys(store, repositoryId)).filter((key) => key.id === id && key.file);
  if ((await keysOpenedBy(written, repositoryId, passphrase)).length === 0) {
    throw new FirnError(
      "verification-failed",
      `The new key did not open when it was read back from ${store.location}. No other key was changed.`,
    );
  }
  return { id, created: true };
}
