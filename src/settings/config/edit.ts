// Changing the config file: new backups, single keys, and saving it whole or not at all.
import { chmodSync, chownSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { FirnError } from "../../base/errors.ts";
import { systemReason } from "../../files/file_system.ts";
import type { Environment } from "../../store/store_options.ts";
import { realPath } from "../../files/real_path.ts";
import { type Key, PASSPHRASE_KEYS } from "../table.ts";
import { type Config, parseConfig, readConfigText } from "./config.ts";
import { assignments, type KeyChange, withChangedKeys, withParagraph } from "./edit_toml.ts";
import { quoteKey } from "./toml.ts";

/** Keys and their values as the file has them. */
export type Written = Partial<Record<Key, unknown>>;

export interface NewBackup {
  name: string;
  keys: Written;
  /** Why it cannot run as it is. Such an entry is written as comments. */
  unfinished?: string;
}

/** An empty config where there is no file yet. */
export function readConfigOrEmpty(path: string, env: Environment): Config {
  return parseConfig(existsSync(path) ? readConfigText(path) : "", path, env);
}

/** Whether the name is in use, or has an entry that waits as comments to be finished. */
export function hasEntry({ backups, groups, text }: Config, name: string): boolean {
  return backups.has(name) || groups.has(name) || text.includes(`# [backup.${quoteKey(name)}]`);
}

/** What a backup has to say so as to reach this repository in spite of the defaults. */
function beyondDefaults(repository: Written, { defaults: { settings } }: Config): Written {
  const differing = Object.entries(repository).filter(([key, value]) => settings[key as Key] !== value);
  const isForeign = repository.repo !== settings.repo && !PASSPHRASE_KEYS.some((key) => repository[key]);
  const unset = isForeign ? PASSPHRASE_KEYS.filter((key) => settings[key]).map((key) => [key, []]) : [];
  return Object.fromEntries([...differing, ...unset]);
}

/** Returns the config with these keys set or removed, checked but not saved. All else stays as it is written. */
export function withKeys(config: Config, changes: readonly KeyChange[], env: Environment): Config {
  return parseConfig(withChangedKeys(config.text, changes, config.path), config.path, env);
}

/** The config with these backups at its end, checked but not saved. What was there stays as it is written. */
export function withBackups(
  config: Config,
  repository: Written,
  backups: readonly NewBackup[],
  env: Environment,
): Config {
  const isNew = config.text.trim() === "";
  const shared = isNew ? {} : beyondDefaults(repository, config);
  const changesOf = (table: string[], keys: Written): KeyChange[] =>
    Object.entries(keys).map(([key, value]) => ({ table, key, value }));
  const changed = withKeys(config, [
    ...isNew ? changesOf(["defaults"], repository) : [],
    ...backups.filter(({ unfinished }) => !unfinished)
      .flatMap(({ name, keys }) => changesOf(["backup", name], { ...keys, ...shared })),
  ], env);
  const comments = backups.filter(({ unfinished }) => unfinished).flatMap(({ name, keys, unfinished }) => [
    "",
    ...[unfinished, `[backup.${quoteKey(name)}]`, ...assignments({ ...keys, ...shared })].map((line) =>
      `# ${line}`
    ),
  ]);
  if (comments.length === 0) return changed;
  return parseConfig(withParagraph(changed.text, comments.slice(1)), config.path, env);
}

/**
 * Writes a user's file whole or not at all: half a scope would be a valid scope. It keeps its symlink, mode,
 * owner and byte-order mark, and a new one is private.
 */
export function replaceFile(path: string, text: string): void {
  const target = realPath(path);
  const temporary = `${target}.${crypto.randomUUID()}.tmp`;
  let written = false;
  try {
    if (!text.isWellFormed()) throw new Error("it can hold only paths that are UTF-8");
    Deno.mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
    const old = statSync(target, { throwIfNoEntry: false });
    if (old && !old.isFile()) throw new Error("it is not a regular file");
    const mark = old && readFileSync(target, "utf8").startsWith("\ufeff") ? "\ufeff" : "";
    written = true;
    writeFileSync(temporary, mark + text, { mode: 0o600, flag: "wx", flush: true });
    if (old) chmodSync(temporary, old.mode & 0o777);
    if (old && Deno.uid() === 0) chownSync(temporary, old.uid, old.gid);
    Deno.renameSync(temporary, target);
  } catch (error) {
    if (written) rmSync(temporary, { force: true });
    throw new FirnError("cannot-write", `Cannot write ${path}: ${systemReason(error)}. It is unchanged.`);
  }
}
