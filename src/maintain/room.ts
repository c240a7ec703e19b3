// Deleting starts with a small write: a receipt, a notice or a verdict. On a full disk the room for it comes
// from `toc/` and `index/`, which only repeat what each pack says of itself. Prune writes them again.
import { totalSize } from "../base/buffers.ts";
import { SortedList } from "../base/sorting.ts";
import { DAY } from "../base/time.ts";
import type { PackName } from "../format/ids.ts";
import { forEachBlob, listFolder } from "../repository/layout.ts";
import type { Repository } from "../repository/repository.ts";
import { isDamage } from "../repository/sealed_blobs.ts";
import { type BlobInfo, isStoreError } from "../store/store.ts";

function isFull(error: unknown): boolean {
  return isStoreError(error, "store-full");
}

/** Runs writes that can wait for a day with more room. */
export async function unlessFull<Result>(write: Promise<Result>): Promise<Result | undefined> {
  try {
    return await write;
  } catch (error) {
    if (isFull(error)) return undefined;
    throw error;
  }
}

async function holdsOwnTable({ index }: Repository, pack: string, blob: BlobInfo): Promise<boolean> {
  try {
    await index.loader.fromPack(pack as PackName, blob);
    return true;
  } catch (error) {
    if (isDamage(error) || isStoreError(error, "not-found", "offline")) return false;
    throw error;
  }
}

/** The blobs that can go at no loss, large ones first. There are none if together they are below `bytes`. */
async function* disposableBlobs(repository: Repository, bytes: number): AsyncGenerator<BlobInfo> {
  const { store, local } = repository;
  using scratch = local.newScratch();
  const tables = scratch.map<BlobInfo>();
  let tableBytes = 0;
  await forEachBlob(store, "toc", (pack, blob) => tables.add(pack, blob) && (tableBytes += blob.size));
  const indexBlobs = await listFolder(store, "index");
  if (tableBytes + totalSize([...indexBlobs.values()]) < bytes) return;
  const packs = new SortedList<{ pack: string; blob: BlobInfo; table?: BlobInfo }>(
    scratch,
    (a, b) => (b.table?.size ?? 0) - (a.table?.size ?? 0),
  );
  for (const folder of ["data", "meta"] as const) {
    await forEachBlob(store, folder, (pack, blob) => packs.add({ pack, blob, table: tables.get(pack) }));
  }
  let allHoldTheirs = true;
  for (const { pack, blob, table } of packs) {
    if (!await holdsOwnTable(repository, pack, blob)) allHoldTheirs = false;
    else if (table) yield table;
  }
  if (allHoldTheirs) yield* indexBlobs.values();
}

/**
 * Runs a write that leads to freeing space. While the disk is full, it gives up disposable blobs and tries
 * again. `bytes` is the size of a write that is not small.
 */
export async function withRoom<Result>(
  repository: Repository,
  write: () => Promise<Result>,
  bytes = 0,
): Promise<Result> {
  const { store } = repository;
  await using disposable = disposableBlobs(repository, bytes);
  for (let tries = 0;; tries++) {
    try {
      return await write();
    } catch (error) {
      if (!isFull(error)) throw error;
      if (tries === 0) {
        await store.sweep(Date.now() - DAY);
        continue;
      }
      let count = 0;
      for (let freed = 0; count < 2 ** tries || freed < bytes; count++) {
        const { value: blob } = await disposable.next();
        if (!blob) break;
        await store.delete(blob.name);
        freed += blob.size;
      }
      if (count === 0) throw error;
    }
  }
}
