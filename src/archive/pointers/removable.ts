// Which of the files that `--remove-local` matches may go. What later runs need stays in the source.
import { isAbsolute, relative } from "node:path";
import { unlessFileError } from "../../files/file_system.ts";
import { nameToBytes, type RelativePath } from "../../files/names.ts";
import { readWholeFile } from "../../files/file_operations.ts";
import { splitLines } from "../../files/text_file.ts";
import { pointedName, pointerPath } from "../../format/pointer.ts";
import { fromUtf8, KiB } from "../../base/buffers.ts";
import type { FileItem } from "../items.ts";
import type { Pass } from "../pass.ts";
import { RULE_FILES } from "../walk/folder_rules.ts";
import { hasAriusName } from "./arius.ts";

const MAX_NAME_BYTES = 255;
const MAX_SECRET_FILE_BYTES = 64 * KiB;

/** Why a file cannot have a pointer. */
export function obstacleTo({ entry, pointer }: FileItem): string | undefined {
  if (pointer === "taken") return `${pointerPath(entry.name)} is in the way`;
  return nameToBytes(pointerPath(entry.name)).length > MAX_NAME_BYTES ? "its name is too long" : undefined;
}

export function isNeededLocally(pass: Pass, path: RelativePath): boolean {
  return pass.neededLocally.some((needed) => {
    const way = relative(needed, pass.locate(path));
    return !/^\.\.([\\/]|$)/.test(way) && !isAbsolute(way);
  });
}

/** Whether the passphrase is the file's first line. */
function holdsSecret(pass: Pass, { path, entry }: FileItem): boolean {
  const { keepSecret } = pass.options;
  if (keepSecret === undefined || entry.size > MAX_SECRET_FILE_BYTES) return false;
  const bytes = unlessFileError(() => readWholeFile(pass.files, pass.locate(path), MAX_SECRET_FILE_BYTES));
  return bytes !== undefined && splitLines(fromUtf8(bytes).trim())[0].trim() === keepSecret;
}

export function mayBeRemoved(pass: Pass, item: FileItem): boolean {
  const { name } = item.entry;
  return !RULE_FILES.includes(name) && !hasAriusName(name) && pointedName(name) === undefined &&
    !obstacleTo(item) &&
    !isNeededLocally(pass, item.path) && !holdsSecret(pass, item);
}
