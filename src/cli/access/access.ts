// From flags to a store, a passphrase and a cache.
import { join } from "node:path";
import { givenPassphrase, passphraseOrigin } from "../../api/passphrase.ts";
import { UsageError } from "../../base/errors.ts";
import { hasRoom } from "../../base/sqlite.ts";
import { formatDuration } from "../../base/text.ts";
import { systemReason } from "../../files/file_system.ts";
import { CACHE_FOLDER } from "../../repository/local_state.ts";
import type { Access } from "../../repository/open.ts";
import { cacheDirectory, stateDirectory } from "../../settings/directories.ts";
import { openStore } from "../../store/open_store.ts";
import type { StoreOptions } from "../../store/store_options.ts";
import type { RepositoryFlags } from "../options.ts";
import type { Session } from "../command.ts";
import { askPassphrase, typedPassphrases } from "./passphrase.ts";
import { temporaryDirectory } from "./temporary_directory.ts";

export function storeOptions({ env, signal, output }: Session, flags: RepositoryFlags): StoreOptions {
  return {
    env,
    signal,
    passEnv: flags.passEnv,
    auth: flags.auth,
    retryFor: flags.retryFor,
    uploadLimit: flags.limitUpload,
    downloadLimit: flags.limitDownload,
    connections: flags.connections,
    caFile: flags.caFile,
    onRetry: ({ reason, waitMs, remainingMs }) =>
      output.note(
        `${reason} Trying again in ${formatDuration(waitMs)}, for up to ${formatDuration(remainingMs)} more.`,
      ),
  };
}

/** A cache only saves time, so a home folder that cannot be written must not stop a backup or a restore. */
function usableCacheDirectory({ env, output }: Session, flags: RepositoryFlags): string {
  const directory = cacheDirectory(env, flags.cacheDir);
  try {
    Deno.mkdirSync(join(directory, CACHE_FOLDER), { recursive: true, mode: 0o700 });
    Deno.removeSync(Deno.makeTempFileSync({ dir: join(directory, CACHE_FOLDER) }));
    if (!hasRoom(directory)) {
      output.warn(
        `The disk of the cache, ${directory}, is full. This run works without the cache, more slowly.`,
      );
    }
    return directory;
  } catch (error) {
    output.warn(
      `Cannot use the cache in ${directory}: ${systemReason(error)}. This run works without it, more slowly.`,
    );
  }
  try {
    return temporaryDirectory();
  } catch {
    // The repository then keeps its local state in memory.
    return directory;
  }
}

/** Everything that opening a repository takes. It makes no request. */
export async function accessFrom(session: Session, flags: RepositoryFlags): Promise<Access> {
  const location = flags.repo ?? (session.env.FIRN_REPO || undefined);
  if (location === undefined) {
    throw new UsageError(
      "no-location",
      "No repository was given. Pass --repo with a directory or azure://ACCOUNT/CONTAINER, or set FIRN_REPO.",
    );
  }
  const store = await openStore(location, storeOptions(session, flags));
  const access: Access = {
    store,
    passphrase: await givenPassphrase(session, flags) ?? typedPassphrases.get(store.location),
    passphraseOrigin: passphraseOrigin(session, flags),
    cacheDirectory: usableCacheDirectory(session, flags),
    stateDirectory: stateDirectory(session.env),
    onWarning: (message) => session.output.warn(message),
    askPassphrase: async () => access.passphrase = await askPassphrase(session, store.location),
  };
  return access;
}
