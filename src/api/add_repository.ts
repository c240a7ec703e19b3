// Connects this machine to a repository from typed-in answers: a location, its credentials and a passphrase. The
// secrets go to private files beside the config file, whose names no answer has a say in.
import { existsSync, rmSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { FirnError, UsageError } from "../base/errors.ts";
import { SECOND } from "../base/time.ts";
import { unquoted } from "../files/ignore_pattern.ts";
import { randomId, shortId } from "../format/ids.ts";
import type { Config } from "../settings/config/config.ts";
import { replaceFile, type Written } from "../settings/config/edit.ts";
import { environmentOf, withVariables } from "../settings/config/env_file.ts";
import { location as readLocation } from "../settings/config/values.ts";
import { parseLocation } from "../store/open_store.ts";
import { StoreError } from "../store/store.ts";
import { expandHome } from "../store/store_options.ts";
import type { Tier } from "../store/tariff.ts";
import { initRepository } from "./init.ts";
import type { JobContext } from "./job.ts";
import { exportRecoverySheet } from "./key.ts";
import { type Caller, Connection } from "./open.ts";
import { passphraseFromEnvironment } from "./passphrase.ts";
import { inspectLocation, type LocationState, tryPassphrase, tryWriting } from "./setup.ts";

/** All the variables that an answer can set. None of them names a program, or a file that could. */
export const CREDENTIAL_VARIABLES = [
  "AZURE_STORAGE_KEY",
  "AZURE_STORAGE_SAS_TOKEN",
  "AZURE_STORAGE_CONNECTION_STRING",
  "AWS_ACCESS_KEY_ID",
  "AWS_SECRET_ACCESS_KEY",
  "AWS_REGION",
  "AWS_ENDPOINT_URL",
] as const;

export type CredentialVariables = Partial<Record<typeof CREDENTIAL_VARIABLES[number], string>>;

export interface PlaceRequest {
  config: Config;
  repo: string;
  credentials?: CredentialVariables;
}

export interface AddedRepository {
  location: string;
  /** How a backup reaches it. */
  keys: Written;
  /** Only for a repository that has just been created. */
  sheet?: string;
}

/** Somebody is waiting for the answer. */
const RETRY_MS = 5 * SECOND;
const SECRETS_FOLDER = "secrets";

/** Whether `addRepository` wrote this file, so that it holds nothing but credentials. */
export function isOwnSecretsFile({ directory }: Config, path: string): boolean {
  return dirname(path) === join(directory, SECRETS_FOLDER) && /[\\/]page-[0-9a-f]{8}\.env$/.test(path);
}

function checkedVariables(credentials: CredentialVariables): Record<string, string> {
  const filled = CREDENTIAL_VARIABLES.map((name) => [name, credentials[name]?.trim() ?? ""]).filter((
    [, text],
  ) => text);
  // A quote or a line end would start another variable in the file.
  if (filled.some(([, text]) => /['\p{C}\p{Zl}\p{Zp}]/u.test(text))) {
    throw new UsageError("bad-value", "A credential cannot hold a quote or a line break. Copy it again.");
  }
  return Object.fromEntries(filled);
}

/** A container's URL may end in its SAS, which is a secret and so does not go into the config file. */
function readPlace({ env }: Caller, { config, repo: typed, credentials = {} }: PlaceRequest) {
  const text = unquoted(typed.trim());
  const { kind } = parseLocation(text);
  if (kind === "directory" && !isAbsolute(expandHome(text, env)) && !/^file:/i.test(text)) {
    throw new UsageError("bad-location", "Give the folder's full path, such as /mnt/backup/firn.");
  }
  const [, bare = text, sas] = kind === "azure" && /^([^?]*)\?(.*)$/.exec(text) || [];
  return {
    repo: readLocation(bare, { directory: config.directory, env }),
    variables: checkedVariables(sas ? { AZURE_STORAGE_SAS_TOKEN: sas } : credentials),
  };
}

/** Reaches the place as a backup would that inherits [defaults], and has these credentials. */
function connectionTo(caller: Caller, request: PlaceRequest, passphrase?: string): Connection {
  const { repo, variables } = readPlace(caller, request);
  const { directory, defaults: { settings } } = request.config;
  const env = Object.keys(variables).length > 0
    ? withVariables(caller.env, variables)
    : environmentOf(settings, caller.env);
  const { auth, "ca-file": caFile, "cache-dir": cacheDir, "ssh-command": sshCommand, "pass-env": passEnv } =
    settings;
  const own = {
    repo,
    auth,
    caFile,
    cacheDir,
    sshCommand,
    passEnv,
    sshDirectory: sshCommand && directory,
    retryFor: RETRY_MS,
  };
  return new Connection(own, { ...caller, ask: undefined, env: { ...env, FIRN_PASSPHRASE: passphrase } });
}

/**
 * The connection test. It fails if the place cannot be read, holds something else, or cannot take a new
 * repository. One that is there can still be restored from, so `writeProblem` only says why it takes no backups.
 */
export async function testPlace(
  context: JobContext,
  caller: Caller,
  request: PlaceRequest,
): Promise<Exclude<LocationState, { holds: "unreadable" }> & { writeProblem?: string }> {
  const connection = connectionTo(caller, request);
  const state = await inspectLocation(context, connection);
  if (state.holds === "unreadable") throw state.error;
  if (state.holds === "nothing" && state.wasKnown) {
    throw new FirnError(
      "repository-changed",
      `This machine knew a repository at ${state.location}, which is now empty. Check that its disk is mounted. ` +
        "To start a new one there, run `firn init`.",
    );
  }
  const isNew = state.holds === "nothing";
  try {
    await tryWriting(context, connection, { isNew });
    return state;
  } catch (error) {
    if (isNew || !(error instanceof StoreError)) throw error;
    return { ...state, writeProblem: error.message };
  }
}

/** Opens the repository that is at the place, or creates one. It leaves the config file to the caller. */
export async function addRepository(
  context: JobContext,
  caller: Caller,
  request: PlaceRequest & { passphrase: string; tier?: Tier },
): Promise<AddedRepository> {
  const state = await testPlace(context, caller, request);
  const { location } = state;
  const isOpen = state.holds === "repository" && !state.needsPassphrase;
  if (!isOpen && request.passphrase.trim() === "") {
    throw new UsageError("no-passphrase", "Type a passphrase.");
  }
  const typed = { env: { "The passphrase": request.passphrase } };
  const passphrase = isOpen ? undefined : passphraseFromEnvironment(typed, "The passphrase");
  const connection = connectionTo(caller, request, passphrase);
  if (
    state.holds === "repository" &&
    !await tryPassphrase(context, connection, { passphrase: passphrase ?? "" })
  ) {
    throw new UsageError("wrong-passphrase", `That passphrase does not open ${location}.`);
  }

  const { repo, variables } = readPlace(caller, request);
  const stem = join(request.config.directory, SECRETS_FOLDER, `page-${shortId(randomId())}`);
  const lines = Object.entries(variables).map(([name, text]) => `${name}='${text}'\n`).join("");
  const keys: Written = {
    "repo": repo,
    ...isOpen ? { "no-passphrase": true } : { "passphrase-file": `${stem}.passphrase` },
    ...lines && { "env-file": `${stem}.env` },
  };
  try {
    // First, so that no repository is created whose passphrase could not be saved.
    if (passphrase) replaceFile(`${stem}.passphrase`, `${passphrase}\n`);
    if (lines) replaceFile(`${stem}.env`, `# The credentials for ${location}\n${lines}`);
    if (state.holds === "repository") return { location, keys };
    const { creationNote } = await initRepository(context, connection, { tier: request.tier });
    return { location, keys, sheet: creationNote && (await exportRecoverySheet(context, connection)).sheet };
  } catch (error) {
    for (const ending of [".passphrase", ".env"]) if (existsSync(stem + ending)) rmSync(stem + ending);
    throw error;
  }
}
