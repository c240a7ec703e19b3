/** What a token is asked for, in every cloud. */
export const STORAGE_RESOURCE = "https://storage.azure.com/";

/** Where one of Microsoft's clouds signs people in. */
export interface Cloud {
  authority: string;
  /** What a federated credential's assertion must be addressed to. */
  audience: string;
}

const PUBLIC_CLOUD: Cloud = {
  authority: "https://login.microsoftonline.com",
  audience: "api://AzureADTokenExchange",
};

const SOVEREIGN_CLOUDS: Record<string, Cloud> = {
  ".chinacloudapi.cn": {
    authority: "https://login.chinacloudapi.cn",
    audience: "api://AzureADTokenExchangeChina",
  },
  ".usgovcloudapi.net": {
    authority: "https://login.microsoftonline.us",
    audience: "api://AzureADTokenExchangeUSGov",
  },
};

/** The cloud that a storage account's URL is in. */
export function cloudOf(endpoint: string): Cloud {
  const { hostname } = new URL(endpoint);
  return Object.entries(SOVEREIGN_CLOUDS).find(([suffix]) => hostname.endsWith(suffix))?.[1] ?? PUBLIC_CLOUD;
}

/**
 * Keeps Azure's libraries from parsing the proxy variables, where they fail on HOST:PORT. Nothing connects to
 * it, because firn sends their requests itself.
 */
export const NO_SDK_PROXY = { host: "http://127.0.0.1", port: 0 };
