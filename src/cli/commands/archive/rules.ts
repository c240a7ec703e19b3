import type { ArchiveOptions } from "../../../archive/archive_options.ts";
import { parseRule, type Rule } from "../../../files/ignore_rules.ts";
import { readExcludeFile, readScopeFile, ruleInSource, scopeInSource } from "../../../settings/selection.ts";
import type { Environment } from "../../../store/store_options.ts";
import type { ArchiveFlags, Exclusion } from "./flags.ts";

type Rules = Pick<ArchiveOptions, "exclude" | "scope" | "noCompress" | "noGroup" | "removeLocal">;

function exclusionRules({ flag, value }: Exclusion): Rule[] {
  return flag === "exclude-file"
    ? readExcludeFile(value)
    : [parseRule(value, flag === "iexclude", `--${flag}`)];
}

/** `roots` are the spellings of the source's path, the real one first. A command's output has none. */
export function rulesOf(
  flags: ArchiveFlags,
  roots: readonly string[],
  env: Environment,
): Rules & { warnings: string[] } {
  const patterns = (flag: string, texts: readonly string[] = []): Rule[] =>
    texts.map((text) => ruleInSource(parseRule(text, false, flag), roots, env));
  const scope = flags.scope === undefined ? undefined : readScopeFile(flags.scope);
  return {
    exclude: flags.exclusions?.flatMap(exclusionRules).map((rule) => ruleInSource(rule, roots, env)),
    ...scope && roots.length > 0 ? scopeInSource(scope, roots, env) : { scope, warnings: [] },
    noCompress: patterns("--no-compress", flags.noCompress),
    noGroup: patterns("--no-group", flags.noGroup),
    removeLocal: flags.removeLocal ? patterns("--remove-only", flags.removeOnly) : undefined,
  };
}
