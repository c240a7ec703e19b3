import { FirnError, UsageError } from "../../base/errors.ts";
import { shortId } from "../../format/ids.ts";
import type { KeyFile } from "../../format/key_file.ts";
import { mendKeysAndConfig } from "../../repository/key_copies.ts";
import { readKeys, type StoredKey } from "../../repository/keys.ts";
import type { Repository } from "../../repository/repository.ts";
import { StoreError } from "../../store/store.ts";
import { deleteKeys } from "./delete_keys.ts";
import { accessOf, ensureKey, keysOpenedBy, requireRoomForKey } from "./store_key.ts";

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
  return await ensureKey(store, secrets, passphrase, config.indexTier);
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
  const { id } = await ensureKey(store, secrets, passphrase, config.indexTier);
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
