import type { Command } from "commander";
import { EXIT } from "../../../api/outcome.ts";
import { formatTable, formatTime, wrap } from "../../../base/text.ts";
import { shortId } from "../../../format/ids.ts";
import {
  addPassphrase,
  changePassphrase,
  hasOpenDoor,
  type KeyRemoval,
  OPEN_DOOR,
  removeKey,
} from "../../../maintain/keys/change_keys.ts";
import { readKeys } from "../../../repository/keys.ts";
import type { CommandName } from "../../../settings/commands.ts";
import { accessFrom } from "../../access/access.ts";
import { withOpened, withRepository } from "../../access/with_repository.ts";
import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import type { RepositoryFlags } from "../../options.ts";
import type { Session } from "../../session.ts";
import { newPassphrase, type NewPassphraseFlags } from "./new_passphrase.ts";
import { exportSheet, type ImportFlags, importFromSheet } from "./sheet.ts";

interface AddFlags extends NewPassphraseFlags {
  writeOnly?: boolean;
}

const SAME_SECRETS =
  "The repository's secrets stay the same: whoever kept a copy of the old key can still use it.";

function list(session: Session, flags: RepositoryFlags): Promise<number> {
  const { output } = session;
  return withRepository(session, flags, async ({ store, config, keyId }) => {
    const stored = await readKeys(store, config.id);
    const keys = stored.map(({ id, file }) => ({
      id,
      access: file?.access ?? "damaged",
      created: file?.created,
      passphrase: file && file.kdf !== undefined,
      current: id === keyId,
    }));
    const rows = keys.map(({ id, access, created, passphrase, current }) => [
      shortId(id),
      access,
      created ? formatTime(created) : "",
      [passphrase === false && "no passphrase", current && "in use"].filter(Boolean).join(", "),
    ]);
    output.listing([{ status: "ok", keys }], formatTable(rows, "llll"));
    if (hasOpenDoor(stored)) output.warn(OPEN_DOOR);
    return EXIT.ok;
  });
}

async function add(session: Session, flags: AddFlags): Promise<number> {
  const access = flags.writeOnly ? "write-only" : "full";
  const { id, created } = await withRepository(
    session,
    flags,
    (repository) => addPassphrase(repository, access, () => newPassphrase(session, flags)),
  );
  session.output.summary({ status: created ? "added" : "exists", id, access }, [
    created
      ? `Added ${access} key ${shortId(id)}.`
      : `That passphrase already opens ${access} key ${shortId(id)}.`,
  ]);
  return EXIT.ok;
}

function reportRemoval({ output }: Session, status: string, removal: KeyRemoval, done: string): number {
  if (removal.keptAs) {
    output.warn(
      "Someone removed your key at the same moment. So that the repository is not left without one, it was " +
        `kept as ${shortId(removal.keptAs)}. Look at \`firn key list\`.`,
    );
  }
  output.summary({ status, ...removal }, wrap(`${done} ${SAME_SECRETS}`));
  return removal.keptAs ? EXIT.partial : EXIT.ok;
}

async function remove(session: Session, flags: RepositoryFlags, id: string): Promise<number> {
  const removal = await withRepository(session, flags, (repository) => removeKey(repository, id));
  return reportRemoval(session, "removed", removal, `Removed key ${shortId(removal.removed[0])}.`);
}

async function passwd(session: Session, flags: NewPassphraseFlags): Promise<number> {
  const access = await accessFrom(session, flags);
  const change = await withOpened(
    session,
    access,
    flags,
    (repository) => changePassphrase(repository, access.passphrase, () => newPassphrase(session, flags)),
  );
  return reportRemoval(session, "changed", change, `The new passphrase opens key ${shortId(change.id)}.`);
}

export const define: Define = (command, session) => {
  command.description("Manage the keys that open a repository, and its recovery sheet.");
  const subcommand = (usage: string, description: string): Command => {
    const made = command.command(usage).description(description);
    return addFlags(made, `key ${made.name()}` as CommandName);
  };
  setAction<RepositoryFlags>(
    subcommand("list", "List the keys, oldest first."),
    session,
    ["firn key list --repo /mnt/backup/firn"],
    (flags) => list(session, flags),
  );
  setAction<AddFlags>(
    subcommand("add", "Add a key with a passphrase of its own."),
    session,
    ["firn key add", "firn key add --write-only --new-passphrase-file ci-passphrase.txt"],
    (flags) => add(session, flags),
  );
  setAction<RepositoryFlags>(
    subcommand("remove <id>", "Remove a key, other than the one in use."),
    session,
    ["firn key remove 3fa85f64"],
    (flags, [id]) => remove(session, flags, id),
  );
  setAction<NewPassphraseFlags>(
    subcommand("passwd", "Change the passphrase of the key in use, or set one."),
    session,
    ["firn key passwd", "firn key passwd --passphrase-file old.txt --new-passphrase-file new.txt"],
    (flags) => passwd(session, flags),
  );
  setAction<RepositoryFlags>(
    subcommand("export", "Print the recovery sheet, which opens the repository without a passphrase."),
    session,
    ["firn key export | lpr"],
    (flags) => exportSheet(session, flags),
  );
  setAction<ImportFlags>(
    subcommand(
      "import [file]",
      "Bring back lost keys and config from a recovery sheet: a file, standard input, or typed.",
    ),
    session,
    ["firn key import --repo /mnt/backup/firn", "firn key import sheet.txt --new-passphrase-file new.txt"],
    (flags, [file]) => importFromSheet(session, flags, file),
  );
};
