// From the paths that a backup names to its source: one root, and the paths below it that are taken.
import { basename, dirname, isAbsolute, join, parse, relative, resolve } from "node:path";
import { SkippedError, UsageError } from "../base/errors.ts";
import { type FileStat, isFileError, unlessFileError } from "../files/file_system.ts";
import { ListedPaths } from "../files/listed_paths.ts";
import { localPath, parentPath, parseRelativePath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { realPath } from "../files/real_path.ts";
import { pointerPath } from "../format/pointer.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Environment } from "../store/store_options.ts";
import { resolveWritten } from "./directories.ts";
import { type ByteReader, readPathList } from "./path_list.ts";
import type { Settings } from "./table.ts";

export interface NamedPaths {
  /** As they were typed. A symlink among them is followed. */
  paths: readonly string[];
  /** Files that list more paths. A symlink in such a list is stored as a symlink. */
  filesFrom?: readonly string[];
  root?: string;
  /** Where the relative paths of a list start, if not here. */
  directory?: string;
  /** What the list "-" reads. */
  input?: ByteReader;
}

export interface SourcePaths {
  /** The root: absolute, with no symlink in it. */
  folder: string;
  /** The root as the user may have spelled it, symlinks and all. */
  typedFolder: string;
  /** Absent where the whole root is taken. */
  paths?: ListedPaths;
  /** Stands for these paths in a backup's default name. */
  label: string;
  /** The places of the typed paths that are not there. */
  missing: string[];
  /** Set if not one of the paths is there. It names one. */
  allMissing?: string;
}

const PATHS_IN_NAME = 4;

function find(path: string): FileStat | undefined {
  return unlessFileError(() => openFileSystem().find(path));
}

/** What cannot be looked at may well be there. A pointer stands for its file. */
function isMissing(path: string): boolean {
  try {
    return !openFileSystem().find(path) && !find(pointerPath(path));
  } catch (error) {
    if (!isFileError(error)) throw error;
    return error.errno === "ENOTDIR";
  }
}

function isInside(path: string, folder: string): boolean {
  const way = relative(folder, path);
  return !isAbsolute(way) && parseRelativePath(way) !== undefined;
}

/** Gathers absolute paths that have no symlink on the way to them. */
class Gathered {
  /** Relative to `top`. */
  readonly paths = new ListedPaths();
  /** `/`, or a drive. */
  top?: string;
  firstMissing?: string;
  anyExists = false;
  /** A list names the files of one folder in a row. */
  #folder?: { typed: string; real: string; volume?: number };

  constructor(private readonly root: string | undefined) {}

  /** Returns the path with the symlinks above it resolved. */
  placeOf(path: string): string {
    const typed = dirname(path);
    if (this.#folder?.typed !== typed) this.#folder = { typed, real: realPath(typed) };
    return join(this.#folder.real, basename(path));
  }

  /** `find` names all that is in a folder, so an entry of a list is dropped where its folder brings it anyway. */
  add(real: string, typed: string, isFromList = false): void {
    if (this.root !== undefined && !isInside(real, this.root)) {
      const what = real === typed ? typed : `${typed}, which leads to ${real},`;
      throw new UsageError(
        "bad-source",
        `${what} is not inside the root, ${this.root}. Choose a higher root.`,
      );
    }
    const { root: top } = parse(real);
    if (top.toLowerCase() !== (this.top ??= top).toLowerCase()) {
      throw new UsageError("bad-source", `${typed} is not on ${this.top}. Make one backup for each drive.`);
    }
    const path = parseRelativePath(real.slice(top.length))!;
    if (!this.anyExists) {
      if (isMissing(real)) this.firstMissing ??= typed;
      else this.anyExists = true;
    }
    const isInListedFolder = isFromList && path !== ROOT && this.paths.covers(parentPath(path));
    if (!isInListedFolder || !this.#comesWithItsFolder(real)) this.paths.add(path);
  }

  /** Inside a listed folder, a path matters only if it is missing, or if `--one-file-system` could leave it out. */
  #comesWithItsFolder(real: string): boolean {
    let outer = parseRelativePath(dirname(real).slice(this.top!.length))!;
    while (!this.paths.has(outer)) outer = parentPath(outer);
    const [stat, around] = [find(real), find(localPath(this.top!, outer))];
    return stat !== undefined && stat.volume === around?.volume;
  }
}

/** Returns what stands for these absolute paths in a backup's default name. */
export function labelOf(names: readonly string[]): string {
  const sorted = [...new Set(names)].sort();
  if (sorted.length <= PATHS_IN_NAME) return sorted.join("+");
  return `${sorted[0]}+${sorted.length - 1}-more-${digestOf(sorted.join("\0")).slice(0, 8)}`;
}

/** Returns the folder above a typed path that is `folder` by another name, or else `folder`. */
function spellingOf(folder: string, typed: string): string {
  for (let path = typed; dirname(path) !== path; path = dirname(path)) {
    if (realPath(path) === folder) return path;
  }
  return folder;
}

/** Reads the lists, and finds the deepest folder that holds all paths. Paths that are missing count too. */
export function locateSource(named: NamedPaths, env: Environment): SourcePaths {
  const { filesFrom = [], directory = ".", input } = named;
  const root = named.root === undefined ? undefined : realPath(resolve(named.root));
  const gathered = new Gathered(root);
  const typed = named.paths.map((path) => resolve(path));
  const targets = typed.map((path) => realPath(path));
  targets.forEach((real, at) => gathered.add(real, typed[at]));
  const exists = (path: string): boolean => find(resolve(directory, path)) !== undefined;
  for (const text of filesFrom.values().flatMap((file) => readPathList(file, input, exists))) {
    const isLiteral = !text.startsWith("~") || exists(text);
    const path = isLiteral ? resolve(directory, text) : resolveWritten(text, directory, env);
    // A last slash means the folder that a symlink leads to, as it does to `find`.
    gathered.add(/\/\.?$/.test(text) ? realPath(path) : gathered.placeOf(path), path, true);
  }
  const { paths, top, anyExists, firstMissing } = gathered;
  if (top === undefined) {
    throw new SkippedError("empty-source", "The list of paths is empty, so there is nothing to archive.");
  }

  const common = localPath(top, paths.common());
  const isOneFile = paths.has(paths.common()) && !isMissing(common) &&
    (find(common) ?? find(pointerPath(common)) ?? { kind: "directory" }).kind !== "directory";
  const folder = root ?? (isOneFile ? dirname(common) : common);
  // A symlink that was followed is kept too, where that does not move the root.
  for (const [at, link] of typed.map((path) => gathered.placeOf(path)).entries()) {
    if (link !== targets[at] && typed.length > 1 && isInside(link, folder)) gathered.add(link, link);
  }
  const below = paths.below(parseRelativePath(folder.slice(top.length)) as RelativePath);
  // A list may name other paths every day, so the backup goes by the list's own name.
  const lists = filesFrom.map((file) =>
    file === "-" || /^\/(dev|proc)\//.test(file) ? join(folder, "...") : realPath(resolve(file))
  );
  return {
    folder,
    typedFolder: named.root === undefined ? spellingOf(folder, typed[0] ?? folder) : resolve(named.root),
    paths: below.has(ROOT) && !below.namesIn(ROOT) ? undefined : below,
    label: labelOf([...targets, ...lists]),
    missing: typed.map((path) => gathered.placeOf(path)).filter(isMissing),
    allMissing: anyExists ? undefined : firstMissing,
  };
}

/** Returns the paths that a backup of the config file names. Undefined for a command. */
export function pathsOf({ path, paths, root, "files-from": filesFrom }: Settings): NamedPaths | undefined {
  return path || paths || filesFrom ? { paths: path ? [path] : paths ?? [], filesFrom, root } : undefined;
}

/** Returns the root of a backup of the config file, as it is spelled there. Undefined for a command. */
export function rootOf(settings: Settings, directory: string, env: Environment): string | undefined {
  const named = pathsOf(settings);
  return named && locateSource({ ...named, directory }, env).typedFolder;
}
