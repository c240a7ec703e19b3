import { statSync } from "node:fs";
import { basename } from "node:path";
import { UsageError } from "../../../base/errors.ts";
import { type NewBackup, readConfigOrEmpty, withBackups } from "../../../settings/config/add_backups.ts";
import type { Config } from "../../../settings/config/config.ts";
import { configPath } from "../../../settings/config/config_path.ts";
import { replaceFile } from "../../../settings/config/replace_file.ts";
import { BadValue, path, plainText } from "../../../settings/config/values.ts";
import { parseCount } from "../../../settings/parsers.ts";
import { parseCron } from "../../../unattended/schedule/cron.ts";
import { EXIT } from "../../../api/outcome.ts";
import type { Session } from "../../session.ts";
import type { ConfigFlags } from "../../settings/load_config.ts";
import { canAsk, confirm } from "../../terminal/prompts.ts";
import { formatTable } from "../../../base/text.ts";
import { askRepository } from "./init_repository.ts";
import { askUntilValid, here, say } from "./questions.ts";

const NO_TERMINAL =
  `This command asks questions, so it needs a terminal. Without one, write the file yourself:
  [backup.photos]
  path = "/srv/photos"
  repo = "azure://ACCOUNT/CONTAINER"
  passphrase-file = "/etc/firn/passphrase"`;

/** A time of day such as `3:00` or `11pm`, or a cron expression. Undefined for "never". */
function parseWhen(answer: string): string | undefined {
  if (/^(never|no|none)$/i.test(answer)) return undefined;
  const match = /^([01]?\d|2[0-3])(?:[:.]([0-5]\d))?\s*(?:([ap])m)?$/i.exec(answer);
  if (!match && /^\s*\d\S*$/.test(answer)) {
    throw new BadValue(`"${answer}" is not a time of day, such as 23:30.`);
  }
  if (!match) return parseCron(answer);
  const [, hour, minute = 0, half] = match;
  return `${Number(minute)} ${half ? Number(hour) % 12 + (/p/i.test(half) ? 12 : 0) : Number(hour)} * * *`;
}

async function askBackup(session: Session, config: Config): Promise<NewBackup> {
  session.output.prompt("\n");
  const folder = await askUntilValid(session, "Folder to back up", undefined, (answer) => {
    const folder = path(answer, here(session));
    try {
      if (statSync(folder).isDirectory()) return folder;
    } catch {
      // Reported below.
    }
    throw new BadValue(`There is no folder at ${folder}.`);
  });
  const suggestion = basename(folder).toLowerCase().replace(/[^\p{L}\d_]+/gu, "-").replace(/^-|-$/g, "");
  const name = await askUntilValid(session, "Its name", suggestion || "all", (answer) => {
    if (!config.backups.has(answer) && !config.groups.has(answer)) return plainText(answer);
    throw new BadValue(`The name "${answer}" is taken.`);
  });
  const { settings } = config.defaults;
  const cron = settings.schedule
    ? undefined
    : await askUntilValid(session, 'Time each day, a cron expression, or "never"', "03:00", parseWhen);
  // Where [defaults] has retention, "all" would not be true.
  const keep = Object.keys(settings).some((key) => key.startsWith("keep-")) ? undefined : await askUntilValid(
    session,
    "How many snapshots to keep",
    "all",
    (answer) => answer.toLowerCase() === "all" ? undefined : parseCount(answer, 1),
  );
  const retention = keep === undefined ? {} : { "keep-last": keep, "prune": true };
  return { name, keys: { path: folder, schedule: cron && { archive: cron }, ...retention } };
}

export async function initConfig(session: Session, flags: ConfigFlags): Promise<number> {
  const { env, output } = session;
  if (!canAsk()) throw new UsageError("no-terminal", NO_TERMINAL);
  let config = readConfigOrEmpty(configPath(flags.config, env), env);
  say(session, `This ${config.text ? "adds to" : "writes"} ${config.path}.`);
  output.prompt("\n");
  const repository = await askRepository(session, config);
  const added: string[] = [];
  do {
    const backup = await askBackup(session, config);
    config = withBackups(config, repository, [backup], env);
    replaceFile(config.path, config.text);
    added.push(backup.name);
  } while (await confirm(session, "Saved. Add another folder?"));
  const where = flags.config === undefined ? "" : ` --config ${flags.config}`;
  const names = added.map((name) => /^[\p{L}\w-]+$/u.test(name) ? name : JSON.stringify(name)).join(" ");
  const isScheduled = added.some((name) => config.backups.get(name)?.settings.schedule);
  output.summary({ status: "written", path: config.path, added }, [
    "",
    "Next:",
    ...formatTable([
      [`  firn run ${names}${where}`, "back up now"],
      ...isScheduled ? [[`  firn schedule run${where}`, "leave running, to back up at the set times"]] : [],
    ], "ll"),
  ]);
  return EXIT.ok;
}
