import { type Rule, ruleKey, type RuleSet } from "../../files/ignore_rules.ts";
import { type RelativePath, ROOT } from "../../files/names.ts";
import type { FolderFindings } from "../hashcache/subtree_cache.ts";
import type { Run } from "../pass.ts";

/** Each folder above repeats a warning in its record, so a folder with more is walked on every run. */
const MAX_WARNINGS_KEPT = 10_000;

function unusedRuleWarning(
  { pattern, written = pattern, origin, ignoreCase }: Rule,
  folder: RelativePath,
): string {
  const top = folder === ROOT ? "the top of the source" : folder;
  const advice = written === pattern
    ? `Its path starts at ${top}`
    : `It stands for ${pattern} in ${folder || "the source"}`;
  return `${origin}: the rule "${written}" matches nothing. ${advice}${
    ignoreCase ? "" : ", and letter case counts"
  }.`;
}

/**
 * What the walk has to say about a folder and all below it. It goes into the folder's record, so that a run
 * that takes the folder from the cache says the same as one that walks it.
 */
export class Findings {
  /** The keys of the watched rules that have matched. */
  readonly usedRules = new Set<string>();
  #warnings: string[] | undefined = [];

  constructor(
    private readonly run: Run,
    private readonly folder: RelativePath,
    private readonly rules: RuleSet,
    private readonly above?: Findings,
  ) {}

  warn(message: string): void {
    this.run.warn(message);
    this.#keep(message);
  }

  /** Notes a subfolder that the walk does not enter. */
  skip(path: RelativePath): void {
    this.rules.excuseWithin(path, this.usedRules);
  }

  /** Takes in what was found in a subfolder. */
  add({ usedRules = [], warnings = [] }: FolderFindings): void {
    for (const key of usedRules) this.usedRules.add(key);
    for (const message of warnings) this.#keep(message);
  }

  /** Names the folder's own rules that matched nothing. Gives what its record is to hold, unless that is too much. */
  finish(): FolderFindings | undefined {
    const own = this.rules.watchedIn(this.folder);
    for (const rule of own) {
      if (!this.usedRules.has(ruleKey(rule))) this.warn(unusedRuleWarning(rule, this.folder));
    }
    for (const rule of own) this.usedRules.delete(ruleKey(rule));
    const findings = {
      usedRules: this.usedRules.size > 0 ? [...this.usedRules] : undefined,
      warnings: this.#warnings?.length ? this.#warnings : undefined,
    };
    this.above?.add(findings);
    return this.#warnings && findings;
  }

  #keep(message: string): void {
    if (this.#warnings?.push(message) === MAX_WARNINGS_KEPT) this.#warnings = undefined;
  }
}
