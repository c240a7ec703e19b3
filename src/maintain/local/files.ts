// Reading a folder of this machine for what it may hold. A file that cannot be read costs only that file.
import {
  FileError,
  type FileStat,
  isFileError,
  type ReadableFile,
  unlessFileError,
} from "../../files/file_system.ts";
import { MAX_NAMES } from "../../files/limits.ts";
import { baseName, childPath, localPath, type RelativePath, ROOT } from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import { CACHE_FOLDER } from "../../repository/local_state.ts";
import type { Repository } from "../../repository/repository.ts";
import type { Bytes } from "../../base/buffers.ts";

export type OnUnreadable = (error: FileError) => void;

/** Undefined if the work fails on a file. One that is simply not there is no news. */
function orSkip<Result>(work: () => Result, onUnreadable?: OnUnreadable): Result | undefined {
  return unlessFileError(work, (error) => {
    if (!isFileError(error, "ENOENT", "ENOTDIR")) onUnreadable?.(error);
  });
}

/** Whether a folder is the repository itself or its cache, which hold no file of the user's. */
export function isOwnFolder({ store, local }: Repository, path: string): boolean {
  return path === store.directory || (baseName(path) === CACHE_FOLDER && local.directory.startsWith(path));
}

/** Every regular file below `folder`. Symlinks are not followed, and placeholders are left out. */
export function* filesBelow(
  repository: Repository,
  folder: string,
  onUnreadable?: OnUnreadable,
): Generator<{ path: string; stat: FileStat }> {
  const files = openFileSystem();
  const waiting: RelativePath[] = [ROOT];
  for (let directory; (directory = waiting.pop()) !== undefined;) {
    const here = localPath(folder, directory);
    if (directory !== ROOT && isOwnFolder(repository, here)) continue;
    for (const name of orSkip(() => files.names(here, MAX_NAMES), onUnreadable) ?? []) {
      const path = `${here}/${name}`;
      const stat = orSkip(() => files.stat(path), onUnreadable);
      if (stat?.kind === "directory") waiting.push(childPath(directory, name));
      else if (stat?.kind === "file" && !stat.placeholder) yield { path, stat };
    }
  }
}

/** Undefined where there is no regular file. */
export function openRegular(path: string): (ReadableFile & Disposable) | undefined {
  const files = openFileSystem();
  const stat = files.find(path);
  if (stat?.kind !== "file") return undefined;
  if (stat.placeholder) throw new FileError("ENODATA", "Its content is only in the cloud", "read", path);
  const file = files.open(path);
  return Object.assign(file, { [Symbol.dispose]: () => file.close() });
}

/** In a buffer of its own, which is short where the file ends sooner. */
export function readAt(file: ReadableFile, offset: number, length: number): Bytes {
  const bytes = new Uint8Array(length);
  return bytes.subarray(0, file.read(bytes, offset));
}
