// The jobs on a repository's keys and its recovery sheet.
import { UsageError } from "../base/errors.ts";
import { formatTime, printable } from "../base/text.ts";
import { shortId } from "../format/ids.ts";
import { type KeyFile, labelOf } from "../format/key_file.ts";
import {
  addPassphrase,
  changePassphrase,
  hasUnwrappedKeyAmongOthers,
  type KeyRemoval,
  removeKey,
  UNWRAPPED_KEY_WARNING,
} from "../maintain/keys/change_keys.ts";
import { importSheet } from "../maintain/keys/import_sheet.ts";
import { decodeSheet, encodeSheet, type Sheet } from "../format/recovery_sheet.ts";
import { readKeys } from "../repository/keys.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import type { Outcome } from "./outcome.ts";
import { passphraseFromEnvironment, readPassphraseFile } from "./passphrase.ts";

export interface NewKeyRequest {
  /** Without it, the passphrase comes from FIRN_NEW_PASSPHRASE, or else is asked for. */
  newPassphraseFile?: string;
  /** Says whose key it is. A new passphrase keeps the old label unless this is given. */
  label?: string;
}

export interface KeyListing {
  id: string;
  access: KeyFile["access"] | "damaged";
  created?: string;
  label?: string;
  /** Whether it has one. Not known of a damaged key. */
  passphrase?: boolean;
  /** Whether it is the key that opened the repository. */
  current: boolean;
}

export interface SheetRequest extends NewKeyRequest {
  /** False for a key without a passphrase. */
  passphrase?: boolean;
  /** Returns the values of the sheet's lines. Nobody has to type them before the rest is found to be right. */
  readSheet(): Promise<string[]>;
}

function givenNewPassphrase(
  { caller }: Connection,
  { newPassphraseFile }: NewKeyRequest,
): string | undefined {
  return newPassphraseFile === undefined
    ? passphraseFromEnvironment(caller, "FIRN_NEW_PASSPHRASE")
    : readPassphraseFile(newPassphraseFile);
}

/** `orElse` ends the message for when none was given and nobody can be asked. */
async function passphraseForKey(
  connection: Connection,
  request: NewKeyRequest,
  orElse = "",
): Promise<string> {
  const passphrase = givenNewPassphrase(connection, request) ?? await connection.caller.ask?.newPassphrase();
  if (passphrase !== undefined) return passphrase;
  throw new UsageError(
    "no-passphrase",
    `The new key needs a passphrase. Set FIRN_NEW_PASSPHRASE, or pass --new-passphrase-file.${orElse}`,
  );
}

function withOutcome<Removal extends KeyRemoval>(
  context: JobContext,
  removal: Removal,
): Removal & { outcome: Outcome } {
  if (!removal.keptAs) return { ...removal, outcome: "success" };
  context.emit({
    kind: "warning",
    message:
      "Someone removed your key at the same moment. So that the repository is not left without one, it was " +
      `kept as ${shortId(removal.keptAs)}. Look at \`firn key list\`.`,
  });
  return { ...removal, outcome: "partial" };
}

/** Returns the keys, oldest first. */
export function listKeys(context: JobContext, connection: Connection): Promise<KeyListing[]> {
  return connection.withRepository(context, {}, async ({ store, config, keys, keyId }) => {
    const stored = await readKeys(store, config.id);
    if (hasUnwrappedKeyAmongOthers(stored)) context.emit({ kind: "warning", message: UNWRAPPED_KEY_WARNING });
    return await Promise.all(stored.map(async ({ id, file }) => ({
      id,
      access: file?.access ?? "damaged" as const,
      created: file?.created,
      passphrase: file && file.kdf !== undefined,
      current: id === keyId,
      label: file && await labelOf(file, keys),
    })));
  });
}

/** `created` is false if the passphrase opens such a key already. */
export function addRepositoryKey(
  context: JobContext,
  connection: Connection,
  request: NewKeyRequest & { writeOnly?: boolean },
): Promise<{ id: string; created: boolean; access: KeyFile["access"] }> {
  const access = request.writeOnly ? "write-only" : "full";
  return connection.withRepository(context, {}, async (repository) => ({
    ...await addPassphrase(repository, access, () => passphraseForKey(connection, request), request.label),
    access,
  }));
}

/** `id` may be the start of a key's id. */
export async function removeRepositoryKey(
  context: JobContext,
  connection: Connection,
  { id }: { id: string },
): Promise<KeyRemoval & { outcome: Outcome }> {
  return withOutcome(
    context,
    await connection.withRepository(context, {}, (repository) => removeKey(repository, id)),
  );
}

/** Replaces the key in use by one with a new passphrase. */
export async function changeKeyPassphrase(
  context: JobContext,
  connection: Connection,
  request: NewKeyRequest,
): Promise<KeyRemoval & { id: string; outcome: Outcome }> {
  const change = await connection.withRepository(
    context,
    {},
    (repository) =>
      changePassphrase(
        repository,
        connection.passphrase,
        () => passphraseForKey(connection, request),
        request.label,
      ),
  );
  return withOutcome(context, change);
}

/** Returns the text of the sheet, which opens the repository without a passphrase. */
export function exportRecoverySheet(
  context: JobContext,
  connection: Connection,
): Promise<{ repository: string; sheet: string }> {
  return connection.withRepository(context, {}, ({ keys, config, store }) => {
    keys.requireFullKey("make a recovery sheet");
    const lines = [
      "firn recovery sheet",
      "",
      `Repository  ${config.id}`,
      `Location    ${printable(store.location)}`,
      `Printed     ${formatTime(Date.now())}`,
      "",
      ...encodeSheet({ secrets: keys.secrets, settings: config }),
      "",
      "Anyone who has this sheet and can reach the location can read all your files,",
      "without a passphrase. Keep it safe, away from the backup and this machine.",
      "If you lose the passphrase, or firn cannot open its keys, run `firn key import`",
      "and type the numbered lines. The last group of each catches typing mistakes.",
    ];
    return { repository: config.id, sheet: `${lines.join("\n")}\n` };
  });
}

/** Brings back lost keys and config. */
export function importRecoverySheet(
  context: JobContext,
  connection: Connection,
  request: SheetRequest,
): ReturnType<typeof importSheet> {
  const { passphrase: wantsPassphrase = true } = request;
  let sheet: Sheet | undefined;
  return connection.withAccess(context, async ({ store, passphrase }) => {
    const given = givenNewPassphrase(connection, request) ?? passphrase;
    if (!wantsPassphrase && given !== undefined) {
      throw new UsageError(
        "usage",
        "--no-passphrase was given together with a passphrase. Leave one of them out.",
      );
    }
    sheet ??= await decodeSheet(await request.readSheet());
    const choose = async (): Promise<string | undefined> =>
      wantsPassphrase
        ? given ?? await passphraseForKey(connection, request, " To use no passphrase, pass --no-passphrase.")
        : undefined;
    const imported = await importSheet(store, sheet, choose);
    if (hasUnwrappedKeyAmongOthers(await readKeys(store, imported.repositoryId))) {
      context.emit({ kind: "warning", message: UNWRAPPED_KEY_WARNING });
    }
    return imported;
  });
}
