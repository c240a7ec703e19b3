import { join } from "node:path";
import { FirnError, UsageError } from "../../../base/errors.ts";
import { acceptedRepositories } from "../../../repository/known_locations.ts";
import { type Access, createRepository, findRepository } from "../../../repository/open.ts";
import type { Repository } from "../../../repository/repository.ts";
import { openStore } from "../../../store/open_store.ts";
import type { Environment } from "../../../store/store_options.ts";
import { storeOptions } from "../../access/access.ts";
import { createWithPassphrase, creationNote, DEFAULT_SETTINGS } from "../../access/create_repository.ts";
import { temporaryDirectory } from "../../access/temporary_directory.ts";
import { openAsking } from "../../access/with_repository.ts";
import type { Session } from "../../command.ts";
import type { ArchiveFlags } from "./flags.ts";

/** Stands in for the repository that a dry run would have created. */
async function emptyRepository(session: Session): Promise<Repository> {
  const folder = temporaryDirectory();
  const store = await openStore(join(folder, "repository"), storeOptions(session, {}));
  const access = { store, cacheDirectory: folder, askPassphrase: () => Promise.resolve("") };
  return (await createRepository(access, DEFAULT_SETTINGS)).repository;
}

export function createFromEnvironment({ FIRN_CREATE: given }: Environment): boolean | undefined {
  const word = given?.trim().toLowerCase();
  if (!word) return undefined;
  if (/^(true|yes|1|false|no|0)$/.test(word)) return /^[ty1]/.test(word);
  throw new UsageError("bad-value", `FIRN_CREATE is "${given}". It must be true or false.`);
}

/** Opens the repository, or creates it where that cannot be a mistake, and then tells `onCreated`. */
export async function repositoryToArchiveTo(
  session: Session,
  access: Access,
  flags: ArchiveFlags,
  onCreated: () => void,
): Promise<Repository> {
  const { store: { location }, store } = access;
  // Read first: another run may create the repository, and accept it, while this one looks.
  const wasKnown = acceptedRepositories(access).size > 0;
  const stored = await findRepository(store);
  if (stored) return await openAsking(session, access, stored);
  if (wasKnown) {
    throw new FirnError(
      "repository-changed",
      `This machine knew a repository at ${location}, which is now empty. ` +
        "Check that the right disk is mounted. To start a new one, run `firn init`.",
    );
  }
  if (flags.removeLocal) {
    throw new FirnError(
      "no-repository",
      `There is no repository at ${location}, and a run that deletes files never creates one. ` +
        "Check the location, or run `firn init` first.",
    );
  }
  if (!(flags.create ?? createFromEnvironment(session.env) ?? true)) {
    throw new FirnError(
      "no-repository",
      `There is no repository at ${location}. Check the location, and that its disk is mounted. ` +
        "To create one, run `firn init`, or set `create` to true.",
    );
  }
  if (flags.dryRun) {
    session.output.note(`There is no repository at ${location} yet. A real run would create it.`);
    return await emptyRepository(session);
  }
  const { repository, created } = await createWithPassphrase(
    session,
    access,
    DEFAULT_SETTINGS,
    flags.passphrase !== false,
  );
  if (created) {
    // A mistyped location must show in a quiet job's mail too.
    const { output } = session;
    output[output.flags.quiet ? "warn" : "note"](creationNote(repository, access.passphrase !== undefined));
    onCreated();
  }
  return repository;
}
