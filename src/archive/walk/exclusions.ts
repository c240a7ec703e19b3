import type { Rule } from "../../files/ignore_rules.ts";
import type { RelativePath } from "../../files/names.ts";
import { Scope } from "../../files/scope.ts";
import { pointerPath } from "../../format/pointer.ts";
import type { Pass } from "../pass.ts";
import type { OpenFolder } from "./open_folder.ts";

/** Decides what the walk leaves out, and counts it. */
export class Exclusions {
  readonly #scope: Scope;

  constructor(private readonly pass: Pass) {
    this.#scope = pass.options.scope ?? Scope.EVERYTHING;
  }

  /** Whether the scope or a rule leaves the path out. */
  drop({ rules, findings }: OpenFolder, path: RelativePath, isDirectory: boolean): boolean {
    const { state, rule } = this.#scope.verdict(path);
    const excluding = rules.exclude.match(path, isDirectory, findings.usedRules);
    if (state === "excluded" || (state === "passed-through" && !isDirectory)) {
      this.pass.excludedByRules++;
      this.add(path, `- ${rule!.path} (${rule!.origin})`);
    } else if (!this.#dropBy(excluding, path)) return false;
    if (isDirectory) findings.skip(path);
    return true;
  }

  /** Only a rule that is about pointers counts: `*` with `!*.jpg` must keep the photos that are in the cloud. */
  dropPointer({ rules, findings }: OpenFolder, path: RelativePath): boolean {
    const rule = rules.exclude.match(pointerPath(path) as RelativePath, false, findings.usedRules);
    return /pointer|firn/i.test(rule?.pattern ?? "") && this.#dropBy(rule, path);
  }

  isPassedThrough(folder: RelativePath): boolean {
    return this.#scope.verdict(folder).state !== "included";
  }

  add(path: RelativePath, reason: string): void {
    const { counts, options } = this.pass;
    counts.excluded++;
    if (options.listPaths) options.onEvent?.({ kind: "excluded", path, reason });
  }

  #dropBy(rule: Rule | undefined, path: RelativePath): boolean {
    if (!rule) return false;
    if (rule.origin !== "default") this.pass.excludedByRules++;
    this.add(path, `${rule.written ?? rule.pattern} (${rule.origin})`);
    return true;
  }
}
