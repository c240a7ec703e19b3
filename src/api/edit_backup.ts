// Adds, changes and removes a backup in the config file, from a form. A draft is laid over the file as it is at
// that moment, so edits made meanwhile stay. settings/config/form.ts says which keys a form may change.
import { isDeepStrictEqual } from "node:util";
import { judgeSource } from "../archive/archive.ts";
import { FirnError, SkippedError, UsageError } from "../base/errors.ts";
import { hasRules } from "../maintain/forget/policy.ts";
import { type Backup, backupNamed, type Config } from "../settings/config/config.ts";
import {
  hasEntry,
  readConfigOrEmpty,
  replaceFile,
  withBackups,
  withKeys,
  type Written,
} from "../settings/config/edit.ts";
import type { KeyChange } from "../settings/config/edit_toml.ts";
import { formChanges, formFields, type FormValue } from "../settings/config/form.ts";
import { parseLabel } from "../settings/parsers.ts";
import { isCommandSetting, valuesOf } from "../settings/setting.ts";
import { pathsOf } from "../settings/source_paths.ts";
import { configRows, type Key, PASSPHRASE_KEYS, RETENTION, rivalsOf, SOURCE } from "../settings/table.ts";
import { archiveOptionsOf, subjectOf } from "./archive_request.ts";
import { connectWith, historyHost, probeConfig } from "./config.ts";
import { forget } from "./forget.ts";
import type { JobContext, Watcher } from "./job.ts";
import { BRIEF_RETRY_MS, type Caller, type Connection } from "./open.ts";
import { failureOf } from "./outcome.ts";
import { editScope, type ScopeChange } from "./scope.ts";
import { isOwnSecretsFile } from "./setup.ts";

export interface BackupDraft {
  name: string;
  isNew: boolean;
  /** The fields that were changed. Null goes back to what is inherited. */
  values: Record<string, FormValue | null>;
  /** What the form showed in them at first. */
  seen: Record<string, FormValue | null>;
  /** In the order in which they were made. */
  scope: ScopeChange[];
  /** How to reach another repository. It comes from `addRepository` or `repositoryKeys`, never from a form. */
  repository?: Written;
}

/** What saving a draft would lead to. */
export interface DraftForecast {
  /** Set if its retention is new to these snapshots. `already` would go under the rules so far. */
  retention?: { snapshots: number; wouldForget: number; already: number };
  /** Set if the folder differs from the last snapshot's, in the words of the guard that a run applies. */
  source?: { isAccepted: boolean; message: string };
  /** What would keep it from running, or kept firn from telling. */
  problems: string[];
}

const REPOSITORY_KEYS = ["repo", ...PASSPHRASE_KEYS, "env-file"] as const;
const NETWORK_KEYS = ["auth", "ca-file", "ssh-command", "pass-env", "region"] as const;

/** Returns how the file reaches a repository that it names already, for one more backup to do the same. */
export function repositoryKeys({ settings }: Pick<Backup, "settings">): Written {
  const keys = [...REPOSITORY_KEYS, ...NETWORK_KEYS].filter((key) => settings[key] !== undefined);
  return Object.fromEntries(keys.map((key) => [key, settings[key]]));
}

/** The changes that point a backup at a repository, in spite of what it had and of [defaults]. */
function repositoryChanges(config: Config, name: string, repository: Written): KeyChange[] {
  const inherited = config.defaults.settings;
  const hasPassphraseKey = PASSPHRASE_KEYS.some((key) => repository[key]);
  const keys = new Set(["repo", ...PASSPHRASE_KEYS, ...Object.keys(repository)] as Key[]);
  const envFile = config.backups.get(name)?.settings["env-file"];
  // The credentials that were typed for the old place may hold its endpoint too.
  const dropped = envFile && isOwnSecretsFile(config, envFile) && !keys.has("env-file")
    ? [{
      table: ["backup", name],
      key: "env-file",
      value: inherited["env-file"] === envFile ? [] : undefined,
    }]
    : [];
  const changes = [...keys].map((key) => {
    const wanted = repository[key];
    // One way to give the passphrase overrides the others by itself.
    const needsNone = wanted === undefined && inherited[key] &&
      !(hasPassphraseKey && rivalsOf(key).length > 0);
    const value = needsNone ? [] : isDeepStrictEqual(wanted, inherited[key]) ? undefined : wanted;
    return { table: ["backup", name], key, value };
  });
  return [...changes, ...dropped];
}

/** The last line of defence: whatever led to it, no backup of the file may come out with other commands. */
function requireSameCommands(before: Config, after: Config): void {
  const commandKeys = (Object.entries(configRows())).filter(([, row]) => isCommandSetting(row)).map(([key]) =>
    key as Key
  );
  for (const { name, settings } of after.backups.values()) {
    const old = before.backups.get(name)?.settings;
    if (!old) continue;
    const envFile = old["env-file"];
    const dropsVariables = envFile !== undefined && envFile !== settings["env-file"] &&
      !isOwnSecretsFile(before, envFile);
    const key = dropsVariables
      ? "env-file"
      : commandKeys.find((key) => !isDeepStrictEqual(old[key], settings[key]));
    if (key) {
      throw new UsageError(
        "locked-setting",
        `This would change the ${key} of "${name}". Only the config file can.`,
      );
    }
  }
}

function checkUnchanged(config: Config, { name, values, seen }: BackupDraft, env: Caller["env"]): void {
  backupNamed(config, name);
  const isSame = (a: unknown, b: unknown): boolean => isDeepStrictEqual(a ?? null, b ?? null);
  const edited = formFields(config, name, env).find(({ key, own }) =>
    key in values && !isSame(own, seen[key]) && !isSame(own, values[key])
  );
  if (!edited) return;
  throw new FirnError(
    "edited-meanwhile",
    `Somebody has changed "${edited.key}" in ${config.path} since you opened this form. Reload the page to see it.`,
  );
}

/** Returns the config with the draft in it, checked but not saved. */
export function withDraft({ env }: Caller, config: Config, draft: BackupDraft): Config {
  const { name, isNew, values, repository } = draft;
  if (name.trim() === "") throw new UsageError("bad-value", "Give the backup a name.");
  if (isNew && hasEntry(config, parseLabel(name))) {
    throw new UsageError("bad-value", `The name "${name}" is taken.`);
  }
  const changes = formChanges(name, values);
  if (!isNew) checkUnchanged(config, draft, env);
  try {
    const all = [...changes, ...repository ? repositoryChanges(config, name, repository) : []];
    // A key that the form has set wins over what the repository brings along.
    const after = withKeys(
      config,
      all.filter((change, at) => all.findIndex(({ key }) => key === change.key) === at),
      env,
    );
    if (!after.backups.has(name)) throw new UsageError("bad-value", "Choose a folder to back up.");
    requireSameCommands(config, after);
    return after;
  } catch (error) {
    if (!(error instanceof UsageError) || error.code !== "bad-config") throw error;
    // A line number in a file that was not saved would only mislead.
    const lines = error.message.split("\n").map((line) =>
      line.replace(/^.*?: backup\.(?:"(?:\\.|[^"\\])*"|[\w-]+)(?:\.|: )/, "")
    );
    throw new UsageError("bad-value", lines.map((line) => line[0].toUpperCase() + line.slice(1)).join("\n"));
  }
}

async function forecastNewPolicy(
  context: JobContext,
  connection: Connection,
  backup: Backup,
  old?: Backup,
): Promise<DraftForecast["retention"]> {
  const [{ name, settings }, host] = [backup, historyHost(backup)];
  const judge = (policy: object) => forget(context, connection, { ...policy, name, host, dryRun: true });
  const [policy, oldPolicy] = [valuesOf(settings, RETENTION), valuesOf(old?.settings ?? {}, RETENTION)];
  if (!hasRules(policy) || isDeepStrictEqual(policy, oldPolicy)) return undefined;
  try {
    const { kept, forgotten } = await judge(policy);
    const already = hasRules(oldPolicy)
      ? await judge(oldPolicy).then(({ forgotten }) => forgotten, () => 0)
      : 0;
    return kept + forgotten === 0
      ? undefined
      : { snapshots: kept + forgotten, wouldForget: forgotten, already };
  } catch (error) {
    if (error instanceof FirnError && error.code === "no-snapshot") return undefined;
    throw error;
  }
}

async function forecastSource(
  context: JobContext,
  { values, connection }: ReturnType<typeof connectWith>,
  config: Config,
  { name, settings }: Backup,
): Promise<DraftForecast["source"]> {
  const { root, "files-from": filesFrom } = settings;
  const request = {
    ...values,
    name,
    operands: pathsOf(settings)!.paths,
    filesFrom,
    root,
    commandDirectory: config.directory,
  };
  try {
    const options = archiveOptionsOf(context, connection, request, subjectOf(connection.caller.env, request));
    const message = await connection.withRepository(
      context,
      {},
      (repository) => judgeSource(context, repository, options),
    );
    return message === undefined ? undefined : { isAccepted: true, message };
  } catch (error) {
    if (!(error instanceof SkippedError)) throw error;
    return { isAccepted: false, message: error.message };
  }
}

/** Says what saving the draft would lead to. It changes nothing. */
export async function forecastDraft(
  context: JobContext,
  caller: Caller,
  { config: before, draft }: { config: Config; draft: BackupDraft },
): Promise<DraftForecast> {
  const config = withDraft(caller, before, draft);
  const backup = config.backups.get(draft.name)!;
  const saved = before.backups.get(draft.name);
  const old = saved?.settings.repo === backup.settings.repo ? saved : undefined;
  const isEdited = (key: string): boolean =>
    !isDeepStrictEqual(old?.settings[key as Key], backup.settings[key as Key]);
  const errors = probeConfig(caller, { ...config, backups: new Map([[backup.name, backup]]) })
    .filter(({ level, key }) => level === "error" && (!old || isEdited(key)));
  const forecast: DraftForecast = {
    problems: errors.map(({ message }) => message.replace(/^.*?: (backup|defaults)\b.*?: /, "")),
  };
  const hasNewSource = !backup.settings.command && errors.length === 0 &&
    Object.keys(SOURCE.rows).some(isEdited);
  try {
    const archiving = connectWith(caller, { config, section: backup }, "archive", {
      retryFor: BRIEF_RETRY_MS,
    });
    forecast.retention = await forecastNewPolicy(context, archiving.connection, backup, old);
    if (hasNewSource) forecast.source = await forecastSource(context, archiving, config, backup);
  } catch (thrown) {
    context.signal.throwIfAborted();
    const { message } = failureOf({ signal: context.signal, env: caller.env }, thrown).error;
    forecast.problems.push(`firn cannot tell what this means for the snapshots so far. ${message}`);
  }
  return forecast;
}

/** Reads, changes and writes the file in one step, with no wait in between. */
export function saveDraft(
  context: Watcher,
  caller: Caller,
  { path, draft }: { path: string; draft: BackupDraft },
): void {
  const before = readConfigOrEmpty(path, caller.env);
  const config = withDraft(caller, before, draft);
  // The scope goes first, so that a scheduled run cannot store what was meant to stay out.
  if (draft.scope.length > 0) editScope(context, caller, { config, name: draft.name, changes: draft.scope });
  if (config.text !== before.text) replaceFile(path, config.text);
}

/** Makes a repository the default of a config file that is still empty. Returns whether it was. */
export function startConfig(
  { env }: Caller,
  { path, repository }: { path: string; repository: Written },
): boolean {
  const config = readConfigOrEmpty(path, env);
  if (config.text.trim() !== "") return false;
  replaceFile(path, withBackups(config, repository, [], env).text);
  return true;
}

/** Takes a backup out of the config file. Its snapshots stay. */
export function removeBackup({ env }: Caller, { path, name }: { path: string; name: string }): void {
  const config = readConfigOrEmpty(path, env);
  const backup = backupNamed(config, name);
  const group = config.groups.values().find(({ backups }) => backups.includes(backup));
  if (group) {
    throw new UsageError(
      "usage",
      `The group "${group.name}" in ${path} names this backup. Take it out there first.`,
    );
  }
  replaceFile(path, withKeys(config, [{ table: ["backup"], key: name, value: undefined }], env).text);
}
