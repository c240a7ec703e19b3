// What the walk leaves out, and what it has to say about rules that left nothing out.
import { plural } from "../../base/text.ts";
import type { FileStat } from "../../files/file_system.ts";
import { type Rule, ruleKey, type RuleSet } from "../../files/ignore_rules.ts";
import { type RelativePath, ROOT } from "../../files/names.ts";
import { Scope } from "../../files/scope.ts";
import { pointerPath } from "../../format/pointer.ts";
import { byRule, type Exclusion, type PathSelection } from "../../local/path_filter.ts";
import type { FolderFindings } from "../../format/subtree.ts";
import type { Reporter } from "../report.ts";
import type { FolderRules } from "./folder_rules.ts";
import type { SourceFiles } from "./source_files.ts";

/** Each folder above repeats a warning in its record, so a folder with more is walked on every run. */
const MAX_WARNINGS_KEPT = 10_000;
const LARGE_FILES_NAMED = 10;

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
    private readonly report: Reporter,
    private readonly folder: RelativePath,
    private readonly rules: RuleSet,
    private readonly above?: Findings,
  ) {}

  warn(message: string): void {
    this.report.warn(message);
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

/** The part of an open folder that decides what is left out of it. */
export interface RuledFolder {
  rules: FolderRules;
  findings: Findings;
}

/** Decides what the walk leaves out, and counts it. */
export class Exclusions {
  /** The listed paths that were left out all the same. */
  #listed?: { count: number; example: string };

  constructor(
    private readonly source: SourceFiles,
    private readonly report: Reporter,
    private readonly selection: PathSelection,
  ) {}

  /** Whether the scope or a rule leaves the path out. */
  drop({ rules, findings }: RuledFolder, path: RelativePath, isDirectory: boolean): boolean {
    if (!this.dropFor(rules.filter.byName(path, isDirectory, findings.usedRules), path)) return false;
    if (isDirectory) findings.skip(path);
    return true;
  }

  /** Only a rule that is about pointers counts: `*` with `!*.jpg` must keep the photos that are in the cloud. */
  dropPointer({ rules, findings }: RuledFolder, path: RelativePath): boolean {
    const rule = rules.filter.exclude.match(pointerPath(path) as RelativePath, false, findings.usedRules);
    return rule !== undefined && /pointer|firn/i.test(rule.pattern) && this.dropFor(byRule(rule), path);
  }

  /** Whether anything but a folder is left out for what it is. */
  dropByStat({ rules }: RuledFolder, path: RelativePath, stat: FileStat): Exclusion | undefined {
    const exclusion = rules.filter.byStat(stat);
    if (this.dropFor(exclusion, path) && exclusion!.by === "size") this.#noteLarge(path, stat.size);
    return exclusion;
  }

  /** Returns whether there is an exclusion. */
  dropFor(exclusion: Exclusion | undefined, path: RelativePath): boolean {
    if (!exclusion) return false;
    if (exclusion.by === "rule" || exclusion.by === "size") this.source.excludedByRules++;
    this.add(path, exclusion.reason);
    return true;
  }

  isPassedThrough(folder: RelativePath): boolean {
    const { scope = Scope.EVERYTHING } = this.selection;
    return scope.verdict(folder).state !== "included";
  }

  add(path: RelativePath, reason: string): void {
    this.report.counts.excluded++;
    this.report.list({ kind: "excluded", path, reason });
    if (!this.selection.paths?.leadsTo(path)) return;
    (this.#listed ??= { count: 0, example: `${this.source.locate(path)}: ${reason}` }).count++;
  }

  /** Whoever lists a path expects it in the backup. */
  finish(): void {
    if (!this.#listed) return;
    const { count, example } = this.#listed;
    const such = count === 1 ? "" : " The first is";
    this.report.warn(`${plural(count, "listed path is", "listed paths are")} left out.${such} ${example}.`);
  }

  #noteLarge(path: RelativePath, size: number): void {
    const { tooLarge, tooLarge: { largest } } = this.source;
    tooLarge.files++;
    tooLarge.bytes += size;
    largest.push({ path, size });
    largest.sort((a, b) => b.size - a.size).splice(LARGE_FILES_NAMED);
  }
}
