// The price and the wait for a set of blobs, from the store's tariff and from listings alone.
import { GiB, totalSize } from "../base/buffers.ts";
import { HOUR } from "../base/time.ts";
import { type Fee, monthlyCost, type Priority, type Tariff, type Tier } from "../store/tariff.ts";
import { isReadable, PACK_STATES, type PackLocation, type PackState } from "./pack_states.ts";

/** How long a rehydrated copy is asked for, or is taken to stay. */
export const COPY_DAYS = 7;
/** At most this much is requested and not yet read. */
export const WAVE_BYTES = 1024 * GiB;
/** A run downloads unasked while that costs less than this, egress included. */
export const SMALL_COST = 1;
/** Below this a read from Hot counts as free, so that `--max-cost 0` still restores a few files. */
const CENT = 0.01;
/** A rehydrated copy is billed as this. */
const HOT = { tier: "hot" } as const;

/** A blob as far as its price goes. */
export interface PricedBlob extends PackLocation {
  /** Of the pack itself, whichever blob is read. */
  name: string;
  /** Of the whole pack, which is what the Archive tier gives back. */
  size: number;
  /** How much of it is downloaded, in how many requests. */
  bytes: number;
  reads: number;
  /** Set where it stands for several blobs that cost alike. The sizes and reads are then their sums. */
  count?: number;
}

export function countBlobs(items: readonly PricedBlob[]): number {
  return items.reduce((sum, { count = 1 }) => sum + count, 0);
}

/** Returns a few items that have the same price and wait as all of these. */
export function sumAlike(items: Iterable<PricedBlob>): PricedBlob[] {
  const sums = new Map<string, PricedBlob & { count: number }>();
  for (const item of items) {
    const { state, expiresTooSoon, source: { tier, storageClass, rehydrating, rehydratingSince } } = item;
    const key = [state, expiresTooSoon, tier, storageClass, rehydrating, rehydratingSince].join();
    const sum = sums.getOrInsertComputed(key, () => ({ ...item, count: 0, size: 0, bytes: 0, reads: 0 }));
    sum.count++;
    for (const part of ["size", "bytes", "reads"] as const) sum[part] += item[part];
  }
  return [...sums.values()];
}

export interface Cost {
  retrieval: number;
  operations: number;
  /** The temporary copy. */
  storage: number;
  egress: number;
}

const NO_COST: Cost = { retrieval: 0, operations: 0, storage: 0, egress: 0 };

export interface Offer extends Cost {
  total: number;
  /** Milliseconds until the last pack is online, by the tariff's figures. */
  wait: number;
}

export interface Quote {
  subject: "packs" | "metadata";
  prices: Tariff;
  /** The priority at which this run would ask. */
  priority: Priority;
  /** The priorities that the classes of the awaited blobs have. None if all are online. */
  choices: Priority[];
  /** How many blobs are in each state, and their whole size. */
  states: Record<PackState, { count: number; size: number }>;
  /** What will be downloaded. */
  bytes: number;
  /** An offer for each of the tariff's priorities. */
  estimate: Record<Priority, Offer>;
  /** Whether all are in a directory, or in Hot and cheap to download, so that there is nothing to tell. */
  plain: boolean;
}

export function totalOf({ retrieval, operations, storage, egress }: Cost): number {
  return retrieval + operations + storage + egress;
}

export function offerOf(costs: Iterable<Cost>, wait: number): Offer {
  const sum = { ...NO_COST };
  for (const cost of costs) {
    for (const part of ["retrieval", "operations", "storage", "egress"] as const) sum[part] += cost[part];
  }
  return { ...sum, total: totalOf(sum), wait };
}

/**
 * Returns whether a request must still be made: for the blob, for more days, or for a higher priority. A
 * rehydration whose priority the store does not tell is left as it is, or each run would pay to raise it.
 */
export function needsRequest(tariff: Tariff, item: PackLocation, priority: Priority): boolean {
  const { state, source, expiresTooSoon } = item;
  if (state === "offline" || expiresTooSoon) return true;
  if (source.rehydrating === undefined) return false;
  const { priorities } = tariff;
  return priorities.indexOf(tariff.rehydration(source, priority).priority) >
    priorities.indexOf(source.rehydrating);
}

function charge({ perGiB, perRequest }: Fee, requests: number, bytes: number): Cost {
  return { ...NO_COST, retrieval: perGiB * bytes / GiB, operations: perRequest * requests };
}

/** Returns what the request costs. A raised one is priced in full, as no cloud promises credit for the first. */
export function requestCost(tariff: Tariff, item: PricedBlob, priority: Priority): Cost {
  if (!needsRequest(tariff, item, priority)) return NO_COST;
  return {
    ...charge(
      tariff.rehydration(item.source, priority),
      item.count ?? 1,
      item.expiresTooSoon ? 0 : item.size,
    ),
    storage: item.state === "rehydrating" ? 0 : monthlyCost(tariff, HOT, item.size) * COPY_DAYS / 30,
  };
}

/** Returns what the download costs, once the pack is online. */
export function readCost(tariff: Tariff, { state, source, bytes, reads }: PricedBlob): Cost {
  if (!source.tier) return NO_COST;
  const { read } = tariff.storage(state === "online" || source.tier !== "archive" ? source : HOT);
  return { ...charge(read, reads, bytes), egress: tariff.egress * bytes / GiB };
}

/** Returns what it costs to read this much of packs that are online, leaving out the requests. */
export function downloadCost(tariff: Tariff, tier: Tier | undefined, bytes: number): number {
  if (!tier) return 0;
  return (tariff.storage(tier === "archive" ? HOT : { tier }).read.perGiB + tariff.egress) * bytes / GiB;
}

/** Returns the milliseconds until all are online, if what is not yet requested goes at `priority`. */
export function waitFor(
  tariff: Tariff,
  items: readonly PricedBlob[],
  priority: Priority,
  waveBytes = Infinity,
): number {
  const awaited = items.filter(({ state }) => !isReadable(state));
  const fresh = awaited.some((item) => needsRequest(tariff, item, priority));
  const waves = fresh
    ? Math.max(1, Math.min(countBlobs(awaited), Math.ceil(totalSize(awaited) / waveBytes)))
    : 1;
  const queued = new Map<Priority, number>();
  let longest = 0;
  for (const item of awaited) {
    const { rehydrating = tariff.priorities[0], rehydratingSince } = item.source;
    const rates = tariff.rehydration(
      item.source,
      needsRequest(tariff, item, priority) ? priority : rehydrating,
    );
    let wait = waves * rates.wait;
    if (rates.bytesAnHour) {
      queued.set(rates.priority, (queued.get(rates.priority) ?? 0) + item.size);
      wait = Math.max(wait, queued.get(rates.priority)! / rates.bytesAnHour * HOUR);
    } else if (!fresh && rehydratingSince !== undefined) {
      wait = Math.min(wait, rehydratingSince + wait - Date.now());
    }
    longest = Math.max(longest, wait);
  }
  // A store can be late.
  return awaited.length > 0 && longest === 0 ? HOUR : longest;
}

/** Gathers the offers that `offerAt` makes for these blobs. */
export function quoteOf(
  { subject, prices, priority }: Pick<Quote, "subject" | "prices" | "priority">,
  items: readonly PricedBlob[],
  offerAt: (priority: Priority) => Offer,
): Quote {
  const states = Object.fromEntries(PACK_STATES.map((state) => {
    const found = items.filter((item) => item.state === state);
    return [state, { count: countBlobs(found), size: totalSize(found) }];
  })) as Quote["states"];
  const estimate = Object.fromEntries(prices.priorities.map((each) => [each, offerAt(each)]));
  const awaited = items.filter(({ state }) => !isReadable(state));
  const choices = prices.priorities.filter((each) =>
    awaited.some(({ source }) => prices.rehydration(source, each).priority === each)
  );
  if (awaited.length > 0 && !choices.includes(priority)) {
    priority = prices.rehydration(awaited[0].source, priority).priority;
  }
  const bytes = items.reduce((sum, item) => sum + item.bytes, 0);
  const plain = areInHot(items) && estimate[priority].total < SMALL_COST;
  return { subject, prices, priority, choices, states, bytes, estimate, plain };
}

/** Returns the price and the wait for all that is not yet paid for. All egress counts, as a cap must hold. */
export function quotePacks(
  prices: Tariff,
  items: readonly PricedBlob[],
  priority = prices.defaultPriority,
  waveBytes = WAVE_BYTES,
): Quote {
  return quoteOf({ subject: "packs", prices, priority }, items, (each) => {
    const offer = offerOf(
      items.values().flatMap((item) => [requestCost(prices, item, each), readCost(prices, item)]),
      waitFor(prices, items, each, waveBytes),
    );
    return offer.total < CENT && areInHot(items) ? offerOf([], 0) : offer;
  });
}

function areInHot(items: readonly PricedBlob[]): boolean {
  return items.every(({ state, source }) => state === "online" && (source.tier ?? "hot") === "hot");
}
