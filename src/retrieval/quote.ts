import { totalSize } from "../base/buffers.ts";
import { SMALL_COST } from "./consent.ts";
import { type Estimate, estimate, type Item } from "./estimate.ts";
import { PACK_STATES } from "./pack_states.ts";
import type { Prices } from "./prices.ts";
import type { Quote } from "./terms.ts";

/** Below this a read from Hot counts as free, so that `--max-cost 0` still restores a few files. */
const CENT = 0.01;

export function quoteOf(
  subject: Quote["subject"],
  prices: Prices,
  items: readonly Item[],
  estimate: Estimate,
): Quote {
  const states = Object.fromEntries(PACK_STATES.map((state) => {
    const found = items.filter((item) => item.state === state);
    return [state, { count: found.length, size: totalSize(found) }];
  })) as Quote["states"];
  const plain = areInHot(items) && estimate.standard.total < SMALL_COST;
  return { subject, prices, states, bytes: bytesOf(items), estimate, plain };
}

export function quotePacks(prices: Prices, items: readonly Item[], waveBytes?: number): Quote {
  const offers = estimate(prices, items, waveBytes);
  const free = areInHot(items) && offers.standard.total < CENT;
  return quoteOf("packs", prices, items, free ? estimate(prices, []) : offers);
}

function bytesOf(items: readonly Item[]): number {
  return items.reduce((sum, { bytes }) => sum + bytes, 0);
}

function areInHot(items: readonly Item[]): boolean {
  return items.every(({ state, source }) => state === "online" && (source.tier ?? "hot") === "hot");
}
