// The config file: its [defaults], backups and groups, read and checked as a whole.
//
// toml.ts parses the text and finds a key's line. section.ts reads one table by the rows of the settings
// table, with the readers in values.ts, schedule.ts and webhook.ts. edit.ts changes the text, and probe.ts and
// effective_values.ts serve `config check` and `config show`.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { MiB } from "../../base/buffers.ts";
import { UsageError } from "../../base/errors.ts";
import { readTextFile } from "../../files/text_file.ts";
import type { Environment } from "../../store/store_options.ts";
import { configInUse, configPath } from "../directories.ts";
import type { ConfigFlags } from "../table.ts";
import { readSchedule, type Schedule } from "./schedule.ts";
import { checkBackup, inherit, readSection, type Section, type TryReading } from "./section.ts";
import { isTable, type KeyPath, lineOf, parseToml, quoteKey, type Table } from "./toml.ts";
import {
  BadValue,
  didYouMean,
  list,
  nearest,
  type PathBase,
  plainText,
  table,
  unknownKey,
} from "./values.ts";

export interface Backup extends Section {
  name: string;
}

export interface Group {
  name: string;
  backups: Backup[];
  schedule?: Schedule;
}

export interface Config {
  path: string;
  directory: string;
  text: string;
  defaults: Section;
  backups: Map<string, Backup>;
  groups: Map<string, Group>;
}

function listed(names: string[]): string {
  return names.length === 0 ? " `firn config init` adds one." : ` It has: ${names.join(", ")}.`;
}

function unknownName(config: Config, name: string, kind: string, names: string[]): UsageError {
  const advice = didYouMean(nearest(name, names)) || listed(names);
  return new UsageError("unknown-backup", `${config.path} has no ${kind} named "${name}".${advice}`);
}

export function backupNamed(config: Config, name: string): Backup {
  const backup = config.backups.get(name);
  if (backup) return backup;
  throw unknownName(config, name, "backup", [...config.backups.keys()]);
}

/** The backups that the names of backups and groups stand for: in order, and each once. */
export function backupsNamed(config: Config, names: readonly string[]): Backup[] {
  const { backups, groups } = config;
  const known = [...backups.keys(), ...groups.keys()];
  if (names.length === 0) {
    throw new UsageError("usage", `Name a backup or group of ${config.path}.${listed(known)}`);
  }
  const named = names.flatMap((name) => {
    const found = backups.get(name) ?? groups.get(name)?.backups;
    if (found) return found;
    throw unknownName(config, name, "backup or group", known);
  });
  return [...new Set(named)];
}

const MAX_CONFIG_BYTES = MiB;
const MAX_PROBLEMS = 10;
const TABLES = ["defaults", "backup", "group"];

/** Such as `config.toml:12: backup.photos.tier`. */
export function placeOf({ path, text }: Pick<Config, "path" | "text">, keyPath: KeyPath): string {
  const line = lineOf(text, keyPath);
  const keys = keyPath.filter((step) => typeof step === "string").map(quoteKey);
  return `${path}${line ? `:${line}` : ""}: ${keys.join(".")}`;
}

/** Where `firn scope` keeps the rules of a backup that names no scope file. */
export function defaultScopePath(directory: string, name: string): string {
  return join(
    directory,
    `${name.replace(/[\\/:*?"<>|%]/g, (c) => `%${c.charCodeAt(0).toString(16)}`)}.scope`,
  );
}

function checkTopLevel(key: string, value: unknown): void {
  if (TABLES.includes(key)) {
    if (!isTable(value)) throw new BadValue(`write [${key}${key === "defaults" ? "" : ".NAME"}].`, [key]);
  } else if (!isTable(value) && !nearest(key, TABLES)) {
    throw new BadValue("a key needs a table above it: [defaults], [backup.NAME] or [group.NAME].", [key]);
  } else throw unknownKey(key, TABLES);
}

function namedTables(document: Table, kind: string, attempt: TryReading): [string, Table][] {
  const entries = isTable(document[kind]) ? Object.entries(document[kind]) : [];
  return entries.filter((entry): entry is [string, Table] =>
    attempt([kind, entry[0]], () => {
      if (!isTable(entry[1])) throw new BadValue(`a ${kind} is a table with a name: [${kind}.NAME].`);
      return plainText(entry[0]);
    }) !== undefined
  );
}

function readGroup(name: string, fields: Table, backups: Config["backups"], base: PathBase): Group {
  const member = (value: unknown): Backup => {
    const wanted = plainText(value);
    const backup = backups.get(wanted);
    if (backup) return backup;
    throw new BadValue(`there is no backup named "${wanted}".${didYouMean(nearest(wanted, backups.keys()))}`);
  };
  const group = table({ backups: list(member), schedule: readSchedule }, "")(fields, base);
  if (backups.has(name)) throw new BadValue("a backup has this name too.");
  if (!group.backups?.length) throw new BadValue('a group needs backups, as in backups = ["photos", "db"].');
  return { name, backups: [...new Set(group.backups)], schedule: group.schedule };
}

/** `path` is absolute. Fails with the first few problems, each with its place. */
export function parseConfig(text: string, path: string, env: Environment): Config {
  const problems: string[] = [];
  const attempt: TryReading = (at, read) => {
    try {
      return problems.length < MAX_PROBLEMS ? read() : undefined;
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      const place = placeOf({ path, text }, [...at, ...error instanceof BadValue ? error.path : []]);
      problems.push(`${place}: ${error.message}`);
    }
  };
  const stopOnProblems = (): void => {
    if (problems.length > 0) throw new UsageError("bad-config", problems.join("\n"));
  };

  const document = parseToml(text, path);
  const directory = dirname(path);
  const base = { directory, env };
  for (const [key, value] of Object.entries(document)) attempt([], () => checkTopLevel(key, value));
  const defaults = readSection(
    isTable(document.defaults) ? document.defaults : {},
    ["defaults"],
    base,
    attempt,
  );
  const backups: Config["backups"] = new Map();
  for (const [name, fields] of namedTables(document, "backup", attempt)) {
    const backup = { name, ...inherit(defaults, readSection(fields, ["backup", name], base, attempt)) };
    const scope = defaultScopePath(directory, name);
    if (!backup.settings.command && !backup.origins.has("scope") && existsSync(scope)) {
      backup.settings.scope = scope;
    }
    backups.set(name, backup);
  }
  // What follows would only echo a key that could not be read.
  stopOnProblems();
  for (const { name, settings } of backups.values()) attempt(["backup", name], () => checkBackup(settings));
  const groups: Config["groups"] = new Map();
  for (const [name, fields] of namedTables(document, "group", attempt)) {
    attempt(["group", name], () => groups.set(name, readGroup(name, fields, backups, base)));
  }
  stopOnProblems();
  return { path, directory, text, defaults, backups, groups };
}

/** Whoever can write a config or environment file chooses the programs that firn starts, so root is strict. */
export function readTrustedFile(path: string, what: string, limit: number): string {
  return readTextFile(path, what, limit, ({ uid, mode, isFile }) => {
    // /dev/null and the shell's own pipes have modes and owners that mean nothing.
    if (Deno.uid() !== 0 || (!isFile && /^\/(dev\/(null|stdin|fd\/\d+)|proc\/self\/fd\/\d+)$/.test(path))) {
      return;
    }
    if (uid === 0 && (mode! & 0o022) === 0) return;
    const [fault, cure] = uid === 0
      ? ["other users can write to it", "Take that right away with `chmod go-w`."]
      : [
        `it belongs to user ${uid}, who can write to it`,
        "Run firn as that user, or use a copy that root owns.",
      ];
    throw new UsageError("unsafe-file", `As root, firn does not use ${what} ${path}: ${fault}. ${cure}`);
  });
}

export function readConfigText(path: string): string {
  return readTrustedFile(path, "the config file", MAX_CONFIG_BYTES);
}

export function readConfig(path: string, env: Environment): Config {
  return parseConfig(readConfigText(path), path, env);
}

/** Reads the config file that the flag or the variable chooses, or the default one, which then has to exist. */
export function loadConfig({ env }: { env: Environment }, flags: ConfigFlags): Config {
  const path = configPath(flags.config, env);
  if (configInUse(flags.config, env)) return readConfig(path, env);
  throw new UsageError(
    "no-config",
    `There is no config file at ${path}. Write one with \`firn config init\`, or pass --config.`,
  );
}
