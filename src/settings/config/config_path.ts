import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Environment } from "../../store/store_options.ts";
import { platformDirectory, resolveWritten } from "../directories.ts";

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
