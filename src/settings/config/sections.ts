import { UsageError } from "../../base/errors.ts";
import { checkPolicy, hasRules } from "../../maintain/forget/policy.ts";
import type { Section } from "./config.ts";
import { asFlags } from "./flags.ts";
import { ALTERNATIVES, type Key, KEYS, REFUSED, RETENTION_KEYS, type Settings, SYNONYMS } from "./keys.ts";
import type { KeyPath, Table } from "./toml.ts";
import { BadValue, type Surroundings, unknownKey } from "./values.ts";

/** Runs a step that reads the part of the file at `path`, and notes its complaint instead of stopping. */
export type Attempt = <Value>(path: KeyPath, read: () => Value) => Value | undefined;

/** A backup's source is its own, and would never be what is meant for all. */
const NOT_INHERITED: Key[] = ["path", "command", "as"];

function checkKey(key: string, path: KeyPath): Key {
  if (path[0] === "defaults" && NOT_INHERITED.includes(key as Key)) {
    throw new BadValue("it belongs in a [backup.NAME] table.", [key]);
  }
  if (Object.hasOwn(KEYS, key)) return key as Key;
  const spelt = key.toLowerCase().replaceAll("_", "-");
  if (Object.hasOwn(REFUSED, spelt)) throw new BadValue(REFUSED[spelt], [key]);
  throw unknownKey(key, Object.keys(KEYS), SYNONYMS);
}

/** Reads [defaults] or one [backup.NAME], without what it inherits. */
export function readSection(
  table: Table,
  path: KeyPath,
  surroundings: Surroundings,
  attempt: Attempt,
): Section {
  const settings: Record<string, unknown> = {};
  const origins: Section["origins"] = new Map();
  for (const [name, written] of Object.entries(table)) {
    const key = attempt(path, () => checkKey(name, path));
    if (key === undefined) continue;
    origins.set(key, { path: [...path, key], written });
    if (Array.isArray(written) && written.length === 0) continue;
    settings[key] = attempt([...path, key], () => KEYS[key](written, surroundings));
  }
  for (const keys of ALTERNATIVES) {
    const [first, second] = keys.filter((key) => settings[key]);
    attempt(path, () => {
      if (second) throw new BadValue(`it cannot be set together with ${first}.`, [second]);
    });
  }
  return { settings, origins };
}

export function inherit(defaults: Section, own: Section): Section {
  const replaced = ALTERNATIVES.filter((keys) => keys.some((key) => own.settings[key])).flat();
  const inherited = ([key]: [string, unknown]): boolean =>
    !own.origins.has(key as Key) && !replaced.includes(key as Key);
  return {
    settings: { ...Object.fromEntries(Object.entries(defaults.settings).filter(inherited)), ...own.settings },
    origins: new Map([...[...defaults.origins].filter(inherited), ...own.origins]),
  };
}

/** What is wrong only with a backup's keys taken together. */
export function checkBackup(settings: Settings): void {
  if (!settings.path && !settings.command) throw new BadValue("a backup needs a path, or a command with as.");
  if (settings.command && !settings.as) {
    throw new BadValue('it needs as, the name to store its output under, such as as = "dump.sql".', [
      "command",
    ]);
  }
  if (settings.as && !settings.command) throw new BadValue("it names the output of a command.", ["as"]);
  const policy = asFlags(settings, RETENTION_KEYS);
  try {
    if (hasRules(policy)) checkPolicy(policy);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    throw new BadValue(
      `${error.message.replaceAll("--", "")} To keep all, leave a rule out or set it to [].`,
    );
  }
}
