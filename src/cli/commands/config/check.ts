import { EXIT } from "../../../api/outcome.ts";
import { readPassphraseFile } from "../../../api/passphrase.ts";
import { plural } from "../../../base/text.ts";
import { loadConfig, placeOf } from "../../../settings/config/config.ts";
import { probeBackup } from "../../../settings/config/probe.ts";
import type { ConfigFlags } from "../../../settings/table.ts";
import type { Session } from "../../session.ts";

/** Finding a line takes a parse of the whole file. */
const WITH_LINES = 50;

export function checkConfig(session: Session, flags: ConfigFlags): number {
  const { output, env } = session;
  const config = loadConfig(session, flags);
  const findings = [...config.backups.values()].flatMap((backup) =>
    [...probeBackup(config, backup, env, readPassphraseFile)].map((finding) => ({
      ...finding,
      backup: backup.name,
      path: backup.origins.get(finding.key)?.path ?? ["backup", backup.name],
    }))
  );
  // What is wrong in [defaults] is said once, however many backups inherit it.
  const distinct = Map.groupBy(findings, ({ path, message }) => JSON.stringify([path, message])).values()
    .map((same, at) => {
      const { level, key, message, path } = same[0];
      return {
        level,
        key,
        backups: same.map(({ backup }) => backup),
        message: `${placeOf(at < WITH_LINES ? config : { ...config, text: "" }, path)}: ${message}`,
      };
    }).toArray();
  const { error: errors = [], note: notes = [] } = Object.groupBy(distinct, ({ level }) => level);
  for (const { message } of notes) output.note(`note: ${message}`);
  for (const { message } of errors) output.error(message);
  const { backups, groups, path } = config;
  const verdict = errors.length > 0
    ? {
      status: "failed",
      error: { code: "bad-config", message: errors.map(({ message }) => message).join("\n") },
    }
    : { status: "ok" };
  output.summary({
    ...verdict,
    path,
    backups: [...backups.keys()],
    groups: [...groups.keys()],
    findings: distinct,
  }, [
    errors.length > 0
      ? `${path} has ${plural(errors.length, "error")}.`
      : `${path} is valid: ${plural(backups.size, "backup")}, ${plural(groups.size, "group")}.`,
  ]);
  return errors.length > 0 ? EXIT.usage : EXIT.ok;
}
