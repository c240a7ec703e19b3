import { Argument } from "commander";
import { existsSync } from "node:fs";
import { EXIT } from "../../../api/outcome.ts";
import { UsageError } from "../../../base/errors.ts";
import { type RelativePath, ROOT } from "../../../files/names.ts";
import { Scope } from "../../../files/scope.ts";
import { realPath } from "../../../settings/canonical_location.ts";
import { backupNamed } from "../../../settings/config/config.ts";
import { defaultScopePath, placeOf } from "../../../settings/config/read_config.ts";
import { pathInSource, scopeInSource } from "../../../settings/path_in_source.ts";
import { readScopeFile } from "../../../settings/rule_files.ts";
import { type Define, setAction } from "../../define.ts";
import { addFlags } from "../../flags.ts";
import type { Session } from "../../session.ts";
import { type ConfigFlags, loadConfig } from "../../settings/load_config.ts";
import { editScope } from "./edit.ts";
import { showScope } from "./show.ts";

function checkedPath(source: string, typed: string): RelativePath {
  if (typed.trim() === "") throw new UsageError("bad-path", 'The path is empty. The whole source is ".".');
  const path = pathInSource(typed, [source, realPath(source)]) ?? (typed === "/" ? ROOT : undefined);
  if (path !== undefined) return path;
  throw new UsageError("bad-path", `${typed} is not inside ${source}. Give a path relative to that folder.`);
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
  const paths = typed.map((path) => checkedPath(source, path));
  const file = settings.scope;
  const scope = file !== undefined && (verb === "show" || existsSync(file))
    ? scopeInSource(readScopeFile(file), [realPath(source), source], session.env).scope
    : Scope.EVERYTHING;
  if (verb === "show") {
    showScope(session, source, scope, paths[0] ?? ROOT);
    return EXIT.ok;
  }
  const origin = origins.get("scope");
  if (origin && file === undefined) {
    throw new UsageError("usage", `${placeOf(config, origin.path)}: it says none. Name a file there first.`);
  }
  const sharers = [...config.backups.values()].filter((other) => file && other.settings.scope === file);
  const target = { source, name, file: file ?? defaultScopePath(config.directory, name) };
  editScope(session, target, scope, paths, verb === "add");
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
  addFlags(command, "scope");
  setAction<ConfigFlags>(command, session, [
    "firn scope home remove Downloads",
    "# Keep only one folder:",
    "firn scope home remove .",
    "firn scope home add docs/2026",
    "firn scope home show docs",
  ], (flags, operands) => scopeCommand(session, flags, operands));
};
