// Which storage account a location means, and how to sign in to it, from the URL and the variables.
import type { Http } from "../net/http.ts";
import { StoreError } from "../store.ts";
import {
  authMethodFor,
  type Environment,
  readVariable,
  SIGN_INS,
  type StoreOptions,
} from "../store_options.ts";
import { type AzureLocation, parseAzureUrl } from "./location.ts";

export type TokenMethod = Exclude<typeof SIGN_INS.Azure[number], "key" | "sas">;

type Credential =
  | { method: "key"; key: string }
  | { method: "sas"; sas: string }
  | { method: TokenMethod };

/** Where a storage account is, and how to sign in to it. */
export interface StorageAccount {
  name: string;
  /** Without a final slash. */
  endpoint: string;
  credential: Credential;
}

export type AccountAddress = Pick<AzureLocation, "account" | "endpoint" | "sas">;

interface ConnectionString {
  name: string;
  endpoint: string;
  key?: string;
  sas?: string;
}

/** What `UseDevelopmentStorage=true` stands for. Every emulator has this published key. */
const EMULATOR: ConnectionString = {
  name: "devstoreaccount1",
  endpoint: "http://127.0.0.1:10000/devstoreaccount1",
  key: "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==",
};

export function signInError(reason: string): StoreError {
  return new StoreError("credentials", `Cannot sign in to Azure: ${reason}`);
}

export function findAccount(address: AccountAddress, options: StoreOptions): StorageAccount {
  const { env } = options;
  const auth = authMethodFor("Azure", options);
  const connection = connectionFor(address, options);
  const key = connection?.key ?? readVariable(env, "AZURE_STORAGE_KEY");
  const sas = address.sas ?? connection?.sas ?? readVariable(env, "AZURE_STORAGE_SAS_TOKEN");
  // A SAS that comes with the address goes before a key, and a key before a SAS from a variable.
  const secretMethod = key && !address.sas && !connection?.sas ? "key" : "sas";
  const method = auth ?? (key || sas ? secretMethod : inferSignIn(env));
  return {
    name: connection?.name ?? address.account,
    endpoint: address.endpoint ?? connection?.endpoint ?? `https://${address.account}.blob.core.windows.net`,
    credential: method === "key"
      ? { method, key: checkKey(key) }
      : method === "sas"
      ? { method, sas: checkSas(sas) }
      : { method },
  };
}

/** Never managed identity: that would send requests to the instance metadata address unasked. */
function inferSignIn(env: Environment): TokenMethod {
  const has = (name: string): boolean => readVariable(env, name) !== undefined;
  if (["AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"].some(has)) {
    return "service-principal";
  }
  return has("ACTIONS_ID_TOKEN_REQUEST_URL") && has("AZURE_CLIENT_ID") ? "github-oidc" : "cli";
}

function checkKey(key: string | undefined): string {
  if (!key) {
    throw signInError("no account key is set. Set AZURE_STORAGE_KEY or AZURE_STORAGE_CONNECTION_STRING.");
  }
  if (!/^[A-Za-z0-9+/]+=*$/.test(key)) throw signInError("the account key is not base64. Copy it again.");
  return key;
}

/** Takes a token with or without its "?", or a whole SAS URL. */
function checkSas(sas: string | undefined): string {
  if (!sas) throw signInError("no SAS is set. Set AZURE_STORAGE_SAS_TOKEN.");
  const query = sas.slice(sas.indexOf("?") + 1);
  if (!/(^|&)sig=./.test(query) || /[^!-~]|#/.test(query)) {
    throw signInError('the SAS is incomplete. Copy it again, in quotes if a shell reads it: it holds "&".');
  }
  // Some tools hand out the signature undecoded, and a server would read its plus signs as spaces.
  return query.replaceAll("+", "%2B");
}

function connectionFor(address: AccountAddress, { env, auth }: StoreOptions): ConnectionString | undefined {
  const text = readVariable(env, "AZURE_STORAGE_CONNECTION_STRING");
  const needsNoSecret = address.sas !== undefined || (auth !== undefined && auth !== "key" && auth !== "sas");
  if (!text || (address.endpoint && needsNoSecret)) return undefined;
  const connection = parseConnectionString(text);
  if (connection.name === address.account || connection.endpoint === address.endpoint) return connection;
  if (needsNoSecret) return undefined;
  throw signInError(
    `AZURE_STORAGE_CONNECTION_STRING is for the account ${connection.name}, ` +
      `but the repository is in ${address.account}. Change one of them, or unset the variable.`,
  );
}

function parseConnectionString(text: string): ConnectionString {
  const fields: Environment = Object.fromEntries(
    [...text.matchAll(/([a-z]+)\s*=([^;]*)/gi)].map(([, name, value]) => [name.toLowerCase(), value.trim()]),
  );
  if (fields.usedevelopmentstorage?.toLowerCase() === "true") return EMULATOR;
  const { accountname: name, blobendpoint: endpoint, endpointsuffix: suffix = "core.windows.net" } = fields;
  try {
    if (!endpoint && !name) throw new Error("no account");
    const url = new URL(`${endpoint ?? `https://${name}.blob.${suffix}`}/container`);
    const parsed = parseAzureUrl(url);
    if (url.username || url.password || url.hash || !parsed.endpoint || parsed.prefix) {
      throw new Error("no endpoint");
    }
    return {
      name: name?.toLowerCase() ?? parsed.account,
      endpoint: parsed.endpoint,
      key: fields.accountkey,
      sas: fields.sharedaccesssignature,
    };
  } catch {
    throw signInError(
      "AZURE_STORAGE_CONNECTION_STRING needs an AccountName, or an account's BlobEndpoint (https://, or " +
        'http:// on loopback). Copy it again, in quotes if a shell reads it: it holds ";".',
    );
  }
}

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

export interface Token {
  token: string;
  expiresOnTimestamp: number;
}

export interface SignInContext {
  options: StoreOptions;
  http: Http;
  /** The storage account's, which tells the cloud. */
  endpoint: string;
  /** Whatever is put here is kept out of messages. */
  secrets: Set<string>;
}
