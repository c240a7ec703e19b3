// What the config file says to a command whose `--repo` is a destination of `copy-to`.
import type { Environment } from "../../store/store_options.ts";
import { canonicalLocation } from "../directories.ts";
import {
  type Destination,
  FORGETTING,
  PASSPHRASE_KEYS,
  PRUNING,
  RETENTION,
  type Settings,
} from "../table.ts";
import type { Backup, Config } from "./config.ts";
import { environmentOf } from "./env_file.ts";
import type { Section } from "./section.ts";

/** The backup's retention is for its own repository, and would delete what the destination is meant to keep. */
const NOT_INHERITED = [
  "tier",
  "parity",
  ...[RETENTION, FORGETTING, PRUNING].flatMap(({ rows }) => Object.keys(rows)),
];

function sectionFor(
  backup: Backup,
  destination: Destination,
  env: Environment,
): { section: Section; env: Environment } {
  const inherited = environmentOf(backup.settings, env);
  const own = environmentOf(destination, { ...inherited, FIRN_PASSPHRASE: inherited.FIRN_TO_PASSPHRASE });
  const hasPassphrase = own.FIRN_PASSPHRASE || PASSPHRASE_KEYS.some((key) => destination[key]);
  const dropped: readonly string[] = [...NOT_INHERITED, ...hasPassphrase ? PASSPHRASE_KEYS : []];
  const settings: Settings = Object.fromEntries(
    Object.entries(backup.settings).filter(([key]) => !dropped.includes(key)),
  );
  return {
    section: { settings: { ...settings, ...destination }, origins: new Map() },
    env: hasPassphrase ? own : { ...own, FIRN_PASSPHRASE: inherited.FIRN_PASSPHRASE },
  };
}

/** Looks at the `named` backup or, without one, at all. A location that is some backup's own `repo` is then not meant. */
export function copySection(
  config: Config,
  named: Backup | undefined,
  repo: string,
  env: Environment,
): { section: Section; env: Environment } | undefined {
  const isMeant = (location?: string): boolean =>
    location !== undefined && canonicalLocation(location, env) === canonicalLocation(repo, env);
  const backups = named ? [named] : [...config.backups.values()];
  if (backups.some(({ settings }) => isMeant(settings.repo))) return undefined;
  for (const backup of backups) {
    const destination = backup.settings["copy-to"]?.find(({ repo }) => isMeant(repo));
    if (destination) return sectionFor(backup, destination, env);
  }
  return undefined;
}
