// Connects this machine to a repository from typed-in answers, for `firn config init` and for the web page: what is
// at a location, whether a passphrase opens it, and the private files that let backups run by themselves.
import { existsSync, rmSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { FirnError, UsageError } from "../base/errors.ts";
import { mapEach } from "../base/stages.ts";
import { unquoted } from "../files/ignore_pattern.ts";
import { randomId, shortId } from "../format/ids.ts";
import { readKeys } from "../repository/keys.ts";
import { acceptedRepositories } from "../repository/known_locations.ts";
import { findRepository } from "../repository/open.ts";
import type { Config } from "../settings/config/config.ts";
import { replaceFile, type Written } from "../settings/config/edit.ts";
import { withVariables } from "../settings/config/env_file.ts";
import { location as readLocation } from "../settings/config/values.ts";
import { cacheDirectory, stateDirectory } from "../settings/directories.ts";
import { listContainers, openStore, parseLocation } from "../store/open_store.ts";
import { StoreError } from "../store/store.ts";
import { expandHome } from "../store/store_options.ts";
import type { Tier } from "../store/tariff.ts";
import { connectWith } from "./config.ts";
import { initRepository } from "./init.ts";
import type { JobContext } from "./job.ts";
import { exportRecoverySheet } from "./key.ts";
import { BRIEF_RETRY_MS, type Caller, type Connection, type OpenOptions } from "./open.ts";
import { passphraseIn } from "./passphrase.ts";

export interface ContainerContent {
  name: string;
  holds: "repository" | "nothing" | "other" | "unreadable";
}

export type LocationState =
  & { location: string; hasTiers: boolean }
  & (
    | { holds: "repository"; needsPassphrase: boolean }
    /** `wasKnown` means that this machine knew a repository there, so its disk may not be mounted. */
    | { holds: "nothing"; wasKnown: boolean }
    | { holds: "unreadable"; error: unknown }
  );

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
  /** How a backup reaches it. */
  keys: Written;
  /** Only for a repository that has just been created. */
  sheet?: string;
}

const MAX_CONTAINERS = 100;
const CONTAINERS_AT_ONCE = 8;
const SECRETS_FOLDER = "secrets";

function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof FirnError && codes.includes(error.code);
}

/** Reaches `repo` as a new backup would, which inherits [defaults]. `variables` take the place of their `env-file`. */
export function connectionTo(
  caller: Caller,
  config: Config,
  repo: string | undefined,
  variables: Record<string, string> = {},
): Connection {
  const { settings, origins } = config.defaults;
  const envFile = Object.keys(variables).length > 0 ? undefined : settings["env-file"];
  const section = { settings: { ...settings, "env-file": envFile }, origins };
  const own = { ...caller, env: withVariables(caller.env, variables) };
  return connectWith(own, { config, section }, "config", { repo, retryFor: BRIEF_RETRY_MS }).connection;
}

/** Returns the first containers or buckets below `parent`. The connection's own location is not used. */
export async function inspectContainers(
  context: JobContext,
  connection: Connection,
  { parent }: { parent: string },
): Promise<ContainerContent[]> {
  const options = connection.storeOptions(context);
  const inspectContainer = async (name: string): Promise<ContainerContent> => {
    try {
      const stored = await findRepository(await openStore(parent + name, options));
      return { name, holds: stored ? "repository" : "nothing" };
    } catch (error) {
      context.signal.throwIfAborted();
      return { name, holds: hasCode(error, "not-a-repository") ? "other" : "unreadable" };
    }
  };
  const names = (await listContainers(parent, options)).slice(0, MAX_CONTAINERS);
  return await Array.fromAsync(mapEach(names, CONTAINERS_AT_ONCE, inspectContainer));
}

/** Says what is at the location, with no passphrase. It throws if that is something other than a repository. */
export async function inspectLocation(context: JobContext, connection: Connection): Promise<LocationState> {
  const { env } = connection.caller;
  using cleanUp = new DisposableStack();
  const store = cleanUp.adopt(await connection.openStore(context), (store) => store.close?.());
  // Some stores learn of their tiers from the first request.
  const place = (): { location: string; hasTiers: boolean } => ({
    location: store.location,
    hasTiers: store.tiers !== undefined,
  });
  try {
    const stored = await findRepository(store);
    if (stored) {
      const keys = await readKeys(store, stored.config.id);
      return {
        ...place(),
        holds: "repository",
        needsPassphrase: !keys.some(({ file }) => file && !file.kdf),
      };
    }
    const folders = {
      cacheDirectory: cacheDirectory(env, connection.settings.cacheDir),
      stateDirectory: stateDirectory(env),
    };
    return { ...place(), holds: "nothing", wasKnown: acceptedRepositories({ store, ...folders }).size > 0 };
  } catch (error) {
    if (context.signal.aborted || hasCode(error, "not-a-repository")) throw error;
    return { ...place(), holds: "unreadable", error };
  }
}

/** Returns a connection that this passphrase has unlocked. The empty one opens a repository that has none. */
export async function unlockWith(
  context: JobContext,
  connection: Connection,
  { passphrase, acceptsAny }: { passphrase: string } & Pick<OpenOptions, "acceptsAny">,
): Promise<Connection> {
  const unlocked = connection.withPassphrase(passphrase);
  try {
    return await unlocked.withRepository(context, { acceptsAny }, () => unlocked);
  } catch (error) {
    if (!hasCode(error, "wrong-passphrase", "no-passphrase")) throw error;
    throw new UsageError(
      "wrong-passphrase",
      `That passphrase does not open ${connection.canonicalLocation}.`,
    );
  }
}

/**
 * Saves the passphrase in `file`, unless that exists, and returns a connection that has it. A repository that is
 * at the location must open with it, and this machine then accepts that repository.
 */
export async function keepPassphrase(
  context: JobContext,
  connection: Connection,
  { holds, typed, file }: Pick<LocationState, "holds"> & { typed: string; file: string },
): Promise<Connection> {
  if (typed.trim() === "") throw new UsageError("no-passphrase", "Type a passphrase.");
  const passphrase = passphraseIn(typed, "The passphrase");
  const kept = holds === "repository"
    ? await unlockWith(context, connection, { passphrase, acceptsAny: true })
    : connection.withPassphrase(passphrase);
  if (!existsSync(file)) replaceFile(file, `${passphrase}\n`);
  return kept;
}

/**
 * Fails if a backup could not write to the location. It makes the folder or container of a new one. The trial is
 * never committed, so it leaves no blob, even where nothing may be deleted.
 */
async function tryWriting(
  context: JobContext,
  connection: Connection,
  { isNew }: { isNew: boolean },
): Promise<void> {
  await using cleanUp = new AsyncDisposableStack();
  const store = cleanUp.adopt(await connection.openStore(context), (store) => store.close?.());
  if (isNew) await store.prepare();
  const trial = cleanUp.adopt(store.upload("trial"), (upload) => upload.abort());
  await trial.begin?.();
  await trial.put({ index: 0, offset: 0, bytes: new Uint8Array(1) });
}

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

/**
 * The connection test. It fails if the place cannot be read, holds something else, or cannot take a new
 * repository. One that is there can still be restored from, so `writeProblem` only says why it takes no backups.
 */
export async function testPlace(
  context: JobContext,
  caller: Caller,
  request: PlaceRequest,
): Promise<Exclude<LocationState, { holds: "unreadable" }> & { writeProblem?: string }> {
  const { repo, variables } = readPlace(caller, request);
  const connection = connectionTo(caller, request.config, repo, variables);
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

/**
 * Opens the repository that is at the place, or creates one. The secrets go to private files beside the config
 * file, whose names no answer has a say in. The config file itself is left to the caller.
 */
export async function addRepository(
  context: JobContext,
  caller: Caller,
  request: PlaceRequest & { passphrase: string; tier?: Tier },
): Promise<AddedRepository> {
  const { config, passphrase: typed, tier } = request;
  const state = await testPlace(context, caller, request);
  const { holds, location } = state;
  const isOpen = holds === "repository" && !state.needsPassphrase;
  const { repo, variables } = readPlace(caller, request);
  const stem = join(config.directory, SECRETS_FOLDER, `page-${shortId(randomId())}`);
  const [file, envFile] = [`${stem}.passphrase`, `${stem}.env`];
  const lines = Object.entries(variables).map(([name, text]) => `${name}='${text}'\n`).join("");
  const keys: Written = {
    "repo": repo,
    ...isOpen ? { "no-passphrase": true } : { "passphrase-file": file },
    ...lines && { "env-file": envFile },
  };
  try {
    // The files come first, so that no repository is created whose passphrase could not be saved.
    const place = connectionTo(caller, config, repo, variables);
    const connection = isOpen
      ? await unlockWith(context, place, { passphrase: "", acceptsAny: true })
      : await keepPassphrase(context, place, { holds, typed, file });
    if (lines) replaceFile(envFile, `# The credentials for ${location}\n${lines}`);
    if (holds === "repository") return { keys };
    const { creationNote } = await initRepository(context, connection, { tier });
    return { keys, sheet: creationNote && (await exportRecoverySheet(context, connection)).sheet };
  } catch (error) {
    for (const path of [file, envFile]) if (existsSync(path)) rmSync(path);
    throw error;
  }
}
