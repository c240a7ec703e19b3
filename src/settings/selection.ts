// From the settings that choose files to the plain values that an archive takes. People write a path of the
// source in many ways: from its top, in full, from their home, or in quotes.
import { isAbsolute, relative } from "node:path";
import { MAX_NAMES } from "../files/file_operations.ts";
import { isFileError, unlessFileError } from "../files/file_system.ts";
import { nameTest, unquoted } from "../files/ignore_pattern.ts";
import { parseRules, rewritten, type Rule, withoutQuotes } from "../files/ignore_rules.ts";
import {
  childPath,
  localPath,
  parseRelativePath,
  type RelativePath,
  ROOT,
  splitPath,
} from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { parseScope, type Scope, type ScopeRule } from "../files/scope.ts";
import { readTextFile } from "../files/text_file.ts";
import { pointedName } from "../format/pointer.ts";
import { MAX_RULE_FILE_BYTES } from "../local/path_filter.ts";
import { type Environment, homeDirectory } from "../store/store_options.ts";
import { fieldOf } from "./setting.ts";
import { SELECTION, type SelectionSettings } from "./table.ts";

const LEADING_VARIABLE = /^(?:~(?=\/)|(?:\$(\w+)|\$\{(\w+)\}|%(\w+)%)(?=\/|$))/;
const USER_VARIABLE = /(?<=\/)\$(?:USER|\{USER\})(?=\/|$)/g;

/** A path as it was typed: from the source's root, or in full under one of `roots`. Undefined if it is outside. */
export function pathInSource(typed: string, roots: readonly string[]): RelativePath | undefined {
  const spellings = isAbsolute(typed) ? roots.map((root) => relative(root, typed)) : [typed];
  return spellings.filter((path) => !isAbsolute(path)).map(parseRelativePath).find((path) =>
    path !== undefined
  );
}

function withSlashes(path: string): string {
  return Deno.build.os === "windows" ? path.replaceAll("\\", "/") : path;
}

function exists(root: string, name: string): boolean {
  return unlessFileError(() => openFileSystem().find(localPath(root, name as RelativePath))) !== undefined;
}

/** The full paths that `text` may stand for, where it starts with `/`, `~` or a variable that names a folder. */
function fullSpellings(text: string, env: Environment, escape = (path: string): string => path): string[] {
  const [start = "", ...names] = text.match(LEADING_VARIABLE) ?? [];
  const variable = names.find(Boolean) ?? "HOME";
  const folder = start && (variable === "HOME" ? homeDirectory(env) : env[variable]);
  const rest = text.slice(start.length).replace(
    USER_VARIABLE,
    (written) => env.USER ? escape(env.USER) : written,
  );
  if (!folder || !isAbsolute(folder)) return !start && isAbsolute(rest) ? [rest] : [];
  const real = unlessFileError(() => openFileSystem().realPath(folder));
  return [folder, real ?? folder].map((path) => escape(withSlashes(path).replace(/\/$/, "")) + rest);
}

/** What is left of a pattern that starts with the source's own path. Undefined if it does not. */
function patternBelow(root: string, pattern: string, ignoreCase: boolean): string | undefined {
  const [names, globs] = [withSlashes(root).split("/").filter(Boolean), pattern.split(/\/+/)];
  if (globs[0] === "") globs.shift();
  const leadsThere = names.every((name, at) => {
    const glob = globs[at];
    // A pattern that starts with a wildcard is meant from the source's top.
    if (!glob || glob === "**" || (at === 0 && /[*?]/.test(glob))) return false;
    return glob === name || nameTest(glob, ignoreCase).test(name);
  });
  const rest = globs.slice(names.length).join("/");
  return leadsThere && rest !== "" ? `/${rest}` : undefined;
}

/**
 * A rule may be in quotes, and may give its path in full, as other backup tools have it.
 * `roots` are the spellings of the source's path, the real one first.
 */
export function ruleInSource(rule: Rule, roots: readonly string[], env: Environment): Rule {
  const [, negation, pattern] = withoutQuotes(rule).pattern.match(/^(!?)(.*)$/s)!;
  const escape = (path: string): string => path.replace(/[*?[\\]/g, "\\$&");
  const below = roots.flatMap((root) => {
    const start = pattern.startsWith(`${root}/`) ? root.slice(1) : pattern.split("/").find(Boolean);
    // The source may really hold a folder of that name.
    if (start && root !== "/" && exists(roots[0], start)) return [];
    return fullSpellings(pattern, env, escape).flatMap((full) =>
      patternBelow(root, full, rule.ignoreCase) ?? []
    );
  });
  return rewritten(rule, negation + (below[0] ?? pattern));
}

/** Finds paths in the source as its folders spell them. A look-up alone would not show that on exFAT or macOS. */
class Speller {
  /** For each folder, its names by their folded form. Undefined where it cannot be listed. */
  readonly #folders = new Map<RelativePath, Map<string, string[]> | undefined>();

  constructor(private readonly root: string) {}

  /** Undefined if the path is not there. What lies in an unreadable folder is taken to be. */
  find(path: RelativePath): RelativePath | undefined {
    let found = ROOT;
    for (const name of splitPath(path)) {
      const folder = this.#namesIn(found);
      const alike = folder ? folder.get(folded(name)) ?? [] : [name];
      const spelling = alike.includes(name)
        ? name
        : alike.find((other) => other.normalize() === name.normalize()) ?? (alike.length === 1 && alike[0]);
      if (!spelling) return undefined;
      found = childPath(found, spelling);
    }
    return found;
  }

  #namesIn(folder: RelativePath): Map<string, string[]> | undefined {
    if (!this.#folders.has(folder)) this.#folders.set(folder, this.#list(folder));
    return this.#folders.get(folder);
  }

  #list(folder: RelativePath): Map<string, string[]> | undefined {
    try {
      const names = openFileSystem().names(localPath(this.root, folder), MAX_NAMES);
      return Map.groupBy(new Set([...names, ...names.flatMap((name) => pointedName(name) ?? [])]), folded);
    } catch (error) {
      if (!isFileError(error)) throw error;
      return isFileError(error, "ENOTDIR", "ELOOP") ? new Map() : undefined;
    }
  }
}

function folded(name: string): string {
  return name.normalize().toLowerCase();
}

/** The scope with each path as the source spells it, and a warning for each rule that may not do what was meant. */
export function scopeInSource(
  written: Scope,
  roots: readonly string[],
  env: Environment,
): { scope: Scope; warnings: string[] } {
  const speller = new Speller(roots[0]);
  const warnings = new Set<string>();
  const inFull = (rule: ScopeRule): RelativePath[] =>
    fullSpellings(unquoted(rule.written).replace(/^~$/, "~/"), env).flatMap((full) =>
      pathInSource(full, roots) ?? []
    );
  // `- /data` in /data may be about a subfolder that has gone. It means everything only beside `+ /data/x`.
  const includesInFull = written.rules.some((rule) => rule.include && inFull(rule).length > 0);
  const includes = new Map(written.rules.map(({ path, include }) => [path, include]));
  const scope = written.respelled((rule) => {
    const full = inFull(rule).filter((path) => path !== ROOT || includesInFull);
    const readings = [rule.path, parseRelativePath(unquoted(rule.written)) ?? rule.path, ...full];
    const line = `${rule.origin}: "${rule.include ? "+" : "-"} ${rule.written}"`;
    for (const reading of readings) {
      const path = speller.find(reading);
      if (path === undefined || includes.get(path) === !rule.include) continue;
      includes.set(path, rule.include);
      if (!rule.include && path.normalize() !== reading.normalize()) {
        warnings.add(`${line} leaves out ${path}, though the letter case differs. Correct the line.`);
      }
      return path;
    }
    warnings.add(`${line} matches nothing in ${roots[0]}. Check the path.`);
    return rule.path;
  });
  if (scope.rules.length > 0 && scope.rules.every(({ include }) => include)) {
    warnings.add(
      `${scope.rules[0].origin}: a scope with only "+" lines leaves nothing out. ` +
        'To keep only those paths, add a line with just "-".',
    );
  }
  return { scope, warnings: [...warnings] };
}

export function readExcludeFile(path: string): Rule[] {
  return parseRules(readTextFile(path, "the exclude file", MAX_RULE_FILE_BYTES), path);
}

export function readScopeFile(path: string): Scope {
  return parseScope(readTextFile(path, "the scope file", MAX_RULE_FILE_BYTES), path);
}

/** These are patterns, files and paths, which have to be read and fitted to the source first. */
const READ_FIRST = ["exclusions", "scope", "sentinel"] as const;

/**
 * Returns all other values of the selection group, in the table's order, so that a new row reaches the archive
 * and the subtree cache's hash by itself. A toggle that is off is left out, like one that is not given.
 */
export function plainSelection(
  request: SelectionSettings,
): Omit<SelectionSettings, typeof READ_FIRST[number]> {
  const fields = Object.entries(SELECTION.rows).map(([name, row]) => fieldOf(name, row))
    .filter((field) => !(READ_FIRST as readonly string[]).includes(field)) as (keyof SelectionSettings)[];
  const given = fields.filter((field) => request[field] !== undefined && request[field] !== false);
  return Object.fromEntries(given.map((field) => [field, request[field]]));
}
