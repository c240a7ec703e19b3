// Where things are: firn's own folders, the config file, and one spelling for each repository.
import { existsSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { realPath } from "../files/real_path.ts";
import { parseLocation, storeLocation } from "../store/open_store.ts";
import { type Environment, expandHome, homeDirectory } from "../store/store_options.ts";

const FOLDERS = {
  cache: { xdg: "XDG_CACHE_HOME", unix: ".cache", darwin: "Library/Caches", windows: "LOCALAPPDATA" },
  state: {
    xdg: "XDG_STATE_HOME",
    unix: ".local/state",
    darwin: "Library/Application Support",
    windows: "LOCALAPPDATA",
  },
  config: {
    xdg: "XDG_CONFIG_HOME",
    unix: ".config",
    darwin: "Library/Application Support",
    windows: "APPDATA",
  },
};

/** firn's folder within the platform's folder of that kind. */
export function platformDirectory(kind: keyof typeof FOLDERS, env: Environment): string {
  const folder = FOLDERS[kind];
  const chosen = env[folder.xdg] || (Deno.build.os === "windows" && env[folder.windows]);
  // Docker too gives / to a user who has no home. Unlike /tmp, it is no place where others can plant a config.
  const home = homeDirectory(env) ?? "/";
  return join(
    chosen || join(home, Deno.build.os === "darwin" ? folder.darwin : folder.unix),
    "firn",
  );
}

/** Who owns a folder, or the place where it would be made. */
function ownerOf(path: string): number {
  return existsSync(path) || dirname(path) === path ? statSync(path).uid : ownerOf(dirname(path));
}

function isSudoUsers(path: string, env: Environment): boolean {
  return Deno.uid() === 0 && Number(env.SUDO_UID) > 0 && ownerOf(path) === Number(env.SUDO_UID);
}

/**
 * sudo may keep HOME and other variables. What root then left in the user's cache or state would lock that
 * user out, so root takes its own.
 */
function ownDirectory(kind: "cache" | "state", chosen: string | undefined, env: Environment): string {
  const path = resolve(chosen || platformDirectory(kind, env));
  const isForeign = chosen ? isSudoUsers(path, env) : Deno.uid() === 0 && ownerOf(path) !== 0;
  return isForeign
    ? platformDirectory(kind, { HOME: Deno.build.os === "darwin" ? "/var/root" : "/root" })
    : path;
}

/** Where history, logs and locks are kept. */
export function stateDirectory(env: Environment): string {
  return ownDirectory("state", env.FIRN_STATE_DIR, env);
}

/** `given` is from a flag or the config file. Its disk was chosen on purpose, so root stays on it. */
export function cacheDirectory(env: Environment, given?: string): string {
  if (!given) return ownDirectory("cache", env.FIRN_CACHE_DIR, env);
  const path = resolve(given);
  return existsSync(path) && isSudoUsers(path, env) ? join(path, "root") : path;
}

/** A path as a user wrote it where no shell expands `~`. */
export function resolveWritten(path: string, base: string, env: Environment): string {
  return resolve(base, expandHome(path, env));
}

/** The file that the flag or the variable chooses, or else the default one. */
export function configPath(flag: string | undefined, env: Environment): string {
  const written = flag ?? (env.FIRN_CONFIG || undefined);
  return written === undefined
    ? join(platformDirectory("config", env), "config.toml")
    : resolveWritten(written, ".", env);
}

/** Undefined if no file was chosen and the default one does not exist. */
export function configInUse(flag: string | undefined, env: Environment): string | undefined {
  const path = configPath(flag, env);
  return flag !== undefined || env.FIRN_CONFIG || existsSync(path) ? path : undefined;
}

/** One spelling for each repository, with no secret in it. */
export function canonicalLocation(text: string, env: Environment): string {
  const location = parseLocation(text);
  const spelled = storeLocation(location, env);
  // On Windows, `resolve` brings the backslashes back.
  return location.kind === "directory" ? resolve(realPath(spelled)) : spelled;
}
