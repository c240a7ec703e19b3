import type { BlobInfo, Tier } from "../store/store.ts";
import { GiB } from "../streams/buffers.ts";
import { DAY } from "../time.ts";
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
  regions: Record<string, RegionRates>;
}

export interface Prices extends RegionRates, Omit<PriceTable, "regions"> {
  region: string;
  /** Set when `region` is only assumed: none was named, or the table lacks the one that was. */
  assumed?: { named?: string };
}

export const ASSUMED_REGION = "westeurope";

/** Give it `flags.region ?? repository.config.region`. */
export function pricesFor(named: string | undefined): Prices {
  const { regions, ...common }: PriceTable = table;
  return named !== undefined && Object.hasOwn(regions, named)
    ? { ...common, ...regions[named], region: named }
    : { ...common, ...regions[ASSUMED_REGION], region: ASSUMED_REGION, assumed: { named } };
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
