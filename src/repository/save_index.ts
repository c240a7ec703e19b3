import { type PackName, randomId } from "../format/ids.ts";
import { encodeIndex, type IndexRecord } from "../format/index_blob.ts";
import { tableBlob } from "../format/pack.ts";
import { MiB, release } from "../base/buffers.ts";
import { blobName, parseBlobName } from "./layout.ts";
import type { View } from "./repository.ts";

/** Opening a blob takes several copies of it. */
export const INDEX_TARGET_BYTES = 2 * MiB;

/** Writes the records as few index blobs, and gives their ids. It releases their bytes. */
export async function writeIndexBlobs(
  { blobs, index }: View,
  records: Iterable<IndexRecord>,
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
    [batch, bytes] = [[], 0];
  };
  for (const record of records) {
    batch.push(record);
    if ((bytes += record.bytes.length) >= INDEX_TARGET_BYTES) await flush();
  }
  if (batch.length > 0) await flush();
  return ids;
}

/** The cached tables of these packs, one at a time. */
export function* tableRecords({ index }: View, packs: Iterable<PackName>): Generator<IndexRecord> {
  for (const pack of packs) {
    const bytes = index.cache.encoded(pack);
    if (bytes) yield { kind: "table", bytes };
  }
}

/** Copies into `index/` the tables that no index blob is known to hold. */
export async function saveIndex(repository: View): Promise<void> {
  const { index } = repository;
  const packs = index.cache.unindexed().filter((name) => index.packs.has(name));
  await writeIndexBlobs(repository, tableRecords(repository, packs));
  index.cache.markIndexed(packs);
}

/** Gives each good pack the `toc/` blob that it lacks, as after a crash between the two writes. */
export async function completeTables(repository: View): Promise<void> {
  const { store, index, blobs } = repository;
  const lacking = new Set<string | undefined>(index.packs.keys());
  for await (const page of store.list("toc/")) {
    for (const { name } of page) lacking.delete(parseBlobName(name)?.id);
  }
  for (const pack of index.packs.values()) {
    const bytes = !pack.fault && lacking.has(pack.name) && index.cache.encoded(pack.name);
    if (bytes) await blobs.create(tableBlob(pack.name), bytes);
  }
}
