// Writes the copies of the tables of contents: one for each pack in `toc/`, and many together in `index/`.
import { type PackName, randomId } from "../format/ids.ts";
import { decodeIndex, encodeIndex, type IndexRecord, MAX_INDEX_BYTES } from "../format/index_blob.ts";
import { tableBlob } from "../format/pack.ts";
import { packOfTable } from "../format/table_of_contents.ts";
import { MiB, release } from "../base/buffers.ts";
import { byName, pairByName, SortedList } from "../base/sorting.ts";
import type { BlobInfo } from "../store/store.ts";
import type { Pack } from "./index/chunk_index.ts";
import { blobName, forEachBlob } from "./layout.ts";
import type { View } from "./repository.ts";

/** Opening a blob takes several copies of it. */
export const INDEX_TARGET_BYTES = 2 * MiB;

/** Writes the records as few index blobs, and gives their ids. It releases their bytes. */
export async function writeIndexBlobs(
  { blobs, index }: View,
  records: Iterable<IndexRecord>,
  onWritten?: () => void,
): Promise<string[]> {
  const ids: string[] = [];
  let batch: IndexRecord[] = [];
  let bytes = 0;
  const flush = async (): Promise<void> => {
    const id = randomId();
    const encoded = encodeIndex(batch);
    for (const record of batch) release(record.bytes);
    await blobs.create(blobName("index", id), encoded);
    release(encoded);
    index.loader.markSeen(id);
    ids.push(id);
    onWritten?.();
    [batch, bytes] = [[], 0];
  };
  for (const record of records) {
    batch.push(record);
    if ((bytes += record.bytes.length) >= INDEX_TARGET_BYTES) await flush();
  }
  if (batch.length > 0) await flush();
  return ids;
}

interface IndexBlob {
  blob: BlobInfo;
  /** For each record, the id of its pack or snapshot, and its size. */
  records: [id: string, bytes: number][];
}

/** Tells a merge what an index blob holds. Undefined for one that has gone, or is damaged and so for repair. */
export async function readIndexBlob({ blobs }: View, blob: BlobInfo): Promise<IndexBlob | undefined> {
  const records = await blobs.decode(blob.name, MAX_INDEX_BYTES, (bytes) => {
    const records = decodeIndex(bytes).map((record): [string, number] => [
      record.kind === "table" ? packOfTable(record.bytes) : record.id,
      record.bytes.length,
    ]);
    release(bytes);
    return records;
  });
  return Array.isArray(records) ? { blob, records } : undefined;
}

/** Copies these packs' tables into `index/`, after the `first` records. */
export async function indexTables(
  repository: View,
  packs: Iterable<PackName>,
  first: Iterable<IndexRecord> = [],
): Promise<void> {
  const { cache } = repository.index;
  const written: PackName[] = [];
  function* records(): Generator<IndexRecord> {
    yield* first;
    for (const pack of packs) {
      written.push(pack);
      const bytes = cache.encoded(pack);
      if (bytes) yield { kind: "table", bytes };
    }
  }
  await writeIndexBlobs(repository, records(), () => cache.markIndexed(written.splice(0)));
  cache.markIndexed(written);
}

/** Copies into `index/` the tables that no index blob is known to hold. */
export function saveIndex(repository: View): Promise<void> {
  const { cache, packs } = repository.index;
  return indexTables(repository, cache.unindexed().filter((name) => packs.has(name)));
}

/** Lists `toc/`, and yields the packs that have no blob there. */
async function* packsWithoutTable({ store, index, local }: View): AsyncGenerator<Pack> {
  using scratch = local.newScratch();
  const tables = new SortedList<{ name: string }>(scratch, byName);
  await forEachBlob(store, "toc", (name) => tables.add({ name }));
  for (const [pack, table] of pairByName(index.packs.values(), tables)) if (pack && !table) yield pack;
}

/** Gives each good pack the `toc/` blob that it lacks, as after a crash between the two writes. */
export async function completeTables(repository: View): Promise<void> {
  const { index, blobs } = repository;
  for await (const { name, fault } of packsWithoutTable(repository)) {
    const bytes = !fault && index.cache.encoded(name);
    if (bytes) await blobs.create(tableBlob(name), bytes);
  }
}
