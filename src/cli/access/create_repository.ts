import { UsageError } from "../../base/errors.ts";
import type { RepositorySettings } from "../../format/repository_config.ts";
import { type Access, createRepository } from "../../repository/open.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Session } from "../command.ts";
import { askNewPassphrase, typedPassphrases } from "./passphrase.ts";

export { DEFAULT_SETTINGS } from "../../repository/configs.ts";

/** Creates a repository at an empty location, asking for a passphrase unless one was given or declined. */
export async function createWithPassphrase(
  session: Session,
  access: Access,
  settings: RepositorySettings,
  wantsPassphrase: boolean,
): Promise<{ repository: Repository; created: boolean }> {
  if (!wantsPassphrase && access.passphrase !== undefined) {
    throw new UsageError(
      "usage",
      "--no-passphrase was given together with a passphrase. Leave one of them out (look at FIRN_PASSPHRASE too).",
    );
  }
  if (wantsPassphrase && access.passphrase === undefined) {
    access.passphrase = await askNewPassphrase(
      session,
      "A new repository needs a passphrase. Set FIRN_PASSPHRASE, or pass --passphrase-file or " +
        "--passphrase-command. To go without, pass --no-passphrase.",
    );
    typedPassphrases.set(access.store.location, access.passphrase);
  }
  return await createRepository(access, settings);
}

export function creationNote({ store }: Repository, hasPassphrase: boolean): string {
  const created = `Created a repository at ${store.location}.`;
  const sheet =
    "`firn key export` prints a recovery sheet, which opens it if its keys or passphrase are lost.";
  // The prompt has just given the advice on the passphrase.
  if (typedPassphrases.has(store.location)) return `${created} ${sheet}`;
  return `${created} ` +
    (hasPassphrase
      ? "Keep its passphrase somewhere other than this machine: without it, nobody can restore."
      : "It has no passphrase: whoever can read the location can read your files.") +
    ` ${sheet}`;
}
