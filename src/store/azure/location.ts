// Where in Azure a repository is. This file is loaded for every location, so it does without the SDK.
import { badLocation, isLoopback } from "../store_options.ts";

export interface AzureLocation {
  kind: "azure";
  /** The canonical spelling, without any SAS: fit to print. */
  display: string;
  account: string;
  container: string;
  /** Empty, or folders that end in a slash. */
  prefix: string;
  /** The account's URL without a final slash, where the location was a URL. */
  endpoint?: string;
  /** A secret: the query of a URL that carries a shared access signature. */
  sas?: string;
}

export function parseAzureUrl(url: URL, forms = ""): AzureLocation {
  const path = decodeURIComponent(url.pathname);
  if (/[?&;]sig=/i.test(path)) throw badLocation('its SAS must follow a "?".', forms);
  const segments = path.split("/").filter((segment) => segment !== "");
  const { account, endpoint } = url.protocol === "azure:"
    ? { account: checkAccount(url.host, forms), endpoint: undefined }
    : takeAccount(url, segments, forms);
  const [container, ...folders] = segments;
  if (container === undefined) throw badLocation("it names no container.", forms);
  if (!/^(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*$/.test(container)) {
    throw badLocation(
      "a container's name has 3 to 63 lower-case letters, digits and single hyphens between them.",
    );
  }
  if (folders.some((folder) => /[\p{Cc}\\]|\.$/u.test(folder))) {
    throw badLocation("its prefix has a backslash, a control character or a folder that ends in a dot.");
  }
  if (url.search && !url.searchParams.has("sig")) {
    throw badLocation('its query is not a whole SAS: no "sig".');
  }
  return {
    kind: "azure",
    display: [endpoint ?? `azure://${account}`, container, ...folders.map(encodeURIComponent)].join("/"),
    account,
    container,
    prefix: folders.map((folder) => `${folder}/`).join(""),
    endpoint,
    sas: url.search.slice(1) || undefined,
  };
}

/** An emulator, reached by its address, has the account as the first of `segments`, which is then removed. */
function takeAccount(url: URL, segments: string[], forms: string): { account: string; endpoint: string } {
  if (!isSafeEndpoint(url)) {
    throw badLocation("plain http:// is for an emulator on loopback only. Use https://.");
  }
  if (!/^(localhost|[\d.]+|\[.*\])$/.test(url.hostname)) {
    return { account: url.hostname.split(".")[0], endpoint: url.origin.replace(".dfs.core.", ".blob.core.") };
  }
  const account = checkAccount(segments.shift() ?? "", forms);
  return { account, endpoint: `${url.origin}/${account}` };
}

/** Returns the name in lower case. */
export function checkAccount(name: string, forms: string): string {
  if (/^[a-z0-9]{3,24}$/i.test(name)) return name.toLowerCase();
  throw badLocation("a storage account's name has 3 to 24 letters and digits.", forms);
}

/** Whether credentials sent there are hidden from the network. */
function isSafeEndpoint(url: URL): boolean {
  return url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url));
}
