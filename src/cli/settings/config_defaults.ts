import { configInUse } from "../../settings/config/config_path.ts";
import type { Session } from "../session.ts";
import type { GivenFlags } from "./apply_settings.ts";

/** These commands work on a whole repository. To them, a backup's name only says which one. */
const WHOLE_REPOSITORY = ["init", "key", "prune"];

/**
 * Fills in what the flags leave out, before the environment does. A `--name` that the config file knows brings
 * that backup's settings. Any other command takes only a repository from the file, and only if it has none or
 * `--config` is given. The session loses FIRN_PASSPHRASE where the file says that there is no passphrase.
 */
export async function withConfigDefaults<Flags extends object>(
  session: Session,
  commandName: string,
  flags: Flags,
  operands: readonly string[],
): Promise<Flags> {
  const given: GivenFlags & { config?: string } = flags;
  const needsRepository = given.config !== undefined || (given.repo === undefined && !session.env.FIRN_REPO);
  if (given.name === undefined && !needsRepository) return flags;
  const path = configInUse(given.config, session.env);
  if (path === undefined) return flags;

  const { readConfig } = await import("../../settings/config/read_config.ts");
  const { applySettings, repositorySettings } = await import("./apply_settings.ts");
  const config = readConfig(path, session.env);
  const backup = given.name === undefined ? undefined : config.backups.get(given.name);
  if (given.name !== undefined && given.repo === undefined && WHOLE_REPOSITORY.includes(commandName)) {
    // A mistyped name must not lead to the default repository.
    (await import("../../settings/config/config.ts")).backupNamed(config, given.name);
  }
  if (!backup && !needsRepository) return flags;
  const settings = backup?.settings ?? repositorySettings(session, config, given.repo);
  const { environmentOf } = await import("../../settings/config/env_file.ts");
  session.env = environmentOf(settings, session.env);
  const applied = applySettings(session, config, settings, commandName, given, operands);
  session.env = applied.env;
  return applied.flags as Flags;
}
