// Azure's tariff. `deno task prices` refreshes the table that it is made from.
import { GiB } from "../../base/buffers.ts";
import { HOUR } from "../../base/time.ts";
import type { Currency, Fee, Tariff, Tier } from "../tariff.ts";
import table from "./price_table.json" with { type: "json" };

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

interface RegionRates extends Record<Tier, TierRates> {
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

const AZURE_CURRENCY: Currency = { code: table.currency, symbol: "€", name: "euro" };
const AZURE_PRIORITIES = ["standard", "high"];
export const ASSUMED_REGION = "westeurope";
/** No region is known to charge more than this many times the assumed prices. */
const ASSUMED_MARGIN = 2.2;
const OPERATIONS_PER_PRICE = 10_000;
const MINIMUM_STAY_DAYS: Record<Tier, number> = { hot: 0, cool: 30, cold: 90, archive: 180 };
const STANDARD = { priority: "standard", wait: 15 * HOUR };
/** The limit is for a whole account. */
const HIGH = { priority: "high", wait: HOUR, bytesAnHour: 10 * GiB };

export function azureTariff(named?: string, { regions, date }: PriceTable = table): Tariff {
  const assumed = regions[ASSUMED_REGION] as RegionRates;
  const isKnown = named !== undefined && Object.hasOwn(regions, named);
  const rates = isKnown ? { ...missingTiers(assumed), ...regions[named] } : assumed;
  return {
    provider: "Azure",
    currency: AZURE_CURRENCY,
    region: isKnown ? named : ASSUMED_REGION,
    assumed: isKnown ? undefined : { named, margin: ASSUMED_MARGIN },
    date,
    basis: "LRS, before tax",
    priorities: AZURE_PRIORITIES,
    defaultPriority: "standard",
    egress: rates.egress,
    storage: ({ tier = "hot" }) => ({
      month: rates[tier].month,
      minimumStayDays: MINIMUM_STAY_DAYS[tier],
      read: feeOf(rates[tier]),
    }),
    rehydration(_blob, priority) {
      const [speed, read] = priority === "high" ? [HIGH, rates.high] : [STANDARD, rates.archive];
      // Each rehydration is also a write to Hot.
      return { ...speed, ...feeOf({ ...read, reads: read.reads + rates.hot.writes }) };
    },
  };
}

function feeOf({ reads, retrieval }: ReadRates): Fee {
  return { perRequest: reads / OPERATIONS_PER_PRICE, perGiB: retrieval };
}

/** Returns rates for the tiers that a region may have gained since the table was made. */
function missingTiers({ cool, cold, archive, high }: RegionRates): Omit<RegionRates, "hot" | "egress"> {
  return { cool: atMargin(cool), cold: atMargin(cold), archive: atMargin(archive), high: atMargin(high) };
}

function atMargin<Rates extends ReadRates>(rates: Rates): Rates {
  const raised = Object.entries(rates).map(([name, rate]) => [name, rate * ASSUMED_MARGIN]);
  return Object.fromEntries(raised);
}
