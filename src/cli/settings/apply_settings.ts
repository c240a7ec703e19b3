// Turns a config file's settings into the flags of a command.
import { hostname } from "node:os";
import { UsageError } from "../../base/errors.ts";
import { canonicalLocation } from "../../settings/canonical_location.ts";
import type { Config } from "../../settings/config/config.ts";
import { asFlags, flagName } from "../../settings/config/flags.ts";
import {
  ALTERNATIVES,
  ARCHIVE_KEYS,
  type Key,
  PRUNE_KEYS,
  REPOSITORY_KEYS,
  RETENTION_KEYS,
  type Settings,
} from "../../settings/config/keys.ts";
import { hasRules, type RetentionPolicy } from "../../maintain/forget/policy.ts";
import type { Environment } from "../../store/store_options.ts";
import type { ArchiveFlags, Exclusion } from "../commands/archive/flags.ts";
import type { SourceFlags } from "../commands/check/flags.ts";
import type { Session } from "../session.ts";

/** The flags that decide what a command takes from the file. */
export type GivenFlags = ArchiveFlags & RetentionPolicy;

const EXCLUSION_KEYS = ["exclude", "iexclude", "exclude-file"];

function archiveFlags(settings: Settings, given: GivenFlags): ArchiveFlags {
  const { exclude: _, iexclude: __, excludeFile: ___, removeOnly, ...flags } = asFlags(
    settings,
    ARCHIVE_KEYS,
  );
  const exclusions = Object.entries(settings).filter(([key]) => EXCLUSION_KEYS.includes(key))
    .flatMap(([flag, values]) => (values as string[]).map((value) => ({ flag, value }) as Exclusion));
  return {
    ...flags,
    ...given.removeLocal ? { removeOnly } : {},
    // The last match wins, so the flags do; and one more --exclude does not upload what the file keeps out.
    exclusions: [...exclusions, ...given.exclusions ?? []],
  };
}

/** How the source is archived, for commands that read it again. To them, a tag or a host would be a filter. */
function sourceFlags(settings: Settings, given: GivenFlags): SourceFlags {
  const { tag: _tag, host: _host, dryRun: _dryRun, ...flags } = archiveFlags(settings, given);
  return flags;
}

function forgetFlags(settings: Settings, given: GivenFlags, operands: readonly string[]): object {
  const { requireAll, ...policy } = asFlags(settings, RETENTION_KEYS);
  return {
    ...asFlags(settings, PRUNE_KEYS),
    dryRun: settings["dry-run"],
    // Other hosts may have other rules.
    ...settings["per-host"] && operands.length === 0 ? { host: settings.host ?? hostname() } : {},
    // Whoever names snapshots means those alone.
    ...operands.length > 0 ? {} : policy,
    // Joined to a rule of the file, a rule that was typed would keep less than it says.
    ...operands.length > 0 || hasRules(given) ? {} : { requireAll },
  };
}

/** Without the keys that the command line has settled in another way. */
function stillOpen(settings: Settings, given: GivenFlags, env: Environment): Settings {
  const isGiven = (key: Key): boolean =>
    key === "no-passphrase" ? given.passphrase === false : Boolean(given[flagName(key) as keyof GivenFlags]);
  const settled: string[] = ALTERNATIVES.filter((keys) => keys.some(isGiven)).flat();
  // That one repository has no passphrase is no reason to create another without.
  if (
    given.repo && settings.repo &&
    canonicalLocation(given.repo, env) !== canonicalLocation(settings.repo, env)
  ) {
    settled.push("no-passphrase");
  }
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !settled.includes(key)));
}

/** What `command` takes from `settings`, with the given flags on top, and the environment that goes with that. */
export function applySettings<Flags extends GivenFlags>(
  { env }: Session,
  config: Config,
  allSettings: Settings,
  command: string,
  given: Flags,
  operands: readonly string[] = [],
): { flags: Flags; env: Environment } {
  const settings = stillOpen(allSettings, given, env);
  const { noPassphrase, ...repository } = asFlags(settings, REPOSITORY_KEYS);
  const own: Record<string, () => object> = {
    archive: () => archiveFlags(settings, given),
    forget: () => forgetFlags(settings, given, operands),
    prune: () => ({ ...asFlags(settings, PRUNE_KEYS), dryRun: settings["dry-run"] }),
    check: () => sourceFlags(settings, given),
    repair: () => sourceFlags(settings, given),
  };
  const typed = Object.entries(given).filter(([flag, value]) => value !== undefined && flag !== "exclusions");
  const flags = {
    ...repository,
    ...settings.host ? { ownHost: settings.host } : {},
    ...own[command]?.(),
    ...Object.fromEntries(typed),
    ...noPassphrase ? { passphrase: false } : {},
    ...repository.passphraseCommand ? { workingDirectory: config.directory } : {},
  };
  return { flags: flags as Flags, env: noPassphrase ? { ...env, FIRN_PASSPHRASE: undefined } : env };
}

/** For a command that names no backup: how to reach the repository that it gives, or the one that the file means. */
export function repositorySettings({ env, output }: Session, config: Config, given?: string): Settings {
  const byLocation = new Map<string, Settings>();
  for (const { settings } of [...config.backups.values(), config.defaults]) {
    if (settings.repo) byLocation.getOrInsert(canonicalLocation(settings.repo, env), settings);
  }
  const locations = [...byLocation.keys()];
  const fallback = locations.length > 1 ? config.defaults.settings.repo : locations[0];
  const wanted = given ?? fallback;
  if (wanted === undefined && locations.length > 1) {
    throw new UsageError(
      "no-location",
      `${config.path} names several repositories. Choose one with --name, or with --repo and --config:` +
        locations.map((location) => `\n  ${location}`).join(""),
    );
  }
  const location = wanted && canonicalLocation(wanted, env);
  if (given === undefined && locations.length > 1) {
    output.note(`Using ${location}, the default of the ${locations.length} repositories in ${config.path}.`);
  }
  const { defaults } = config;
  const found = location === undefined ? defaults.settings : byLocation.get(location) ?? {};
  return Object.fromEntries(
    Object.entries(found).filter(([key]) => key in REPOSITORY_KEYS || key in PRUNE_KEYS),
  );
}
