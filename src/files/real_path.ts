import { basename, dirname, join, resolve } from "node:path";
import { unlessFileError } from "./file_system.ts";
import { openFileSystem } from "./open_file_system.ts";

const MAX_LINKS = 40;

/** Resolves symlinks, also where the path or a link's target is missing, so that it keeps its place in snapshots. */
export function followed(path: string, links = MAX_LINKS): string {
  const real = unlessFileError(() => openFileSystem().realPath(path));
  if (real !== undefined || dirname(path) === path) return real ?? path;
  const here = join(followed(dirname(path), links), basename(path));
  const target = links > 0 ? unlessFileError(() => openFileSystem().readLink(here)) : undefined;
  return target === undefined ? here : followed(resolve(dirname(here), target), links - 1);
}
