// The patterns of `find`, and what each says about the names that are worth a look.
import { UsageError } from "../base/errors.ts";
import { parseRule, RuleSet } from "../files/ignore_rules.ts";
import {
  baseName,
  compareNames,
  parseRelativePath,
  type RelativePath,
  ROOT,
  splitPath,
} from "../files/names.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { belowSource, unescapePath } from "../repository/tree/locate_path.ts";

export interface PathPattern {
  /** If set, only these names can be on the way to a match. They are in the order of a listing. */
  names?: readonly string[];
  /** Whether a path that ends in this name could match. */
  mayEndIn(name: string): boolean;
  matches(path: RelativePath, isDirectory: boolean): boolean;
}

/** Matches one path and no other spelling of it, which spares reading the rest of the tree. */
export function exactPattern(wanted: RelativePath): PathPattern {
  return {
    names: [...new Set(splitPath(wanted))].sort(compareNames),
    mayEndIn: (name) => name === baseName(wanted),
    matches: (path) => path === wanted,
  };
}

/** Matches only the first `limit` paths that `pattern` does, so that a loose search of a million files stays short. */
export function firstMatches(pattern: PathPattern, limit: number): PathPattern {
  const [paths, names] = [new Set<RelativePath>(), new Set<string>()];
  return {
    mayEndIn: (name) => paths.size < limit ? pattern.mayEndIn(name) : names.has(name),
    matches(path, isDirectory): boolean {
      if ((paths.size === limit && !paths.has(path)) || !pattern.matches(path, isDirectory)) return false;
      paths.add(path);
      names.add(baseName(path));
      return true;
    },
  };
}

/** Undefined for text that is no glob, such as `a[1.txt`, which can still be a name. */
function glob(pattern: string, ignoreCase: boolean): RuleSet | undefined {
  try {
    return RuleSet.EMPTY.with([parseRule(pattern.normalize(), ignoreCase, "find")], ROOT);
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

/**
 * A pattern matches the end of a path, or all of it if it starts with `/`, `./` or the snapshot's source.
 * It counts both as a glob and as plain text, so that `photo [1].jpg` is found as it is typed.
 */
export function pathPattern(
  typed: string,
  snapshot: Pick<Snapshot, "source">,
  ignoreCase: boolean,
): PathPattern {
  const inSource = belowSource(snapshot, typed) || undefined;
  const isWhole = inSource !== undefined || /^\.?\//.test(typed);
  const text = parseRelativePath(inSource ?? typed);
  if (!text) {
    throw new UsageError("bad-pattern", `"${typed}" names nothing in a snapshot. Try a name, or '*.pdf'.`);
  }
  const fold = (path: string): RelativePath =>
    (ignoreCase ? path.toLowerCase() : path).normalize() as RelativePath;
  const literals = [text, unescapePath(text)].map(fold);
  const names = literals.map(baseName);
  const pathGlob = glob(`${isWhole ? "" : "**"}/${text}`, ignoreCase);
  const nameGlob = glob(`/${baseName(text)}`, ignoreCase);
  return {
    mayEndIn: (name) =>
      names.includes(fold(name)) || nameGlob?.match(name.normalize() as RelativePath, false) !== undefined,
    matches(path, isDirectory): boolean {
      if (typed.endsWith("/") && !isDirectory) return false;
      const folded = fold(path);
      return literals.some((literal) => folded === literal || (!isWhole && folded.endsWith(`/${literal}`))) ||
        pathGlob?.match(path.normalize() as RelativePath, isDirectory) !== undefined;
    },
  };
}
