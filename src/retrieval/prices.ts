import type { BlobInfo, Tier } from "../store/store.ts";
import { GiB } from "../base/buffers.ts";
import { DAY } from "../base/time.ts";
import table from "./price_table.json" with { type: "json" };

/** Azure quotes operations by the ten thousand. */
export const OPERATIONS_PER_PRICE = 10_000;

export interface ReadRates {
  /** For 10,000 operations. */
  reads: number;
  /** For a GiB. */
  retrieval: number;
}

export interface TierRates extends ReadRates {
  /** For keeping a GiB. */
  month: number;
  /** For 10,000 operations. */
  writes: number;
}

export interface RegionRates extends Record<Tier, TierRates> {
  /** For reading the Archive tier at high priority. */
  high: ReadRates;
  /** For a GiB that leaves Azure. */
  egress: number;
}

export interface PriceTable {
  /** The year and month. */
  date: string;
  currency: string;
  /** A region has no rates for a tier that it does not offer. */
  regions: Record<string, Partial<RegionRates> & Pick<RegionRates, "hot" | "egress">>;
}

export interface Prices extends RegionRates, Omit<PriceTable, "regions"> {
  region: string;
  /** Set when `region` is only assumed: none was named, or the table lacks the one that was. */
  assumed?: { named?: string };
}

export const ASSUMED_REGION = "westeurope";
/** No region is known to charge more than this many times the assumed prices. */
export const ASSUMED_MARGIN = 2.2;

/** Give it `flags.region ?? repository.config.region`. */
export function pricesFor(named: string | undefined, { regions, ...common }: PriceTable = table): Prices {
  const assumed = regions[ASSUMED_REGION] as RegionRates;
  if (named === undefined || !Object.hasOwn(regions, named)) {
    return { ...common, ...assumed, region: ASSUMED_REGION, assumed: { named } };
  }
  // A region may have gained a tier since the table was made.
  const { cool, cold, archive, high } = assumed;
  const added = {
    cool: atMargin(cool),
    cold: atMargin(cold),
    archive: atMargin(archive),
    high: atMargin(high),
  };
  return { ...common, ...added, ...regions[named], region: named };
}

function atMargin<Rates extends ReadRates>(rates: Rates): Rates {
  const raised = Object.entries(rates).map(([name, rate]) => [name, rate * ASSUMED_MARGIN]);
  return Object.fromEntries(raised);
}

/** The most that an estimate at these prices may really cost. A cap is held against this. */
export function atMost({ assumed }: Prices, estimate: number): number {
  return assumed ? estimate * ASSUMED_MARGIN : estimate;
}

/** What keeping these bytes costs a month. Nothing in a store without tiers. */
export function monthlyCost(prices: Prices, tier: Tier | undefined, bytes: number): number {
  return tier ? prices[tier].month * bytes / GiB : 0;
}

const MINIMUM_STAY_DAYS: Record<Tier, number> = { hot: 0, cool: 30, cold: 90, archive: 180 };

/** Until this moment the blob is billed, even if it is deleted or moved sooner. */
export function minimumStayEnds({ tier = "hot", created, tierChanged = created }: BlobInfo): number {
  return tierChanged + MINIMUM_STAY_DAYS[tier] * DAY;
}
