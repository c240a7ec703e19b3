// `config` and its spare, and what stands in for them when both are lost.
import type { Bytes } from "../base/buffers.ts";
import type { Keyring } from "../format/keyring.ts";
import {
  authenticateConfig,
  decodeConfig,
  MAX_CONFIG_BYTES,
  type RepositoryConfig,
  type RepositorySettings,
} from "../format/repository_config.ts";
import { MAX_SNAPSHOT_BYTES } from "../format/snapshot.ts";
import { isStoreError, type Store } from "../store/store.ts";
import type { Tier } from "../store/tariff.ts";
import { CONFIG_BLOB, listFolder, spareName } from "./layout.ts";
import { isDamage, readIfPresent, SealedBlobs } from "./sealed_blobs.ts";

export const CONFIG_SPARE = spareName(CONFIG_BLOB);

export const DEFAULT_SETTINGS: RepositorySettings = { dataTier: "archive", indexTier: "hot" };

/** So many blobs of each kind are tried, as some may be damaged too. */
const WITNESSES = 8;

export interface ConfigCopy {
  name: string;
  /** `unknown` is a spare that the store will not give just now. */
  state: "sound" | "damaged" | "missing" | "unknown";
  bytes?: Bytes;
  config?: RepositoryConfig;
}

async function readCopy(store: Store, name: string): Promise<ConfigCopy> {
  try {
    const bytes = await readIfPresent(store, name, MAX_CONFIG_BYTES);
    return bytes ? { name, state: "sound", bytes, config: decodeConfig(bytes) } : { name, state: "missing" };
  } catch (error) {
    if (isDamage(error)) return { name, state: "damaged" };
    if (name === CONFIG_SPARE && isStoreError(error, "offline", "denied", "store-failed")) {
      return { name, state: "unknown" };
    }
    throw error;
  }
}

/** `config`, then its spare. What they say is not to be trusted before `authenticated`. */
export function readConfigs(store: Store): Promise<ConfigCopy[]> {
  return Promise.all([CONFIG_BLOB, CONFIG_SPARE].map((name) => readCopy(store, name)));
}

/** The same copies, with those that fail authentication as damaged. */
export function authenticated(copies: readonly ConfigCopy[], keys: Keyring): ConfigCopy[] {
  return copies.map((copy) => {
    try {
      if (copy.bytes) authenticateConfig(copy.bytes, keys);
      return copy;
    } catch (error) {
      if (isDamage(error)) return { name: copy.name, state: "damaged" };
      throw error;
    }
  });
}

/** Whether the store's sealed blobs open with these keys. Undefined if it has none. */
export async function opensBlobs(store: Store, keys: Keyring): Promise<boolean | undefined> {
  const blobs = new SealedBlobs(store, keys, "hot");
  let opens: boolean | undefined;
  for (const folder of ["snapshots", "toc", "index"] as const) {
    for (const { name } of (await listFolder(store, folder)).values().take(WITNESSES)) {
      try {
        if (await blobs.read(name, MAX_SNAPSHOT_BYTES)) return true;
      } catch (error) {
        if (!isDamage(error)) throw error;
        opens = false;
      }
    }
  }
  return opens;
}

async function usualTier(store: Store, folder: "data" | "meta"): Promise<Tier | undefined> {
  const byTier = Map.groupBy((await listFolder(store, folder)).values(), ({ tier }) => tier);
  return [...byTier].sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
}

/** Goes by where most packs lie, so that a lost config does not send a Hot repository's data to the Archive tier. */
export async function guessSettings(store: Store): Promise<RepositorySettings> {
  if (!store.tiers) return DEFAULT_SETTINGS;
  const [data, meta] = await Promise.all([usualTier(store, "data"), usualTier(store, "meta")]);
  return {
    dataTier: data ?? DEFAULT_SETTINGS.dataTier,
    indexTier: meta && meta !== "archive" ? meta : DEFAULT_SETTINGS.indexTier,
  };
}
