// From `archive`'s flags to its options. All that can be refused without the repository is refused here.
import { hostname } from "node:os";
import { isAbsolute, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import type { ArchiveOptions, Source } from "../../../archive/archive_options.ts";
import { checkSource, findSource } from "../../../archive/guards.ts";
import { MAX_RULE_FILE_BYTES } from "../../../archive/walk/folder_rules.ts";
import { UsageError } from "../../../errors.ts";
import { parseRule, parseRules, type Rule } from "../../../files/ignore_rules.ts";
import { parseRelativePath, type RelativePath } from "../../../files/names.ts";
import { openFileSystem } from "../../../files/open_file_system.ts";
import { parseScope } from "../../../files/scope.ts";
import { readTextFile } from "../../../files/text_file.ts";
import { configPath } from "../../../jobs/config/config_path.ts";
import { resolveWritten, stateDirectory } from "../../../jobs/directories.ts";
import type { Session } from "../../session.ts";
import type { ArchiveFlags, Exclusion } from "./flags.ts";
import { runnerBackupName } from "./github_name.ts";

export type ArchiveRequest = Omit<ArchiveOptions, "workers">;

const STATE_NAMES = /^(history\.db.*|logs|locks)$/;

function refuse(message: string): never {
  throw new UsageError("usage", `${message}\nSee "firn archive --help".`);
}

function checkFlags(operands: readonly string[], flags: ArchiveFlags): void {
  if (flags.removeLocal && !flags.writePointers) refuse("--remove-local needs --write-pointers.");
  if (flags.removeOnly?.length && !flags.removeLocal) refuse("--remove-only needs --remove-local.");
  if (flags.as !== undefined) {
    if (operands.length === 0) refuse("--as needs a command after --.");
    if (flags.name === undefined) refuse("--as needs --name.");
  } else if (operands.length === 0 || operands[0] === "") refuse("Give the folder to archive.");
  else if (operands.length > 1) {
    refuse(
      "Give one folder, or --as with a command. The repository goes after --repo. Quote a path or pattern " +
        "that has spaces or *.",
    );
  }
}

/** Undefined if nothing can be found there. */
function realPathOf(path: string): string | undefined {
  try {
    return openFileSystem().realPath(resolve(path));
  } catch {
    return undefined;
  }
}

/** The backup's name and folder, also where the folder is missing. */
export function backupOf(
  { env }: Session,
  operands: readonly string[],
  flags: ArchiveFlags,
): { name: string; folder?: string } {
  checkFlags(operands, flags);
  if (flags.as !== undefined) return { name: flags.name! };
  const folder = realPathOf(operands[0]) ?? resolve(operands[0]);
  return { name: flags.name ?? runnerBackupName(env, folder) ?? `${hostname()}:${folder}`, folder };
}

function exclusionRules({ flag, value }: Exclusion): Rule[] {
  if (flag !== "exclude-file") return [parseRule(value, flag === "iexclude", `--${flag}`)];
  return parseRules(readTextFile(value, "the exclude file", MAX_RULE_FILE_BYTES), value);
}

/** A sentinel may be given from the source's root, or in full under any spelling of that root. */
function sentinelPath(text: string, roots: readonly string[]): RelativePath {
  const spellings = isAbsolute(text) ? roots.map((root) => relative(root, text)) : [text];
  return spellings.filter((path) => !isAbsolute(path)).map(parseRelativePath).find(Boolean) ??
    refuse(`The sentinel ${text} is not inside the source. Give a path such as .mounted or photos/2019.`);
}

function stateFolderOf({ env }: Session): string | undefined {
  try {
    const folder = stateDirectory(env);
    return Deno.readDirSync(folder).every(({ name }) => STATE_NAMES.test(name)) ? folder : undefined;
  } catch {
    return undefined;
  }
}

/** The files that the next run needs. */
function neededFiles({ env, entry }: Session, flags: ArchiveFlags): string[] {
  const {
    passphraseFile,
    passphraseCommand,
    workingDirectory = ".",
    scope,
    caFile,
    config,
    exclusions = [],
  } = flags;
  const ruleFiles = exclusions.filter(({ flag }) => flag === "exclude-file").map(({ value }) => value);
  const commandWords = [...passphraseCommand?.matchAll(/"([^"]+)"|'([^']+)'|([^\s<>|;&=()]+)/g) ?? []]
    .map((word) => resolveWritten(word[1] ?? word[2] ?? word[3], workingDirectory, env));
  const own = [configPath(config, env).path, stateDirectory(env), Deno.execPath(), fileURLToPath(entry)];
  return [passphraseFile, scope, caFile, ...ruleFiles, ...commandWords, ...own]
    .flatMap((path) => (path && realPathOf(path)) || []);
}

/** A rule may start with the source's own path, as other backup tools have it. */
function fromSourceRoot(rule: Rule, roots: readonly string[]): Rule {
  const negation = rule.pattern.startsWith("!") ? "!" : "";
  const pattern = rule.pattern.slice(negation.length);
  const root = roots.find((path) => pattern.startsWith(`${path}/`) && pattern.length > path.length + 1);
  if (root === undefined || realPathOf(join(roots[0], root))) return rule;
  return { ...rule, pattern: negation + pattern.slice(root.length) };
}

export function archiveRequest(
  session: Session,
  operands: readonly string[],
  flags: ArchiveFlags,
): ArchiveRequest {
  const { name, folder } = backupOf(session, operands, flags);
  const roots = folder ? [folder, resolve(operands[0])] : [];
  const rulesOf = (flag: string, patterns: readonly string[] = []): Rule[] =>
    patterns.map((pattern) => fromSourceRoot(parseRule(pattern, false, flag), roots));
  const rules = {
    exclude: flags.exclusions?.flatMap(exclusionRules).map((rule) => fromSourceRoot(rule, roots)),
    scope: flags.scope === undefined
      ? undefined
      : parseScope(readTextFile(flags.scope, "the scope file", MAX_RULE_FILE_BYTES), flags.scope),
    noCompress: rulesOf("--no-compress", flags.noCompress),
    noGroup: rulesOf("--no-group", flags.noGroup),
    removeLocal: flags.removeLocal ? rulesOf("--remove-only", flags.removeOnly) : undefined,
  };
  const sentinels = folder ? flags.sentinel?.map((text) => sentinelPath(text, roots)) ?? [] : [];
  const source: Source = folder
    ? { kind: "folder", path: findSource(openFileSystem(), folder) }
    : { kind: "command", args: operands, fileName: flags.as!, cwd: flags.commandDirectory };
  if (folder && !flags.force) checkSource(openFileSystem(), folder, sentinels);
  const { tag: tags, tier, packSize, smallFileSize, compression, partialEvery, dryRun, force } = flags;
  const { gitignore, excludeCaches, oneFileSystem, skipSymlinks } = flags;
  return {
    ...{ source, name, tags, tier, packSize, smallFileSize, compression, partialEvery, dryRun, force },
    ...{ gitignore, excludeCaches, oneFileSystem, skipSymlinks, ...rules },
    namedAfterSource: flags.name === undefined,
    trust: flags.rehash ? "nothing" : flags.fastHash ? "fingerprint" : "metadata",
    writePointers: flags.writePointers && folder !== undefined,
    keepLocal: rules.removeLocal &&
      [...neededFiles(session, flags), ...sentinels.map((path) => join(folder!, path))],
    stateFolder: stateFolderOf(session),
    listPaths: session.output.flags.verbose || flags.logFiles,
    totalsAfter: session.output.progressInterval / 2,
    signal: session.signal,
  };
}
