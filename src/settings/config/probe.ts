// Looks at what a backup's settings point to, without running anything or using the network.
import { accessSync, constants, existsSync, lstatSync, statSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { MAX_RULE_FILE_BYTES } from "../../local/path_filter.ts";
import { messageOf } from "../../base/errors.ts";
import { systemReason } from "../../files/file_system.ts";
import { readTextFile } from "../../files/text_file.ts";
import { parseLocation } from "../../store/open_store.ts";
import type { Environment } from "../../store/store_options.ts";
import { realPath } from "../../files/real_path.ts";
import { canonicalLocation } from "../directories.ts";
import { pathInSource, readExcludeFile, readScopeFile } from "../selection.ts";
import type { Setting } from "../setting.ts";
import { rootOf } from "../source_paths.ts";
import { configRows, type Key, PASSPHRASE_KEYS } from "../table.ts";
import type { Backup, Config } from "./config.ts";
import { environmentOf } from "./env_file.ts";

export interface Finding {
  /** An error stops the backup. A note is something that may well be so only for now. */
  level: "error" | "note";
  key: Key;
  message: string;
}

function complaint(
  probe: () => unknown,
  describe: (error: unknown) => string = messageOf,
): string | undefined {
  try {
    probe();
    return undefined;
  } catch (error) {
    return describe(error);
  }
}

function canRun(program: string, directory: string, env: Environment): boolean {
  const folders = /[\\/]/.test(program) ? [""] : (env.PATH ?? env.Path ?? "").split(delimiter);
  const endings = Deno.build.os === "windows" ? ["", ".exe", ".com", ".cmd", ".bat"] : [""];
  return folders.flatMap((folder) => endings.map((ending) => resolve(directory, folder, program + ending)))
    .some((path) => !complaint(() => accessSync(path, constants.X_OK)) && statSync(path).isFile());
}

function readPath(path: string): void {
  if (statSync(path).isDirectory()) Deno.readDirSync(path)[Symbol.iterator]().next();
  else accessSync(path, constants.R_OK);
}

function* probeSource({ directory }: Config, { settings }: Backup, env: Environment): Generator<Finding> {
  const { sentinel = [], before } = settings;
  if (settings.command) return;
  // A sentinel says that the source comes and goes, and a before command may be what brings it.
  const levelOf = (path: string): Finding["level"] =>
    !existsSync(path) && (sentinel.length > 0 || before !== undefined) ? "note" : "error";
  let hasLists = true;
  for (const key of ["path", "paths", "files-from"] as const) {
    for (const path of [settings[key] ?? []].flat()) {
      const reason = complaint(() => readPath(path), systemReason);
      if (!reason) continue;
      hasLists &&= key !== "files-from";
      yield { level: levelOf(path), key, message: `Cannot read ${path}: ${reason}.` };
    }
  }
  if (!hasLists) return;
  let path = "";
  const fault = complaint(() => path = rootOf(settings, directory, env)!);
  if (fault) {
    const key = (["root", "files-from"] as const).find((key) => settings[key]) ?? "paths";
    return yield { level: "error", key, message: fault };
  }
  for (const full of sentinel.map((name) => resolve(path, name))) {
    if (!pathInSource(full, [path, realPath(path)])) {
      yield { level: "error", key: "sentinel", message: `${full} is not inside ${path}.` };
    } else if (complaint(() => lstatSync(full))) {
      yield {
        level: "note",
        key: "sentinel",
        message: `${full} is absent now. Runs are skipped while it is.`,
      };
    }
  }
}

function* probeRepository({ settings }: Backup, env: Environment): Generator<Finding> {
  const { repo } = settings;
  if (repo === undefined) {
    yield env.FIRN_REPO
      ? { level: "note", key: "repo", message: "It has no repo, so FIRN_REPO decides where it goes." }
      : { level: "error", key: "repo", message: "It has no repo. Set one here or in [defaults]." };
  } else if (parseLocation(repo).kind === "directory" && !existsSync(join(repo, "config"))) {
    const isFile = existsSync(repo) && !statSync(repo).isDirectory();
    yield isFile ? { level: "error", key: "repo", message: `${repo} is not a folder.` } : {
      level: "note",
      key: "repo",
      message: `There is no repository at ${repo} yet. ` +
        (settings.create ? "The first run creates one." : "Runs fail until `firn init` has created one."),
    };
  }
  if (!PASSPHRASE_KEYS.some((key) => settings[key])) {
    const message =
      "It has no passphrase-file or passphrase-command, so an unattended run needs FIRN_PASSPHRASE.";
    if (!env.FIRN_PASSPHRASE) yield { level: "note", key: "passphrase-file", message };
  }
}

export function* probeBackup(
  config: Config,
  backup: Backup,
  env: Environment,
  readPassphraseFile: (path: string) => unknown,
): Generator<Finding> {
  const { settings } = backup;
  const badEnvFile = complaint(() => env = environmentOf(settings, env));
  if (badEnvFile) yield { level: "error", key: "env-file", message: badEnvFile };
  yield* probeSource(config, backup, env);
  yield* probeRepository(backup, env);

  for (const destination of settings["copy-to"] ?? []) {
    const { repo, "passphrase-file": file } = destination;
    const isSource = settings.repo && canonicalLocation(repo, env) === canonicalLocation(settings.repo, env);
    const message = isSource
      ? "It names the backup's own repository."
      : complaint(() => [environmentOf(destination, env), file && readPassphraseFile(file)]);
    if (message) yield { level: "error", key: "copy-to", message };
  }

  const readers: Partial<Record<Key, (path: string) => unknown>> = {
    "passphrase-file": readPassphraseFile,
    "exclude-file": readExcludeFile,
    "scope": readScopeFile,
    "from": (path) => statSync(path),
  };
  const readAnyFile = (path: string): string => readTextFile(path, "the file", MAX_RULE_FILE_BYTES);
  const rows = Object.entries(configRows()) as [Key, Setting][];
  for (const [key, { kind }] of rows) {
    const read = readers[key] ??
      (kind === "file" && key !== "env-file" && key !== "files-from" ? readAnyFile : undefined);
    for (const path of read ? [settings[key] ?? []].flat() : []) {
      const message = complaint(() => read!(path as string));
      if (message) yield { level: "error", key, message };
    }
  }
  for (const [key] of rows.filter(([, { kind }]) => kind === "program")) {
    const program = (settings[key] as string[] | undefined)?.[0];
    if (program === undefined || canRun(program, config.directory, env)) continue;
    const advice = /\s/.test(program) ? " Each argument is an item of its own in the list." : "";
    yield { level: "error", key, message: `There is no program "${program}" that can be run.${advice}` };
  }
  if (settings["dry-run"]) yield { level: "note", key: "dry-run", message: "Its runs store nothing." };
}
