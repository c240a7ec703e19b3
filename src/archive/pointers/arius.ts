// Arius, another archiver, leaves NAME.pointer.arius in place of a file that it has moved to its own store.
import { formatCount } from "../../base/text.ts";
import { unlessFileError } from "../../files/file_system.ts";
import type { RelativePath } from "../../files/names.ts";
import { readWholeFile } from "../../files/file_operations.ts";
import { pointerPath } from "../../format/pointer.ts";
import { KiB } from "../../base/buffers.ts";
import type { Pass } from "../pass.ts";

const SUFFIX = ".pointer.arius";
const MAX_BYTES = 4 * KiB;
const CONTENT = /^([0-9a-f]{64}|\{.*\})$/is;
const FILES_NAMED = 10;

export function hasAriusName(path: string): boolean {
  return path.endsWith(SUFFIX);
}

/** If `path` is an Arius pointer, the file that it stands for, unless firn can archive that itself. */
export function fileOnlyInArius(pass: Pass, path: RelativePath): RelativePath | undefined {
  if (!hasAriusName(path)) return undefined;
  const { files } = pass;
  const file = path.slice(0, -SUFFIX.length) as RelativePath;
  return unlessFileError(() => {
    if (files.find(pass.locate(file)) ?? files.find(pointerPath(pass.locate(file)))) return undefined;
    const text = new TextDecoder().decode(readWholeFile(files, pass.locate(path), MAX_BYTES));
    return CONTENT.test(text.trim()) ? file : undefined;
  });
}

/** For the files of one folder. */
export function ariusWarning(files: readonly RelativePath[]): string {
  const more = files.length - FILES_NAMED;
  const names = files.slice(0, FILES_NAMED).join(", ") + (more > 0 ? ` and ${formatCount(more)} more` : "");
  return `The content of ${names} is not in this backup. The source has only Arius pointers (NAME${SUFFIX}) ` +
    "in place of that. Restore it with Arius, and archive again.";
}
