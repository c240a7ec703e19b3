// From a location as users type it to an open store. A new kind of store is one entry in `STORE_KINDS`.
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { UsageError } from "../base/errors.ts";
import { requireUtf8 } from "../files/names.ts";
import { type AzureLocation, checkAccount, parseAzureUrl } from "./azure/location.ts";
import { azureTariff } from "./azure/prices.ts";
import { parseS3Url, type S3Location } from "./s3/location.ts";
import { awsTariff } from "./s3/prices.ts";
import { parseSftpUrl, SFTP_FORM, type SftpLocation } from "./sftp/location.ts";
import type { Store } from "./store.ts";
import {
  badLocation,
  type Environment,
  expandHome,
  homeDirectory,
  readVariable,
  type StoreKind,
  type StoreOptions,
} from "./store_options.ts";
import type { Tariff } from "./tariff.ts";

export { AUTH_METHODS, type AuthMethod, type StoreOptions } from "./store_options.ts";

/** By the `kind` of their locations. A kind's library is loaded only when one of its stores is opened. */
const STORE_KINDS = {
  azure: {
    schemes: ["azure", "https", "http"],
    forms: ["azure://ACCOUNT/CONTAINER[/PREFIX]", "a container's https:// URL"],
    credentials: {
      folder: ".azure",
      variables: ["AZURE_CONFIG_DIR", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"],
    },
    tariff: azureTariff,
    parse: parseAzureUrl,
    open: async (location, options) =>
      new (await import("./azure/azure_store.ts")).AzureStore(location, options),
  } satisfies StoreKind<AzureLocation>,
  sftp: {
    schemes: ["sftp"],
    forms: [SFTP_FORM],
    takesUser: true,
    credentials: { folder: ".ssh", variables: [] },
    parse: parseSftpUrl,
    open: async (location, options) =>
      new (await import("./sftp/sftp_store.ts")).SftpStore(location, options),
  } satisfies StoreKind<SftpLocation>,
  s3: {
    schemes: ["s3"],
    forms: ["s3://BUCKET[/PREFIX]"],
    credentials: {
      folder: ".aws",
      variables: [
        "AWS_CONFIG_FILE",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CA_BUNDLE",
      ],
    },
    tariff: awsTariff,
    parse: parseS3Url,
    open: async (location, options) => new (await import("./s3/s3_store.ts")).S3Store(location, options),
  } satisfies StoreKind<S3Location>,
};

export interface DirectoryLocation {
  kind: "directory";
  /** As it was typed, so perhaps relative. */
  path: string;
}

type RemoteLocation = ReturnType<typeof STORE_KINDS[keyof typeof STORE_KINDS]["parse"]>;
export type Location = DirectoryLocation | RemoteLocation;

const KINDS: StoreKind<RemoteLocation>[] = Object.values(STORE_KINDS);
const ALL_FORMS = ["a directory", ...KINDS.flatMap(({ forms }) => forms)];
const FORMS = `Use ${ALL_FORMS.slice(0, -1).join(", ")}, or ${ALL_FORMS.at(-1)}.`;

/** One for each cloud, in its assumed region. Settings are read before a store is open, so they take all. */
export const KNOWN_TARIFFS: readonly Tariff[] = KINDS.flatMap(({ tariff }) => tariff?.() ?? []);

// Taking one of these for a folder's name would keep on this machine a backup that was meant to leave it.
const MISTYPED_REMOTE =
  /^(azure|az|https?|s3|b2|gs|sftp|ssh|rest|rclone|swift):|^(azure|https?|s3|sftp)\/\/|^[a-z0-9]+\.(blob|dfs)\.core\./i;
/** `USER@HOST:PATH` and `HOST:PATH`: scp and rsync read a colon before the first slash that way. */
const ON_ANOTHER_HOST = /^[^/\\]{2,}:/;
const HOLDS_SECRET = /(^|[?&;])(sig|AccountKey|SharedAccessSignature)=/i;

/** Fails with a `UsageError`, which never repeats a secret. */
export function parseLocation(text: string): Location {
  const trimmed = text.trim();
  if (trimmed === "") throw badLocation("it is empty.", FORMS);
  const scheme = /^([a-z][a-z0-9+.-]+):\/\//i.exec(trimmed)?.[1].toLowerCase();
  if (scheme === undefined) {
    checkFolderName(trimmed);
    return { kind: "directory", path: text };
  }
  const kind = KINDS.find(({ schemes }) => schemes.includes(scheme));
  if (!kind && scheme !== "file") throw badLocation(`${scheme}:// is not supported.`, FORMS);
  const url = URL.parse(trimmed);
  if (!url || !kind?.takesUser && (url.username || url.password || url.hash)) {
    throw badLocation("its URL is malformed.", FORMS);
  }
  try {
    return kind ? kind.parse(url, FORMS) : { kind: "directory", path: fileURLToPath(url) };
  } catch (error) {
    throw error instanceof UsageError ? error : badLocation("its URL is malformed.", FORMS);
  }
}

function checkFolderName(text: string): void {
  if (HOLDS_SECRET.test(text)) {
    throw badLocation("it looks like a credential, which belongs in the environment.", FORMS);
  }
  if (MISTYPED_REMOTE.test(text)) {
    throw badLocation(
      "it looks like a mistyped URL.",
      `${FORMS} For a folder of that name, start with "./".`,
    );
  }
  if (ON_ANOTHER_HOST.test(text)) {
    throw badLocation(
      "it looks like a folder on another host.",
      `To reach it over SFTP, write ${SFTP_FORM}. For a local folder of that name, start with "./".`,
    );
  }
}

/** Returns the `location` that its store will have. An S3 store adds the endpoint that the environment names. */
export function storeLocation(parsed: Location, env: Environment): string {
  // No shell expands the tilde in `--repo=~/backup` or in a quoted variable.
  return parsed.kind === "directory" ? resolve(expandHome(parsed.path, env)) : parsed.display;
}

/** Makes no request and creates nothing. */
export async function openStore(location: string, options: StoreOptions): Promise<Store> {
  const parsed = parseLocation(location);
  if (parsed.kind !== "directory") {
    const kind: StoreKind<RemoteLocation> = STORE_KINDS[parsed.kind];
    return await kind.open(parsed, options);
  }
  const { DirectoryStore } = await import("./directory/directory_store.ts");
  return new DirectoryStore(requireUtf8(storeLocation(parsed, options.env), "a repository"), options);
}

/** Returns the files and folders of this machine that signing in to a location may read. Some may not exist. */
export function credentialPaths({ kind }: Location, env: Environment): string[] {
  if (kind === "directory") return [];
  const { folder, variables } = STORE_KINDS[kind].credentials;
  const home = homeDirectory(env);
  const named = variables.flatMap((name) => readVariable(env, name) ?? []).map((path) =>
    expandHome(path, env)
  );
  return home ? [join(home, folder), ...named] : named;
}

/** A store without tiers charges nothing. Its reports in JSON name a currency and a region all the same. */
export function tariffOf({ tiers }: Store, region?: string): Tariff {
  return tiers ? tiers.tariff(region) : azureTariff(region);
}

/** For a location that stops before its container or bucket, returns what goes before that name. */
export function parentOfContainers(text: string): string | undefined {
  if (/^s3:\/\/$/i.test(text)) return "s3://";
  const account = /^azure:\/\/([^/?]+)\/?$/i.exec(text)?.[1];
  return account && `azure://${account}/`;
}

/** Returns the names that may follow such a parent. A container SAS is not enough for this. */
export async function listContainers(parent: string, options: StoreOptions): Promise<string[]> {
  if (parent === "s3://") return await (await import("./s3/s3_store.ts")).listBuckets(options);
  const { listAzureContainers } = await import("./azure/azure_store.ts");
  return await listAzureContainers(checkAccount(parent.split("/")[2], FORMS), options);
}
