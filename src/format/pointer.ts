// A pointer stands in the source for a file that the repository holds.
import { DamageError } from "../base/errors.ts";
import { splitLines } from "../files/text_file.ts";
import { type Bytes, fromUtf8, MiB, utf8 } from "../base/buffers.ts";
import { decodeEntry, encodeEntry, type Entry } from "./entry.ts";
import type { Keyring } from "./keyring.ts";

const SUFFIX = ".pointer.firn";
const HEADING = "firn pointer 1";
const ADVICE = "# This stands for a file in a backup. `firn restore` into this folder brings the file back.";

export const MAX_POINTER_BYTES = 16 * MiB;

export function pointerPath(path: string): string {
  return path + SUFFIX;
}

/** The name of the file that a pointer of this name stands for. Undefined for any other name. */
export function pointedName(name: string): string | undefined {
  if (!name.endsWith(SUFFIX)) return undefined;
  const stem = name.slice(0, -SUFFIX.length);
  return stem === "" || stem === "." || stem === ".." ? undefined : stem;
}

/** What a pointer says of its file. It may be renamed, and marks belong to a snapshot, so both are left out. */
export function pointerLine(
  { kind, mode, uid, gid, mtime, size, content, attributes, hardLink }: Entry,
): string {
  return encodeEntry({ name: "", kind, mode, uid, gid, mtime, size, content, attributes, hardLink });
}

export function encodePointer(entry: Entry, keys: Keyring): Bytes {
  const line = pointerLine(entry);
  const mac = keys.signer("pointer")(line);
  return utf8(`${HEADING}\n${ADVICE}\nrepository ${keys.repositoryId}\nentry ${line}\nmac ${mac}\n`);
}

/** A pointer that was written under other secrets. Nothing vouches for its `claim`. */
export class ForeignPointer extends DamageError {
  constructor(readonly claim: Entry) {
    super("belongs to another repository");
  }
}

/** The file's entry, with an empty name. Fails with a `DamageError` that completes "The pointer …". */
export function decodePointer(bytes: Uint8Array, keys: Keyring): Entry {
  const lines = splitLines(fromUtf8(bytes)).map((line) => line.trim()).filter((line) => line !== "");
  const field = (name: string): string =>
    lines.find((line) => line.startsWith(`${name} `))?.slice(name.length + 1) ?? "";
  if (lines[0] !== HEADING) throw new DamageError("is damaged, or is not a pointer");
  if (field("mac") === keys.signer("pointer")(field("entry"))) return decodeEntry(field("entry"));
  const isForeign = /^[0-9a-f]{32}$/.test(field("repository")) && field("repository") !== keys.repositoryId;
  throw isForeign ? new ForeignPointer(decodeEntry(field("entry"))) : new DamageError("is damaged");
}
