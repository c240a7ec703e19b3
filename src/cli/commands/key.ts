import type { Command } from "commander";
import {
  addRepositoryKey,
  changeKeyPassphrase,
  exportRecoverySheet,
  importRecoverySheet,
  listKeys,
  removeRepositoryKey,
} from "../../api/key.ts";
import { EXIT, EXIT_CODES, type Outcome } from "../../api/outcome.ts";
import { type Bytes, concat, KiB } from "../../base/buffers.ts";
import { UsageError } from "../../base/errors.ts";
import { formatTable, formatTime, plural, wrap } from "../../base/text.ts";
import { decodeText, readTextFile } from "../../files/text_file.ts";
import { shortId } from "../../format/ids.ts";
import { lineValue, SHEET_LINES, sheetValues } from "../../format/recovery_sheet.ts";
import type { CommandName, SettingsOf } from "../../settings/commands.ts";
import { type Define, type Session, setAction } from "../command.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import { ask, canAsk } from "../terminal/prompts.ts";

const MAX_SHEET_BYTES = 64 * KiB;
const SAME_SECRETS =
  "The repository's secrets stay the same: whoever kept a copy of the old key can still use it. If it has " +
  "leaked, move your history to new secrets with `firn copy --to NEW --new-secrets`.";

async function list(session: Session, flags: SettingsOf<"key list">): Promise<number> {
  const keys = await runJob(session, flags, listKeys);
  const rows = keys.map(({ id, access, created, passphrase, current, label }) => [
    shortId(id),
    access,
    created ? formatTime(created) : "",
    [label, passphrase === false && "no passphrase", current && "in use"].filter(Boolean).join(", "),
  ]);
  session.output.listing([{ status: "ok", keys }], formatTable(rows, "llll"));
  return EXIT.ok;
}

async function add(session: Session, flags: SettingsOf<"key add">): Promise<number> {
  const { id, created, access } = await runJob(
    session,
    flags,
    (context, connection) => addRepositoryKey(context, connection, flags),
  );
  session.output.summary({ status: created ? "added" : "exists", id, access }, [
    created
      ? `Added ${access} key ${shortId(id)}.`
      : `That passphrase already opens ${access} key ${shortId(id)}.`,
  ]);
  return EXIT.ok;
}

function reportRemoval(
  { output }: Session,
  status: string,
  { outcome, ...removal }: { outcome: Outcome },
  done: string,
): number {
  output.summary({ status, ...removal }, wrap(`${done} ${SAME_SECRETS}`));
  return EXIT_CODES[outcome];
}

async function remove(session: Session, flags: SettingsOf<"key remove">, id: string): Promise<number> {
  const removal = await runJob(
    session,
    flags,
    (context, connection) => removeRepositoryKey(context, connection, { id }),
  );
  return reportRemoval(session, "removed", removal, `Removed key ${shortId(removal.removed[0])}.`);
}

async function passwd(session: Session, flags: SettingsOf<"key passwd">): Promise<number> {
  const change = await runJob(
    session,
    flags,
    (context, connection) => changeKeyPassphrase(context, connection, flags),
  );
  return reportRemoval(session, "changed", change, `The new passphrase opens key ${shortId(change.id)}.`);
}

async function exportSheet(session: Session, flags: SettingsOf<"key export">): Promise<number> {
  const { repository, sheet } = await runJob(session, flags, exportRecoverySheet);
  session.output.listing([{ status: "exported", repository, sheet }], sheet.trimEnd().split("\n"));
  return EXIT.ok;
}

async function typedValues(session: Session): Promise<string[]> {
  session.output.prompt(`Type the ${SHEET_LINES} numbered lines of the recovery sheet.\n`);
  const values: string[] = [];
  while (values.length < SHEET_LINES) {
    const number = values.length + 1;
    const value = lineValue(number, (await ask(session, `${number}: `)).replace(/^\d\s*:/, ""));
    if (value) values.push(value);
    else session.output.prompt("That line has a wrong, missing or extra character. Type it again.\n");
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

async function importFromSheet(
  session: Session,
  flags: SettingsOf<"key import">,
  file?: string,
): Promise<number> {
  const request = { ...flags, readSheet: () => givenValues(session, file) };
  const { repositoryId, key, configRestored, removed } = await runJob(
    session,
    flags,
    (context, connection) => importRecoverySheet(context, connection, request),
  );
  const status = key.created || configRestored || removed.length > 0 ? "imported" : "unchanged";
  session.output.summary({ status, repository: repositoryId, id: key.id, configRestored, removed }, [
    key.created
      ? `Added full key ${shortId(key.id)}. The repository opens again.`
      : `Key ${shortId(key.id)} already opens the repository.`,
    configRestored ? "Wrote the repository's settings again." : "The repository's settings are undamaged.",
    ...removed.length > 0 ? [`Removed ${plural(removed.length, "key")} that could not be read.`] : [],
  ]);
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command.description("Manage the keys that open a repository, and its recovery sheet.");
  const subcommand = (usage: string, description: string): Command => {
    const made = command.command(usage).description(description);
    return addFlags(made, `key ${made.name()}` as CommandName);
  };
  setAction<SettingsOf<"key list">>(
    subcommand("list", "List the keys, oldest first."),
    session,
    ["firn key list --repo /mnt/backup/firn"],
    (flags) => list(session, flags),
  );
  setAction<SettingsOf<"key add">>(
    subcommand("add", "Add a key with a passphrase of its own."),
    session,
    [
      'firn key add --label "office laptop"',
      "firn key add --write-only --label ci --new-passphrase-file ci-passphrase.txt",
    ],
    (flags) => add(session, flags),
  );
  setAction<SettingsOf<"key remove">>(
    subcommand("remove <id>", "Remove a key, other than the one in use."),
    session,
    ["firn key remove 3fa85f64"],
    (flags, [id]) => remove(session, flags, id),
  );
  setAction<SettingsOf<"key passwd">>(
    subcommand(
      "passwd",
      "Change the passphrase of the key in use, or set one. The secrets stay the same: after a leak, use " +
        "`firn copy --new-secrets`.",
    ),
    session,
    ["firn key passwd", "firn key passwd --passphrase-file old.txt --new-passphrase-file new.txt"],
    (flags) => passwd(session, flags),
  );
  setAction<SettingsOf<"key export">>(
    subcommand("export", "Print the recovery sheet, which opens the repository without a passphrase."),
    session,
    ["firn key export | lpr"],
    (flags) => exportSheet(session, flags),
  );
  setAction<SettingsOf<"key import">>(
    subcommand(
      "import [file]",
      "Get back into a repository with its recovery sheet, and set a new passphrase. " +
        "Give the sheet as a file, pipe it in, or type it.",
    ),
    session,
    ["firn key import --repo /mnt/backup/firn", "firn key import sheet.txt --new-passphrase-file new.txt"],
    (flags, [file]) => importFromSheet(session, flags, file),
  );
};
