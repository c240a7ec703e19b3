// Finds, unlocks and creates repositories. A config is not trusted until a key has opened and authenticated it.
import { FirnError } from "../base/errors.ts";
import type { Derivation } from "../format/key_file.ts";
import { Keyring } from "../format/keyring.ts";
import { encodeConfig, type RepositoryConfig, type RepositorySettings } from "../format/repository_config.ts";
import { newSecrets, type Secrets } from "../format/secrets.ts";
import type { Store } from "../store/store.ts";
import { yieldToEvents } from "../base/stages.ts";
import {
  authenticated,
  CONFIG_SPARE,
  type ConfigCopy,
  DEFAULT_SETTINGS,
  guessSettings,
  opensBlobs,
  readConfigs,
} from "./configs.ts";
import { rememberKdf } from "./early_key.ts";
import { faultsIn } from "./key_copies.ts";
import { addKey, copyNames, type OpenedKey, openKey, readAllKeys, readKeys, type StoredKey } from "./keys.ts";
import { acceptedRepositories, acceptRepository, refuseStranger } from "./known_locations.ts";
import { CONFIG_BLOB, isFirnBlob, parseBlobName } from "./layout.ts";
import { memoryOf } from "./memory.ts";
import { Repository } from "./repository.ts";
import { deleteIfAllowed } from "./sealed_blobs.ts";

export interface Access {
  store: Store;
  cacheDirectory: string;
  /** Gives the job a private database, because the cache's disk has failed it once. */
  avoidsCache?: boolean;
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
  /** Begun before the keys were read. See early_key.ts. */
  earlyDerivation?: Derivation;
  /** A key that an earlier job opened. It saves the wait, as long as the repository still has that key. */
  knownKey?: OpenedKey;
  onUnlocked?(key: OpenedKey): void;
}

export interface StoredConfig {
  copies: ConfigCopy[];
  /** The likeliest of what the copies and the keys say. */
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

function lostConfig(store: Store): FirnError {
  return new FirnError(
    "damaged",
    `${store.location} holds a repository that has lost its config and its keys. ${RECOVER}`,
  );
}

/** A damaged config can name any id, so unless both copies agree, the keys say which repository this is. */
async function identify(store: Store, copies: ConfigCopy[]): Promise<StoredConfig> {
  const configs = copies.flatMap(({ config }) => config ?? []);
  if (configs.length === 2 && configs[0].id === configs[1].id) return { copies, config: configs[0] };
  const keys = await readAllKeys(store);
  const ids = keys.flatMap(({ file }) => file?.repository ?? []);
  // Keys that an interrupted creation has left are older than the repository's own.
  const id = configs.find(({ id }) => ids.includes(id))?.id ?? ids.at(-1) ?? configs[0]?.id ??
    keys.flatMap(({ copies }) => copies).find(({ file }) => file)?.file?.repository;
  if (id) return { copies, config: { ...configs[0] ?? DEFAULT_SETTINGS, id } };
  const damaged = copies.find(({ state }) => state === "damaged");
  throw damaged && keys.length === 0 ? notRepository(store, damaged.name) : lostConfig(store);
}

function anyPresent(copies: readonly ConfigCopy[]): boolean {
  return copies.some(({ state }) => state === "sound" || state === "damaged");
}

/** The repository's config, not yet authenticated, or undefined where the location is empty. */
export async function findRepository(store: Store): Promise<StoredConfig | undefined> {
  const copies = await readConfigs(store);
  // A spare without a config may be that of a repository that was created between the two reads.
  if (copies[0].state !== "missing") return await identify(store, copies);
  for await (const page of store.list("")) {
    // A lone key is what an interrupted creation leaves.
    const blob = page.find(({ name }) => parseBlobName(name)?.folder !== "keys" && !CLUTTER.test(name));
    if (!blob) continue;
    const again = await readConfigs(store);
    if (!anyPresent(again) && !isFirnBlob(blob.name)) throw notRepository(store, blob.name);
    return await identify(store, again);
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
    `${cannot} ${tried} with ${origin}.${damaged}\nIf you changed it with \`firn key passwd\`, give the new one. ` +
      "If it is lost, run `firn key import` with the recovery sheet.",
  );
}

async function firstThatOpens(
  keys: readonly StoredKey[],
  repositoryId: string,
  passphrase: string | undefined,
  early: Derivation | undefined,
): Promise<OpenedKey | undefined> {
  // A write-only key keeps its place, as the same passphrase may open a full key that is older.
  const likeliest = keys.find(({ file }) => file?.access === "full" && early?.fits(file, passphrase));
  const damagedLast = keys.toSorted((a, b) => Number(!a.file) - Number(!b.file));
  for (const key of new Set(likeliest ? [likeliest, ...damagedLast] : damagedLast)) {
    await early?.ended;
    const opened = await openKey(key, repositoryId, passphrase, early);
    if (opened) return opened;
  }
  return undefined;
}

async function unlock(access: Access, repositoryId: string, keys: readonly StoredKey[]): Promise<OpenedKey> {
  const { knownKey } = access;
  const key = knownKey &&
    keys.find(({ id, file }) => id === knownKey.key.id && file?.checksum === knownKey.file.checksum);
  if (key) {
    access.onUnlocking?.(repositoryId);
    return { ...knownKey, key };
  }
  const sound = keys.flatMap(({ file }) => file ?? []);
  const files = sound.length > 0
    ? sound
    : keys.flatMap(({ copies }) => copies.flatMap(({ file }) => file ?? []));
  const needsOne = files.length > 0 && files.every(({ kdf }) => kdf);
  const passphrase = access.passphrase ?? (needsOne ? await access.askPassphrase() : undefined);
  const [unlocked] = await Promise.all([
    firstThatOpens(keys, repositoryId, passphrase, access.earlyDerivation),
    // The key is the longest wait of a short run, so nothing may hold up its start.
    yieldToEvents().then(() => access.onUnlocking?.(repositoryId)),
  ]);
  if (!unlocked) throw noKeyOpens(access, keys, passphrase !== undefined);
  access.onUnlocked?.(unlocked);
  return unlocked;
}

/** With no config to vouch for the key, the repository's other blobs must. */
async function configFromKey({ store, onWarning }: Access, keys: Keyring): Promise<RepositoryConfig> {
  if (await opensBlobs(store, keys) === false) throw lostConfig(store);
  const settings = await guessSettings(store);
  if (store.tiers) {
    onWarning?.(
      `The repository's settings are lost. From its packs, firn assumes that ` +
        `file content goes to the ${settings.dataTier} ` +
        `tier and metadata to ${settings.indexTier}. Pass --region for your region's prices.`,
    );
  }
  return { ...settings, id: keys.repositoryId };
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
        : `There is no repository at ${store.location}. Check the location. ` +
          "If it is on a disk, check that the disk is mounted. To create one, run `firn init`.",
    );
  }
  if (!access.acceptsAny) refuseStranger(access, stored.config.id);
  const storedKeys = await readKeys(store, stored.config.id);
  const { key, file, secrets } = await unlock(access, stored.config.id, storedKeys);
  const keys = new Keyring(secrets);
  const copies = authenticated(stored.copies, keys);
  const config = copies.find((copy) => copy.config)?.config ?? await configFromKey(access, keys);
  acceptRepository(access, stored.config.id);
  rememberKdf(memoryOf(access.stateDirectory, store.location), file);
  const memory = memoryOf(access.stateDirectory, store.location, stored.config.id);
  const repository = new Repository(
    store,
    config,
    keys,
    key.id,
    cacheDirectory,
    memory,
    access.onWarning,
    access.avoidsCache,
  );
  if (!key.file) repository.rescuedKey = file;
  const faults = faultsIn(repository, copies, storedKeys).filter(({ bytes }) => bytes);
  repository.lacksCopies = faults.length > 0;
  for (const { reason, isExpected } of faults) if (!isExpected) repository.warn(reason);
  return repository;
}

/**
 * Without create-only writes, two machines could each write a config and store backups under it. Each has written
 * its key by now, so at least one sees the other's.
 */
async function requireOnlyCreator(store: Store, { repositoryId }: Keyring, keyId: string): Promise<void> {
  const files = (await readAllKeys(store)).flatMap(({ copies }) => copies.flatMap(({ file }) => file ?? []));
  if (files.every(({ repository }) => repository === repositoryId)) return;
  for (const name of copyNames(keyId)) await deleteIfAllowed(store, name);
  throw new FirnError(
    "creation-contested",
    `Another firn is creating a repository at ${store.location}, or was interrupted while it did. Run this ` +
      "again. If it still fails and the location holds nothing but keys/ and .firn/, delete those folders.",
  );
}

/**
 * Makes a repository where `findRepository` found none, its key wrapped under `access.passphrase` if there
 * is one. The loser of a race opens the winner's. A copy of another repository is given that one's `secrets`.
 */
export async function createRepository(
  access: Access,
  settings: RepositorySettings,
  secrets?: Secrets,
): Promise<{ repository: Repository; created: boolean }> {
  const { store, cacheDirectory } = access;
  await store.prepare();
  const keys = new Keyring(secrets ?? await newSecrets());
  const { id: keyId, file } = await addKey(store, keys.secrets, access.passphrase, settings.indexTier);
  if (await store.hasCreateOnly?.() === false) await requireOnlyCreator(store, keys, keyId);
  const bytes = encodeConfig(settings, keys);
  if (await store.create(CONFIG_BLOB, bytes, settings.indexTier) === "exists") {
    const winner = await findRepository(store);
    if (winner?.config.id !== keys.repositoryId) {
      for (const name of copyNames(keyId)) await deleteIfAllowed(store, name);
      return { repository: await openRepository(access, winner), created: false };
    }
  }
  await store.create(CONFIG_SPARE, bytes, settings.indexTier);
  acceptRepository(access, keys.repositoryId);
  rememberKdf(memoryOf(access.stateDirectory, store.location), file);
  const config = { ...settings, id: keys.repositoryId };
  const memory = memoryOf(access.stateDirectory, store.location, config.id);
  return {
    repository: new Repository(
      store,
      config,
      keys,
      keyId,
      cacheDirectory,
      memory,
      access.onWarning,
      access.avoidsCache,
    ),
    created: true,
  };
}
