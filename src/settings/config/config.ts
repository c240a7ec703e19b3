import { UsageError } from "../../base/errors.ts";
import type { Key, Schedule, Settings } from "./keys.ts";
import { didYouMean, nearest } from "./nearest.ts";
import type { KeyPath } from "./toml.ts";

/** Where a key stands in the file, and its value as it is written there. */
export interface Origin {
  path: KeyPath;
  written: unknown;
}

export interface Section {
  /** What is inherited comes first, and then the section's own keys in the order of the file. */
  settings: Settings;
  /** Also has the keys that say "none". */
  origins: Map<Key, Origin>;
}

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
