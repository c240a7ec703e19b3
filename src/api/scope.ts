// The jobs on a backup's scope: which parts of its folder it keeps.
import { existsSync } from "node:fs";
import { UsageError } from "../base/errors.ts";
import { isFileError } from "../files/file_system.ts";
import { MAX_NAMES } from "../files/file_operations.ts";
import {
  childPath,
  compareNames,
  isWithin,
  localPath,
  type RelativePath,
  ROOT,
  splitPath,
} from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { Scope } from "../files/scope.ts";
import { backupNamed, type Config, defaultScopePath, placeOf } from "../settings/config/config.ts";
import { replaceFile } from "../settings/config/edit.ts";
import { realPath } from "../files/real_path.ts";
import { pathInSource, readScopeFile, scopeInSource } from "../settings/selection.ts";
import { rootOf } from "../settings/source_paths.ts";
import type { Watcher } from "./job.ts";
import type { Caller } from "./open.ts";

export interface ScopeRow {
  path: RelativePath;
  state: ReturnType<Scope["coverage"]>;
}

/** One folder of the source, and the names in it. */
export interface ScopeLevel extends ScopeRow {
  /** The folder's path on this machine. */
  folder: string;
  children: (ScopeRow & { name: string; isFolder: boolean })[];
}

export interface ScopeChange {
  /** Relative to the backup's folder, or in full. */
  path: string;
  include: boolean;
}

export interface ScopeEdit {
  file: string;
  isChanged: boolean;
  paths: RelativePath[];
  before: Scope;
  after: Scope;
}

function sourceOf({ env }: Caller, config: Config, name: string): string {
  const root = rootOf(backupNamed(config, name).settings, config.directory, env);
  if (root !== undefined) return root;
  throw new UsageError("usage", `"${name}" stores a command's output, which has no scope.`);
}

function checkedPath(source: string, typed: string): RelativePath {
  if (typed.trim() === "") throw new UsageError("bad-path", 'The path is empty. The whole source is ".".');
  const path = pathInSource(typed, [source, realPath(source)]) ?? (typed === "/" ? ROOT : undefined);
  if (path !== undefined) return path;
  throw new UsageError("bad-path", `${typed} is not inside ${source}. Give a path relative to that folder.`);
}

function savedScope({ env }: Caller, source: string, file: string | undefined): Scope {
  if (file === undefined) return Scope.EVERYTHING;
  return scopeInSource(readScopeFile(file), [realPath(source), source], env).scope;
}

/** Returns the names in one folder of the source, with those that only a rule knows. True marks a folder. */
function childrenOf(
  context: Watcher,
  source: string,
  scope: Scope,
  parent: RelativePath,
): Map<string, boolean> {
  const children = new Map<string, boolean>();
  for (const { path } of scope.rules.filter(({ path }) => path !== parent && isWithin(path, parent))) {
    const [name, ...deeper] = splitPath(path).slice(splitPath(parent).length);
    children.set(name, children.get(name) || deeper.length > 0);
  }
  const files = openFileSystem();
  const folder = localPath(realPath(source), parent);
  try {
    for (const name of files.names(folder, MAX_NAMES)) {
      children.set(name, files.find(`${folder}/${name}`)?.kind === "directory");
    }
  } catch (error) {
    if (!isFileError(error)) throw error;
    if (error.errno !== "ENOTDIR") {
      context.emit({ kind: "note", message: `${error.message} Only paths that have rules are shown.` });
    }
  }
  return children;
}

function withChanges(scope: Scope, source: string, changes: readonly ScopeChange[]): Scope {
  return changes.reduce(
    (changed, { path, include }) => changed.with(checkedPath(source, path), include),
    scope,
  );
}

/** `path` is relative to the backup's folder, or in full. `changes` count as made, and are not saved. */
export function readScopeLevel(
  context: Watcher,
  caller: Caller,
  request: { config: Config; name: string; path?: string; changes?: readonly ScopeChange[] },
): ScopeLevel {
  const { config, name, path: typed = ".", changes = [] } = request;
  const source = sourceOf(caller, config, name);
  const parent = checkedPath(source, typed);
  const scope = withChanges(
    savedScope(caller, source, backupNamed(config, name).settings.scope),
    source,
    changes,
  );
  const row = (path: RelativePath): ScopeRow => ({ path, state: scope.coverage(path) });
  const children = [...childrenOf(context, source, scope, parent)].sort(([a], [b]) => compareNames(a, b))
    .map(([name, isFolder]) => ({ ...row(childPath(parent, name)), name, isFolder }));
  return { ...row(parent), folder: localPath(source, parent), children };
}

/** Includes or excludes the paths, in order, and saves the scope. */
export function editScope(
  context: Watcher,
  caller: Caller,
  request: { config: Config; name: string; changes: readonly ScopeChange[] },
): ScopeEdit {
  const { config, name, changes } = request;
  const warn = (message: string): void => context.emit({ kind: "warning", message });
  const source = sourceOf(caller, config, name);
  const { settings: { scope: named }, origins } = backupNamed(config, name);
  const paths = changes.map(({ path }) => checkedPath(source, path));
  const before = savedScope(caller, source, named && existsSync(named) ? named : undefined);
  const origin = origins.get("scope");
  if (origin && named === undefined) {
    throw new UsageError("usage", `${placeOf(config, origin.path)}: it says none. Name a file there first.`);
  }
  const file = named ?? defaultScopePath(config.directory, name);
  const after = withChanges(before, source, changes);
  const isChanged = after.toText() !== before.toText() || !existsSync(file);
  if (isChanged) replaceFile(file, after.toText());
  for (const path of paths.map((path) => localPath(source, path)).filter((path) => !existsSync(path))) {
    warn(`There is no ${path} now. The rule applies once there is.`);
  }
  const sharers = [...config.backups.values()].filter((other) => named && other.settings.scope === named);
  if (sharers.length > 1) {
    warn(`These backups all use that file: ${sharers.map(({ name }) => name).join(", ")}.`);
  }
  return { file, isChanged, paths, before, after };
}
