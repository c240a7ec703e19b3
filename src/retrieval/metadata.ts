// Metadata that a lifecycle rule has archived. Every command needs it, so it is rehydrated in place, for good.
import { runForEach } from "../base/concurrency.ts";
import { DAY } from "../base/time.ts";
import { type Folder, isFirnBlob, parseBlobName } from "../repository/layout.ts";
import { type BlobInfo, isStoreError, type Store } from "../store/store.ts";
import { minimumStayEnds, monthlyCost, type Priority, type Tariff } from "../store/tariff.ts";
import { Consent } from "./budget.ts";
import {
  type Cost,
  needsRequest,
  offerOf,
  type PricedBlob,
  type Quote,
  quoteOf,
  requestCost,
  waitFor,
} from "./estimate.ts";
import { PendingError, reportRetrieval, type RetrievalOptions } from "./options.ts";
import { Poller, reportRequested } from "./requests.ts";

const MAY_BE_ARCHIVED: readonly Folder[] = ["data", "rehydrated", "claims", "checks", "stats"];

export function isArchivedMetadata({ name, access }: BlobInfo): boolean {
  const folder = parseBlobName(name)?.folder;
  return access !== "online" && (folder ? !MAY_BE_ARCHIVED.includes(folder) : isFirnBlob(name));
}

export async function listArchivedMetadata(store: Store): Promise<BlobInfo[]> {
  return (await Array.fromAsync(store.list(""), (page) => page.filter(isArchivedMetadata))).flat();
}

/** There is no temporary copy, but the rest of the minimum stay is billed. */
function costOf(prices: Tariff, item: PricedBlob, priority: Priority): Cost {
  const months = item.state === "offline"
    ? Math.max(0, minimumStayEnds(prices, item.source) - Date.now()) / (30 * DAY)
    : 0;
  return {
    ...requestCost(prices, item, priority),
    storage: monthlyCost(prices, item.source, item.size) * months,
  };
}

function quoteFor(prices: Tariff, items: readonly PricedBlob[], priority: Priority): Quote {
  return quoteOf(
    { subject: "metadata", prices, priority },
    items,
    (each) => offerOf(items.map((item) => costOf(prices, item, each)), waitFor(prices, items, each)),
  );
}

/** Brings these blobs online on the same terms as packs, or throws a `PendingError`. Returns what is left of the cap. */
export async function rehydrateMetadata(
  store: Store,
  archived: readonly BlobInfo[],
  prices: Tariff,
  options: RetrievalOptions,
): Promise<number | undefined> {
  const consent = new Consent(prices, options);
  consent.followPending(archived);
  const { priority } = consent;
  const poller = new Poller(options);
  const priorityFor = (blob: BlobInfo): Priority => prices.rehydration(blob, priority).priority;
  const requested = new Set<string>();
  const toItem = (blob: BlobInfo): PricedBlob => {
    const source = requested.has(blob.name) ? { ...blob, rehydrating: priorityFor(blob) } : blob;
    return {
      name: blob.name,
      size: blob.size,
      bytes: 0,
      reads: 0,
      source,
      state: blob.access === "rehydrating" || requested.has(blob.name) ? "rehydrating" : "offline",
    };
  };
  const request = async (item: PricedBlob): Promise<void> => {
    requested.add(item.name);
    try {
      await store.tiers!.rehydrateInPlace(item.name, priorityFor(item.source), "for-good");
      consent.charge(costOf(prices, item, priority));
    } catch (error) {
      // It has been deleted, or someone else has asked for it.
      if (!isStoreError(error, "not-found", "offline")) throw error;
    }
  };
  reportRetrieval(options, { kind: "priced", quote: quoteFor(prices, archived.map(toItem), priority) });
  for (let blobs = archived; blobs.length > 0; blobs = await listArchivedMetadata(store)) {
    const items = blobs.map(toItem);
    const quote = quoteFor(prices, items, priority);
    const refusal = await consent.seek(items, quote);
    const wanted = items.filter((item) => needsRequest(prices, item, priority));
    if (refusal || (wanted.length === 0 && !options.wait)) {
      throw new PendingError(consent.pending(items, quote));
    }
    if (wanted.length === 0) {
      await poller.pause(consent.pending(items, quote));
      continue;
    }
    await runForEach(wanted, store.connections, request);
    reportRequested(options, { subject: "metadata", prices, priority }, wanted);
  }
  return consent.capLeft;
}
