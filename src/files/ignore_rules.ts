import { UsageError } from "../base/errors.ts";
import { ANY_DEPTH, type NameTest, nameTest, parsePattern, unquoted } from "./ignore_pattern.ts";
import { baseName, isWithin, type RelativePath, ROOT } from "./names.ts";
import { splitLines } from "./text_file.ts";

export interface Rule {
  /** In gitignore syntax. */
  pattern: string;
  /** What the user wrote, where that is not `pattern`. */
  written?: string;
  ignoreCase: boolean;
  /** Such as `--exclude`, `sub/.firnignore:3` or `default`. */
  origin: string;
}

/** What Synology, Windows and macOS keep on a disk for themselves. Windows spells these names in several ways. */
export const DEFAULT_EXCLUDES: Rule[] = [
  ...["@eaDir/", "SynoResource/"],
  ...["Thumbs.db", "System Volume Information/", "$RECYCLE.BIN/"],
  ...["/pagefile.sys", "/hiberfil.sys", "/swapfile.sys", "/DumpStack.log.tmp"],
  ...[
    ".DS_Store",
    ".Spotlight-V100/",
    ".fseventsd/",
    ".Trashes/",
    ".TemporaryItems/",
    ".DocumentRevisions-V100/",
  ],
].map((pattern) => ({ pattern, ignoreCase: true, origin: "default" }));

/** One rule from a flag or a config file. There are no comments there, so `#recycle` is a name. */
export function parseRule(pattern: string, ignoreCase: boolean, origin: string): Rule {
  parsePattern(pattern, origin);
  return { pattern, ignoreCase, origin };
}

/** macOS ends some names with a carriage return. These two ways to match it are not line ends. */
const NAMED_RETURN = /\[\r\]|(?<=^Icon)\r(?=\r\n)/gm;

function ruleLines(text: string, fileName: string): { line: string; origin: string }[] {
  return splitLines(text.replace(NAMED_RETURN, "[[:cntrl:]]"))
    .map((line, index) => ({ line, origin: `${fileName}:${index + 1}` }))
    .filter(({ line }) => !/^\s*(#|$)/.test(line));
}

export function parseRules(text: string, fileName: string): Rule[] {
  return ruleLines(text, fileName).map(({ line, origin }) => parseRule(line, false, origin));
}

/** The rules of a file that the walk came upon. A line that makes no sense is left out, and `onFault` hears why. */
export function parseUsableRules(text: string, fileName: string, onFault?: (fault: string) => void): Rule[] {
  return ruleLines(text, fileName).flatMap(({ line, origin }) => {
    try {
      return [parseRule(line, false, origin)];
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      onFault?.(error.message);
      return [];
    }
  });
}

/** The same rule with another pattern, which is what the user meant by the first. */
export function rewritten(rule: Rule, pattern: string): Rule {
  return pattern === rule.pattern ? rule : { ...rule, pattern, written: rule.written ?? rule.pattern };
}

/** Drops quotes that no shell has taken away, unless what they hold is no rule. */
export function withoutQuotes(rule: Rule): Rule {
  const pattern = unquoted(rule.pattern);
  try {
    if (pattern !== rule.pattern) parsePattern(pattern, rule.origin);
    return rewritten(rule, pattern);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return rule;
  }
}

/** Tells a rule from the others in force, in this run and the next. */
export function ruleKey({ origin, pattern }: Rule): string {
  return `${origin} ${pattern}`;
}

type FolderTest = NameTest | typeof ANY_DEPTH;

interface Matcher {
  rule: Rule;
  base: RelativePath;
  negated: boolean;
  onlyDirectories: boolean;
  folders: FolderTest[];
  /** Which of `folders` are names without a wildcard. */
  plain: boolean[];
  name: NameTest;
}

/** An ordered list of rules, in which the last match wins. */
export class RuleSet {
  static readonly EMPTY: RuleSet = new RuleSet([], []);

  #inAnyCase?: RuleSet;

  private constructor(
    private readonly matchers: readonly Matcher[],
    /** Those that are tied to a place, and whose user should hear if they match nothing. */
    private readonly watched: readonly Matcher[],
  ) {}

  /** The same rules, with no regard to letter case. */
  get inAnyCase(): RuleSet {
    const compiled = ({ rule, base }: Matcher): Matcher => compile({ ...rule, ignoreCase: true }, base);
    return this.#inAnyCase ??= new RuleSet(this.matchers.map(compiled), []);
  }

  /** A new set that ends with `rules`, which are relative to the folder `base`. */
  with(rules: Rule[], base: RelativePath, watch = false): RuleSet {
    const added = rules.map((rule) => compile(rule, base));
    const anchored = watch ? added.filter(({ folders }) => folders[0] !== ANY_DEPTH) : [];
    return new RuleSet([...this.matchers, ...added], [...this.watched, ...anchored]);
  }

  /**
   * The rule that selects this very path, unless a `!` undid it. What its ancestors match does not count.
   * `used` gains the key of each watched rule that matches, whether or not it wins.
   */
  match(path: RelativePath, isDirectory: boolean, used?: Set<string>): Rule | undefined {
    const matcher = this.#lastMatch(path, isDirectory);
    if (!matcher) return undefined;
    for (const other of used ? this.watched : []) {
      if (matches(other, path, baseName(path), isDirectory)) used!.add(ruleKey(other.rule));
    }
    return matcher.negated ? undefined : matcher.rule;
  }

  /** True if a rule selects this very path, false if a `!` does, and `inherited` if no rule speaks of it. */
  selects(path: RelativePath, isDirectory: boolean, inherited: boolean): boolean {
    const matcher = this.#lastMatch(path, isDirectory);
    return matcher ? !matcher.negated : inherited;
  }

  /** Counts a watched rule as used if it leaves out something in a folder that is not entered anyway. */
  excuseWithin(folder: RelativePath, used: Set<string>): void {
    for (const { rule, base, negated, folders, plain } of this.watched) {
      const names = namesBelow(base, folder);
      const leadsThere = plain[names.length - 1] &&
        names.every((name, at) => folders[at] !== ANY_DEPTH && folders[at].test(name));
      if (leadsThere && !negated) used.add(ruleKey(rule));
    }
  }

  /** The watched rules that are relative to this very folder. */
  watchedIn(folder: RelativePath): Rule[] {
    return this.watched.filter(({ base }) => base === folder).map(({ rule }) => rule);
  }

  #lastMatch(path: RelativePath, isDirectory: boolean): Matcher | undefined {
    if (this.matchers.length === 0) return undefined;
    const name = baseName(path);
    for (let at = this.matchers.length - 1; at >= 0; at--) {
      if (matches(this.matchers[at], path, name, isDirectory)) return this.matchers[at];
    }
    return undefined;
  }
}

function compile(rule: Rule, base: RelativePath): Matcher {
  const { negated, onlyDirectories, folders, name } = parsePattern(rule.pattern, rule.origin);
  return {
    rule,
    base,
    negated,
    onlyDirectories,
    folders: folders.map((glob) => glob === ANY_DEPTH ? ANY_DEPTH : nameTest(glob, rule.ignoreCase)),
    plain: folders.map((glob) => !/[*?]/.test(glob)),
    name: nameTest(name, rule.ignoreCase),
  };
}

function matches(matcher: Matcher, path: RelativePath, name: string, isDirectory: boolean): boolean {
  return (isDirectory || !matcher.onlyDirectories) && matcher.name.test(name) && inPlace(matcher, path);
}

function namesBelow(base: RelativePath, path: RelativePath): string[] {
  return path.slice(base === ROOT ? 0 : base.length + 1).split("/");
}

/** Whether the folders that lead from the rule's base to `path` are those of its pattern. */
function inPlace({ base, folders }: Matcher, path: RelativePath): boolean {
  if (path === base || !isWithin(path, base)) return false;
  const names = namesBelow(base, path);
  names.pop();
  // After a mismatch only the latest `**` needs to take one more name, so the work is names × tests.
  let next = 0, afterAnyDepth = -1, resumeAt = 0;
  for (let at = 0; at < names.length;) {
    const test = folders.at(next++);
    if (test === ANY_DEPTH) [afterAnyDepth, resumeAt] = [next, at];
    else if (test?.test(names[at])) at++;
    else if (afterAnyDepth >= 0) [next, at] = [afterAnyDepth, ++resumeAt];
    else return false;
  }
  return folders.slice(next).every((test) => test === ANY_DEPTH);
}
