// One table of the config file, [defaults] or [backup.NAME], read by the rows of the settings table.
import { UsageError } from "../../base/errors.ts";
import { shellQuoted } from "../../base/text.ts";
import { parseRule } from "../../files/ignore_rules.ts";
import { parseRelativePath } from "../../files/names.ts";
import { checkPolicy, hasRules } from "../../maintain/forget/policy.ts";
import { parseShare } from "../parsers.ts";
import { type Setting, type SettingGroup, valuesOf } from "../setting.ts";
import {
  CONFIG_GROUPS,
  configRows,
  type Destination,
  DESTINATION_GROUPS,
  type Key,
  RETENTION,
  rivalsOf,
  type Settings,
} from "../table.ts";
import { readSchedule } from "./schedule.ts";
import { isTable, type KeyPath, type Table } from "./toml.ts";
import {
  argumentList,
  BadValue,
  choice,
  flag,
  list,
  location,
  parsed,
  path,
  type PathBase,
  plainText,
  type Reader,
  table,
  text,
  unknownKey,
} from "./values.ts";
import { readWebhook } from "./webhook.ts";

/** Where a key stands in the file, and its value as it is written there. */
export interface Origin {
  path: KeyPath;
  written: unknown;
}

export interface Section {
  /** What is inherited comes first, and then the section's own keys in the order of the file. */
  settings: Settings;
  /** Also has the keys that say "none". */
  origins: Map<Key, Origin>;
}

/** Runs a step that reads the part of the file at `path`, and notes its complaint instead of stopping. */
export type TryReading = <Value>(path: KeyPath, read: () => Value) => Value | undefined;

function sentinel(value: unknown): string {
  if (parseRelativePath(plainText(value)) !== undefined) return text(value);
  throw new BadValue("a sentinel lies inside the source, so it cannot hold two dots.");
}

/** The flag takes a line for the shell. A list is quoted into one. */
function shellLine(value: unknown): string {
  return Array.isArray(value) ? argumentList(value).map(shellQuoted).join(" ") : text(value);
}

/** Returns the reader for one value of a row, or for one item if the row takes a list. */
function itemReader({ kind, parse, choices }: Setting): Reader<unknown> {
  switch (kind) {
    case "toggle":
      return flag;
    case "choice":
      return choice(choices!);
    case "file":
    case "folder":
      return path;
    case "location":
      return location;
    case "subpath":
      return sentinel;
    case "pattern":
      return (value) => parseRule(plainText(value), false, "in this pattern").pattern;
    case "share":
      return (value) => typeof value === "boolean" ? Number(value) * 100 : parseShare(text(value));
    case "program":
      return argumentList;
    case "shell":
      return shellLine;
    case "schedule":
      return readSchedule;
    case "webhook":
      return readWebhook;
    case "destination":
      return readDestination;
    default:
      return parse ? parsed(parse) : plainText;
  }
}

/** Reads one destination of `copy-to`: a location, or a table with `repo`. */
function readDestination(value: unknown, base: PathBase): Destination {
  if (!isTable(value)) return { repo: location(value, base) };
  const rows = DESTINATION_GROUPS.flatMap(({ rows }: SettingGroup) => Object.entries(rows));
  const readers = rows.map(([key, row]) =>
    [key, row.many ? list(itemReader(row)) : itemReader(row)] as const
  );
  const guesses = rows.flatMap(([key, { guesses = [] }]) => guesses.map((word) => [word, key]));
  const given = Object.entries(value).filter(([, written]) => !Array.isArray(written) || written.length > 0);
  for (const [key] of given.filter(([key]) => /^pass(phrase|word)$/i.test(key))) {
    throw new BadValue(reasonForNoKey("passphrase")!, [key]);
  }
  const read = table(Object.fromEntries(readers), "", {
    ...Object.fromEntries(guesses),
    to: "repo",
    location: "repo",
  });
  const destination = read(Object.fromEntries(given), base);
  if (!destination.repo) throw new BadValue('a destination needs repo, as in repo = "/mnt/usb/firn".');
  for (const [key, { excludes = [] }] of rows) {
    const rival = destination[key] && excludes.find((other) => destination[other]);
    if (rival) throw new BadValue(`it cannot be set together with ${rival}.`, [key]);
  }
  checkRetention(destination);
  return destination as Destination;
}

/** Returns why there is no such key, for those that people expect. */
function reasonForNoKey(name: string): string | undefined {
  if (name === "passphrase" || name === "password") {
    return "a passphrase does not belong in this file. Use passphrase-file or passphrase-command.";
  }
  return CONFIG_GROUPS.map(({ rows }: SettingGroup) => rows[name]?.noKey).find(Boolean);
}

function checkKey(name: string, path: KeyPath, rows: Record<string, Setting>): Key {
  if (Object.hasOwn(rows, name)) {
    if (path[0] !== "defaults" || !rows[name].ownOnly) return name as Key;
    throw new BadValue("it belongs in a [backup.NAME] table.", [name]);
  }
  const reason = reasonForNoKey(name.toLowerCase().replaceAll("_", "-"));
  if (reason) throw new BadValue(reason, [name]);
  const guesses = Object.entries(rows).flatMap(([key, { guesses = [] }]) =>
    guesses.map((word) => [word, key])
  );
  throw unknownKey(name, Object.keys(rows), Object.fromEntries(guesses));
}

/** Reads [defaults] or one [backup.NAME], without what it inherits. */
export function readSection(
  fields: Table,
  path: KeyPath,
  base: PathBase,
  attempt: TryReading,
): Section {
  const rows = configRows();
  const settings: Record<string, unknown> = {};
  const origins: Section["origins"] = new Map();
  for (const [name, written] of Object.entries(fields)) {
    const key = attempt(path, () => checkKey(name, path, rows));
    if (key === undefined) continue;
    origins.set(key, { path: [...path, key], written });
    if (Array.isArray(written) && written.length === 0) continue;
    const read = rows[key].many ? list(itemReader(rows[key])) : itemReader(rows[key]);
    settings[key] = attempt([...path, key], () => read(written, base));
  }
  const set = (Object.keys(rows) as Key[]).filter((key) => settings[key]);
  for (const [at, key] of set.entries()) {
    const rival = rivalsOf(key, rows).find((other) => set.slice(0, at).includes(other));
    attempt(path, () => {
      if (rival) throw new BadValue(`it cannot be set together with ${rival}.`, [key]);
    });
  }
  return { settings, origins };
}

export function inherit(defaults: Section, own: Section): Section {
  const rows = configRows();
  const replaced = [...own.origins.keys()].filter((key) => own.settings[key]).flatMap((key) =>
    rivalsOf(key, rows)
  );
  const inherited = ([key]: [string, unknown]): boolean =>
    !own.origins.has(key as Key) && !replaced.includes(key as Key);
  return {
    settings: { ...Object.fromEntries(Object.entries(defaults.settings).filter(inherited)), ...own.settings },
    origins: new Map([...[...defaults.origins].filter(inherited), ...own.origins]),
  };
}

/** What is wrong only with a backup's keys taken together. */
export function checkBackup(settings: Settings): void {
  if (!settings.path && !settings.paths && !settings["files-from"] && !settings.command) {
    throw new BadValue("a backup needs a path, a list of paths, or a command with as.");
  }
  if (settings.command && !settings.as) {
    throw new BadValue('it needs as, the name to store its output under, such as as = "dump.sql".', [
      "command",
    ]);
  }
  if (settings.as && !settings.command) throw new BadValue("it names the output of a command.", ["as"]);
  checkRetention(settings);
}

function checkRetention(settings: Readonly<Record<string, unknown>>): void {
  const policy = valuesOf(settings, RETENTION);
  try {
    if (hasRules(policy)) checkPolicy(policy);
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    throw new BadValue(
      `${error.message.replaceAll("--", "")} To keep all, leave a rule out or set it to [].`,
    );
  }
}
