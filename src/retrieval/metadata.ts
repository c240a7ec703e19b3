// Metadata that a lifecycle rule has archived. Every command needs it, so it is rehydrated in place, for good.
import { runForEach } from "../base/concurrency.ts";
import { type DiskList, type Scratch, temporaryScratch } from "../base/scratch.ts";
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
  sumAlike,
  waitFor,
} from "./estimate.ts";
import { PendingError, reportRetrieval, type RetrievalOptions } from "./options.ts";
import { Poller, reportRequested } from "./requests.ts";

const MAY_BE_ARCHIVED: readonly Folder[] = ["data", "rehydrated", "claims", "checks", "stats"];

export function isArchivedMetadata({ name, access }: BlobInfo): boolean {
  const folder = parseBlobName(name)?.folder;
  return access !== "online" && (folder ? !MAY_BE_ARCHIVED.includes(folder) : isFirnBlob(name));
}

/** Each pack has a blob in `toc/`, so there may be millions. */
export async function listArchivedMetadata(store: Store, scratch: Scratch): Promise<DiskList<BlobInfo>> {
  const archived = scratch.list<BlobInfo>();
  for await (const page of store.list("")) archived.addAll(page.filter(isArchivedMetadata));
  return archived;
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

function quoteFor(prices: Tariff, items: DiskList<PricedBlob>, priority: Priority): Quote {
  const sums = sumAlike(items);
  return quoteOf(
    { subject: "metadata", prices, priority },
    sums,
    (each) => offerOf(items.values().map((item) => costOf(prices, item, each)), waitFor(prices, sums, each)),
  );
}

/** Brings these blobs online on the same terms as packs, or throws a `PendingError`. Returns what is left of the cap. */
export async function rehydrateMetadata(
  store: Store,
  archived: DiskList<BlobInfo>,
  prices: Tariff,
  options: RetrievalOptions,
): Promise<number | undefined> {
  using scratch = temporaryScratch();
  const consent = new Consent(prices, options, scratch.map());
  consent.followPending(archived);
  const { priority } = consent;
  const poller = new Poller(options);
  const priorityFor = (blob: BlobInfo): Priority => prices.rehydration(blob, priority).priority;
  const requested = scratch.set();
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
  for (let isFirst = true;; isFirst = false) {
    using round = temporaryScratch();
    const blobs = isFirst ? archived : await listArchivedMetadata(store, round);
    if (blobs.isEmpty) return consent.capLeft;
    const items = round.list<PricedBlob>().addAll(blobs.values().map(toItem));
    const quote = quoteFor(prices, items, priority);
    if (isFirst) reportRetrieval(options, { kind: "priced", quote });
    const refusal = await consent.seek(items, quote);
    const wanted = round.list<PricedBlob>().addAll(
      items.values().filter((item) => needsRequest(prices, item, priority)),
    );
    if (refusal || (wanted.isEmpty && !options.wait)) {
      throw new PendingError(consent.pending(items, quote));
    }
    if (wanted.isEmpty) {
      await poller.pause(consent.pending(items, quote));
      continue;
    }
    await runForEach(wanted, store.connections, request);
    reportRequested(options, { subject: "metadata", prices, priority }, wanted);
  }
}
