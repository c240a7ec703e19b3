import { UsageError } from "../base/errors.ts";
import { isWithin, parentPath, parseRelativePath, type RelativePath, ROOT } from "./names.ts";
import { splitLines } from "./text_file.ts";

interface ScopeVerdict {
  /** "passed-through" is excluded, with an included rule beneath it. Only a folder can be passed through. */
  readonly state: "included" | "excluded" | "passed-through";
  /** The rule that decided. Without one, a path is included. */
  readonly rule?: ScopeRule;
}

/** Comments and blank lines are kept, so that editing a scope leaves them in its file. */
interface Line {
  text: string;
  rule?: ScopeRule;
}

const INCLUDED_BY_DEFAULT: ScopeVerdict = { state: "included" };

export function parseScope(text: string, fileName: string): Scope {
  const lines = splitLines(text);
  if (lines.at(-1) === "") lines.pop();
  return new Scope(
    lines.map((text, index) => ({ text, rule: parseScopeLine(text, `${fileName}:${index + 1}`) })),
  );
}

/** Which parts of a source are backed up. The rule for the longest prefix of a path wins. */
export class Scope {
  static readonly EVERYTHING: Scope = new Scope([]);

  readonly #byPath = new Map<RelativePath, ScopeRule>();
  readonly #aboveIncluded = new Set<RelativePath>();
  readonly #aboveExcluded = new Set<RelativePath>();

  constructor(private readonly lines: readonly Line[]) {
    for (const { rule } of lines) if (rule) this.#add(rule);
  }

  /** One for each path that has a rule, in the order of the file. */
  get rules(): ScopeRule[] {
    return [...this.#byPath.values()];
  }

  verdict(path: RelativePath): ScopeVerdict {
    const rule = this.#nearestRule(path);
    if (!rule) return INCLUDED_BY_DEFAULT;
    if (rule.include) return { state: "included", rule };
    return { state: this.#aboveIncluded.has(path) ? "passed-through" : "excluded", rule };
  }

  /** How much of the tree at `path` is included, from the rules alone. */
  coverage(path: RelativePath): "included" | "excluded" | "mixed" {
    if (this.#includes(path)) return this.#aboveExcluded.has(path) ? "mixed" : "included";
    return this.#aboveIncluded.has(path) ? "mixed" : "excluded";
  }

  /** A scope that includes or excludes all of `path`, and in which no rule repeats its nearest ancestor. */
  with(path: RelativePath, include: boolean): Scope {
    const text = formatScopeLine(path, include);
    const others = this.lines.filter(({ rule }) => !rule || !isWithin(rule.path, path));
    return new Scope([...others, { text, rule: { include, path, written: path, origin: text } }]).#minimal();
  }

  /** The same lines, each with the path that `pathOf` says it means. */
  respelled(pathOf: (rule: ScopeRule) => RelativePath): Scope {
    return new Scope(
      this.lines.map(({ text, rule }) => ({ text, rule: rule && { ...rule, path: pathOf(rule) } })),
    );
  }

  toText(): string {
    return this.lines.map(({ text }) => `${text}\n`).join("");
  }

  #add(rule: ScopeRule): void {
    const earlier = this.#byPath.get(rule.path);
    if (earlier?.include === rule.include) return;
    if (earlier) {
      throw new UsageError(
        "bad-scope",
        `${rule.origin}: this line says the opposite of ${earlier.origin} about the same path. Remove one of them.`,
      );
    }
    this.#byPath.set(rule.path, rule);
    const above = rule.include ? this.#aboveIncluded : this.#aboveExcluded;
    for (let path = rule.path; path !== ROOT;) above.add(path = parentPath(path));
  }

  #nearestRule(path: RelativePath): ScopeRule | undefined {
    if (this.#byPath.size === 0) return undefined;
    for (;; path = parentPath(path)) {
      const rule = this.#byPath.get(path);
      if (rule || path === ROOT) return rule;
    }
  }

  #includes(path: RelativePath): boolean {
    return this.#nearestRule(path)?.include ?? true;
  }

  #minimal(): Scope {
    return new Scope(this.lines.filter(({ rule }) => {
      if (!rule) return true;
      const inherited = rule.path === ROOT || this.#includes(parentPath(rule.path));
      return this.#byPath.get(rule.path) === rule && rule.include !== inherited;
    }));
  }
}

export interface ScopeRule {
  include: boolean;
  path: RelativePath;
  /** The path as it stands in the line, without double quotes. */
  written: string;
  /** Such as `photos.scope:3`. */
  origin: string;
}

const MAX_LENGTH = 8192;

/** Taken as a plain path, a pattern, a Windows path or a trailing comment would quietly match nothing. */
const MISLEADING = /[*\\]|\s#(\s|$)/;
const LOST_WITHOUT_QUOTES = /^["\s]|\s$|[\p{Cc}\p{Cs}]/u;

/** Reads `+ path` or `- path`, where the path may be a JSON string. Undefined for a blank line or a comment. */
function parseScopeLine(line: string, origin: string): ScopeRule | undefined {
  function refuse(problem: string): never {
    throw new UsageError("bad-scope", `${origin}: ${problem}.`);
  }

  const text = line.trim();
  if (text === "" || text.startsWith("#")) return undefined;
  if (text.length > MAX_LENGTH) refuse(`the line is longer than ${MAX_LENGTH} characters`);
  if (!/^[+-](?![+-])/.test(text)) refuse('a line must be "+ path" to include, or "- path" to exclude');
  let written = text.slice(1).trim();
  if (written.startsWith('"')) {
    try {
      written = JSON.parse(written);
    } catch {
      refuse('a path in quotes must end with its quote, with \\" and \\\\ for those characters inside');
    }
  } else if (MISLEADING.test(written)) {
    refuse(
      "a scope takes plain paths with / between folders, no patterns, and comments on lines of their own. " +
        "If this is the real name, put it in double quotes",
    );
  }
  const path = parseRelativePath(written) ?? refuse("a path must be inside the source, so it cannot hold ..");
  return { include: text.startsWith("+"), path, written, origin };
}

export function formatScopeLine(path: RelativePath, include: boolean): string {
  const sign = include ? "+" : "-";
  if (path === ROOT) return sign;
  return `${sign} ${MISLEADING.test(path) || LOST_WITHOUT_QUOTES.test(path) ? JSON.stringify(path) : path}`;
}
