import { Argument } from "commander";
import { existsSync } from "node:fs";
import { isAbsolute, relative } from "node:path";
import { MAX_RULE_FILE_BYTES } from "../../archive/walk/folder_rules.ts";
import { UsageError } from "../../errors.ts";
import { isFileError } from "../../files/file_system.ts";
import { MAX_NAMES } from "../../files/name_limit.ts";
import {
  childPath,
  compareNames,
  isWithin,
  localPath,
  parseRelativePath,
  type RelativePath,
  ROOT,
  splitPath,
} from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import { parseScope, Scope } from "../../files/scope.ts";
import { readTextFile } from "../../files/text_file.ts";
import { realPath } from "../../jobs/canonical_location.ts";
import { backupNamed } from "../../jobs/config/config.ts";
import { defaultScopePath, placeOf } from "../../jobs/config/read_config.ts";
import { replaceFile } from "../../jobs/config/replace_file.ts";
import { type Define, setAction } from "../define.ts";
import { EXIT } from "../exit_codes.ts";
import type { Session } from "../session.ts";
import { addConfigOption, type ConfigFlags, loadConfig } from "../settings/load_config.ts";
import { printablePath } from "../text.ts";

const MARKS = { included: "[x]", excluded: "[ ]", mixed: "[~]" };

/** A path as it was typed: relative to the source, or in full. */
function pathInSource(source: string, typed: string): RelativePath {
  if (typed.trim() === "") throw new UsageError("bad-path", 'The path is empty. The whole source is ".".');
  const spellings = isAbsolute(typed)
    ? [relative(source, typed), relative(realPath(source), typed), ...typed === "/" ? [""] : []]
    : [typed];
  const path = spellings.filter((one) => !isAbsolute(one)).map(parseRelativePath).find((one) =>
    one !== undefined
  );
  if (path !== undefined) return path;
  throw new UsageError("bad-path", `${typed} is not inside ${source}. Give a path relative to that folder.`);
}

/** The names in one folder of the source, with those that only a rule knows. True for a folder. */
function childrenOf(
  { output }: Session,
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
    if (error.errno !== "ENOTDIR") output.note(`${error.message} Only paths that have rules are shown.`);
  }
  return children;
}

function show(session: Session, source: string, scope: Scope, parent: RelativePath): void {
  const row = (path: RelativePath, label: string): void => {
    const state = scope.coverage(path);
    session.output.row(() => ({ path, state }), () => `${MARKS[state]} ${state.padEnd(8)}  ${label}`);
  };
  const children = childrenOf(session, source, scope, parent);
  row(parent, printablePath(localPath(source, parent)));
  [...children.keys()].sort(compareNames).forEach((name, at) => {
    const branch = at === children.size - 1 ? "└─" : "├─";
    row(childPath(parent, name), `${branch} ${printablePath(name)}${children.get(name) ? "/" : ""}`);
  });
}

function edit(
  { output }: Session,
  { source, file, name }: { source: string; file: string; name: string },
  old: Scope,
  paths: readonly RelativePath[],
  include: boolean,
): void {
  const scope = paths.reduce((scope, path) => scope.with(path, include), old);
  const changed = scope.toText() !== old.toText() || !existsSync(file);
  if (changed) replaceFile(file, scope.toText());
  for (const path of paths.filter((path) => !existsSync(localPath(source, path)))) {
    output.warn(`There is no ${localPath(source, path)} now. The rule applies once there is.`);
  }
  const state = include ? "included" : "excluded";
  const hint = scope.coverage(ROOT) === "excluded"
    ? `Nothing is left, so runs fail until you add a path:\n  firn scope ${name} add PATH`
    : include && old.coverage(ROOT) === "included"
    ? `All is included unless removed. To keep only some paths, start with:\n  firn scope ${name} remove .`
    : "";
  const rules = scope.rules.map(({ path, include }) => ({ path, include }));
  output.summary({ status: changed ? "changed" : "unchanged", file, rules }, [
    ...paths.map((path) =>
      `${printablePath(path)} ${old.coverage(path) === state ? "was already" : "is now"} ${state}.`
    ),
    ...hint ? hint.split("\n") : [],
    `The rules are in ${file}.`,
  ]);
}

function scopeCommand(session: Session, flags: ConfigFlags, [name, verb, ...typed]: string[]): number {
  const config = loadConfig(session, flags);
  const { settings, origins } = backupNamed(config, name);
  const source = settings.path;
  if (source === undefined) {
    throw new UsageError("usage", `"${name}" stores a command's output, which has no scope.`);
  }
  if (verb === "show" ? typed.length > 1 : typed.length === 0) {
    throw new UsageError("usage", `Write: firn scope NAME ${verb} ${verb === "show" ? "[PATH]" : "PATH…"}`);
  }
  const paths = typed.map((path) => pathInSource(source, path));
  const file = settings.scope;
  const scope = file !== undefined && (verb === "show" || existsSync(file))
    ? parseScope(readTextFile(file, "the scope file", MAX_RULE_FILE_BYTES), file)
    : Scope.EVERYTHING;
  if (verb === "show") {
    show(session, source, scope, paths[0] ?? ROOT);
    return EXIT.ok;
  }
  const origin = origins.get("scope");
  if (origin && file === undefined) {
    throw new UsageError("usage", `${placeOf(config, origin.path)}: it says none. Name a file there first.`);
  }
  const sharers = [...config.backups.values()].filter((other) => file && other.settings.scope === file);
  edit(
    session,
    { source, name, file: file ?? defaultScopePath(config.directory, name) },
    scope,
    paths,
    verb === "add",
  );
  if (sharers.length > 1) {
    session.output.warn(`These backups all use that file: ${sharers.map(({ name }) => name).join(", ")}.`);
  }
  return EXIT.ok;
}

export const define: Define = (command, session) => {
  command
    .description(
      "Choose which parts of a backup's folder to keep, or show one level of it as included, excluded or " +
        "mixed. Ignore patterns apply on top of this.",
    )
    .argument("<name>", "a backup in the config file")
    .addArgument(new Argument("<action>", "what to do").choices(["add", "remove", "show"]))
    .argument("[paths...]", "relative to the backup's folder, or in full");
  setAction<ConfigFlags>(addConfigOption(command), session, [
    "firn scope home remove Downloads",
    "# Keep only one folder:",
    "firn scope home remove .",
    "firn scope home add docs/2026",
    "firn scope home show docs",
  ], (flags, operands) => Promise.resolve(scopeCommand(session, flags, operands)));
};
