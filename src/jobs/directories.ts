import { join, resolve } from "node:path";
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

/** Where history, logs and locks are kept. */
export function stateDirectory(env: Environment): string {
  return resolve(env.FIRN_STATE_DIR || platformDirectory("state", env));
}

/** A path as a user wrote it where no shell expands `~`. */
export function resolveWritten(path: string, base: string, env: Environment): string {
  return resolve(base, expandHome(path, env));
}
