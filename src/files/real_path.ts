// Paths with their symlinks resolved. The functions differ in what they do where a part is missing.
import { basename, dirname, join, resolve } from "node:path";
import { UsageError } from "../base/errors.ts";
import { FileError, isFileError, unlessFileError } from "./file_system.ts";
import { localPath, type RelativePath } from "./names.ts";
import { openFileSystem } from "./open_file_system.ts";

const MAX_LINKS = 40;

/** Never fails. It follows a symlink whose target is missing too, so a path means the same while its disk is away. */
export function realPath(path: string, links = MAX_LINKS): string {
  const real = unlessFileError(() => openFileSystem().realPath(path));
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const here = join(realPath(dirname(path), links), basename(path));
  const target = links > 0 ? unlessFileError(() => openFileSystem().readLink(here)) : undefined;
  return target === undefined ? here : realPath(resolve(dirname(here), target), links - 1);
}

/** For a folder to write into, which may still have to be made. It fails at a symlink whose target is missing. */
export function realTarget(typed: string): string {
  const files = openFileSystem();
  const path = resolve(typed).replaceAll(Deno.build.os === "windows" ? "\\" : "/", "/");
  const found = files.find(path);
  const target = found?.kind === "symlink" ? realPath(path) : undefined;
  if (target !== undefined && !files.find(target)) {
    const reason = `It is a symlink to ${target}, which does not exist. Check that its disk is mounted`;
    throw new FileError("ENOENT", reason, "use", path);
  }
  if (found || dirname(path) === path) return files.realPath(path);
  return localPath(realTarget(dirname(path)), basename(path) as RelativePath);
}

/** The real path of a folder that a flag names. */
export function existingFolder(flag: string, path: string): string {
  const files = openFileSystem();
  try {
    const real = files.realPath(resolve(path));
    if (files.stat(real).kind === "directory") return real;
  } catch (error) {
    if (!isFileError(error)) throw error;
    throw new UsageError("not-a-folder", `${flag} needs a folder. ${error.message}`);
  }
  throw new UsageError("not-a-folder", `${flag} needs a folder, and ${path} is not one.`);
}
