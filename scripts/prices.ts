// Refreshes the price table in the binary, for all regions, from Azure's retail prices API.
// Usage: deno task prices [--api URL] [--output FILE]
import { setTimeout } from "node:timers/promises";
import { parseArgs } from "node:util";
import * as v from "valibot";
import { messageOf } from "../src/base/errors.ts";
import { ASSUMED_REGION, type PriceTable, type TierRates } from "../src/store/azure/prices.ts";

const CURRENCY = "EUR";
const STORAGE = "productName eq 'General Block Blob v2' and contains(skuName,'LRS')";
const EGRESS = "productName eq 'Rtn Preference: MGN' and meterName eq 'Standard Data Transfer Out'";
const MOST_TRIES = 6;

const Page = v.object({
  NextPageLink: v.nullish(v.string()),
  Items: v.array(v.object({
    type: v.string(),
    currencyCode: v.literal(CURRENCY),
    armRegionName: v.string(),
    skuName: v.string(),
    meterName: v.string(),
    unitOfMeasure: v.string(),
    tierMinimumUnits: v.number(),
    retailPrice: v.number(),
  })),
});
type Meter = v.InferOutput<typeof Page>["Items"][number];

async function fetchPage(url: string): Promise<v.InferOutput<typeof Page>> {
  for (let tries = 1;; tries++) {
    const response = await fetch(url, { signal: AbortSignal.timeout(120_000) });
    if (response.ok) return v.parse(Page, await response.json());
    await response.body?.cancel();
    if (response.status !== 429 || tries === MOST_TRIES) {
      throw new Error(`${url} answered ${response.status}.`);
    }
    await setTimeout(1000 * Number(response.headers.get("retry-after") ?? 30));
  }
}

/** The meters of each region, the lowest volume first. */
async function fetchMeters(api: string, filter: string): Promise<Map<string, Meter[]>> {
  const meters: Meter[] = [];
  let url: string | null | undefined = `${api}?currencyCode='${CURRENCY}'&$filter=${
    encodeURIComponent(filter)
  }`;
  while (url) {
    const page = await fetchPage(url);
    meters.push(...page.Items.filter(({ type }) => type === "Consumption"));
    url = page.NextPageLink;
  }
  meters.sort((a, b) => a.tierMinimumUnits - b.tierMinimumUnits);
  return Map.groupBy(meters, (meter) => meter.armRegionName);
}

/** Only some meters have "LRS" in their name. */
function priceOf(meters: readonly Meter[], tier: string, name: string): number {
  const meter = meters.find(({ skuName, meterName }) =>
    skuName === `${tier} LRS` && meterName.replace(" LRS", "") === `${tier} ${name}`
  );
  if (!meter) throw new Error(`it has no meter "${tier} ${name}"`);
  if (!(name.endsWith("Operations") ? /^10K$/ : /^1 Gi?B/).test(meter.unitOfMeasure)) {
    throw new Error(`"${meter.meterName}" is priced by ${meter.unitOfMeasure}`);
  }
  return meter.retailPrice;
}

/** Leaves out the tiers that a region does not offer. */
function ratesOf(storage: readonly Meter[], bandwidth: readonly Meter[] = []): PriceTable["regions"][string] {
  const tier = (name: string): TierRates => ({
    month: priceOf(storage, name, "Data Stored"),
    writes: priceOf(storage, name, "Write Operations"),
    reads: priceOf(storage, name, "Read Operations"),
    retrieval: name === "Hot" ? 0 : priceOf(storage, name, "Data Retrieval"),
  });
  // The first band is the free allowance.
  const egress = bandwidth.find(({ retailPrice }) => retailPrice > 0)?.retailPrice;
  if (egress === undefined) throw new Error("it has no price for egress");
  const offered = (name: string): TierRates | undefined =>
    storage.some(({ meterName }) => meterName === `${name} LRS Data Stored`) ? tier(name) : undefined;
  const high = storage.some(({ meterName }) => /^Archive.* Priority/.test(meterName))
    ? {
      reads: priceOf(storage, "Archive", "Priority Read Operations"),
      retrieval: priceOf(storage, "Archive", "Priority Data Retrieval"),
    }
    : undefined;
  return {
    hot: tier("Hot"),
    cool: offered("Cool"),
    cold: offered("Cold"),
    archive: offered("Archive"),
    high,
    egress,
  };
}

async function fetchTable(api: string): Promise<PriceTable> {
  const [storage, bandwidth] = [await fetchMeters(api, STORAGE), await fetchMeters(api, EGRESS)];
  const regions: PriceTable["regions"] = {};
  for (const region of [...storage.keys()].sort()) {
    try {
      regions[region] = ratesOf(storage.get(region)!, bandwidth.get(region));
    } catch (error) {
      console.error(`Leaving out ${region}: ${messageOf(error)}.`);
    }
  }
  const assumed = regions[ASSUMED_REGION];
  if (!assumed || Object.values(assumed).includes(undefined)) {
    throw new Error(`Prices are missing for ${ASSUMED_REGION}, which firn falls back on.`);
  }
  return { date: new Date().toISOString().slice(0, 7), currency: CURRENCY, regions };
}

/** A tier a line, as `deno fmt` leaves it. */
function formatTable(table: PriceTable): string {
  return `${JSON.stringify(table, null, 2).replace(/\{[^{}]*\}/g, (rates) => rates.replace(/\s+/g, " "))}\n`;
}

try {
  const { values } = parseArgs({ options: { api: { type: "string" }, output: { type: "string" } } });
  const table = await fetchTable(values.api ?? "https://prices.azure.com/api/retail/prices");
  const output = values.output ?? new URL("../src/store/azure/price_table.json", import.meta.url);
  await Deno.writeTextFile(output, formatTable(table));
  console.log(`Wrote the prices of ${Object.keys(table.regions).length} regions.`);
} catch (error) {
  console.error(`The price table is unchanged: ${messageOf(error)}`);
  Deno.exit(1);
}
