import { FirnError, UsageError } from "../../base/errors.ts";
import { Keyring } from "../../format/keyring.ts";
import {
  authenticateConfig,
  decodeConfig,
  encodeConfig,
  MAX_CONFIG_BYTES,
} from "../../format/repository_config.ts";
import { opensBlobs } from "../../repository/configs.ts";
import { mendKeysAndConfig } from "../../repository/key_copies.ts";
import { readKeys } from "../../repository/keys.ts";
import { CONFIG_BLOB } from "../../repository/layout.ts";
import { deleteIfAllowed, isDamage, readIfPresent } from "../../repository/sealed_blobs.ts";
import type { Store } from "../../store/store.ts";
import type { Sheet } from "../../format/recovery_sheet.ts";
import { ensureKey, requireRoomForKey } from "./change_keys.ts";

interface Imported {
  repositoryId: string;
  key: { id: string; created: boolean };
  configRestored: boolean;
  /** Key blobs that could not be read. */
  removed: string[];
}

type ConfigState = { state: "ours" | "missing" } | { state: "other"; claims?: string };

async function examineConfig(store: Store, keys: Keyring): Promise<ConfigState> {
  let claims: string | undefined;
  try {
    const bytes = await readIfPresent(store, CONFIG_BLOB, MAX_CONFIG_BYTES);
    if (!bytes) return { state: "missing" };
    claims = decodeConfig(bytes).id;
    authenticateConfig(bytes, keys);
    return { state: "ours" };
  } catch (error) {
    if (isDamage(error)) return { state: "other", claims };
    throw error;
  }
}

/** A damaged config can name any id, so the rest of the store has the last word on whose it is. */
async function requireOwnRepository(store: Store, keys: Keyring, config: ConfigState): Promise<void> {
  if (config.state === "ours") return;
  const hasKeyFor = async (id: string): Promise<boolean> =>
    (await readKeys(store, id)).some((key) => key.file);
  const claims = config.state === "other" ? config.claims : undefined;
  const isAnother = claims !== undefined && claims !== keys.repositoryId && await hasKeyFor(claims);
  const opens = isAnother ? false : await opensBlobs(store, keys);
  if (opens ?? (claims === keys.repositoryId || await hasKeyFor(keys.repositoryId))) return;
  if (opens === undefined && config.state === "missing") {
    throw new FirnError(
      "no-repository",
      `${store.location} holds nothing that this recovery sheet opens. Check the location and that its disk ` +
        "is mounted. Nothing was changed.",
    );
  }
  throw new FirnError(
    "wrong-repository",
    `This recovery sheet is for repository ${keys.repositoryId}, and ${store.location} holds something else. ` +
      "Check the location and the sheet. Nothing was changed.",
  );
}

/**
 * Gives the repository a full key that opens with the passphrase, and its config if that is lost. Sound
 * blobs are never touched. `newPassphrase` is asked once the sheet is known to fit; undefined means none.
 */
export async function importSheet(
  store: Store,
  { secrets, settings }: Sheet,
  newPassphrase: () => Promise<string | undefined>,
): Promise<Imported> {
  const keys = new Keyring(secrets);
  const { repositoryId } = keys;
  const config = await examineConfig(store, keys);
  await requireOwnRepository(store, keys, config);
  await requireRoomForKey(store);
  const passphrase = await newPassphrase();
  const stored = await readKeys(store, repositoryId);
  if (passphrase === undefined && stored.some(({ file }) => file?.kdf)) {
    throw new UsageError(
      "unwrapped-key",
      "This repository has keys with a passphrase, and one without would open it to all who can read the " +
        "location. Leave out --no-passphrase.",
    );
  }
  const key = await ensureKey(store, secrets, passphrase, settings.indexTier);
  if (config.state === "other") await store.delete(CONFIG_BLOB);
  if (config.state !== "ours") {
    await store.create(CONFIG_BLOB, encodeConfig(settings, keys), settings.indexTier);
    if ((await examineConfig(store, keys)).state !== "ours") {
      throw new FirnError(
        "verification-failed",
        `The config read back from ${store.location} is not the one written.`,
      );
    }
  }
  const removed: string[] = [];
  for (const { id, copies } of stored.filter(({ file }) => !file)) {
    const gone = await Promise.all(copies.map(({ name }) => deleteIfAllowed(store, name)));
    if (gone.every(Boolean)) removed.push(id);
  }
  await mendKeysAndConfig({ store, keys, config: { ...settings, id: repositoryId }, keyId: key.id });
  return { repositoryId, key, configRestored: config.state !== "ours", removed };
}
