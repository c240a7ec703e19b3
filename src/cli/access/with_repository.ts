import { FirnError, messageOf } from "../../base/errors.ts";
import { isCacheCorruption } from "../../repository/local_state.ts";
import { type Access, openRepository, type StoredConfig } from "../../repository/open.ts";
import type { Repository } from "../../repository/repository.ts";
import { sqliteCode } from "../../base/sqlite.ts";
import { isStoreError } from "../../store/store.ts";
import type { RepositoryFlags } from "../options.ts";
import type { RetrievalFlags } from "../retrieval/flags.ts";
import type { Session } from "../command.ts";
import { accessFrom } from "./access.ts";
import { typedPassphrases } from "./passphrase.ts";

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

/** Runs a job on the repository that `open` gives, and once more if the cache turns out corrupt or unwritable. */
export async function usingRepository<Result>(
  { output }: Session,
  open: () => Promise<Repository>,
  job: (repository: Repository) => Promise<Result>,
  access?: Access,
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
      const isCorrupt = isCacheCorruption(error);
      if (isCorrupt) repository?.local.discard();
      if (attempt > 1 || output.hasPrinted !== printedBefore) {
        const advice = isCorrupt
          ? "It has been cleared; run the command again."
          : "Make room there, or choose another with --cache-dir.";
        throw new FirnError("cache-failed", `${problem} ${advice}`);
      }
      output.retract();
      if (isCorrupt) output.note(`${problem} Starting again with a new one.`);
      else {
        output.warn(`${problem} Starting again without it.`);
        if (access) access.avoidsCache = true;
      }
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

/** Runs a job on the repository that `open` gives, with a way out of a corrupt cache and of archived metadata. */
export function withOpened<Result>(
  session: Session,
  access: Access,
  flags: RepositoryFlags,
  job: (repository: Repository) => Promise<Result>,
  open = (): Promise<Repository> => openAsking(session, access),
): Promise<Result> {
  return needingMetadata(session, access, flags, () => usingRepository(session, open, job, access));
}

/** Runs a job on the existing repository that the flags name. */
export async function withRepository<Result>(
  session: Session,
  flags: RepositoryFlags,
  job: (repository: Repository) => Promise<Result>,
): Promise<Result> {
  return await withOpened(session, await accessFrom(session, flags), flags, job);
}
