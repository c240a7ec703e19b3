import { hostname } from "node:os";
import { EXIT, failureOf } from "../../../api/outcome.ts";
import { plural, wrap } from "../../../base/text.ts";
import { SECOND } from "../../../base/time.ts";
import { hasRules } from "../../../maintain/forget/policy.ts";
import { listSnapshots } from "../../../repository/snapshots.ts";
import { type Backup, backupNamed, type Config, loadConfig } from "../../../settings/config/config.ts";
import { formatValue } from "../../../settings/config/edit.ts";
import { effectiveValues } from "../../../settings/config/effective_values.ts";
import { environmentOf } from "../../../settings/config/env_file.ts";
import { fatesAfterNextRun } from "../../../settings/config/next_retention.ts";
import { mergeSettings } from "../../../settings/merge.ts";
import { valuesOf } from "../../../settings/setting.ts";
import { type ConfigFlags, RETENTION } from "../../../settings/table.ts";
import { withRepository } from "../../access/with_repository.ts";
import type { Session } from "../../session.ts";

/** Someone is waiting for an answer, which is of use even without this count. */
const RETRY_MS = 5 * SECOND;
const VALUE_COLUMNS = 52;

interface Forecast {
  text: string;
  wouldForget?: number;
}

async function forecast(session: Session, config: Config, backup: Backup): Promise<Forecast> {
  const { name, settings } = backup;
  const { values: flags, env } = mergeSettings("config", { retryFor: RETRY_MS }, {
    env: session.env,
    config,
    section: backup,
  });
  try {
    const { snapshots } = await withRepository({ ...session, env }, flags, listSnapshots);
    const policy = valuesOf(settings, RETENTION);
    const host = settings["per-host"] ? settings.host ?? hostname() : undefined;
    const fates = fatesAfterNextRun(snapshots, { name, host, tags: settings.tag }, policy, Date.now());
    const going = fates.filter(({ keep }) => !keep).map(({ snapshot }) => snapshot);
    const count = `${going.some(({ counts }) => counts.cloudOnly > 0) ? "up to " : ""}${going.length}`;
    const all = plural(fates.length, "snapshot");
    return {
      text: `The next run would forget ${count} of ${all}, if it finds a change.`,
      wouldForget: going.length,
    };
  } catch (thrown) {
    session.signal.throwIfAborted();
    const { error } = failureOf(session, thrown);
    return { text: `What the next run would forget is not known. ${error.message.replaceAll("\n", " ")}` };
  }
}

async function retentionOf(session: Session, config: Config, backup: Backup): Promise<Forecast> {
  if (!hasRules(valuesOf(backup.settings, RETENTION))) {
    return { text: "No retention: every snapshot is kept." };
  }
  const inherited = [...backup.origins].some(([key, { path }]) =>
    key in RETENTION.rows && path[0] === "defaults"
  );
  if (!inherited) return { text: "" };
  const { text, wouldForget } = await forecast(session, config, backup);
  return { text: `Retention is inherited from [defaults]. ${text}`, wouldForget };
}

export async function showBackup(outer: Session, flags: ConfigFlags, name: string): Promise<number> {
  const config = loadConfig(outer, flags);
  const backup = backupNamed(config, name);
  const session = { ...outer, env: environmentOf(backup.settings, outer.env) };
  const values = effectiveValues(config, backup, session.env);
  const { text, wouldForget } = await retentionOf(session, config, backup);
  const assignments = values.map(({ key, value }) => `${key} = ${formatValue(value)}`);
  const width = Math.min(VALUE_COLUMNS, Math.max(...assignments.map(({ length }) => length)));
  session.output.summary({
    status: "ok",
    path: config.path,
    name,
    values: Object.fromEntries(values.map(({ key, ...rest }) => [key, rest])),
    wouldForget,
  }, [
    `# ${name} in ${config.path}`,
    ...values.map(({ from, line }, at) =>
      `${assignments[at].padEnd(width)}  # ${from}${line ? `, line ${line}` : ""}`
    ),
    "",
    ...wrap(`All other keys have their built-in defaults. ${text}`.trim()),
  ]);
  return EXIT.ok;
}
