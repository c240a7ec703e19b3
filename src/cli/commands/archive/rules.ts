import { join } from "node:path";
import type { ArchiveOptions } from "../../../archive/archive_options.ts";
import { parseRule, type Rule } from "../../../files/ignore_rules.ts";
import { readExcludeFile, readScopeFile } from "../../../jobs/rule_files.ts";
import { realPathOf } from "../../existing_folder.ts";
import type { ArchiveFlags, Exclusion } from "./flags.ts";

type Rules = Pick<ArchiveOptions, "exclude" | "scope" | "noCompress" | "noGroup" | "removeLocal">;

function exclusionRules({ flag, value }: Exclusion): Rule[] {
  return flag === "exclude-file"
    ? readExcludeFile(value)
    : [parseRule(value, flag === "iexclude", `--${flag}`)];
}

/** A rule may start with the source's own path, as other backup tools have it. */
function fromSourceRoot(rule: Rule, roots: readonly string[]): Rule {
  const negation = rule.pattern.startsWith("!") ? "!" : "";
  const pattern = rule.pattern.slice(negation.length);
  const root = roots.find((path) => pattern.startsWith(`${path}/`) && pattern.length > path.length + 1);
  if (root === undefined || realPathOf(join(roots[0], root))) return rule;
  return { ...rule, pattern: negation + pattern.slice(root.length) };
}

/** `roots` are the spellings of the source's path, the real one first. */
export function rulesOf(flags: ArchiveFlags, roots: readonly string[]): Rules {
  const patterns = (flag: string, texts: readonly string[] = []): Rule[] =>
    texts.map((text) => fromSourceRoot(parseRule(text, false, flag), roots));
  return {
    exclude: flags.exclusions?.flatMap(exclusionRules).map((rule) => fromSourceRoot(rule, roots)),
    scope: flags.scope === undefined ? undefined : readScopeFile(flags.scope),
    noCompress: patterns("--no-compress", flags.noCompress),
    noGroup: patterns("--no-group", flags.noGroup),
    removeLocal: flags.removeLocal ? patterns("--remove-only", flags.removeOnly) : undefined,
  };
}
