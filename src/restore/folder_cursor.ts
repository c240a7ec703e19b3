// The way to the folders of the target, and the changes to a folder's names that take several steps.
import { FileError, isFileError, type OpenFolder } from "../files/file_system.ts";
import {
  baseName,
  childPath,
  isWithin,
  localPath,
  parentPath,
  type RelativePath,
  ROOT,
} from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { makeWritable } from "./metadata.ts";
import { type Remark, tryOnPath } from "./planned_file.ts";
import { sidePath } from "./side_names.ts";

/** In a deeper tree the folders further up are closed, and opened again from the top when they are needed. */
const MOST_OPEN = 12;

/** Returns where the last name of `path` is in an open folder. */
export function pathIn(folder: OpenFolder, path: string): string {
  return localPath(folder.path, baseName(path) as RelativePath);
}

/**
 * Opens each folder on the way to a path from the one above it, and follows no symlink. Only Linux can hold a
 * folder, so use one cursor for a short stretch of work.
 */
export class FolderCursor implements Disposable {
  readonly #way: { path: RelativePath; folder: OpenFolder }[] = [];

  /** `blocked` are folders that could not be made. Their names may lead to other folders. */
  constructor(private readonly root: string, private readonly blocked: ReadonlyMap<string, string>) {}

  /** The folder stays open until the next call. */
  enter(wanted: RelativePath): OpenFolder {
    const way = this.#way;
    if (way.at(-1)?.path === wanted) return way.at(-1)!.folder;
    while (way.length > 0 && !isWithin(wanted, way.at(-1)!.path)) way.pop()!.folder[Symbol.dispose]();
    for (let top = way.at(-1); top?.path !== wanted; top = way.at(-1)) {
      const next = top && wanted.slice(top.path === ROOT ? 0 : top.path.length + 1).split("/", 1)[0];
      const path = top ? childPath(top.path, next!) : ROOT;
      if (way.push({ path, folder: this.#open(path, top?.folder) }) > MOST_OPEN) {
        way.shift()!.folder[Symbol.dispose]();
      }
    }
    return way.at(-1)!.folder;
  }

  [Symbol.dispose](): void {
    for (const { folder } of this.#way.splice(0)) folder[Symbol.dispose]();
  }

  #open(path: RelativePath, parent: OpenFolder | undefined): OpenFolder {
    const local = localPath(this.root, path);
    const reason = this.blocked.get(path);
    if (reason) throw new FileError("ENOENT", `Its folder could not be made: ${reason}`, "enter", local);
    try {
      return (parent?.files ?? openFileSystem()).openFolder(local);
    } catch (error) {
      if (!isFileError(error, "ENOTDIR", "ELOOP")) throw error;
      throw new FileError("ENOTDIR", `${path || "The target"} is not a folder`, "enter", local);
    }
  }
}

/** Frees a name in `folder` without deleting what has it, and returns that one's new path. */
export function moveAside(folder: OpenFolder, path: RelativePath, snapshotId: string): RelativePath {
  for (let attempt = 1;; attempt++) {
    const aside = sidePath(path, "replaced", snapshotId, attempt);
    try {
      folder.files.renameIfAbsent(pathIn(folder, path), pathIn(folder, aside));
      return aside;
    } catch (error) {
      if (!isFileError(error, "EEXIST")) throw error;
    }
  }
}

/** Follows no symlink, and fails at a mount point: what is mounted is not the folder's to lose. */
function removeTree(cursor: FolderCursor, path: RelativePath, volume: number): void {
  const parent = cursor.enter(parentPath(path));
  const local = pathIn(parent, path);
  if (parent.files.stat(local).kind !== "directory") return parent.files.remove(local);
  const { files, stat } = cursor.enter(path);
  if (stat.mountRoot || stat.volume !== volume) {
    throw new FileError("EBUSY", "Something is mounted in it", "remove", local);
  }
  makeWritable(files, local, stat);
  for (const name of files.names(local, Infinity)) removeTree(cursor, childPath(path, name), volume);
  cursor.enter(parentPath(path)).files.removeDirectory(local);
}

/**
 * Renames a whole file in `folder` over anything. A folder that had the name is deleted afterwards, with
 * `cursor` if there is one, and the remark tells of one that resisted.
 */
export function replaceWith(
  folder: OpenFolder,
  temporary: string,
  path: RelativePath,
  { snapshotId, cursor }: { snapshotId: string; cursor?: FolderCursor },
): Remark[] {
  const { files } = folder;
  const local = pathIn(folder, path);
  const found = files.find(local);
  const aside = found?.kind === "directory" ? moveAside(folder, path, snapshotId) : undefined;
  try {
    files.rename(temporary, local);
  } catch (error) {
    if (aside) files.renameIfAbsent(pathIn(folder, aside), local);
    throw error;
  }
  const reason = aside && cursor && tryOnPath(() => removeTree(cursor, aside, found!.volume));
  if (!reason) return [];
  const message = `cannot delete all of the folder that had this name, now ${baseName(aside)} (${reason})`;
  return [{ kind: "incomplete", message }];
}
