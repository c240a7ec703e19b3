// What somebody who sets up a first backup needs to know of a location, before there is a config file.
import { FirnError } from "../base/errors.ts";
import { mapEach } from "../base/stages.ts";
import { readKeys } from "../repository/keys.ts";
import { acceptedRepositories } from "../repository/known_locations.ts";
import { findRepository } from "../repository/open.ts";
import { cacheDirectory, stateDirectory } from "../settings/directories.ts";
import { listContainers, openStore } from "../store/open_store.ts";
import type { JobContext } from "./job.ts";
import { Connection } from "./open.ts";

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

const MAX_CONTAINERS = 100;
const CONTAINERS_AT_ONCE = 8;

function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof FirnError && codes.includes(error.code);
}

/** Returns the first containers or buckets below `parent`. The connection's own location is not used. */
export async function surveyContainers(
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

/**
 * Fails if a backup could not write to the location. It makes the folder or container of a new one. The trial is
 * never committed, so it leaves no blob, even where nothing may be deleted.
 */
export async function tryWriting(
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

/** Returns whether the passphrase opens the repository. If it does, this machine accepts that repository. */
export async function tryPassphrase(
  context: JobContext,
  { settings, caller }: Connection,
  { passphrase }: { passphrase: string },
): Promise<boolean> {
  const trial = new Connection(
    { ...settings, passphraseFile: undefined, passphraseCommand: undefined },
    { ...caller, ask: undefined, env: { ...caller.env, FIRN_PASSPHRASE: passphrase } },
  );
  try {
    return await trial.withRepository(context, { acceptsAny: true }, () => true);
  } catch (error) {
    if (hasCode(error, "wrong-passphrase", "no-passphrase")) return false;
    throw error;
  }
}
