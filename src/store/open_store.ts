import { resolve } from "node:path";
import { requireUtf8 } from "../files/names.ts";
import { azureTariff } from "./azure/prices.ts";
import type { Tariff } from "./tariff.ts";
import { DirectoryStore } from "./directory/directory_store.ts";
import { checkAccount, parseLocation } from "./location.ts";
import type { Store } from "./store.ts";
import { expandHome, type StoreOptions } from "./store_options.ts";

export { AUTH_METHODS, type AuthMethod, type StoreOptions } from "./store_options.ts";

/** Makes no request and creates nothing. */
export async function openStore(location: string, options: StoreOptions): Promise<Store> {
  const parsed = parseLocation(location);
  if (parsed.kind === "azure") {
    const { AzureStore } = await import("./azure/azure_store.ts");
    return new AzureStore(parsed, options);
  }
  // No shell expands the tilde in `--repo=~/backup` or in a quoted variable.
  return new DirectoryStore(
    requireUtf8(resolve(expandHome(parsed.path, options.env)), "a repository"),
    options,
  );
}

/** A store without tiers charges nothing. Reports name a currency and a region for it all the same. */
export function tariffOf({ tiers }: Store, region?: string): Tariff {
  return tiers ? tiers.tariff(region) : azureTariff(region);
}

/** The names of a storage account's containers. A container SAS is not enough for this. */
export async function listContainers(account: string, options: StoreOptions): Promise<string[]> {
  const { listAzureContainers } = await import("./azure/containers.ts");
  return await listAzureContainers(checkAccount(account), options);
}
