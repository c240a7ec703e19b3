import { azureTariff } from "../store/azure/prices.ts";
import type { BlobInfo } from "../store/store.ts";
import * as tariff from "../store/tariff.ts";

export type Prices = tariff.Tariff;

export function monthlyCost(prices: Prices, tier: tariff.Tier | undefined, bytes: number): number {
  return tariff.monthlyCost(prices, { tier }, bytes);
}

export function minimumStayEnds(blob: BlobInfo): number {
  return tariff.minimumStayEnds(azureTariff(), blob);
}
