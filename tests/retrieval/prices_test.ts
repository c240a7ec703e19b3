import assert from "node:assert/strict";
import { join } from "node:path";
import { GiB, MiB } from "../../src/base/buffers.ts";
import { DAY, HOUR } from "../../src/base/time.ts";
import { quotePacks, waitFor } from "../../src/retrieval/estimate.ts";
import { formatMoney, pricesNote, quoteLines } from "../../src/retrieval/price_text.ts";
import table from "../../src/store/azure/price_table.json" with { type: "json" };
import { azureTariff } from "../../src/store/azure/prices.ts";
import type { BlobInfo } from "../../src/store/store.ts";
import { minimumStayEnds, monthlyCost, TIERS } from "../../src/store/tariff.ts";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";

const PAGE = Deno.readTextFileSync(join(CHECKOUT, "docs/archive-tier.md")).replaceAll("\r", "");
const ROWS = PAGE.split("\n").map((line) => line.split("|").slice(1, -1).map((cell) => cell.trim()));
const PRICES = azureTariff("westeurope");
const RATES = table.regions.westeurope;

function packs(count: number, size: number, source: Partial<BlobInfo> = {}): PricedBlob[] {
  const state = source.rehydrating ? "rehydrating" : source.tier ? "online" : "offline";
  const blob: BlobInfo = { name: "data/a", size, created: 0, tier: "archive", access: state, ...source };
  return Array(count).fill({
    name: blob.name,
    size,
    bytes: size,
    reads: size / (4 * MiB),
    state,
    source: blob,
  });
}

Deno.test("the estimate equals the worked example in the manual", () => {
  const quote = quotePacks(PRICES, packs(16_384, 64 * MiB));
  assert.equal(quoteLines(quote).join("\n"), /```text\n(This needs .*?)\n```/s.exec(PAGE)![1]);
  const parts = {
    Retrieval: "retrieval",
    Operations: "operations",
    "Temporary copy": "storage",
    Download: "egress",
  } as const;
  for (const [priority, column] of [["standard", 2], ["high", 4]] as const) {
    for (const [label, part] of Object.entries(parts)) {
      let sum = 0;
      for (const row of ROWS.filter(([first]) => first === label)) {
        const product = parseFloat(row[1]) * Number(row[column]);
        assert.equal(product.toFixed(3), row[column + 1]);
        sum += product;
      }
      assert.equal(quote.estimate[priority][part].toFixed(5), sum.toFixed(5));
    }
  }
});

Deno.test("the manual's monthly prices and minimum stays are those in use", () => {
  for (const tier of TIERS) {
    const [, price, stay] = ROWS.find(([first]) => first?.toLowerCase() === tier)!;
    assert.deepEqual([price, parseInt(stay) || 0], [
      formatMoney(monthlyCost(PRICES, { tier }, 1024 * GiB), PRICES),
      minimumStayEnds(PRICES, { created: 0, tier }) / DAY,
    ]);
  }
  assert.equal(minimumStayEnds(PRICES, { created: 0, tierChanged: DAY, tier: "cold" }), 91 * DAY);
});

Deno.test("Archive bills the whole pack, and Cold only what is read", () => {
  const part = (source = {}) =>
    quotePacks(PRICES, [{ ...packs(1, 4 * GiB, source)[0], bytes: GiB }]).estimate.standard;
  assert.deepEqual([part().retrieval, part().egress], [4 * RATES.archive.retrieval, PRICES.egress]);
  const { retrieval, storage, wait } = part({ tier: "cold" });
  assert.deepEqual([retrieval, storage, wait], [RATES.cold.retrieval, 0, 0]);
});

Deno.test("the wait follows the waves, High's hourly cap, and the time already waited", () => {
  const hours = (items: PricedBlob[], priority: "standard" | "high") =>
    Math.round(waitFor(PRICES, items, priority, 1024 * GiB) / HOUR);
  const since = (ago: number) =>
    packs(1, GiB, { rehydrating: "standard", rehydratingSince: Date.now() - ago * HOUR });
  assert.deepEqual([hours(packs(1, MiB), "standard"), hours(packs(1, MiB), "high")], [15, 1]);
  assert.deepEqual([hours(packs(2500, GiB), "standard"), hours(packs(2500, GiB), "high")], [45, 250]);
  assert.deepEqual([hours(since(10), "standard"), hours(since(10), "high"), hours(since(40), "standard")], [
    5,
    1,
    1,
  ]);
  assert.equal(hours(packs(30, GiB, { rehydrating: "high" }), "standard"), 3);
});

Deno.test("an assumed region is said to be", () => {
  assert.doesNotMatch(pricesNote(azureTariff("eastus")), /your region|no prices/);
  assert.match(
    pricesNote(azureTariff(undefined)),
    /westeurope as of \d{4}-\d\d .*does not know your region. Give it with --region/,
  );
  assert.match(
    pricesNote(azureTariff("constructor")),
    /westeurope .*This version of firn has no prices for constructor/,
  );
});

/** A region's meters as the retail prices API names them, among others that must be passed over. */
function metersOf(armRegionName: string, rates = table.regions.westeurope) {
  const meter = (skuName: string, meterName: string, retailPrice: number, rest = {}) => {
    const unitOfMeasure = meterName.endsWith("Operations") ? "10K" : "1 GB";
    return {
      type: "Consumption",
      currencyCode: "EUR",
      tierMinimumUnits: 0,
      armRegionName,
      skuName,
      meterName,
      retailPrice,
      unitOfMeasure,
      ...rest,
    };
  };
  return [
    meter("Hot LRS", "Hot LRS Data Stored", 9, { tierMinimumUnits: 51_200 }),
    meter("Cool LRS", "Cool LRS Data Stored", 9, { type: "Reservation" }),
    meter("Archive LRS", "Archive Priority Data Retrieval", rates.high.retrieval),
    meter("Archive LRS", "Archive Priority Read Operations", rates.high.reads),
    ...TIERS.flatMap((tier) => {
      const name = tier[0].toUpperCase() + tier.slice(1);
      const [sku, { month, writes, reads, retrieval }] = [`${name} LRS`, rates[tier]];
      const short = tier === "cold" ? sku : name;
      return [
        meter(sku, `${sku} Data Stored`, month, { unitOfMeasure: "1 GB/Month" }),
        meter(sku, `${sku} Write Operations`, writes),
        meter(sku, `${short} Read Operations`, reads),
        ...retrieval ? [meter(sku, `${short} Data Retrieval`, retrieval)] : [],
      ];
    }),
    ...[[10_335, 0.01], [0, 0], [100, rates.egress]].map(([tierMinimumUnits, price]) =>
      meter("Standard", "Standard Data Transfer Out", price, { tierMinimumUnits })
    ),
  ];
}

Deno.test("the script refreshes every region, and leaves the table alone if it cannot", async () => {
  using box = new Sandbox();
  let meters = [
    ...Object.entries(table.regions).flatMap(([region, rates]) => metersOf(region, rates)),
    ...metersOf("noarchive").filter(({ skuName }) => skuName !== "Archive LRS"),
  ];
  const { archive: _archive, high: _high, ...noarchive } = table.regions.westeurope;
  let requests = 0;
  await using server = Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, (request) => {
    if (++requests === 2) return new Response("", { status: 429, headers: { "retry-after": "0" } });
    const url = new URL(request.url);
    const [skip, egress] = [
      Number(url.searchParams.get("$skip")),
      /Transfer Out/.test(url.searchParams.get("$filter")!),
    ];
    const matching = meters.filter(({ skuName }) => (skuName === "Standard") === egress);
    url.searchParams.set("$skip", String(skip + 30));
    return Response.json({
      Items: matching.slice(skip, skip + 30),
      NextPageLink: skip + 30 < matching.length ? url : null,
    });
  });
  const output = box.path("table.json");
  const refresh = async () => {
    const args = [
      "run",
      "-A",
      "scripts/prices.ts",
      "--api",
      `http://127.0.0.1:${server.addr.port}/`,
      "--output",
      output,
    ];
    const { code, stderr } = await new Deno.Command(Deno.execPath(), { args, cwd: CHECKOUT }).output();
    assert.deepEqual(JSON.parse(Deno.readTextFileSync(output)), {
      ...table,
      regions: { ...table.regions, noarchive },
      date: new Date().toISOString().slice(0, 7),
    });
    return `${code} ${new TextDecoder().decode(stderr)}`;
  };
  assert.equal(await refresh(), "0 ");
  const prices = azureTariff("noarchive", JSON.parse(Deno.readTextFileSync(output)));
  assert.deepEqual([
    prices.assumed,
    prices.storage({ tier: "cold" }),
    prices.rehydration({}, "high").perRequest,
  ], [
    undefined,
    PRICES.storage({ tier: "cold" }),
    (RATES.high.reads * 2.2 + RATES.hot.writes) / 10_000,
  ]);
  meters = meters.map((meter) => meter.unitOfMeasure === "10K" ? { ...meter, unitOfMeasure: "1M" } : meter);
  assert.match(await refresh(), /^1 .*priced by 1M.*table is unchanged/s);
});
