import { type Bytes, concat, KiB } from "../../../base/buffers.ts";
import { UsageError } from "../../../base/errors.ts";
import { formatTime, plural } from "../../../base/text.ts";
import { decodeText, readTextFile } from "../../../files/text_file.ts";
import { shortId } from "../../../format/ids.ts";
import { importSheet } from "../../../maintain/keys/import_sheet.ts";
import {
  decodeSheet,
  encodeSheet,
  lineValue,
  SHEET_LINES,
  sheetValues,
} from "../../../maintain/keys/recovery_sheet.ts";
import { hasOpenDoor, OPEN_DOOR } from "../../../maintain/keys/change_keys.ts";
import { readKeys } from "../../../repository/keys.ts";
import { accessFrom } from "../../access/access.ts";
import { needingMetadata, withRepository } from "../../access/with_repository.ts";
import { EXIT } from "../../../api/outcome.ts";
import type { RepositoryFlags } from "../../options.ts";
import type { Session } from "../../session.ts";
import { ask, canAsk } from "../../terminal/prompts.ts";
import { givenNewPassphrase, newPassphrase, type NewPassphraseFlags } from "./new_passphrase.ts";

const MAX_SHEET_BYTES = 64 * KiB;

export interface ImportFlags extends NewPassphraseFlags {
  /** False with `--no-passphrase`. */
  passphrase: boolean;
}

export function exportSheet(session: Session, flags: RepositoryFlags): Promise<number> {
  const { output } = session;
  return withRepository(session, flags, ({ keys, config, store }) => {
    keys.requireFullKey("make a recovery sheet");
    const lines = [
      "firn recovery sheet",
      "",
      `Repository  ${config.id}`,
      `Location    ${store.location}`,
      `Printed     ${formatTime(Date.now())}`,
      "",
      ...encodeSheet({ secrets: keys.secrets, settings: config }),
      "",
      "With these lines, whoever can read the location can read every file in it,",
      "whatever its passphrases are. Keep them away from it, and from this machine.",
      "If the keys, the config or the passphrases are lost, run `firn key import`",
      "and type them in. The last group of each line catches typing mistakes.",
    ];
    const json = { status: "exported", repository: config.id, sheet: `${lines.join("\n")}\n` };
    output.listing([json], lines);
    return Promise.resolve(EXIT.ok);
  });
}

async function typedValues(session: Session): Promise<string[]> {
  session.output.prompt(`Type the ${SHEET_LINES} numbered lines of the recovery sheet.\n`);
  const values: string[] = [];
  while (values.length < SHEET_LINES) {
    const number = values.length + 1;
    const value = lineValue(number, (await ask(session, `${number}: `)).replace(/^\d\s*:/, ""));
    if (value) values.push(value);
    else session.output.prompt("That line has a wrong, missing or spare character. Type it again.\n");
  }
  return values;
}

async function standardInput(): Promise<string> {
  const parts: Bytes[] = [];
  let size = 0;
  for await (const part of Deno.stdin.readable) {
    if ((size += part.length) > MAX_SHEET_BYTES) {
      throw new UsageError("bad-sheet", "Standard input is too long to be a recovery sheet.");
    }
    parts.push(part);
  }
  return decodeText(concat(parts), "standard input");
}

async function givenValues(session: Session, file = "-"): Promise<string[]> {
  if (file !== "-") return sheetValues(readTextFile(file, "the recovery sheet", MAX_SHEET_BYTES));
  return canAsk() ? await typedValues(session) : sheetValues(await standardInput());
}

export async function importFromSheet(session: Session, flags: ImportFlags, file?: string): Promise<number> {
  const access = await accessFrom(session, flags);
  const { store } = access;
  const given = givenNewPassphrase(session, flags) ?? access.passphrase;
  if (!flags.passphrase && given !== undefined) {
    throw new UsageError(
      "usage",
      "--no-passphrase was given together with a passphrase. Leave one of them out.",
    );
  }
  const sheet = await decodeSheet(await givenValues(session, file));
  const choose = async (): Promise<string | undefined> =>
    flags.passphrase
      ? given ?? await newPassphrase(session, flags, " To go without, pass --no-passphrase.")
      : undefined;
  const { repositoryId, key, configRestored, removed } = await needingMetadata(
    session,
    access,
    flags,
    () => importSheet(store, sheet, choose),
  );
  if (hasOpenDoor(await readKeys(store, repositoryId))) session.output.warn(OPEN_DOOR);
  const status = key.created || configRestored || removed.length > 0 ? "imported" : "unchanged";
  session.output.summary({ status, repository: repositoryId, id: key.id, configRestored, removed }, [
    key.created
      ? `Added full key ${shortId(key.id)}.`
      : `Key ${shortId(key.id)} already opens the repository.`,
    configRestored ? "Wrote the config again." : "The config is sound.",
    ...removed.length > 0 ? [`Removed ${plural(removed.length, "key")} that could not be read.`] : [],
  ]);
  return EXIT.ok;
}
