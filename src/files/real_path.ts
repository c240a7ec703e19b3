// Paths with their symlinks resolved. The functions differ in what they do where a part is missing.
import { basename, dirname, join, resolve } from "node:path";
import { UsageError } from "../base/errors.ts";
import { isFileError, unlessFileError } from "./file_system.ts";
import { openFileSystem } from "./open_file_system.ts";

const MAX_LINKS = 40;

/** An absolute path that stays the same once its missing folders are created. Only a dangling symlink stays in it. */
export function realPath(path: string): string {
  try {
    return Deno.realPathSync(path);
  } catch {
    return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
  }
}

/** Resolves symlinks, also where the path or a link's target is missing, so that it keeps its place in snapshots. */
export function followed(path: string, links = MAX_LINKS): string {
  const real = unlessFileError(() => openFileSystem().realPath(path));
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const here = join(followed(dirname(path), links), basename(path));
  const target = links > 0 ? unlessFileError(() => openFileSystem().readLink(here)) : undefined;
  return target === undefined ? here : followed(resolve(dirname(here), target), links - 1);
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
