import type { Caller } from "../../api/open.ts";
import type { Run } from "../../api/runs/history.ts";
import { messageOf } from "../../base/errors.ts";
import type { SettingsOf } from "../../settings/commands.ts";
import { readConfig } from "../../settings/config/config.ts";
import { configInUse } from "../../settings/directories.ts";
import { messageFor } from "./message.ts";
import { Notifier } from "./notifier.ts";

/** Tells the webhooks how a restore ended, since nobody watches one that has waited for hours. */
export async function notifyOfRestore(
  { env }: Caller,
  warn: (message: string) => void,
  flags: SettingsOf<"restore">,
  run: Run,
): Promise<void> {
  try {
    const path = configInUse(flags.config, env);
    if (path === undefined) return;
    const { backups, defaults } = readConfig(path, env);
    const backup = backups.get(run.name ?? flags.name ?? "");
    // A name from elsewhere may be HOST:/path.
    const message = messageFor({ ...run, name: backup?.name ?? "(unlisted)" });
    const notifier = new Notifier();
    notifier.send((backup ?? defaults).settings.notify ?? [], message, warn, {
      env,
      caFile: flags.caFile,
    });
    await notifier.settle();
  } catch (error) {
    warn(`No webhook was told of this restore. ${messageOf(error)}`);
  }
}
