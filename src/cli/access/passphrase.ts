import { UsageError } from "../../base/errors.ts";
import type { Session } from "../command.ts";
import { askSecret, canAsk, choosePassphrase } from "../terminal/prompts.ts";

export const typedPassphrases = new Map<string, string>();

export async function askPassphrase(session: Session, location: string): Promise<string> {
  if (canAsk()) {
    return typedPassphrases.getOrInsert(location, (await askSecret(session, "Passphrase: ")).trim());
  }
  throw new UsageError(
    "no-passphrase",
    `${location} needs a passphrase. Set FIRN_PASSPHRASE, or pass --passphrase-file or --passphrase-command.`,
  );
}

/** Asks twice. `otherwise` is the message for when there is no terminal to ask on. */
export async function askNewPassphrase(session: Session, otherwise: string): Promise<string> {
  if (!canAsk()) throw new UsageError("no-passphrase", otherwise);
  return await choosePassphrase(session);
}
