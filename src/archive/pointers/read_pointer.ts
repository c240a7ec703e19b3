import { DamageError } from "../../base/errors.ts";
import { isFileError } from "../../files/file_system.ts";
import { baseName, type RelativePath } from "../../files/names.ts";
import { readWholeFile } from "../../files/file_operations.ts";
import type { Entry } from "../../format/entry.ts";
import { decodePointer, MAX_POINTER_BYTES, pointerPath } from "../../format/pointer.ts";
import type { Item } from "../items.ts";
import type { Pass } from "../pass.ts";

export type PointerReading =
  | { entry: Entry; fault?: undefined }
  /** `fault` completes "Its pointer …". Without one, what has that name is not a regular file. */
  | { entry?: undefined; fault?: string };

/** Reads what has the name of the pointer to `path`. */
export function readPointer(pass: Pass, path: RelativePath): PointerReading {
  const location = pointerPath(pass.locate(path));
  try {
    if (pass.files.find(location)?.kind !== "file") return {};
    return {
      entry: decodePointer(readWholeFile(pass.files, location, MAX_POINTER_BYTES), pass.repository.keys),
    };
  } catch (error) {
    if (error instanceof DamageError) return { fault: error.message };
    if (isFileError(error)) return { fault: `cannot be read: ${error.reason}` };
    throw error;
  }
}

/** What a pointer makes of a path that has no file. */
export function standIn(path: RelativePath, { entry, fault }: PointerReading): Item | undefined {
  if (entry) return { type: "entry", path, entry: { ...entry, name: baseName(path), cloudOnly: true } };
  return fault === undefined ? undefined : { type: "unreadable", path, reason: `Its pointer ${fault}` };
}
