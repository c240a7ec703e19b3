// Keeps two sound copies of each key and of `config`, without which nothing else in a repository opens.
import { shortId } from "../format/ids.ts";
import { encodeKeyTombstone, withChecksum } from "../format/key_file.ts";
import { encodeConfig } from "../format/repository_config.ts";
import { isStoreError } from "../store/store.ts";
import type { Bytes } from "../base/buffers.ts";
import { authenticated, CONFIG_SPARE, type ConfigCopy, readConfigs } from "./configs.ts";
import { hasTombstone, type KeyCopy, readKeys, type StoredKey } from "./keys.ts";
import type { Repository } from "./repository.ts";

type Opened = Pick<Repository, "store" | "config" | "keys" | "keyId" | "rescuedKey">;

/** A copy that is not as it should be. */
export interface CopyFault {
  kind: `${"damaged" | "missing"}-${"key" | "config"}` | "half-removed-key";
  blob: string;
  /** Sentences that name the blob, and say what to do. */
  reason: string;
  /** Whether the copy never was there, as in a repository that no run has given second copies yet. */
  isExpected: boolean;
  /** What belongs there, if that is known. */
  bytes?: Bytes;
  key?: StoredKey;
}

const MENDED_BY = "The next `firn archive` or `firn repair` writes it again.";

function keyFaults(key: StoredKey, { keyId, rescuedKey }: Opened): Omit<CopyFault, "isExpected">[] {
  const remove = `\`firn key remove ${shortId(key.id)}\``;
  if (hasTombstone(key)) {
    const reason = `The removal of key ${shortId(key.id)} was cut short, so it still opens the repository. ` +
      `Finish it with ${remove}.`;
    return [{ kind: "half-removed-key", blob: key.copies.find(({ file }) => file)!.name, reason, key }];
  }
  const file = key.file ?? (key.id === keyId ? rescuedKey : undefined);
  // An older firn removes one copy at a time, which looks just like the loss of one.
  const ifRemoved = key.id === keyId ? "" : ` The key still works: if you meant to remove it, run ${remove}.`;
  // A damaged copy that still opens is replaced last, once the other is sound.
  const opens = (copy: KeyCopy): number => Number(copy.file?.secrets === file?.secrets);
  const openingLast = (a: KeyCopy, b: KeyCopy): number => opens(a) - opens(b);
  return (file ? ["missing", "damaged"] as const : ["damaged"] as const).flatMap((state) =>
    key.copies.filter((copy) => copy.state === state).sort(openingLast).map(({ name }) => ({
      kind: `${state}-key` as const,
      blob: name,
      reason: file
        ? `${name}, a copy of key ${shortId(key.id)}, is ${state}. ${MENDED_BY}${
          state === "missing" ? ifRemoved : ""
        }`
        : `${name} cannot be read. Try \`firn repair\` with its passphrase, or remove it with ${remove}.`,
      bytes: file && withChecksum(file),
      key,
    }))
  );
}

/** `configs` must be authenticated. The faults come in the order in which they are to be mended. */
export function faultsIn(
  repository: Opened,
  configs: readonly ConfigCopy[],
  keys: readonly StoredKey[],
): CopyFault[] {
  const hasNoSecondCopies = configs.some(({ name, state }) => name === CONFIG_SPARE && state === "missing") &&
    keys.every(({ copies }) => copies.some(({ state }) => state === "missing"));
  const bytes = configs.find((copy) => copy.bytes)?.bytes ?? encodeConfig(repository.config, repository.keys);
  const configFaults = configs.toReversed().flatMap(({ name, state }) =>
    state === "damaged" || state === "missing"
      ? [{
        kind: `${state}-config` as const,
        blob: name,
        reason: `The repository's file "${name}" is ${state}. ${MENDED_BY}`,
        bytes,
      }]
      : []
  );
  return [...keys.flatMap((key) => keyFaults(key, repository)), ...configFaults].map((fault) => ({
    ...fault,
    isExpected: hasNoSecondCopies && (fault.kind === "missing-key" || fault.blob === CONFIG_SPARE),
  }));
}

/** Reads the copies from the store. */
export async function findCopyFaults(repository: Opened): Promise<CopyFault[]> {
  const { store, keys, config } = repository;
  const configs = authenticated(await readConfigs(store), keys);
  return faultsIn(repository, configs, await readKeys(store, config.id));
}

/**
 * A removal leaves tombstones, which make a late copy fail. One by hand or by an older firn leaves none, so
 * this looks whether the other copy went while `name` was being written.
 */
async function wasRemovedMeanwhile(
  { store, config }: Opened,
  { id }: StoredKey,
  name: string,
): Promise<boolean> {
  const keys = await readKeys(store, config.id);
  const other = keys.find((key) => key.id === id)?.copies.find((copy) => copy.name !== name);
  // No removal takes the last full key.
  return (other?.state === "missing" || other?.state === "removed") &&
    keys.some((key) => key.id !== id && key.file?.access === "full");
}

/**
 * Without create-only writes, a late copy overwrites its tombstone, and its writer may crash before it looks.
 * The next run then takes that copy away, if it has got in with another key.
 */
async function buryLateCopy(repository: Opened, { blob, key }: CopyFault): Promise<boolean> {
  const { store, config, keyId } = repository;
  if (key!.id === keyId || await store.hasCreateOnly?.() !== false) return false;
  if (!await wasRemovedMeanwhile(repository, key!, blob)) return false;
  await store.delete(blob);
  await store.create(blob, encodeKeyTombstone(), config.indexTier);
  return true;
}

async function mend(repository: Opened, { kind, blob, bytes, key }: CopyFault): Promise<boolean> {
  const { store, config } = repository;
  if (kind.startsWith("damaged")) await store.delete(blob);
  if (await store.create(blob, bytes!, config.indexTier) === "exists") return false;
  if (!key || !await wasRemovedMeanwhile(repository, key, blob)) return true;
  await store.delete(blob);
  return false;
}

/**
 * Writes each missing or damaged copy of a key or of `config`, and gives their names. It passes over what the
 * store refuses, as a backup must go on where it may not delete.
 */
export async function mendKeysAndConfig(repository: Opened, dryRun = false): Promise<string[]> {
  const written: string[] = [];
  const refused = new Set<StoredKey>();
  for (const fault of await findCopyFaults(repository)) {
    const isLate = fault.kind === "half-removed-key" && !dryRun;
    if (!(fault.bytes || isLate) || (fault.key && refused.has(fault.key))) continue;
    try {
      if (dryRun || await (isLate ? buryLateCopy : mend)(repository, fault)) written.push(fault.blob);
    } catch (error) {
      if (!isStoreError(error, "denied", "immutable", "store-full")) throw error;
      if (fault.key) refused.add(fault.key);
    }
  }
  return written;
}
