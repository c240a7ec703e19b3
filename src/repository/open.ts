import { FirnError } from "../errors.ts";
import { unlockKeyFile } from "../format/key_file.ts";
import { Keyring } from "../format/keyring.ts";
import {
  authenticateConfig,
  decodeConfig,
  encodeConfig,
  MAX_CONFIG_BYTES,
  type RepositoryConfig,
  type RepositorySettings,
} from "../format/repository_config.ts";
import { newSecrets, type Secrets } from "../format/secrets.ts";
import type { Store } from "../store/store.ts";
import type { Bytes } from "../streams/buffers.ts";
import { yieldToEvents } from "../streams/stages.ts";
import { addKey, readKeys, type StoredKey } from "./keys.ts";
import { acceptedRepositories, acceptRepository, refuseStranger } from "./known_locations.ts";
import { blobName, CONFIG_BLOB, listFolder, parseBlobName } from "./layout.ts";
import { memoryOf } from "./memory.ts";
import { Repository } from "./repository.ts";
import { deleteIfAllowed, isDamage, readIfPresent } from "./sealed_blobs.ts";

export interface Access {
  store: Store;
  cacheDirectory: string;
  /** Where this machine's memory of repositories is kept. Without it, nothing is remembered after the job. */
  stateDirectory?: string;
  /** Takes the repository even if this machine knows the location with another. */
  acceptsAny?: boolean;
  /** The passphrase that the user gave beforehand, if any. */
  passphrase?: string;
  /** Where that came from, as in "the passphrase in /etc/firn/passphrase". */
  passphraseOrigin?: string;
  /** Called when a passphrase is needed and none was given. */
  askPassphrase(): Promise<string>;
  /** Told of damage that a spare made up for. */
  onWarning?(message: string): void;
  /** Told once the wait for the key has begun. The id is not authenticated yet. */
  onUnlocking?(repositoryId: string): void;
}

export interface StoredConfig {
  bytes: Bytes;
  config: RepositoryConfig;
}

/** What file managers and NAS systems put into any folder that they show. */
const CLUTTER = /^(\.DS_Store|Thumbs\.db|desktop\.ini|\.stfolder\/.*|@eaDir\/.*|#recycle\/.*)$/;

const RECOVER = "Bring it back from a copy, or from the recovery sheet with `firn key import`.";

function notRepository(store: Store, example: string): FirnError {
  return new FirnError(
    "not-a-repository",
    `${store.location} holds something other than a firn repository (such as "${example}"). ` +
      "Check the location; a new repository needs an empty one.",
  );
}

async function unusableConfig(store: Store, reason: string): Promise<FirnError> {
  if ((await listFolder(store, "keys")).size === 0) return notRepository(store, CONFIG_BLOB);
  return new FirnError("damaged", `Cannot open ${store.location}: ${reason} ${RECOVER}`);
}

async function readConfig(store: Store): Promise<StoredConfig | undefined> {
  try {
    const bytes = await readIfPresent(store, CONFIG_BLOB, MAX_CONFIG_BYTES);
    return bytes && { bytes, config: decodeConfig(bytes) };
  } catch (error) {
    throw isDamage(error) ? await unusableConfig(store, error.message) : error;
  }
}

/** The repository's config, not yet authenticated, or undefined where the location is empty. */
export async function findRepository(store: Store): Promise<StoredConfig | undefined> {
  const stored = await readConfig(store);
  if (stored) return stored;
  for await (const page of store.list("")) {
    // A lone key is what an interrupted creation leaves.
    const blob = page.find(({ name }) => parseBlobName(name)?.folder !== "keys" && !CLUTTER.test(name));
    if (!blob) continue;
    const justCreated = await readConfig(store);
    if (justCreated) return justCreated;
    if (!parseBlobName(blob.name)) throw notRepository(store, blob.name);
    throw new FirnError(
      "damaged",
      `${store.location} holds a repository that has lost its config. ${RECOVER}`,
    );
  }
  return undefined;
}

function noKeyOpens(access: Access, keys: readonly StoredKey[], hadPassphrase: boolean): FirnError {
  const { store, passphraseOrigin: origin = "this passphrase" } = access;
  const sound = keys.filter((key) => key.file);
  const cannot = `Cannot open ${store.location}:`;
  if (sound.length === 0 || !hadPassphrase) {
    return new FirnError("damaged", `${cannot} its key is missing or damaged. ${RECOVER}`);
  }
  if (!sound.some((key) => key.file!.kdf)) {
    return new FirnError(
      "wrong-passphrase",
      `${cannot} a passphrase was given, but this repository has none. If you made it with --no-passphrase, ` +
        `leave out ${origin}. If you did not, someone has replaced its keys.`,
    );
  }
  const tried = sound.length === 1 ? "its key does not open" : `none of its ${sound.length} keys opens`;
  const damaged = keys.length > sound.length ? ` ${keys.length - sound.length} more could not be read.` : "";
  return new FirnError(
    "wrong-passphrase",
    `${cannot} ${tried} with ${origin}.${damaged}\nIf you changed it with \`firn key passwd\`, give the new one.`,
  );
}

interface Unlocked {
  id: string;
  secrets: Secrets;
}

async function firstThatOpens(
  keys: readonly StoredKey[],
  passphrase?: string,
): Promise<Unlocked | undefined> {
  for (const { id, file } of keys) {
    const secrets = await unlockKeyFile(file!, passphrase);
    if (secrets) return { id, secrets };
  }
  return undefined;
}

async function unlock(access: Access, repositoryId: string): Promise<Unlocked> {
  const keys = await readKeys(access.store, repositoryId);
  const sound = keys.filter((key) => key.file);
  const needsOne = sound.length > 0 && sound.every((key) => key.file!.kdf);
  const passphrase = access.passphrase ?? (needsOne ? await access.askPassphrase() : undefined);
  const [unlocked] = await Promise.all([
    firstThatOpens(sound, passphrase),
    // The key is the longest wait of a short run, so nothing may hold up its start.
    yieldToEvents().then(() => access.onUnlocking?.(repositoryId)),
  ]);
  if (!unlocked) throw noKeyOpens(access, keys, passphrase !== undefined);
  return unlocked;
}

/** `stored` saves a request for a caller that has looked already. */
export async function openRepository(access: Access, stored?: StoredConfig): Promise<Repository> {
  const { store, cacheDirectory } = access;
  stored ??= await findRepository(store);
  if (!stored) {
    throw new FirnError(
      "no-repository",
      acceptedRepositories(access).size > 0
        ? `There is no repository at ${store.location}, though this machine knew one there. Check that its disk is mounted.`
        : `There is no repository at ${store.location}. Check the location and that its disk is mounted, ` +
          "or create one with `firn init`.",
    );
  }
  if (!access.acceptsAny) refuseStranger(access, stored.config.id);
  const { id, secrets } = await unlock(access, stored.config.id);
  const keys = new Keyring(secrets);
  try {
    authenticateConfig(stored.bytes, keys);
  } catch (error) {
    throw isDamage(error) ? await unusableConfig(store, error.message) : error;
  }
  acceptRepository(access, stored.config.id);
  const memory = memoryOf(access.stateDirectory, store.location, stored.config.id);
  return new Repository(store, stored.config, keys, id, cacheDirectory, memory, access.onWarning);
}

/**
 * Makes a repository where `findRepository` found none, its key wrapped under `access.passphrase` if there
 * is one. The loser of a race opens the winner's.
 */
export async function createRepository(
  access: Access,
  settings: RepositorySettings,
): Promise<{ repository: Repository; created: boolean }> {
  const { store, cacheDirectory } = access;
  await store.prepare();
  const keys = new Keyring(await newSecrets());
  const keyId = await addKey(store, keys.secrets, access.passphrase, settings.indexTier);
  if (await store.create(CONFIG_BLOB, encodeConfig(settings, keys), settings.indexTier) === "exists") {
    const winner = await findRepository(store);
    if (winner?.config.id !== keys.repositoryId) {
      await deleteIfAllowed(store, blobName("keys", keyId));
      return { repository: await openRepository(access, winner), created: false };
    }
  }
  acceptRepository(access, keys.repositoryId);
  const config = { ...settings, id: keys.repositoryId };
  const memory = memoryOf(access.stateDirectory, store.location, config.id);
  return {
    repository: new Repository(store, config, keys, keyId, cacheDirectory, memory, access.onWarning),
    created: true,
  };
}
