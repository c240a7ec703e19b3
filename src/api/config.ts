// The jobs on the config file: checking it, explaining a backup's settings, and adding a repository's backups.
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import { FirnError, SkippedError, UsageError } from "../base/errors.ts";
import { plural } from "../base/text.ts";
import { shortId } from "../format/ids.ts";
import { isFromHost, type Snapshot } from "../format/snapshot.ts";
import { hasRules } from "../maintain/forget/policy.ts";
import { fatesAfterNextRun } from "../maintain/forget/retention.ts";
import { filterSnapshots, historiesOf } from "../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../repository/snapshots.ts";
import { UnchangedRuns } from "../repository/unchanged_runs.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { type Backup, backupNamed, type Config, parseConfig, placeOf } from "../settings/config/config.ts";
import {
  hasEntry,
  type NewBackup,
  readConfigOrEmpty,
  replaceFile,
  withBackups,
  type Written,
} from "../settings/config/edit.ts";
import { effectiveValues } from "../settings/config/effective_values.ts";
import { environmentOf } from "../settings/config/env_file.ts";
import { type Finding, probeBackup } from "../settings/config/probe.ts";
import { type RecordedBackup, recordedBackup } from "../settings/config/recorded.ts";
import type { Section } from "../settings/config/section.ts";
import { configPath } from "../settings/directories.ts";
import { type MergedValues, mergeSettings, repositorySection } from "../settings/merge.ts";
import { readScopeFile } from "../settings/selection.ts";
import { valuesOf } from "../settings/setting.ts";
import { pathsOf } from "../settings/source_paths.ts";
import { RETENTION } from "../settings/table.ts";
import { type Watcher, withContext } from "./job.ts";
import { BRIEF_RETRY_MS, type Caller, Connection, type ConnectionSettings } from "./open.ts";
import { failureOf, type Outcome } from "./outcome.ts";
import { readPassphraseFile } from "./passphrase.ts";

export interface ConfigFinding extends Pick<Finding, "level" | "key"> {
  backups: string[];
  /** It starts with the file and the line. */
  message: string;
}

export interface BackupExplanation {
  values: ReturnType<typeof effectiveValues>;
  /** Retention from [defaults] is easy to overlook, so it comes with what the next run would forget. */
  retention: "none" | "own" | RetentionForecast | { problem: string };
}

export interface RetentionForecast {
  snapshots: number;
  wouldForget: number;
  /** Some of those stay if a cloud-only file needs them. */
  mayKeepMore: boolean;
}

export interface ConfigImport {
  outcome: Outcome;
  path: string;
  imported: string[];
  /** The backups that the file had already. */
  present: string[];
  addedText: string;
}

export interface ImportRequest extends SettingsOf<"config import"> {
  /** Is shown all that would be written, before it is. Nothing is written if it returns false. */
  approve?(text: string): Promise<boolean>;
}

/** Finding a line takes a parse of the whole file. */
const WITH_LINES = 50;

/** Lays `given` over what `command` takes from a section of the config file, and connects with the result. */
export function connectWith<Given extends object>(
  caller: Caller,
  { config, section }: { config: Config; section: Section },
  command: string,
  given: Given,
): { values: Given & MergedValues; connection: Connection } {
  const own = environmentOf(section.settings, caller.env);
  const { values, env } = mergeSettings(command, given, { env: own, config, section });
  return { values, connection: new Connection(values, { ...caller, env }) };
}

/** Returns the host whose snapshots the backup's retention is for. Undefined where all hosts share one history. */
export function historyHost({ settings }: Backup): string | undefined {
  return settings["per-host"] ? settings.host ?? hostname() : undefined;
}

/** Probes the paths and files that the config names. */
export function probeConfig({ env }: Caller, config: Config): ConfigFinding[] {
  const findings = [...config.backups.values()].flatMap((backup) =>
    [...probeBackup(config, backup, env, readPassphraseFile)].map((finding) => ({
      ...finding,
      backup: backup.name,
      path: backup.origins.get(finding.key)?.path ?? ["backup", backup.name],
    }))
  );
  // What is wrong in [defaults] is said once, however many backups inherit it.
  return Map.groupBy(findings, ({ path, message }) => JSON.stringify([path, message])).values()
    .map((same, at) => {
      const { level, key, message, path } = same[0];
      return {
        level,
        key,
        backups: same.map(({ backup }) => backup),
        message: `${placeOf(at < WITH_LINES ? config : { ...config, text: "" }, path)}: ${message}`,
      };
    }).toArray();
}

function snapshotsOf(watcher: Watcher, connection: Connection): Promise<SnapshotList & { location: string }> {
  return withContext(watcher, {}, (context) =>
    connection.withRepository(context, {}, async (repository) => {
      const list = await listSnapshots(repository);
      const runs = await UnchangedRuns.list(repository, Date.now());
      // The settings may have changed since the last snapshot.
      for (const latest of historiesOf(list.snapshots).map((history) => history.at(-1)!)) {
        latest.settings = (await runs.lastOf(latest))?.settings ?? latest.settings;
      }
      return { ...list, location: repository.store.location };
    }));
}

function inheritsRetention({ origins }: Backup): boolean {
  return origins.entries().some(([key, { path }]) => key in RETENTION.rows && path[0] === "defaults");
}

async function forecastRetention(
  context: Watcher,
  caller: Caller,
  config: Config,
  backup: Backup,
): Promise<BackupExplanation["retention"]> {
  const { name, settings } = backup;
  const policy = valuesOf(settings, RETENTION);
  if (!hasRules(policy)) return "none";
  if (!inheritsRetention(backup)) return "own";
  const { connection } = connectWith(caller, { config, section: backup }, "config", {
    retryFor: BRIEF_RETRY_MS,
  });
  try {
    const { snapshots } = await snapshotsOf(context, connection);
    const next = { name, host: historyHost(backup), tags: settings.tag };
    const fates = fatesAfterNextRun(snapshots, next, policy, Date.now());
    const going = fates.filter(({ keep }) => !keep);
    const mayKeepMore = going.some(({ snapshot }) => snapshot.counts.cloudOnly > 0);
    return { snapshots: fates.length, wouldForget: going.length, mayKeepMore };
  } catch (thrown) {
    context.signal.throwIfAborted();
    return { problem: failureOf({ signal: context.signal, env: caller.env }, thrown).error.message };
  }
}

/** Returns a backup's settings, and where each comes from. */
export async function explainBackup(
  context: Watcher,
  caller: Caller,
  { config, name }: { config: Config; name: string },
): Promise<BackupExplanation> {
  const backup = backupNamed(config, name);
  return {
    values: effectiveValues(config, backup, environmentOf(backup.settings, caller.env)),
    retention: await forecastRetention(context, caller, config, backup),
  };
}

/** Returns the entry for a snapshot's backup. One that cannot be used as it is, is marked as unfinished. */
function entryFor({ env }: Caller, config: Config, latest: Snapshot): RecordedBackup {
  const entry = recordedBackup(latest, config.directory);
  const { scope } = entry;
  if (entry.unfinished) return entry;
  try {
    // A later version may have recorded a value that this one does not take.
    withBackups(parseConfig("", config.path, env), {}, [entry], env);
    if (!scope || !existsSync(scope.file) || readScopeFile(scope.file).toText() === scope.text) return entry;
    return {
      ...entry,
      unfinished: "Its scope file exists here with other rules. Check it, and remove the # signs.",
    };
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return {
      ...entry,
      unfinished: "It has a value that firn cannot use. Correct it, and remove the # signs.",
    };
  }
}

function keysFromFlags(flags: ConnectionSettings, location: string, hasPassphrase: boolean): Written {
  const keys: Written = {
    "repo": location,
    "passphrase-file": flags.passphraseFile && resolve(flags.passphraseFile),
    "passphrase-command": flags.passphraseCommand,
    "no-passphrase": hasPassphrase ? undefined : true,
    "env-file": flags.envFile,
    "auth": flags.auth,
    "ssh-command": flags.sshCommand,
    "ca-file": flags.caFile && resolve(flags.caFile),
  };
  return Object.fromEntries(Object.entries(keys).filter(([, value]) => value !== undefined));
}

/** Says what the user still has to do about a new entry. */
function adviseOn(context: Watcher, config: Config, { name, unfinished }: NewBackup, latest: Snapshot): void {
  const warn = (message: string): void => context.emit({ kind: "warning", message });
  const note = (message: string): void => context.emit({ kind: "note", message });
  const backup = config.backups.get(name);
  if (!backup) return warn(`"${name}" is written as comments. ${unfinished}`);
  const { settings } = backup;
  const [missing, ...others] = pathsOf(settings)!.paths.filter((path) => !existsSync(path));
  const more = others.length > 0 ? ` The same goes for ${plural(others.length, "more path")}.` : "";
  if (missing) note(`${missing} is not on this machine: restore it, or change the path.${more}`);
  if (!latest.rules) {
    note(`"${name}" was imported, or archived by an older firn. Add its excludes, retention and schedule.`);
  }
  if (!latest.perHost && !isFromHost(latest, settings.host ?? hostname())) {
    note(`"${name}" was last archived on ${latest.host}. To take it over here, run it once with --force.`);
  }
  if (hasRules(valuesOf(settings, RETENTION)) && inheritsRetention(backup)) {
    warn(`"${name}" inherits retention from [defaults]. \`firn config show\` tells what it would forget.`);
  }
}

/** Adds an entry to the config file for each backup in a repository. */
export async function importBackups(
  context: Watcher,
  caller: Caller,
  request: ImportRequest,
): Promise<ConfigImport> {
  const old = readConfigOrEmpty(configPath(request.config, caller.env), caller.env);
  const repo = request.repo ?? (caller.env.FIRN_REPO || undefined);
  const section = repositorySection(
    old,
    repo,
    caller.env,
    (message) => context.emit({ kind: "note", message }),
  );
  const { values, connection } = connectWith(caller, { config: old, section }, "config", request);
  const { env } = connection.caller;
  const { location, snapshots, unreadable } = await snapshotsOf(context, connection);
  for (const { id, reason } of unreadable) {
    context.emit({ kind: "warning", message: `Snapshot ${shortId(id)} cannot be read: ${reason}` });
  }
  const latest = new Map(filterSnapshots(snapshots, request).map((snapshot) => [snapshot.name, snapshot]));
  if (latest.size === 0) {
    throw new FirnError(
      "no-snapshot",
      `${location} has no snapshots${request.name ? ` named "${request.name}"` : ""}.`,
    );
  }
  const present = [...latest.keys()].filter((name) => hasEntry(old, name));
  const entries = [...latest.values()].filter(({ name }) => !present.includes(name))
    .map((snapshot) => entryFor(connection.caller, old, snapshot));
  const config = withBackups(
    old,
    keysFromFlags(values, location, connection.passphrase !== undefined),
    entries,
    env,
  );
  const addedText = config.text.slice(old.text.trimEnd().length).trim();
  const scopes = entries.flatMap(({ scope }) => scope && !existsSync(scope.file) ? [scope] : []);
  const shown = [addedText, ...scopes.map(({ file, text }) => `# ${file}\n${text.trimEnd()}`)].join("\n\n");
  if (entries.length > 0 && await request.approve?.(shown) === false) {
    throw new SkippedError("declined", `Nothing was added to ${config.path}.`);
  }
  if (entries.length > 0 && !request.dryRun) {
    // An entry must never run without its scope.
    for (const { file, text } of scopes) replaceFile(file, text);
    replaceFile(config.path, config.text);
  }
  for (const entry of entries) adviseOn(context, config, entry, latest.get(entry.name)!);
  return {
    outcome: unreadable.length > 0 ? "partial" : "success",
    path: config.path,
    imported: entries.map(({ name }) => name),
    present,
    addedText,
  };
}
