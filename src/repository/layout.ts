// The names of a repository's blobs, and listing them by folder.
import { BLOB_ID_PATTERN } from "../format/ids.ts";
import type { BlobInfo, Store } from "../store/store.ts";

export const CONFIG_BLOB = "config";

/** Holds a byte copy of each small blob that matters. It sorts before `data`, so a copy cut short has it. */
const SPARES = "backup";

/** The folders whose blobs each have a spare. */
const SPARED_FOLDERS = ["meta", "snapshots", "forgotten", "losses"] as const;

/** Such as `backup/config` or `backup/meta/0f3a…`. */
export function spareName<Name extends string>(name: Name): `${typeof SPARES}/${Name}` {
  return `${SPARES}/${name}`;
}

/** The blob that a spare is a copy of. Any other name stays as it is. */
export function originalName(name: string): string {
  return name.startsWith(`${SPARES}/`) ? name.slice(SPARES.length + 1) : name;
}

/** The spare of a blob, or the blob of a spare. */
export function twinOf(name: string): string {
  return originalName(name) === name ? spareName(name) : originalName(name);
}

/** Every blob but `config` and its spare is named `<folder>/<32 hex digits>`. */
export const FOLDERS = [
  "keys",
  "data",
  "meta",
  "toc",
  "index",
  "snapshots",
  "pending",
  "notices",
  "verdicts",
  "damaged",
  "losses",
  "rehydrated",
  "claims",
  "forgotten",
  "checks",
  "purges",
  "unchanged",
  "stats",
  ...SPARED_FOLDERS.map(spareName),
] as const;
export type Folder = typeof FOLDERS[number];

export function blobName(folder: Folder, id: string): string {
  return `${folder}/${id}`;
}

/** Undefined for a name that firn never writes. */
export function parseBlobName(name: string): { folder: Folder; id: string } | undefined {
  const slash = name.lastIndexOf("/");
  const folder = name.slice(0, slash) as Folder;
  const id = name.slice(slash + 1);
  return FOLDERS.includes(folder) && BLOB_ID_PATTERN.test(id) ? { folder, id } : undefined;
}

export function isFirnBlob(name: string): boolean {
  return name === CONFIG_BLOB || name === spareName(CONFIG_BLOB) || parseBlobName(name) !== undefined;
}

/** firn's own blobs in a folder, by id. Only the wanted ones are held, which counts where each pack has one. */
export async function listFolder(
  store: Store,
  folder: Folder,
  isWanted: (id: string) => boolean = () => true,
): Promise<Map<string, BlobInfo>> {
  const blobs = new Map<string, BlobInfo>();
  await forEachBlob(store, folder, (id, blob) => isWanted(id) && blobs.set(id, blob));
  return blobs;
}

/** As `listFolder`, and holds none of them. */
export async function forEachBlob(
  store: Store,
  folder: Folder,
  visit: (id: string, blob: BlobInfo) => void,
): Promise<void> {
  for await (const page of store.list(`${folder}/`)) {
    for (const blob of page) {
      const id = blob.name.slice(folder.length + 1);
      if (BLOB_ID_PATTERN.test(id)) visit(id, blob);
    }
  }
}
