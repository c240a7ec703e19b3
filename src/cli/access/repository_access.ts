import { rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { FirnError, messageOf, UsageError } from "../../errors.ts";
import { systemReason } from "../../files/system_reason.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { platformDirectory } from "../../jobs/directories.ts";
import { CACHE_FOLDER, isCacheCorruption } from "../../repository/local_state.ts";
import { type Access, openRepository, type StoredConfig } from "../../repository/open.ts";
import type { Repository } from "../../repository/repository.ts";
import { selectSnapshot } from "../../repository/select_snapshot.ts";
import { listSnapshots } from "../../repository/snapshots.ts";
import { sqliteCode } from "../../repository/sqlite.ts";
import { openStore } from "../../store/open_store.ts";
import { isStoreError } from "../../store/store.ts";
import type { StoreOptions } from "../../store/store_options.ts";
import type { RepositoryFlags, SelectionFlags } from "../options.ts";
import type { RetrievalFlags } from "../retrieval/flags.ts";
import type { Session } from "../session.ts";
import { formatDuration } from "../text.ts";
import { askPassphrase, givenPassphrase, typedPassphrases } from "./passphrase.ts";

export function storeOptions({ env, signal, output }: Session, flags: RepositoryFlags): StoreOptions {
  return {
    env,
    signal,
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

/** A folder that goes when the process ends. */
export function temporaryDirectory(): string {
  const directory = Deno.makeTempDirSync({ prefix: "firn-" });
  addEventListener("unload", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** A cache only saves time, so a home folder that cannot be written must not stop a backup or a restore. */
function usableCacheDirectory({ env, output }: Session, flags: RepositoryFlags): string {
  const directory = resolve(flags.cacheDir || env.FIRN_CACHE_DIR || platformDirectory("cache", env));
  try {
    Deno.mkdirSync(join(directory, CACHE_FOLDER), { recursive: true, mode: 0o700 });
    Deno.removeSync(Deno.makeTempFileSync({ dir: join(directory, CACHE_FOLDER) }));
    return directory;
  } catch (error) {
    output.warn(
      `Cannot use the cache in ${directory}: ${systemReason(error)}. This run works without it, more slowly.`,
    );
    return temporaryDirectory();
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
    cacheDirectory: usableCacheDirectory(session, flags),
    askPassphrase: async () => access.passphrase = await askPassphrase(session, store.location),
  };
  return access;
}

/** Opens the repository, with three tries for a passphrase that is typed. */
export async function openAsking(
  { output }: Session,
  access: Access,
  stored?: StoredConfig,
): Promise<Repository> {
  const isTyped = access.passphrase === undefined;
  for (let tries = 1;; tries++) {
    try {
      return await openRepository(access, stored);
    } catch (error) {
      if (!isTyped || !(error instanceof FirnError) || error.code !== "wrong-passphrase") throw error;
      if (tries === 3) {
        throw new FirnError(
          error.code,
          `That passphrase does not open ${access.store.location}. If it is lost, \`firn key import\` takes a recovery sheet.`,
        );
      }
      output.prompt("That does not open it.\n");
      access.passphrase = undefined;
      typedPassphrases.delete(access.store.location);
    }
  }
}

/** Runs a job on the repository that `open` gives, and once more with a new cache if that one is corrupt. */
export async function usingRepository<Result>(
  { output }: Session,
  open: () => Promise<Repository>,
  job: (repository: Repository) => Promise<Result>,
): Promise<Result> {
  for (let attempt = 1;; attempt++) {
    let repository: Repository | undefined;
    const printedBefore = output.hasPrinted;
    try {
      return await job(repository = await open());
    } catch (error) {
      if (!repository) typedPassphrases.clear();
      if (sqliteCode(error) === undefined) throw error;
      const problem = `Cannot use the local cache${repository ? ` in ${repository.local.directory}` : ""}: ${
        messageOf(error)
      }.`;
      if (!repository || !isCacheCorruption(error)) {
        throw new FirnError(
          "cache-failed",
          `${problem} Make room there, or choose another with --cache-dir.`,
        );
      }
      repository.local.discard();
      if (attempt > 1 || output.hasPrinted !== printedBefore) {
        throw new FirnError("cache-failed", `${problem} It has been cleared; run the command again.`);
      }
      output.retract();
      output.note(`${problem} Starting again with a new one.`);
    } finally {
      repository?.close();
    }
  }
}

/** Offers to rehydrate metadata that a lifecycle rule has archived, and then runs the job again. */
export async function needingMetadata<Result>(
  session: Session,
  { store }: Access,
  flags: RepositoryFlags & RetrievalFlags,
  job: () => Promise<Result>,
): Promise<Result> {
  try {
    return await job();
  } catch (error) {
    if (!isStoreError(error, "offline")) throw error;
    const { afterMetadataReturns } = await import("../retrieval/metadata.ts");
    return await afterMetadataReturns(session, store, flags, error, job);
  }
}

/** Runs a job on an existing repository. */
export async function withRepository<Result>(
  session: Session,
  flags: RepositoryFlags,
  job: (repository: Repository) => Promise<Result>,
): Promise<Result> {
  const access = await accessFrom(session, flags);
  return await needingMetadata(
    session,
    access,
    flags,
    () => usingRepository(session, () => openAsking(session, access), job),
  );
}

/** The snapshot that the flags mean, with the index refreshed so that its tree can be read. */
export async function chosenSnapshot(repository: Repository, flags: SelectionFlags): Promise<Snapshot> {
  const snapshot = selectSnapshot(
    await listSnapshots(repository),
    { name: flags.name, tags: flags.tag },
    flags.snapshot,
  );
  await repository.index.refresh();
  return snapshot;
}
