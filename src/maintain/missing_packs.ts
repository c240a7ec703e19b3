import type { PackName } from "../format/ids.ts";
import type { TableView } from "../format/table_of_contents.ts";
import { listFolder } from "../repository/layout.ts";
import type { View } from "../repository/repository.ts";
import { isDamage } from "../repository/sealed_blobs.ts";
import { isStoreError } from "../store/store.ts";

/** What the packs held that the index's last listing lacks, and no prune has announced, by their `toc/` blobs. */
export async function* tablesOfMissingPacks({ store, index }: View): AsyncGenerator<TableView> {
  const noticed = new Set(index.notices.flatMap(({ packs }) => packs ?? []));
  const isMissing = (id: string): boolean => !index.packs.has(id as PackName) && !noticed.has(id as PackName);
  for (const name of (await listFolder(store, "toc", isMissing)).keys() as Iterable<PackName>) {
    try {
      yield await index.loader.fromTableBlob(name);
    } catch (error) {
      if (!isDamage(error) && !isStoreError(error, "not-found")) throw error;
    }
  }
}
