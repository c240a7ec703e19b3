import { UsageError } from "../../base/errors.ts";
import type { Config } from "../../settings/config/config.ts";
import { configInUse, configPath } from "../../settings/config/config_path.ts";
import { readConfig } from "../../settings/config/read_config.ts";
import type { Session } from "../session.ts";

export interface ConfigFlags {
  config?: string;
}

export function loadConfig({ env }: Session, flags: ConfigFlags): Config {
  const path = configPath(flags.config, env);
  if (configInUse(flags.config, env)) return readConfig(path, env);
  throw new UsageError(
    "no-config",
    `There is no config file at ${path}. Write one with \`firn config init\`, or pass --config.`,
  );
}
