// Opens a restic repository with what its user already has: restic's own spelling of the location, and its variables.
import { KiB } from "../base/buffers.ts";
import { findResticKeys, type ResticRepository } from "../archive/import/restic/restic_repository.ts";
import { FirnError, UsageError } from "../base/errors.ts";
import { readTextFile } from "../files/text_file.ts";
import { openStore } from "../store/open_store.ts";
import type { Environment } from "../store/store_options.ts";
import type { Watcher } from "./job.ts";
import type { Connection } from "./open.ts";
import { givenPassphrase } from "./passphrase.ts";

export interface ResticAccess {
  /** RESTIC_REPOSITORY or RESTIC_REPOSITORY_FILE by default. */
  repository?: string;
  /** Absent where nobody is there to answer. */
  askPassword?(wasWrong: boolean): Promise<string>;
}

const MAX_TEXT_BYTES = 64 * KiB;
const PASSWORD_TRIES = 3;
const AMAZON = /^s3(?:\.dualstack)?(?:[.-]([a-z0-9-]+))?\.amazonaws\.com$/;

function refuse(message: string): never {
  throw new UsageError("bad-location", message);
}

const escaped = (path: string): string => path.split("/").filter(Boolean).map(encodeURIComponent).join("/");

/** Returns firn's spelling of a location, and the variables that its store needs. Any other text stays as it is. */
export function fromResticLocation(text: string, env: Environment): { location: string; env: Environment } {
  const [, scheme, rest] = /^(\w{2,}):(?!\/\/)(.*)/s.exec(text) ?? [];
  if (scheme === "local") return { location: /^[~/\\]|^.:/.test(rest) ? rest : `./${rest}`, env };
  if (scheme === "s3") {
    const [, protocol = "https://", host, path] = /^(https?:\/\/)?([^/]*)(.*)/s.exec(rest)!;
    const amazon = AMAZON.exec(host);
    const endpoint = amazon
      ? { AWS_ENDPOINT_URL: undefined, AWS_ENDPOINT_URL_S3: undefined }
      : { AWS_ENDPOINT_URL_S3: protocol + host };
    const region = amazon?.[1] ? { AWS_REGION: amazon[1] } : {};
    return {
      location: `s3://${escaped(path)}`,
      env: { ...env, ...region, ...endpoint },
    };
  }
  if (scheme === "sftp") {
    const [, host, path] = /^([^:/]+):(\/.*)/s.exec(rest) ??
      refuse("Give the restic repository's whole path on the server, as in sftp:USER@HOST:/srv/restic.");
    return { location: `sftp://${host}/${escaped(path)}`, env };
  }
  if (scheme === "azure") {
    const { AZURE_ACCOUNT_NAME: account, AZURE_ACCOUNT_KEY: key, AZURE_ACCOUNT_SAS: token } = env;
    if (!account) refuse("Set AZURE_ACCOUNT_NAME, as for restic, or give azure://ACCOUNT/CONTAINER/PREFIX.");
    const own = {
      AZURE_STORAGE_KEY: key,
      AZURE_STORAGE_SAS_TOKEN: token,
      AZURE_STORAGE_CONNECTION_STRING: undefined,
    };
    return {
      location: `azure://${account}/${escaped(rest.replace(":", "/"))}`,
      env: key || token ? { ...env, ...own } : env,
    };
  }
  if (["rest", "b2", "gs", "swift", "rclone"].includes(scheme)) {
    refuse(
      `firn cannot read a restic repository through ${scheme}:. Copy its files to a folder first, as with ` +
        "`rclone copy`, and import that folder.",
    );
  }
  return { location: text, env };
}

function givenLocation({ repository }: ResticAccess, env: Environment): string {
  const file = env.RESTIC_REPOSITORY_FILE;
  return repository ??
    (file ? readTextFile(file, "RESTIC_REPOSITORY_FILE", MAX_TEXT_BYTES).trim() : undefined) ??
    (env.RESTIC_REPOSITORY || refuse("Give the restic repository, as in `firn import restic /srv/restic`."));
}

/** In restic's order. restic drops the spaces around a password, except in the variable that holds it. */
async function givenPassword(
  { signal }: Watcher,
  { settings: { passEnv }, caller: { env } }: Connection,
): Promise<{ password: string; variable: string } | undefined> {
  const { RESTIC_PASSWORD_COMMAND: command, RESTIC_PASSWORD_FILE: file, RESTIC_PASSWORD: password } = env;
  if (command) {
    const printed = await givenPassphrase({ env, signal }, { passphraseCommand: command, passEnv }).catch(
      (error) => {
        throw error instanceof UsageError
          ? new UsageError(error.code, `RESTIC_PASSWORD_COMMAND: ${error.message}`)
          : error;
      },
    );
    return { password: printed!, variable: "RESTIC_PASSWORD_COMMAND" };
  }
  const variable = file ? "RESTIC_PASSWORD_FILE" : "RESTIC_PASSWORD";
  if (file) {
    return { password: readTextFile(file, "restic's password file", MAX_TEXT_BYTES).trim(), variable };
  }
  return password ? { password, variable } : undefined;
}

/** `cleanUp` closes its store. */
export async function openRestic(
  context: Watcher,
  connection: Connection,
  access: ResticAccess,
  cleanUp: DisposableStack,
): Promise<ResticRepository> {
  const options = connection.storeOptions(context);
  const { location, env } = fromResticLocation(givenLocation(access, options.env), options.env);
  const store = cleanUp.adopt(await openStore(location, { ...options, env }), (store) => store.close?.());
  const own = (await connection.openStore(context)).location;
  if (`${own}/`.replaceAll("\\", "/").startsWith(`${store.location}/`.replaceAll("\\", "/"))) {
    refuse(
      `firn's repository must lie outside restic's, which is ${store.location}. Choose another with --repo.`,
    );
  }
  const unlock = await findResticKeys(store);
  const given = await givenPassword(context, connection);
  // A repository may have been made with no password.
  let restic = await unlock(given?.password ?? "");
  for (let tries = 0; !restic && !given && access.askPassword && tries < PASSWORD_TRIES; tries++) {
    restic = await unlock(await access.askPassword(tries > 0));
  }
  if (restic) return restic;
  if (!given && !access.askPassword) {
    throw new UsageError(
      "no-passphrase",
      `The restic repository at ${store.location} needs its password. Set RESTIC_PASSWORD, RESTIC_PASSWORD_FILE ` +
        "or RESTIC_PASSWORD_COMMAND.",
    );
  }
  throw new FirnError(
    "wrong-passphrase",
    `${
      given ? `The password from ${given.variable}` : "That password"
    } does not open the restic repository at ${store.location}.`,
  );
}
