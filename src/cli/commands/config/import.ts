import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { isAbsolute, resolve } from "node:path";
import { EXIT } from "../../../api/outcome.ts";
import { FirnError } from "../../../base/errors.ts";
import { plural, wrap } from "../../../base/text.ts";
import { isFromHost, type Snapshot } from "../../../format/snapshot.ts";
import { hasRules } from "../../../maintain/forget/policy.ts";
import { openRepository } from "../../../repository/open.ts";
import { filterSnapshots } from "../../../repository/select_snapshot.ts";
import { listSnapshots } from "../../../repository/snapshots.ts";
import {
  hasEntry,
  type NewBackup,
  readConfigOrEmpty,
  replaceFile,
  withBackups,
  type Written,
} from "../../../settings/config/edit.ts";
import { configPath } from "../../../settings/directories.ts";
import { mergeSettings, repositorySection } from "../../../settings/merge.ts";
import { valuesOf } from "../../../settings/setting.ts";
import { type ConfigFlags, RETENTION } from "../../../settings/table.ts";
import { accessFrom } from "../../access/access.ts";
import { warnOfUnreadable } from "../../access/snapshot_choice.ts";
import { usingRepository } from "../../access/with_repository.ts";
import type { RepositoryFlags } from "../../options.ts";
import type { Session } from "../../session.ts";

export interface ImportFlags extends RepositoryFlags, ConfigFlags {
  name?: string;
  host?: string;
  dryRun?: boolean;
}

function entryFor({ name, source, command, perHost }: Snapshot): NewBackup {
  if (command) {
    const unfinished = "Fill in the command, which snapshots do not record, and remove the # signs.";
    return { name, keys: { command: ["PROGRAM", "ARGUMENT"], as: source, "per-host": perHost }, unfinished };
  }
  const isUsable = isAbsolute(source) && !/[\p{Cc}\p{Cs}]/u.test(name + source);
  const unfinished = isUsable ? undefined : "Give the folder's path on this machine, and remove the # signs.";
  return { name, keys: { path: source, "per-host": perHost }, unfinished };
}

function repositoryKeys(flags: RepositoryFlags, location: string, hasPassphrase: boolean): Written {
  const keys: Written = {
    "repo": location,
    "passphrase-file": flags.passphraseFile && resolve(flags.passphraseFile),
    "passphrase-command": flags.passphraseCommand,
    "no-passphrase": hasPassphrase ? undefined : true,
    "auth": flags.auth,
    "ca-file": flags.caFile && resolve(flags.caFile),
  };
  return Object.fromEntries(Object.entries(keys).filter(([, value]) => value !== undefined));
}

export async function importBackups(outer: Session, given: ImportFlags): Promise<number> {
  const { output } = outer;
  const old = readConfigOrEmpty(configPath(given.config, outer.env), outer.env);
  const repo = given.repo ?? (outer.env.FIRN_REPO || undefined);
  const section = repositorySection(old, repo, outer.env, (message) => output.note(message));
  const { values: flags, env } = mergeSettings("config", given, { env: outer.env, config: old, section });
  const session = { ...outer, env };
  const access = await accessFrom(session, flags);
  const { location } = access.store;
  const list = await usingRepository(session, () => openRepository(access), listSnapshots);
  warnOfUnreadable(session, list);
  const latest = new Map(filterSnapshots(list.snapshots, given).map((snapshot) => [snapshot.name, snapshot]));
  if (latest.size === 0) {
    throw new FirnError(
      "no-snapshot",
      `${location} has no snapshots${given.name ? ` named "${given.name}"` : ""}.`,
    );
  }
  const present = [...latest.keys()].filter((name) => hasEntry(old, name));
  const entries = [...latest.values()].filter(({ name }) => !present.includes(name)).map(entryFor);
  const config = withBackups(
    old,
    repositoryKeys(flags, location, access.passphrase !== undefined),
    entries,
    env,
  );
  if (entries.length > 0 && !given.dryRun) replaceFile(config.path, config.text);

  for (const { name, unfinished } of entries) {
    const settings = config.backups.get(name)?.settings;
    if (!settings) output.warn(`"${name}" is written as comments. ${unfinished}`);
    else if (!existsSync(settings.path!)) {
      output.note(`${settings.path} is not on this machine: restore it, or change the path.`);
    }
    const { host, perHost } = latest.get(name)!;
    if (settings && !perHost && !isFromHost(latest.get(name)!, settings.host ?? hostname())) {
      output.note(`"${name}" was last archived on ${host}. To take it over here, run it once with --force.`);
    }
    if (settings && hasRules(valuesOf(settings, RETENTION))) {
      output.warn(
        `"${name}" inherits retention from [defaults]. \`firn config show\` tells what it would forget.`,
      );
    }
  }
  const added = `${plural(entries.length, "entry", "entries")} ${
    given.dryRun ? "would be added" : "added"
  } to ${config.path}.`;
  const status = entries.length > 0 ? "imported" : "unchanged";
  const names = entries.map(({ name }) => name);
  output.summary({ status, path: config.path, imported: names, present, dryRun: given.dryRun }, [
    ...entries.length > 0 ? [...config.text.slice(old.text.trimEnd().length).trim().split(/\r?\n/), ""] : [],
    ...present.map((name) => `"${name}" is there already.`),
    ...wrap(`${added} Snapshots do not record excludes, retention or schedules: add those yourself.`),
  ]);
  return list.unreadable.length > 0 ? EXIT.partial : EXIT.ok;
}
