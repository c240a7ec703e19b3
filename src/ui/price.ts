// A quote as the page shows it, and the terms that a yes to one of its offers gives.
import type { Quote } from "../retrieval/estimate.ts";
import { formatTotal, formatWait, pricesNote } from "../retrieval/price_text.ts";
import { atMost, type Priority } from "../store/tariff.ts";

/** What somebody has agreed to. The cap is in the store's currency. */
export interface AgreedPrice {
  priority: Priority;
  maxCost: number;
}

export interface Price {
  /** `limit` is the cap in words, where it is above `total` because the region is not known. */
  offers: { priority: Priority; total: string; wait?: string; cap: number; limit?: string }[];
  /** How much must first come back from the Archive tier. */
  archivedBytes: number;
  subject: Quote["subject"];
  note: string;
}

function prioritiesOf({ choices, priority }: Quote): Priority[] {
  return choices.length > 0 ? choices : [priority];
}

/** Returns undefined for a priority that is not on offer. */
export function agreedPrice(quote: Quote, priority: string): AgreedPrice | undefined {
  if (!prioritiesOf(quote).includes(priority)) return undefined;
  return { priority, maxCost: Math.ceil(atMost(quote.prices, quote.estimate[priority].total) * 100) / 100 };
}

export function priceOf(quote: Quote): Price {
  const { prices, estimate, states, subject } = quote;
  const offers = prioritiesOf(quote).map((priority) => {
    const [{ total, wait }, cap] = [estimate[priority], agreedPrice(quote, priority)!.maxCost];
    return {
      ...{ priority, cap, total: formatTotal(total, prices) },
      wait: wait > 0 ? formatWait(wait) : undefined,
      limit: prices.assumed && formatTotal(cap, prices),
    };
  });
  return {
    offers,
    subject,
    archivedBytes: states.offline.size + states.rehydrating.size,
    note: pricesNote(prices),
  };
}
