import { fileURLToPath } from "node:url";
import { UsageError } from "../base/errors.ts";

export interface DirectoryLocation {
  kind: "directory";
  /** As it was typed, so perhaps relative. */
  path: string;
}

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

export type Location = DirectoryLocation | AzureLocation;

const FORMS = "Use a directory, azure://ACCOUNT/CONTAINER[/PREFIX], or a container's https:// URL.";
// Taking one of these for a folder's name would keep on this machine a backup that was meant to leave it.
const MISTYPED_REMOTE =
  /^(azure|az|https?|s3|b2|gs|sftp|ssh|rest|rclone|swift):|^(azure|https?)\/\/|^[a-z0-9]+\.(blob|dfs)\.core\./i;
/** `USER@HOST:PATH` and `HOST:PATH`: scp and rsync read a colon before the first slash that way. */
const ON_ANOTHER_HOST = /^[^/\\]{2,}:/;
const HOLDS_SECRET = /(^|[?&;])(sig|AccountKey|SharedAccessSignature)=/i;

/** Fails with a `UsageError`, which never repeats a secret. */
export function parseLocation(text: string): Location {
  const trimmed = text.trim();
  if (trimmed === "") throw badLocation(`it is empty. ${FORMS}`);
  const scheme = /^([a-z][a-z0-9+.-]+):\/\//i.exec(trimmed)?.[1].toLowerCase();
  if (scheme === undefined) {
    if (HOLDS_SECRET.test(trimmed)) {
      throw badLocation(`it looks like a credential, which belongs in the environment. ${FORMS}`);
    }
    if (MISTYPED_REMOTE.test(trimmed)) {
      throw badLocation(`it looks like a mistyped URL. ${FORMS} For a folder of that name, start with "./".`);
    }
    if (ON_ANOTHER_HOST.test(trimmed)) {
      throw badLocation(
        `it looks like a folder on another host. Mount that folder, and give the mount point. ${FORMS} ` +
          'For a local folder of that name, start with "./".',
      );
    }
    return { kind: "directory", path: text };
  }
  if (!["azure", "https", "http", "file"].includes(scheme)) {
    throw badLocation(`${scheme}:// is not supported. ${FORMS}`);
  }
  const url = URL.parse(trimmed);
  if (!url || url.username || url.password || url.hash) throw badLocation(`its URL is malformed. ${FORMS}`);
  try {
    return scheme === "file" ? { kind: "directory", path: fileURLToPath(url) } : parseAzureUrl(url);
  } catch (error) {
    throw error instanceof UsageError ? error : badLocation(`its URL is malformed. ${FORMS}`);
  }
}

function parseAzureUrl(url: URL): AzureLocation {
  const path = decodeURIComponent(url.pathname);
  if (/[?&;]sig=/i.test(path)) throw badLocation(`its SAS must follow a "?". ${FORMS}`);
  const segments = path.split("/").filter((segment) => segment !== "");
  const { account, endpoint } = url.protocol === "azure:"
    ? { account: checkAccount(url.host), endpoint: undefined }
    : takeAccount(url, segments);
  const [container, ...folders] = segments;
  if (container === undefined) throw badLocation(`it names no container. ${FORMS}`);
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
function takeAccount(url: URL, segments: string[]): { account: string; endpoint: string } {
  if (!isSafeEndpoint(url)) {
    throw badLocation("plain http:// is for an emulator on loopback only. Use https://.");
  }
  if (!/^(localhost|[\d.]+|\[.*\])$/.test(url.hostname)) {
    return { account: url.hostname.split(".")[0], endpoint: url.origin.replace(".dfs.core.", ".blob.core.") };
  }
  const account = checkAccount(segments.shift() ?? "");
  return { account, endpoint: `${url.origin}/${account}` };
}

/** Gives the name in lower case. */
export function checkAccount(name: string): string {
  if (/^[a-z0-9]{3,24}$/i.test(name)) return name.toLowerCase();
  throw badLocation(`a storage account's name has 3 to 24 letters and digits. ${FORMS}`);
}

function isLoopback(url: URL): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname);
}

/** Whether credentials sent there are hidden from the network. */
function isSafeEndpoint(url: URL): boolean {
  return url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url));
}

function badLocation(reason: string): UsageError {
  return new UsageError("bad-location", `Cannot use the repository's location: ${reason}`);
}
