// Each key is stored twice in `keys/`, under two ids that differ in their last bit. So a copy that is too
// damaged to read still shows which key it belongs to, and two runs that mend a key write the same name.
import type { Bytes } from "../base/buffers.ts";
import { FirnError } from "../base/errors.ts";
import { mapEach } from "../base/stages.ts";
import { randomId } from "../format/ids.ts";
import {
  decodeKeyFile,
  type Derivation,
  encodeKeyFile,
  isKeyTombstone,
  type KeyFile,
  MAX_KEY_FILE_BYTES,
  salvageKeyFile,
  unlockKeyFile,
} from "../format/key_file.ts";
import type { Secrets } from "../format/secrets.ts";
import type { Store } from "../store/store.ts";
import type { Tier } from "../store/tariff.ts";
import { blobName, listFolder } from "./layout.ts";
import { isDamage, readIfPresent } from "./sealed_blobs.ts";

/** Each key costs a quarter of a second to try. */
export const MAX_KEYS = 256;
/** Two for each key, and the tombstones of removed keys. */
export const MAX_KEY_BLOBS = 8 * MAX_KEYS;

export interface KeyCopy {
  name: string;
  /** A `removed` copy is a tombstone, which keeps the name from being written again. */
  state: "sound" | "damaged" | "missing" | "removed";
  /** Of a damaged copy, as much as can be read. */
  file?: KeyFile;
}

export interface StoredKey {
  id: string;
  /** Undefined if no copy is sound. */
  file?: KeyFile;
  copies: KeyCopy[];
}

export interface OpenedKey {
  key: StoredKey;
  /** The copy that opened, which is not `key.file` if it is a damaged one. */
  file: KeyFile;
  secrets: Secrets;
}

/** The ids of both copies, given either. The first is the key's own. */
function idsOf(id: string): string[] {
  const last = parseInt(id.at(-1)!, 16);
  return [last & ~1, last | 1].map((digit) => id.slice(0, -1) + digit.toString(16));
}

export function newKeyId(): string {
  return idsOf(randomId())[0];
}

export function copyNames(id: string): string[] {
  return idsOf(id).map((copy) => blobName("keys", copy));
}

export async function readKeyCopy(store: Store, name: string): Promise<KeyCopy> {
  let bytes: Bytes | undefined;
  try {
    bytes = await readIfPresent(store, name, MAX_KEY_FILE_BYTES);
    if (!bytes) return { name, state: "missing" };
    const file = decodeKeyFile(bytes, name);
    return isKeyTombstone(file) ? { name, state: "removed" } : { name, state: "sound", file };
  } catch (error) {
    if (isDamage(error)) return { name, state: "damaged", file: bytes && salvageKeyFile(bytes) };
    throw error;
  }
}

export function hasTombstone({ copies }: StoredKey): boolean {
  return copies.some(({ state }) => state === "removed");
}

function keysIn(id: string, copies: KeyCopy[]): StoredKey[] {
  const [first, second] = copies.filter(({ state }) => state === "sound").map(({ file }) => file!);
  // A key that someone has put under the other's free name must not hide it.
  if (second && second.checksum !== first.checksum) {
    return copies.map((copy, at) => ({ id: idsOf(id)[at], file: copy.file, copies: [copy] }));
  }
  const key = { id, file: first, copies };
  const isLeft = copies.some(({ file, state }) => file || (state === "damaged" && !hasTombstone(key)));
  return isLeft ? [key] : [];
}

function tooMany(store: Store, count: number): FirnError {
  return new FirnError(
    "too-many-keys",
    `${store.location} has ${count} keys; firn tries at most ${MAX_KEYS}.`,
  );
}

/** The keys at the location, oldest first, whichever repository they name. */
export async function readAllKeys(store: Store): Promise<StoredKey[]> {
  const listed = await listFolder(store, "keys");
  if (listed.size > MAX_KEY_BLOBS) throw tooMany(store, listed.size);
  const read = mapEach(listed.values(), store.connections, ({ name }) => readKeyCopy(store, name));
  const copies = new Map((await Array.fromAsync(read)).map((copy) => [copy.name, copy]));
  const keys = [...new Set(listed.keys().map((id) => idsOf(id)[0]))].flatMap((id) =>
    keysIn(id, copyNames(id).map((name) => copies.get(name) ?? { name, state: "missing" }))
  );
  if (keys.length > MAX_KEYS) throw tooMany(store, keys.length);
  return keys.sort((a, b) => (a.file?.created ?? "").localeCompare(b.file?.created ?? ""));
}

/** Whether the key is another repository's, as is one left by the loser of a race to create this one. */
export function isStray({ file }: StoredKey, repositoryId: string): boolean {
  return file !== undefined && file.repository !== repositoryId;
}

/** The keys of this repository, oldest first. */
export async function readKeys(store: Store, repositoryId: string): Promise<StoredKey[]> {
  return (await readAllKeys(store)).filter((key) => !isStray(key, repositoryId));
}

/** Tries the passphrase. Where no copy matches its checksum, the damaged ones are tried: the cipher decides. */
export async function openKey(
  key: StoredKey,
  repositoryId: string,
  passphrase: string | undefined,
  early?: Derivation,
): Promise<OpenedKey | undefined> {
  const damaged = key.copies.flatMap(({ file }) => file ? [{ ...file, repository: repositoryId }] : []);
  for (const file of key.file ? [key.file] : damaged) {
    const secrets = await unlockKeyFile(file, passphrase, early);
    if (secrets) return { key, file, secrets };
  }
  return undefined;
}

export async function addKey(
  store: Store,
  secrets: Secrets,
  passphrase: string | undefined,
  tier: Tier,
  label?: string,
): Promise<{ id: string; file: KeyFile }> {
  const id = newKeyId();
  const bytes = await encodeKeyFile(secrets, passphrase, label);
  for (const name of copyNames(id)) await store.create(name, bytes, tier);
  return { id, file: decodeKeyFile(bytes, id) };
}
