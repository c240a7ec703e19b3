import { GiB, totalSize } from "../base/buffers.ts";
import { HOUR } from "../base/time.ts";
import type { Priority } from "../store/store.ts";
import { isReadable, type Whereabouts } from "./pack_states.ts";
import { monthlyCost, OPERATIONS_PER_PRICE, type Prices, type ReadRates } from "./prices.ts";

/** How long a copy is taken to stay in Hot. */
export const COPY_DAYS = 7;
/** At most this much is requested and not yet read. */
export const WAVE_BYTES = 1024 * GiB;

const STANDARD_WAIT = 15 * HOUR;
/** Azure's cap, for a whole account. */
const HIGH_BYTES_AN_HOUR = 10 * GiB;

/** A pack as far as its price goes. */
export interface Item extends Whereabouts {
  /** Of the pack itself, whichever blob is read. */
  name: string;
  /** Of the whole pack, which is what Archive gives back. */
  size: number;
  /** How much of it is downloaded, in how many requests. */
  bytes: number;
  reads: number;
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
  /** Milliseconds until the last pack is online, by Azure's figures. */
  wait: number;
}

export type Estimate = Record<Priority, Offer>;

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

/** Whether a request must still be made: for the pack, or to raise the priority of its rehydration. */
export function needsRequest({ state, source }: Whereabouts, priority: Priority): boolean {
  return state === "offline" || (priority === "high" && source.rehydrating === "standard");
}

function fee(
  { reads, retrieval }: ReadRates,
  count: number,
  bytes: number,
): Omit<Cost, "storage" | "egress"> {
  return { retrieval: retrieval * bytes / GiB, operations: reads * count / OPERATIONS_PER_PRICE };
}

/** What the request costs. A raised one is priced in full, as Azure promises no credit for the first. */
export function requestCost(prices: Prices, item: Item, priority: Priority): Cost {
  if (!needsRequest(item, priority)) return NO_COST;
  const { retrieval, operations } = fee(priority === "high" ? prices.high : prices.archive, 1, item.size);
  return {
    retrieval,
    operations: operations + prices.hot.writes / OPERATIONS_PER_PRICE,
    storage: item.state === "offline" ? monthlyCost(prices, "hot", item.size) * COPY_DAYS / 30 : 0,
    egress: 0,
  };
}

/** What the download costs, once the pack is online. */
export function readCost(prices: Prices, { source: { tier }, bytes, reads }: Item): Cost {
  if (!tier) return NO_COST;
  const rates = prices[tier === "archive" ? "hot" : tier];
  return { ...fee(rates, reads, bytes), storage: 0, egress: prices.egress * bytes / GiB };
}

/** Milliseconds until all are online, if what is not yet requested goes at `priority`. */
export function waitFor(items: readonly Item[], priority: Priority, waveBytes = Infinity): number {
  const awaited = items.filter(({ state }) => !isReadable(state));
  const fresh = awaited.some((item) => needsRequest(item, priority));
  const waves = fresh ? Math.max(1, Math.min(awaited.length, Math.ceil(totalSize(awaited) / waveBytes))) : 1;
  const { high = [], standard = [] } = Object.groupBy(
    awaited,
    ({ source }) => priority === "high" ? "high" : source.rehydrating ?? "standard",
  );
  const atHigh = high.length === 0 ? 0 : Math.max(waves, totalSize(high) / HIGH_BYTES_AN_HOUR) * HOUR;
  if (standard.length === 0) return atHigh;
  if (fresh) return Math.max(atHigh, waves * STANDARD_WAIT);
  const latest = standard.reduce((max, { source }) => Math.max(max, source.tierChanged ?? source.created), 0);
  const remaining = Math.min(STANDARD_WAIT, latest + STANDARD_WAIT - Date.now());
  // Azure can be late, and a blob that is rehydrated in place does not say since when.
  return Math.max(atHigh, remaining > 0 ? remaining : HOUR);
}

/** The price and the wait for all that is not yet paid for. All egress counts, as a cap must hold. */
export function estimate(prices: Prices, items: readonly Item[], waveBytes = WAVE_BYTES): Estimate {
  const at = (priority: Priority): Offer =>
    offerOf(
      items.values().flatMap((item) => [requestCost(prices, item, priority), readCost(prices, item)]),
      waitFor(items, priority, waveBytes),
    );
  return { standard: at("standard"), high: at("high") };
}
