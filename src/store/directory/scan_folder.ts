import { type FileStat, isFileError, toMilliseconds } from "../../files/file_system.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import type { BlobInfo } from "../store.ts";
import { isUnfinished } from "./publish.ts";
import { unlessMissing } from "./system_errors.ts";

const PAGE_SIZE = 2000;

/**
 * Pages of the blobs, or of the unfinished writes, below `root/folder`. Lazy: a folder's own files come before
 * anything in its subfolders is looked at.
 */
export async function* scanFolder(
  root: string,
  folder: string,
  wanted: "blobs" | "unfinished",
): AsyncGenerator<BlobInfo[]> {
  const subfolders: string[] = [];
  let page: BlobInfo[] = [];
  for (const entry of await readNames(`${root}/${folder}`.slice(0, -1) || "/")) {
    const name = folder + entry;
    const unfinished = isUnfinished(entry);
    if (name === "lost+found" || (wanted === "blobs" && unfinished)) continue;
    const info = examine(`${root}/${name}`);
    if (info?.kind === "directory" && !unfinished) subfolders.push(`${name}/`);
    else if (info && unfinished === (wanted === "unfinished")) {
      page.push({ name, size: info.size, created: Math.floor(toMilliseconds(info.mtime)), access: "online" });
    }
    if (page.length === PAGE_SIZE) {
      yield page;
      page = [];
    }
  }
  if (page.length > 0) yield page;
  for (const subfolder of subfolders) yield* scanFolder(root, subfolder, wanted);
}

async function readNames(path: string): Promise<string[]> {
  // Asking first, and not after a failure, keeps a folder that is made meanwhile from looking like a broken link.
  const present = await unlessMissing(Deno.lstat(path));
  const files = openFileSystem();
  return present ? files.names(files.realPath(path), Infinity) : [];
}

/** Follows a link, and takes a broken one for a file. */
function examine(path: string): FileStat | undefined {
  const files = openFileSystem();
  const found = files.find(path);
  try {
    return found?.kind === "symlink" ? files.stat(files.realPath(path)) : found;
  } catch (error) {
    if (isFileError(error, "ENOENT")) return found;
    throw error;
  }
}
