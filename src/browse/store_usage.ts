import { isFirnBlob, parseBlobName } from "../repository/layout.ts";
import { isArchivedMetadata } from "../retrieval/metadata.ts";
import { monthlyCost, type Prices } from "../retrieval/prices.ts";
import type { BlobInfo, Store } from "../store/store.ts";
import type { Tier } from "../store/tariff.ts";

export interface Usage {
  blobs: number;
  bytes: number;
  monthlyCost: number;
}

/** What a store holds for firn. Blobs that are not firn's are left out. */
export interface StoreUsage {
  /** All but the rehydrated copies, in sum and by tier. */
  total: Usage;
  tiers: Partial<Record<Tier, Usage>>;
  /** The part of `total` that is not in `data/`. */
  metadata: Usage;
  archivedMetadata: number;
  /** Copies that have arrived or failed, and those that are under way. */
  rehydrated: Usage;
  rehydrating: Usage;
}

function noUsage(): Usage {
  return { blobs: 0, bytes: 0, monthlyCost: 0 };
}

export async function measureStore(store: Store, prices: Prices): Promise<StoreUsage> {
  const [total, metadata, rehydrated, rehydrating] = Array.from({ length: 4 }, noUsage);
  const usage: StoreUsage = { total, tiers: {}, metadata, archivedMetadata: 0, rehydrated, rehydrating };
  const add = (sum: Usage, { size, tier }: BlobInfo): void => {
    sum.blobs++;
    sum.bytes += size;
    sum.monthlyCost += monthlyCost(prices, tier, size);
  };
  for await (const page of store.list("")) {
    for (const blob of page) {
      const folder = parseBlobName(blob.name)?.folder;
      if (folder === "rehydrated") add(blob.rehydrating ? rehydrating : rehydrated, blob);
      else if (isFirnBlob(blob.name)) {
        add(total, blob);
        if (blob.tier) add(usage.tiers[blob.tier] ??= noUsage(), blob);
        if (folder !== "data") add(metadata, blob);
        if (isArchivedMetadata(blob)) usage.archivedMetadata++;
      }
    }
  }
  return usage;
}
