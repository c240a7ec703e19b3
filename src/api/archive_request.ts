// From a request to the options of an archive. All that can be refused without the repository is refused here.
// Check and repair use it too, to see a folder as an archive would.
import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { ArchiveOptions } from "../archive/archive.ts";
import { commandSource } from "../archive/command_source.ts";
import type { Treatments } from "../archive/folder/folder_rules.ts";
import { checkSource, findSource, folderSource } from "../archive/folder/folder_source.ts";
import type { Source } from "../archive/source.ts";
import { SkippedError, UsageError } from "../base/errors.ts";
import { unlessFileError } from "../files/file_system.ts";
import { parseRule, type Rule } from "../files/ignore_rules.ts";
import type { RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { RecordedSettings } from "../format/backup_rules.ts";
import { isFromHost } from "../format/snapshot.ts";
import type { PathSelection } from "../local/path_filter.ts";
import type { Repository } from "../repository/repository.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { configPath, resolveWritten, stateDirectory } from "../settings/directories.ts";
import { runnerBackupName, runsInCi } from "../settings/environment.ts";
import {
  pathInSource,
  plainSelection,
  readExcludeFile,
  readScopeFile,
  ruleInSource,
  scopeInSource,
} from "../settings/selection.ts";
import type { ByteReader } from "../settings/path_list.ts";
import { locateSource, type SourcePaths } from "../settings/source_paths.ts";
import { credentialPaths, parseLocation } from "../store/open_store.ts";
import type { Environment } from "../store/store_options.ts";
import type { Watcher } from "./job.ts";
import { withLostLinks } from "./lost_links.ts";
import type { Connection } from "./open.ts";
import { madeSnapshot, stateDatabasePath, withStateDatabase } from "./runs/history.ts";

export interface ArchiveRequest extends SettingsOf<"archive"> {
  /** The files and folders as they were typed or, with `as`, the command and its arguments. */
  operands: readonly string[];
  /** Where that command runs, and where the relative paths of a list start, if not here. */
  commandDirectory?: string;
  /** What `--files-from -` reads. */
  input?: ByteReader;
  /** What snapshots record of the backup's entry in the config file. Without it, they keep what they have. */
  recordedSettings?: RecordedSettings;
  /** How long that command may print nothing, in milliseconds. */
  commandTimeout?: number;
  /** Whether to send an event for each path that is changed, excluded or removed. */
  listPaths?: boolean;
  /** Milliseconds until anyone looks at the progress. */
  totalsAfter?: number;
}

/** What is to be archived. A run needs this for its lock and its record, also where the folder is missing. A command has only a name. */
export interface ArchiveSubject extends Partial<SourcePaths> {
  name: string;
}

const STATE_NAMES = /^(history\.db.*|logs|locks|repositories)$/;

function refuse(message: string): never {
  throw new UsageError("usage", `${message}\nSee "firn archive --help".`);
}

function checkRequest(request: ArchiveRequest): void {
  const { operands } = request;
  if (request.removeLocal && !request.writePointers) refuse("--remove-local needs --write-pointers.");
  if (request.removeOnly?.length && !request.removeLocal) refuse("--remove-only needs --remove-local.");
  if (request.as !== undefined) {
    if (operands.length === 0) refuse("--as needs a command after --.");
    if (request.name === undefined) refuse("--as needs --name.");
    if (request.filesFrom || request.root) refuse("--as takes a command, and no --files-from or --root.");
  } else if (operands.length === 0 && !request.filesFrom) refuse("Give the files or folders to archive.");
  else if (operands.includes("") || request.root === "") {
    refuse("A path is empty. Give the folder to archive.");
  }
  // A pointer says that the latest snapshot has the file.
  if (request.time && request.writePointers) refuse("--time cannot be used with --write-pointers.");
}

function realPathIfFound(path: string): string | undefined {
  return unlessFileError(() => openFileSystem().realPath(resolve(path)));
}

/** Fails if the request contradicts itself. */
export function subjectOf(env: Environment, request: ArchiveRequest): ArchiveSubject {
  checkRequest(request);
  const { name, host, operands: paths, filesFrom, root, input, commandDirectory: directory } = request;
  if (request.as !== undefined) return { name: name! };
  const source = locateSource({ paths, filesFrom, root, input, directory }, env);
  const runnerName = host === undefined ? runnerBackupName(env, source.label) : undefined;
  return { ...source, name: name ?? runnerName ?? `${host ?? hostname()}:${source.label}` };
}

/** Returns the subject with the targets of its listed symlinks that have gone, if there are any. */
export async function subjectWithLostLinks(
  repository: Repository,
  { host = hostname(), root }: ArchiveRequest,
  subject: ArchiveSubject,
): Promise<ArchiveSubject | undefined> {
  const { name, folder, paths, missing } = subject;
  if (folder === undefined || !missing?.length) return undefined;
  const own = (await listSnapshots(repository)).snapshots.filter((one) => one.name === name && !one.partial);
  const last = own.findLast((one) => isFromHost(one, host)) ?? own.at(-1);
  if (!last) return undefined;
  const { trees } = await repository.view();
  const wider = await withLostLinks(trees, last, { folder, paths, missing }, root !== undefined);
  return wider &&
    { ...subject, ...wider, typedFolder: wider.folder === folder ? subject.typedFolder : wider.folder };
}

type Rules = Pick<PathSelection, "exclude" | "scope"> & Treatments;

function exclusionRules({ flag, value }: { flag: string; value: string }): Rule[] {
  return flag === "exclude-file"
    ? readExcludeFile(value)
    : [parseRule(value, flag === "iexclude", `--${flag}`)];
}

/** `roots` are the spellings of the source's path, the real one first. A command's output has none. */
function rulesOf(
  request: ArchiveRequest,
  roots: readonly string[],
  env: Environment,
): Rules & { warnings: string[] } {
  const patterns = (flag: string, texts: readonly string[] = []): Rule[] =>
    texts.map((text) => ruleInSource(parseRule(text, false, flag), roots, env));
  const scope = request.scope === undefined ? undefined : readScopeFile(request.scope);
  return {
    exclude: request.exclusions?.flatMap(exclusionRules).map((rule) => ruleInSource(rule, roots, env)),
    ...scope && roots.length > 0 ? scopeInSource(scope, roots, env) : { scope, warnings: [] },
    noCompress: patterns("--no-compress", request.noCompress),
    noGroup: patterns("--no-group", request.noGroup),
    removeLocal: request.removeLocal ? patterns("--remove-only", request.removeOnly) : undefined,
  };
}

function sentinelPath(text: string, roots: readonly string[]): RelativePath {
  return pathInSource(text, roots) ||
    refuse(`The sentinel ${text} is not inside the source. Give a path such as .mounted or photos/2019.`);
}

/** The state folder, to be left out of the snapshot, unless it holds anything else. */
function stateFolderOf(env: Environment): string | undefined {
  try {
    const folder = stateDirectory(env);
    return Deno.readDirSync(folder).every(({ name }) => STATE_NAMES.test(name)) ? folder : undefined;
  } catch {
    return undefined;
  }
}

/** Whether this machine's history has the run that made a snapshot. */
function isInHistory(env: Environment, warn: (message: string) => void, snapshotId: string): boolean {
  try {
    const folder = stateDirectory(env);
    return existsSync(stateDatabasePath(folder)) &&
      withStateDatabase(
        folder,
        warn,
        (database) => madeSnapshot(database, snapshotId),
      );
  } catch {
    return false;
  }
}

/** The files that the next run needs, and that `--remove-local` must leave. */
function neededFiles({ settings, location, caller: { env } }: Connection, request: ArchiveRequest): string[] {
  const { passphraseFile, passphraseCommand, workingDirectory, caFile } = settings;
  const { scope, config, envFile, filesFrom = [] } = request;
  const ruleFiles = (request.exclusions ?? []).filter(({ flag }) => flag === "exclude-file").map((
    { value },
  ) => value);
  const wordsOf = (command = "", directory = "."): string[] =>
    [...command.matchAll(/"([^"]+)"|'([^']+)'|([^\s<>|;&=()]+)/g)]
      .map((word) => resolveWritten(word[1] ?? word[2] ?? word[3], directory, env));
  const commandWords = wordsOf(passphraseCommand, workingDirectory);
  const repository = parseLocation(location ?? ".");
  if (repository.kind === "sftp") {
    commandWords.push(...wordsOf(settings.sshCommand ?? env.FIRN_SSH_COMMAND, settings.sshDirectory));
  }
  // Without its credentials, nobody could reach the only copy of those credentials.
  const credentials = credentialPaths(repository, env);
  const own = [configPath(config, env), stateDirectory(env), Deno.execPath(), fileURLToPath(Deno.mainModule)];
  return [
    passphraseFile,
    envFile,
    scope,
    caFile,
    ...ruleFiles,
    ...filesFrom,
    ...commandWords,
    ...credentials,
    ...own,
  ]
    .flatMap((path) => (path && realPathIfFound(path)) || []);
}

function sourceOf(
  warn: (message: string) => void,
  connection: Connection,
  request: ArchiveRequest,
  { folder, typedFolder, paths, allMissing }: ArchiveSubject,
): Source {
  const { settings, caller: { env } } = connection;
  const roots = folder ? [folder, typedFolder!] : [];
  const { warnings, exclude, scope, ...treatments } = rulesOf(request, roots, env);
  if (folder === undefined) {
    const { operands: args, commandDirectory: cwd, commandTimeout: timeout = Infinity } = request;
    const child = { env, passEnv: settings.passEnv, cwd, timeout };
    return commandSource({ args, fileName: request.as!, child }, treatments);
  }
  const sentinels = request.sentinel?.map((text) => sentinelPath(text, roots)) ?? [];
  const root = findSource(openFileSystem(), folder);
  if (allMissing !== undefined) {
    throw new SkippedError(
      "source-missing",
      `Cannot archive ${allMissing}: neither it nor any other listed path exists. Check the paths, and that ` +
        "their disk is mounted.",
    );
  }
  if (!request.force) checkSource(openFileSystem(), folder, sentinels);
  for (const warning of warnings) warn(warning);
  const { smallFileSize, downloadPlaceholders, writePointers, totalsAfter } = request;
  return folderSource(root, {
    ...{ ...treatments, smallFileSize, downloadPlaceholders, writePointers, totalsAfter },
    selection: { ...plainSelection(request), paths, exclude, scope, stateFolder: stateFolderOf(env) },
    trust: request.rehash ? "nothing" : request.fastHash ? "fingerprint" : "metadata",
    keepLocal: treatments.removeLocal &&
      [...neededFiles(connection, request), ...sentinels.map((path) => join(folder, path))],
    // Only its content tells which file a command, a pipe or a variable has taken the passphrase from.
    keepSecret: () => connection.passphrase,
  });
}

/** Without `force`, fails with a `SkippedError` if a sentinel is missing or a restore is unfinished. */
export function archiveOptionsOf(
  { emit }: Pick<Watcher, "emit">,
  connection: Connection,
  request: ArchiveRequest,
  subject: ArchiveSubject,
): ArchiveOptions {
  const { name } = subject;
  const { env } = connection.caller;
  const warn = (message: string): void => emit({ kind: "warning", message });
  const { tag: tags, tier, packSize, compression, parity, partialEvery, dryRun, force, host, perHost } =
    request;
  return {
    ...{ name, tags, tier, packSize, compression, parity, partialEvery, dryRun, force, host, perHost },
    source: sourceOf(warn, connection, request, subject),
    time: request.time,
    settings: request.recordedSettings,
    inCi: runsInCi(env),
    isInHistory: (id) => isInHistory(env, warn, id),
    namedAfterSource: request.name === undefined,
    listPaths: request.listPaths || request.logFiles,
  };
}
