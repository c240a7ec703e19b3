import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import type { Config } from "../../settings/config/config.ts";
import { configInUse, configPath } from "../../settings/config/config_path.ts";
import { readConfig } from "../../settings/config/read_config.ts";
import type { Session } from "../session.ts";

export interface ConfigFlags {
  config?: string;
}

/** For commands that do not take the repository's options, of which this is one. */
export function addConfigOption(command: Command): Command {
  return command.option("--config <file>", "the config file (FIRN_CONFIG)");
}

export function loadConfig({ env }: Session, flags: ConfigFlags): Config {
  const path = configPath(flags.config, env);
  if (configInUse(flags.config, env)) return readConfig(path, env);
  throw new UsageError(
    "no-config",
    `There is no config file at ${path}. Write one with \`firn config init\`, or pass --config.`,
  );
}
