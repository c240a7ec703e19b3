import { UsageError } from "../../base/errors.ts";
import type { Session } from "../command.ts";
import { askSecret, canAsk } from "../terminal/prompts.ts";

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
