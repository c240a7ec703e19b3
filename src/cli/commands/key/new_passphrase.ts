import { passphraseFromEnvironment, readPassphraseFile } from "../../../api/passphrase.ts";
import { askNewPassphrase } from "../../access/passphrase.ts";
import type { RepositoryFlags } from "../../options.ts";
import type { Session } from "../../session.ts";

export interface NewPassphraseFlags extends RepositoryFlags {
  newPassphraseFile?: string;
}

export function givenNewPassphrase(session: Session, flags: NewPassphraseFlags): string | undefined {
  return flags.newPassphraseFile === undefined
    ? passphraseFromEnvironment(session, "FIRN_NEW_PASSPHRASE")
    : readPassphraseFile(flags.newPassphraseFile);
}

/** `orElse` ends the message for when none was given and there is no terminal. */
export async function newPassphrase(
  session: Session,
  flags: NewPassphraseFlags,
  orElse = "",
): Promise<string> {
  return givenNewPassphrase(session, flags) ?? await askNewPassphrase(
    session,
    `The new key needs a passphrase. Set FIRN_NEW_PASSPHRASE, or pass --new-passphrase-file.${orElse}`,
  );
}
