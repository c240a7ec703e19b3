import type { BlobItem } from "@azure/storage-blob";
import { createHash } from "node:crypto";
import { formatCount } from "../../base/text.ts";
import { type BlobInfo, StoreError } from "../store.ts";
import { TIERS } from "../tariff.ts";

/** Of up to 5,000 names each. */
const MAX_PAGES = 20_000;

/** Follows a listing's continuation markers to its end, and fails where a server would never reach one. */
export async function* followPages<Item>(
  subject: string,
  readPage: (marker?: string) => Promise<{ items: Item[]; marker?: string } | undefined>,
): AsyncGenerator<Item[]> {
  const seen = new Set<string>();
  for (let marker: string | undefined;;) {
    const page = await readPage(marker);
    if (page?.items.length) yield page.items;
    if (!(marker = page?.marker)) return;
    const digest = createHash("sha256").update(marker).digest("base64");
    if (seen.has(digest) || seen.add(digest).size === MAX_PAGES) {
      const reason = seen.size === MAX_PAGES
        ? `sends more than ${formatCount(MAX_PAGES)} pages`
        : "repeats a page";
      throw new StoreError("store-failed", `Cannot list ${subject}: the server ${reason}.`);
    }
  }
}

/** The blobs of a page, named from the repository's `prefix` on. */
export function describeBlobs(items: BlobItem[], prefix: string): BlobInfo[] {
  return items.filter((item) => !isFolder(item)).map(({ name, properties }) => {
    const blob: BlobInfo = {
      name: name.slice(prefix.length),
      size: properties.contentLength ?? 0,
      created: (properties.createdOn ?? properties.lastModified).getTime(),
      access: properties.accessTier?.toLowerCase() === "archive" ? "offline" : "online",
      // Premium accounts name no tier, and all their blobs are online.
      tier: TIERS.find((tier) => tier === properties.accessTier?.toLowerCase()) ?? "hot",
    };
    const changed = properties.accessTierChangedOn?.getTime() ?? 0;
    if (changed > blob.created) blob.tierChanged = changed;
    if (properties.archiveStatus?.startsWith("rehydrate-pending")) {
      blob.tier = "archive";
      blob.access = "rehydrating";
      blob.rehydrating = properties.rehydratePriority === "High" ? "high" : "standard";
      blob.rehydratingSince = blob.tierChanged ?? blob.created;
    }
    return blob;
  });
}

/** A hierarchical namespace lists its directories, and copy tools leave empty blobs that stand for them. */
function isFolder({ name, metadata, properties }: BlobItem): boolean {
  return !properties.contentLength && (name.endsWith("/") || metadata?.hdi_isfolder === "true");
}
