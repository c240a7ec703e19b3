// Argon2id is the longest wait of a short run. It needs a key's salt, and reading that from the store can take just
// as long. So this machine remembers the salt of the key that opened last, and begins with it at once. The result is
// used only for a key in the store that has the very same salt and costs.
import { utf8 } from "../base/buffers.ts";
import { parseJson } from "../format/json.ts";
import { Derivation, isSameKdf, Kdf, type KeyFile } from "../format/key_file.ts";
import type { Memory } from "./memory.ts";

const NOTE = "kdf";

function rememberedKdf(memory: Memory): Kdf | undefined {
  const note = memory.note(NOTE);
  try {
    return note && parseJson(Kdf, note, NOTE);
  } catch {
    return undefined;
  }
}

export function rememberKdf(memory: Memory, { kdf }: KeyFile): void {
  if (!isSameKdf(rememberedKdf(memory), kdf)) memory.setNote(NOTE, kdf && utf8(JSON.stringify(kdf)));
}

/** `passphrase` is called only if there is a salt to begin with. */
export function deriveFromMemory(
  memory: Memory,
  passphrase: () => string | undefined,
): Derivation | undefined {
  const kdf = rememberedKdf(memory);
  const given = kdf && passphrase();
  return kdf && given !== undefined ? new Derivation(given, kdf) : undefined;
}
