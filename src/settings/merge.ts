// The one merge of settings. A given value, from a flag or a form, wins over the config file. The file wins
// over the environment, and the environment over the default.
//
// The merged values hold only what was given or stands in the file. Variables and defaults are applied where
// they are used, since some depend on the repository or on who runs firn. `sourceOf` knows all four.
import { hostname } from "node:os";
import { UsageError } from "../base/errors.ts";
import { hasRules } from "../maintain/forget/policy.ts";
import type { Environment } from "../store/store_options.ts";
import { pickRows, type SettingsOf } from "./commands.ts";
import type { Config } from "./config/config.ts";
import type { Origin, Section } from "./config/section.ts";
import { canonicalLocation, configInUse } from "./directories.ts";
import { fieldOf, type SettingGroup, valuesOf } from "./setting.ts";
import * as table from "./table.ts";
import { configRows, type Key, rivalsOf, type Settings } from "./table.ts";

/** What the config file can add to a command's own values. */
export type MergedValues = SettingsOf<"archive"> & SettingsOf<"forget"> & {
  /** The file's `host`. To most commands, `host` itself is a filter. */
  ownHost?: string;
  /** Where the file's `passphrase-command` runs. */
  workingDirectory?: string;
  /** Where the file's `ssh-command` runs. */
  sshDirectory?: string;
};

export type ValueSource =
  | { kind: "given" }
  | { kind: "file" } & Origin
  | { kind: "variable"; name: string }
  | { kind: "default"; shown?: string };

export interface MergedSettings<Given> {
  values: Given & MergedValues;
  /** Lacks FIRN_PASSPHRASE where the file says that there is no passphrase. */
  env: Environment;
  sourceOf(key: Key): ValueSource;
}

export interface MergeInput {
  /** It already holds the variables of the section's `env-file`; see `environmentOf`. */
  env: Environment;
  config?: Pick<Config, "directory">;
  /** A backup, or what `repositorySection` returns. */
  section?: Section;
  operands?: readonly string[];
}

const TAKEN_BY_ALL = [table.REPOSITORY, table.NETWORK, table.NO_PASSPHRASE, table.WORKERS, table.REGION];
const TAKEN_BY_PRUNE = [table.PRUNING, table.RETRIEVAL, table.DRY_RUN];

/** These commands work on a whole repository. To them, a backup's name only says which one. */
const WHOLE_REPOSITORY = ["init", "key", "prune"];

/** Returns the groups that a command takes from the file, beside those that all take. */
function groupsTakenBy(command: string, namesSnapshots: boolean): SettingGroup[] {
  const source = [table.SELECTION, table.STORING];
  switch (command) {
    case "archive":
      return [table.BACKUP, table.DRY_RUN, table.CREATING, table.ARCHIVING, ...source, table.POINTERS];
    case "import":
      return [table.CREATING, table.STORING];
    case "check":
    case "repair":
      // These read the source again as it was archived. To them, a tag or a host would be a filter.
      return [pickRows(table.ARCHIVING, "log-files", "per-host"), ...source];
    case "forget":
      // Whoever names snapshots means those alone.
      return namesSnapshots ? TAKEN_BY_PRUNE : [...TAKEN_BY_PRUNE, table.RETENTION, table.FORGETTING];
    case "prune":
      return TAKEN_BY_PRUNE;
    default:
      return [];
  }
}

/** Returns whether the given values leave no room for this key of the file. */
function isOverruled(key: Key, settings: Settings, given: MergedValues, env: Environment): boolean {
  const rivals = rivalsOf(key);
  if (rivals.length > 0 && [key, ...rivals].some((each) => isTurnedOn(each, given))) return true;
  switch (key) {
    case "no-passphrase":
      // That one repository has no passphrase is no reason to create another without.
      return Boolean(given.repo && settings.repo) &&
        canonicalLocation(given.repo!, env) !== canonicalLocation(settings.repo!, env);
    case "require-all":
      // Joined to a rule of the file, a rule that was typed would keep less than it says.
      return hasRules(given);
    case "remove-only":
      return !given.removeLocal;
    default:
      return false;
  }
}

function givenValue(key: Key, given: object): unknown {
  const row = configRows()[key];
  const value = (given as Record<string, unknown>)[fieldOf(key, row)];
  if (row.joins) return (value as { flag: string }[] | undefined)?.find(({ flag }) => flag === key);
  return row.turnsOff ? value === false || undefined : value;
}

function isTurnedOn(key: Key, given: object): boolean {
  return Boolean(givenValue(key, given));
}

/** Lays `given` over what `command` takes from a section of the config file. */
export function mergeSettings<Given extends object>(
  command: string,
  given: Given,
  { env, config, section, operands = [] }: MergeInput,
): MergedSettings<Given> {
  const { settings = {}, origins }: Partial<Section> = section ?? {};
  const groups = [...TAKEN_BY_ALL, ...groupsTakenBy(command, operands.length > 0)];
  const isTaken = (key: Key): boolean =>
    groups.some(({ rows }) => key in rows) && !isOverruled(key, settings, given, env);
  const taken: Settings = Object.fromEntries(Object.entries(settings).filter(([key]) => isTaken(key as Key)));

  const values: MergedValues = valuesOf(taken, ...groups);
  if (settings.host) values.ownHost = settings.host;
  if (taken["passphrase-command"]) values.workingDirectory = config?.directory;
  if (taken["ssh-command"] && givenValue("ssh-command", given) === undefined) {
    values.sshDirectory = config?.directory;
  }
  // Other hosts may have other rules.
  if (command === "forget" && settings["per-host"] && operands.length === 0) {
    values.host = settings.host ?? hostname();
  }
  // The last match wins, so a given pattern does; and one more --exclude does not upload what the file keeps out.
  const exclusions = [...values.exclusions ?? [], ...(given as MergedValues).exclusions ?? []];
  Object.assign(values, Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined)));
  if (exclusions.length > 0) values.exclusions = exclusions;
  // A given `passphrase: true` only says that --no-passphrase was not typed.
  if (taken["no-passphrase"]) values.passphrase = false;

  return {
    values: values as Given & MergedValues,
    env: taken["no-passphrase"] ? { ...env, FIRN_PASSPHRASE: undefined } : env,
    sourceOf(key: Key): ValueSource {
      if (givenValue(key, given) !== undefined) return { kind: "given" };
      const origin = origins?.get(key);
      const isSet = settings[key] !== undefined && !isOverruled(key, settings, given, env);
      const { variable, default: shown } = configRows()[key];
      if (!isSet && variable && env[variable]) return { kind: "variable", name: variable };
      // A key that says "none" has an origin and no value.
      if (origin && (isSet || settings[key] === undefined)) return { kind: "file", ...origin };
      return { kind: "default", shown };
    },
  };
}

/**
 * For a command that names no backup. Returns how to reach the repository that it gives, or else the one that
 * the file means. `note` is told which one that is, if there was a choice.
 */
export function repositorySection(
  config: Config,
  given: string | undefined,
  env: Environment,
  note: (message: string) => void,
): Section {
  const byLocation = new Map<string, Section>();
  for (const section of [...config.backups.values(), config.defaults]) {
    if (section.settings.repo) byLocation.getOrInsert(canonicalLocation(section.settings.repo, env), section);
  }
  const locations = [...byLocation.keys()];
  const wanted = given ?? (locations.length > 1 ? config.defaults.settings.repo : locations[0]);
  if (wanted === undefined && locations.length > 1) {
    throw new UsageError(
      "no-location",
      `${config.path} names several repositories. Choose one with --name, or with --repo and --config:` +
        locations.map((location) => `\n  ${location}`).join(""),
    );
  }
  const location = wanted && canonicalLocation(wanted, env);
  if (given === undefined && locations.length > 1) {
    note(`Using ${location}, the default of the ${locations.length} repositories in ${config.path}.`);
  }
  return repositoryKeysOf(location === undefined ? config.defaults : byLocation.get(location));
}

function repositoryKeysOf(found: Section | undefined): Section {
  const isOfRepository = ([key]: [string, unknown]): boolean =>
    [...TAKEN_BY_ALL, table.PRUNING, table.RETRIEVAL].some(({ rows }) => key in rows);
  return {
    settings: Object.fromEntries(Object.entries(found?.settings ?? {}).filter(isOfRepository)),
    origins: new Map([...found?.origins ?? []].filter(isOfRepository)),
  };
}

/**
 * Finds what the config file says to a command, and merges it. A `name` that the file knows brings that
 * backup's settings. Any other command takes only a repository from the file, and only if it has none or
 * `config` is given. A file that is not needed is not read.
 */
export async function findSettings<Given extends object>(
  command: string,
  given: Given,
  { env, operands, note }: Pick<MergeInput, "env" | "operands"> & { note(message: string): void },
): Promise<MergedSettings<Given>> {
  const { name, repo, config: chosen }: MergedValues = given;
  const needsRepository = chosen !== undefined || (repo === undefined && !env.FIRN_REPO);
  const path = name !== undefined || needsRepository ? configInUse(chosen, env) : undefined;
  if (path === undefined) return mergeSettings(command, given, { env });

  // Loaded only now, since TOML, cron and webhooks would slow every start.
  const { backupNamed, readConfig } = await import("./config/config.ts");
  const { environmentOf } = await import("./config/env_file.ts");
  const config = readConfig(path, env);
  // A mistyped name must not lead to the default repository.
  if (name !== undefined && repo === undefined && WHOLE_REPOSITORY.includes(command)) {
    backupNamed(config, name);
  }
  const backup = name === undefined ? undefined : config.backups.get(name);
  if (!backup && !needsRepository) return mergeSettings(command, given, { env });
  const { copySection } = await import("./config/copy_section.ts");
  const copy = repo === undefined ? undefined : copySection(config, backup, repo, env);
  if (copy) {
    const section = backup ? copy.section : repositoryKeysOf(copy.section);
    return mergeSettings(command, given, { env: copy.env, config, section, operands });
  }
  const section = backup ?? repositorySection(config, repo, env, note);
  return mergeSettings(command, given, {
    env: environmentOf(section.settings, env),
    config,
    section,
    operands,
  });
}
