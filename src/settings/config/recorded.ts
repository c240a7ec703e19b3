// What a snapshot records of its backup's entry in the config file, and the entry that it gives back on a new machine.
import { isAbsolute } from "node:path";
import { ListedPaths } from "../../files/listed_paths.ts";
import { localPath, type RelativePath, ROOT } from "../../files/names.ts";
import { formatScopeLine } from "../../files/scope.ts";
import { isComplete, type RecordedRules, type RecordedSettings } from "../../format/backup_rules.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { type Key, RETENTION } from "../table.ts";
import { type Backup, type Config, defaultScopePath } from "./config.ts";
import type { NewBackup, Written } from "./edit.ts";

/** No other key is recorded or imported. So a repository never holds a secret, and can never name a command. */
const RECORDED_KEYS = [...Object.keys(RETENTION.rows), "prune", "sentinel", "tier", "schedule"] as Key[];

/** A backup with no schedule of its own records that of its group. */
export function settingsToRecord({ groups }: Config, backup: Backup): RecordedSettings {
  const keys = RECORDED_KEYS.filter((key) => backup.settings[key] !== undefined);
  const group = groups.values().find(({ backups, schedule }) => schedule && backups.includes(backup));
  const schedule = backup.settings.schedule ?? group?.schedule;
  return { ...Object.fromEntries(keys.map((key) => [key, backup.origins.get(key)!.written])), schedule };
}

/** An entry for the config file, and the text of the scope file that it names. */
export interface RecordedBackup extends NewBackup {
  scope?: { file: string; text: string };
}

function pathKeys(source: string, paths: readonly RelativePath[] | undefined): Written {
  if (!paths) return { path: source };
  const common = new ListedPaths(paths).common();
  return {
    paths: paths.map((path) => localPath(source, path)),
    root: common === ROOT ? undefined : source,
  };
}

/** Returns the same pattern for any letter case. */
function inAnyCase(pattern: string): string {
  return pattern.replace(/\\.|\[.[^\]]*\]|\p{L}/gu, (part) => {
    const cases = new Set([part.toLowerCase(), part.toUpperCase()]);
    return part.length === 1 && cases.size === 2 ? `[${[...cases].join("")}]` : part;
  });
}

/** The file has one list for each kind of pattern, and their order matters where one undoes another. */
function excludeKeys(rules: RecordedRules["exclude"] = []): Written {
  const turns = rules.filter((rule, at) => at > 0 && !rule.ignoreCase !== !rules[at - 1].ignoreCase).length;
  if (turns > 1 && rules.some(({ pattern }) => pattern.startsWith("!"))) {
    return { exclude: rules.map(({ pattern, ignoreCase }) => ignoreCase ? inAnyCase(pattern) : pattern) };
  }
  const byKey = Map.groupBy(rules, ({ ignoreCase }) => ignoreCase ? "iexclude" : "exclude");
  return Object.fromEntries(byKey.entries().map(([key, same]) => [key, same.map(({ pattern }) => pattern)]));
}

function ruleKeys(rules: Partial<RecordedRules> = {}): Written {
  return {
    ...excludeKeys(rules.exclude),
    "gitignore": rules.gitignore,
    "exclude-caches": rules.excludeCaches,
    "exclude-if-present": rules.excludeIfPresent,
    "exclude-larger-than": rules.excludeLargerThan && sizeText(rules.excludeLargerThan),
    "one-file-system": rules.oneFileSystem,
    "skip-symlinks": rules.skipSymlinks,
  };
}

/** Returns an exact size in the largest unit that divides it. */
function sizeText(bytes: number): string {
  const units = ["T", "G", "M", "K"].flatMap((prefix, at) =>
    [[`${prefix}iB`, 1024 ** (4 - at)], [`${prefix}B`, 1000 ** (4 - at)]] as const
  );
  const [unit, size] = units.find(([, size]) => bytes % size === 0) ?? ["B", 1];
  return `${bytes / size}${unit}`;
}

/** Returns the entry that would continue a snapshot's backup. `directory` is that of the config file. */
export function recordedBackup(snapshot: Snapshot, directory: string): RecordedBackup {
  const { name, source, command, perHost, rules, settings = {} } = snapshot;
  const shared = {
    "per-host": perHost,
    ...Object.fromEntries(RECORDED_KEYS.map((key) => [key, settings[key]])),
  };
  if (command) {
    const unfinished = "Fill in the command, which snapshots do not record, and remove the # signs.";
    return { name, keys: { command: ["PROGRAM", "ARGUMENT"], as: source, ...shared }, unfinished };
  }
  const paths = rules?.paths as RelativePath[] | undefined;
  const lines = rules?.scope?.map(({ path, include }) =>
    `${formatScopeLine(path as RelativePath, include)}\n`
  );
  const scope = lines && { file: defaultScopePath(directory, name), text: lines.join("") };
  const keys = { ...pathKeys(source, paths), ...ruleKeys(rules), scope: scope?.file, ...shared };
  const isUsable = isAbsolute(source) && !/[\p{Cc}\p{Cs}]/u.test([name, source, ...paths ?? []].join(""));
  const unfinished = !isUsable
    ? "Give the folder's path on this machine, and remove the # signs."
    : rules && !isComplete(rules)
    ? `Snapshots could not record all its ${
      rules.omitted?.join(" and ") ?? "rules"
    }. Add that, and remove the # signs.`
    : undefined;
  return { name, keys, scope, unfinished };
}
