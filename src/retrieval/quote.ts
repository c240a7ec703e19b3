import { GiB } from "../streams/buffers.ts";
import { totalSize } from "../totals.ts";
import { type Estimate, estimate, type Item } from "./estimate.ts";
import { PACK_STATES } from "./pack_states.ts";
import type { Prices } from "./prices.ts";
import type { Quote } from "./terms.ts";

/** What Azure lets out each month at no charge. */
const FREE_EGRESS_BYTES = 100 * GiB;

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
  return { subject, prices, states, bytes: bytesOf(items), estimate, plain: isPlain(items) };
}

/** Reading only from Hot, and no more than the free egress, counts as free. */
export function quotePacks(prices: Prices, items: readonly Item[], waveBytes?: number): Quote {
  const free = isPlain(items) && bytesOf(items) <= FREE_EGRESS_BYTES;
  return quoteOf("packs", prices, items, estimate(prices, free ? [] : items, waveBytes));
}

function bytesOf(items: readonly Item[]): number {
  return items.reduce((sum, { bytes }) => sum + bytes, 0);
}

function isPlain(items: readonly Item[]): boolean {
  return items.every(({ state, source }) => state === "online" && (source.tier ?? "hot") === "hot");
}
