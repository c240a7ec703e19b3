import assert from "node:assert/strict";
import { GiB } from "../../src/base/buffers.ts";
import { quotePacks, sumAlike } from "../../src/retrieval/estimate.ts";
import { azureTariff } from "../../src/store/azure/prices.ts";

Deno.test("packs that are summed up have the price, the wait and the counts that they have one by one", () => {
  const kinds = [["online", "hot"], ["online", "cold"], ["offline", "archive"], ["rehydrating", "archive"]];
  const packs = Array.from({ length: 400 }, (_, at) => {
    const [state, tier] = kinds[at % kinds.length];
    const source = { tier, rehydrating: state === "rehydrating" ? "standard" : undefined };
    return {
      name: `data/${at}`,
      state,
      source,
      size: (1 + at % 7) * GiB,
      bytes: at * 1000,
      reads: 1 + at % 3,
    };
  });
  const rounded = (items) =>
    JSON.stringify(
      quotePacks(azureTariff("westeurope"), items, "standard", 100 * GiB),
      (_, value) => typeof value === "number" ? value.toPrecision(10) : value,
    );
  assert.equal(sumAlike(packs).length, kinds.length);
  assert.equal(rounded(sumAlike(packs)), rounded(packs));
});
