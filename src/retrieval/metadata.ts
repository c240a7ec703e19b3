// Metadata that a lifecycle rule has archived. Every command needs it, so it is rehydrated in place, for good.
import { type Folder, isFirnBlob, parseBlobName } from "../repository/layout.ts";
import { type BlobInfo, isStoreError, type Priority, type Store } from "../store/store.ts";
import { runForEach } from "../base/concurrency.ts";
import { DAY } from "../base/time.ts";
import { totalSize } from "../base/buffers.ts";
import { Consent } from "./consent.ts";
import { type Cost, type Item, needsRequest, type Offer, offerOf, requestCost, waitFor } from "./estimate.ts";
import { Poller } from "./poller.ts";
import { atMost, minimumStayEnds, monthlyCost, type Prices } from "./prices.ts";
import { quoteOf } from "./quote.ts";
import { PendingError, type Quote, type Terms } from "./terms.ts";

const MAY_BE_ARCHIVED: readonly Folder[] = ["data", "rehydrated", "claims"];

export function isArchivedMetadata({ name, tier }: BlobInfo): boolean {
  const folder = parseBlobName(name)?.folder;
  return tier === "archive" && (folder ? !MAY_BE_ARCHIVED.includes(folder) : isFirnBlob(name));
}

export async function listArchivedMetadata(store: Store): Promise<BlobInfo[]> {
  return (await Array.fromAsync(store.list(""), (page) => page.filter(isArchivedMetadata))).flat();
}

/** There is no temporary copy, but the rest of the minimum stay is billed. */
function costOf(prices: Prices, item: Item, priority: Priority): Cost {
  const months = item.state === "offline"
    ? Math.max(0, minimumStayEnds(item.source) - Date.now()) / (30 * DAY)
    : 0;
  return {
    ...requestCost(prices, item, priority),
    storage: monthlyCost(prices, "archive", item.size) * months,
  };
}

function quoteFor(prices: Prices, items: readonly Item[]): Quote {
  const at = (priority: Priority): Offer =>
    offerOf(items.map((item) => costOf(prices, item, priority)), waitFor(items, priority));
  return quoteOf("metadata", prices, items, { standard: at("standard"), high: at("high") });
}

/** Brings these blobs online on the same terms as packs, or throws a `PendingError`. Gives the most that it cost. */
export async function rehydrateMetadata(
  store: Store,
  archived: readonly BlobInfo[],
  prices: Prices,
  terms: Terms,
): Promise<number> {
  const consent = new Consent(terms);
  const poller = new Poller(terms);
  const { priority } = consent;
  const requested = new Set<string>();
  const toItem = (blob: BlobInfo): Item => {
    const source = requested.has(blob.name) ? { ...blob, rehydrating: priority } : blob;
    return {
      name: blob.name,
      size: blob.size,
      bytes: 0,
      reads: 0,
      source,
      state: source.rehydrating ? "rehydrating" : "offline",
    };
  };
  const request = async (item: Item): Promise<void> => {
    requested.add(item.name);
    try {
      await store.tiers!.rehydrateInPlace(item.name, priority, "for-good");
      consent.charge(costOf(prices, item, priority));
    } catch (error) {
      // It has been deleted, or someone else has asked for it.
      if (!isStoreError(error, "not-found", "offline")) throw error;
    }
  };
  terms.onEvent?.({ kind: "priced", quote: quoteFor(prices, archived.map(toItem)) });
  for (let blobs = archived; blobs.length > 0; blobs = await listArchivedMetadata(store)) {
    const items = blobs.map(toItem);
    const quote = quoteFor(prices, items);
    const refusal = await consent.seek(items, quote);
    const wanted = items.filter((item) => needsRequest(item, priority));
    if (refusal || (wanted.length === 0 && !terms.wait)) {
      throw new PendingError(consent.pending(items, quote));
    }
    if (wanted.length === 0) {
      await poller.pause(consent.pending(items, quote));
      continue;
    }
    await runForEach(wanted, store.connections, request);
    terms.onEvent?.({
      kind: "requested",
      subject: "metadata",
      count: wanted.length,
      size: totalSize(wanted),
      priority,
    });
  }
  return atMost(prices, consent.spent);
}
