// Decides which paths of a folder a backup takes. An archive asks as it walks. A restore asks with the rules that
// a snapshot records, to know what the backup never looked at.
import { fromUtf8, KiB, MiB } from "../base/buffers.ts";
import { formatBytes, plural } from "../base/text.ts";
import { MAX_FILE_BYTES } from "../files/file_operations.ts";
import { FileError, type FileStat, isFileError, unlessFileError } from "../files/file_system.ts";
import {
  DEFAULT_EXCLUDES,
  parseUsableRules,
  type Rule,
  RuleSet,
  withoutQuotes,
} from "../files/ignore_rules.ts";
import { ListedPaths } from "../files/listed_paths.ts";
import { childPath, compareNames, nameFromBytes, type RelativePath, ROOT } from "../files/names.ts";
import { formatScopeLine, parseScope, Scope } from "../files/scope.ts";
import { isComplete, type RecordedRules } from "../format/backup_rules.ts";
import { digestOf } from "../repository/local_state.ts";

/** Which paths of a folder are archived. Every field counts for the subtree cache, also one that is not named here. */
export interface PathSelection {
  /** Without it, the whole folder. */
  paths?: ListedPaths;
  /** In place of this version's default exclusions. */
  defaults?: Rule[];
  /** In order: the last match wins. The default exclusions come before them. */
  exclude?: Rule[];
  scope?: Scope;
  gitignore?: boolean;
  excludeCaches?: boolean;
  /** A folder that holds one of these names is left out. */
  excludeIfPresent?: string[];
  excludeLargerThan?: number;
  /** A folder that holds only firn's history and logs, which change with every run. */
  stateFolder?: string;
  oneFileSystem?: boolean;
  skipSymlinks?: boolean;
}

/** Why a path is left out. */
export interface Exclusion {
  by: "list" | "rule" | "default" | "size" | "kind";
  /** Such as `*.tmp (--exclude)`. */
  reason: string;
}

/** Reads a rule file, of at most `MAX_RULE_FILE_BYTES`. Fails with a `FileError`. */
export type ReadRuleFile = (path: RelativePath) => Uint8Array;

export const MAX_RULE_FILE_BYTES = 4 * MiB;

/** Raise it when a subtree's record has to hold more, or the same rules come to mean something else. */
const CONTEXT_VERSION = 4;
const FAULTS_SHOWN = 5;
/** Every command loads every snapshot, so a list that takes more than this is not recorded. */
const MAX_RECORDED_BYTES = 128 * KiB;

const IGNORE_FILE = ".firnignore";
const GIT_IGNORE_FILE = ".gitignore";
const CACHE_TAG_FILE = "CACHEDIR.TAG";
const CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55";

/** Files that decide what later runs take, and so must stay in the source. */
export const RULE_FILES = [IGNORE_FILE, GIT_IGNORE_FILE, CACHE_TAG_FILE];

/** Returns what a snapshot says of the selection that it was taken with. */
export function recordOf(selection: PathSelection): RecordedRules {
  const { paths, defaults = DEFAULT_EXCLUDES, exclude, scope, stateFolder: _, ...plain } = selection;
  const omitted: string[] = [];
  function ifShort<Item>(name: string, items: Iterable<Item> = []): Item[] | undefined {
    const list = [];
    let bytes = 0;
    for (const item of items) {
      if ((bytes += JSON.stringify(item).length) > MAX_RECORDED_BYTES) return void omitted.push(name);
      list.push(item);
    }
    return list.length > 0 ? list : undefined;
  }
  return {
    paths: ifShort("paths", paths?.values()),
    scope: ifShort("scope", scope?.rules.map(({ path, include }) => ({ path, include }))),
    defaults: defaults.map(({ pattern }) => pattern),
    exclude: ifShort(
      "exclude",
      exclude?.map(({ pattern, ignoreCase }) => ({ pattern, ignoreCase: ignoreCase || undefined })),
    ),
    ...plain,
    omitted: omitted.length > 0 ? omitted : undefined,
  };
}

/** The reverse of `recordOf`. Undefined if the record is incomplete, so that any path may have been left out. */
export function selectionOf(record: RecordedRules): PathSelection | undefined {
  if (!isComplete(record)) return undefined;
  const { paths, scope, defaults, exclude, ...plain } = record;
  const lines = scope?.map(({ path, include }) => formatScopeLine(path as RelativePath, include));
  return {
    ...plain,
    paths: paths && new ListedPaths(paths as RelativePath[]),
    scope: lines && parseScope(lines.join("\n"), "scope"),
    defaults: defaults.map((pattern) => ({ pattern, ignoreCase: true, origin: "default" })),
    exclude: exclude?.map(({ pattern, ignoreCase = false }) => ({ pattern, ignoreCase, origin: "exclude" })),
  };
}

/**
 * Returns a digest of all that decides which paths are taken. A subtree's record counts only under the same. The
 * listed paths are no part of it, because a folder on the way to one gets no record.
 */
export function rootContext(selection: PathSelection): string {
  const settings = Object.entries({ ...selection, paths: undefined, scope: selection.scope?.rules })
    .filter(([, value]) =>
      value !== undefined && value !== false && !(Array.isArray(value) && value.length === 0)
    )
    .sort(([a], [b]) => compareNames(a, b));
  return digestOf(JSON.stringify([CONTEXT_VERSION, DEFAULT_EXCLUDES, MAX_FILE_BYTES, settings]));
}

/** Whether the record says no more than that the whole folder was taken, with this version's defaults. */
export function isPlain(record: RecordedRules): boolean {
  return JSON.stringify(record) === JSON.stringify(recordOf({}));
}

export function byRule({ written, pattern, origin }: Rule): Exclusion {
  return { by: origin === "default" ? "default" : "rule", reason: `${written ?? pattern} (${origin})` };
}

/** The rules in force within one folder. It judges that folder's names, and takes the folders above as included. */
export class PathFilter {
  private constructor(
    private readonly selection: PathSelection,
    readonly exclude: RuleSet,
    /** Stands for all that decides which paths are taken. Undefined in and below a rule file with a fault. */
    readonly context: string | undefined,
    /** Whether this folder is only on the way to listed paths, so that its other names are no part of the backup. */
    readonly isOnTheWay: boolean,
    /** Whether this very folder has a rule file that could not be applied in full. */
    readonly hasFault = false,
  ) {}

  static aboveRoot(selection: PathSelection): PathFilter {
    const { defaults = DEFAULT_EXCLUDES, exclude = [], paths } = selection;
    const rules = RuleSet.EMPTY.with(defaults, ROOT).with(exclude, ROOT, true);
    return new PathFilter(selection, rules, rootContext(selection), paths !== undefined);
  }

  /**
   * Returns the filter within a folder that holds `names`. `onFault` hears of a rule file that cannot be applied in
   * full. The rule files that are `doubtful` may leave paths out, but their `!` rules bring none back.
   */
  within(
    folder: RelativePath,
    names: readonly string[],
    read: ReadRuleFile,
    onFault: (path: RelativePath, message: string) => void,
    doubtful: readonly string[] = [],
  ): PathFilter {
    let { exclude, context } = this;
    let hasFault = false;
    for (const name of this.selection.gitignore ? [GIT_IGNORE_FILE, IGNORE_FILE] : [IGNORE_FILE]) {
      if (!this.#holds(folder, names, name)) continue;
      const { rules: all, fault } = rulesIn(read, childPath(folder, name), name);
      const rules = doubtful.includes(name) ? all.filter(({ pattern }) => !pattern.startsWith("!")) : all;
      if (fault) {
        onFault(childPath(folder, name), fault);
        hasFault = true;
        context = undefined;
      }
      if (rules.length > 0) {
        exclude = exclude.with(rules, folder, name === IGNORE_FILE);
        context &&= digestOf(JSON.stringify([context, rules]));
      }
    }
    return new PathFilter(this.selection, exclude, context, this.passesThrough(folder), hasFault);
  }

  /** Whether a subfolder is only on the way to listed paths. */
  passesThrough(folder: RelativePath): boolean {
    return this.isOnTheWay && !this.selection.paths!.has(folder);
  }

  /** Judges a path by its name. `used` gains the key of each watched rule that matches. */
  byName(path: RelativePath, isDirectory: boolean, used?: Set<string>): Exclusion | undefined {
    const { paths, scope = Scope.EVERYTHING } = this.selection;
    if (this.isOnTheWay && !(isDirectory ? paths!.leadsTo(path) : paths!.has(path))) {
      return { by: "list", reason: "it is not among the listed paths" };
    }
    const { state, rule } = scope.verdict(path);
    const excluding = this.exclude.match(path, isDirectory, used);
    if (state === "excluded" || (state === "passed-through" && !isDirectory)) {
      return { by: "rule", reason: `- ${rule!.path} (${rule!.origin})` };
    }
    return excluding && byRule(excluding);
  }

  /** Judges anything but a folder by what it is. */
  byStat({ kind, size }: Pick<FileStat, "kind" | "size">): Exclusion | undefined {
    const { excludeLargerThan: limit, skipSymlinks } = this.selection;
    if (kind === "file") {
      return limit !== undefined && size > limit
        ? { by: "size", reason: `it is larger than ${formatBytes(limit)} (--exclude-larger-than)` }
        : undefined;
    }
    if (kind === "socket") return { by: "kind", reason: "it is a socket" };
    if (kind === "symlink" && skipSymlinks) {
      return { by: "kind", reason: "it is a symlink (--skip-symlinks)" };
    }
  }

  /** Judges a subfolder by the names in it. The source's own folder is never judged. */
  byContent(folder: RelativePath, names: readonly string[], read: ReadRuleFile): Exclusion | undefined {
    const { excludeCaches, excludeIfPresent } = this.selection;
    const marker = excludeIfPresent?.find((name) => this.#holds(folder, names, name));
    if (marker !== undefined) return { by: "rule", reason: `it holds ${marker} (--exclude-if-present)` };
    if (!excludeCaches || !this.#holds(folder, names, CACHE_TAG_FILE)) return undefined;
    const tag = unlessFileError(() => read(childPath(folder, CACHE_TAG_FILE)));
    return tag !== undefined && fromUtf8(tag).startsWith(CACHE_TAG)
      ? { by: "kind", reason: "it is tagged as a cache (--exclude-caches)" }
      : undefined;
  }

  /** Whether the backup stays out of a subfolder that is on another file system. It enters one that was listed. */
  stopsAtMount(folder: RelativePath): boolean {
    return this.selection.oneFileSystem === true && !this.selection.paths?.leadsTo(folder);
  }

  /** A file beside the listed paths has no say, or adding a path could change what the others hold. */
  #holds(folder: RelativePath, names: readonly string[], name: string): boolean {
    return names.includes(name) &&
      (!this.passesThrough(folder) || this.selection.paths!.has(childPath(folder, name)));
  }
}

/** Whoever owns a folder writes its rule file, so nothing in one may stop the run. */
function rulesIn(read: ReadRuleFile, path: RelativePath, name: string): { rules: Rule[]; fault?: string } {
  try {
    const bytes = read(path);
    // A `.gitignore` was written for git, in which a line that makes no sense matches nothing.
    if (name === GIT_IGNORE_FILE) return { rules: parseUsableRules(fromUtf8(bytes), path) };
    if (bytes.includes(0)) {
      throw new FileError("EILSEQ", "It is not UTF-8 text. Save it as UTF-8", "read", path);
    }
    const faults: string[] = [];
    const text = nameFromBytes(bytes).replace(/^\ufeff/, "");
    const rules = parseUsableRules(text, path, (fault) => faults.push(fault)).flatMap((rule) => {
      if (rule.pattern.isWellFormed()) return [withoutQuotes(rule)];
      faults.push(`${rule.origin}: the line is not UTF-8 text. Save the file as UTF-8.`);
      return [];
    });
    if (faults.length === 0) return { rules };
    const count = plural(faults.length, "rule was", "rules were");
    return { rules, fault: `${count} not applied. ${faults.slice(0, FAULTS_SHOWN).join(" ")}` };
  } catch (error) {
    if (!isFileError(error)) throw error;
    return { rules: [], fault: `its rules were not applied: ${error.reason}` };
  }
}
