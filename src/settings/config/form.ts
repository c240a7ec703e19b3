// A backup's settings as a form shows them, and the changes that a form may make. Both follow from the table.
import { UsageError } from "../../base/errors.ts";
import type { Environment } from "../../store/store_options.ts";
import type { Setting, SettingGroup, ValueKind } from "../setting.ts";
import { CONFIG_GROUPS, configRows, FORGETTING, type Key, RETENTION } from "../table.ts";
import type { Config } from "./config.ts";
import type { KeyChange } from "./edit_toml.ts";
import { shownValue } from "./effective_values.ts";
import { readSchedule, type Schedule } from "./schedule.ts";
import type { Section } from "./section.ts";
import { flag } from "./values.ts";

/** An empty list says "none", whatever is inherited. */
export type FormValue = string | boolean | string[] | Schedule;

export interface FormField extends Pick<Setting, "kind" | "help" | "many" | "choices"> {
  key: Key;
  heading: string;
  /** Only the file can change it. Its values are then shown without their secrets. */
  isLocked: boolean;
  /** What the backup's own table says. */
  own?: FormValue;
  /** What holds without that. `from` is "defaults", "built-in" or a variable's name. */
  inherited?: { value: FormValue; from: string };
}

/**
 * A kind is locked until it is listed here. Programs are missing because firn runs them, and files because they
 * can name a program, as an `env-file` does, or are written to, as a `scope` is.
 */
const OPEN_KINDS: readonly ValueKind[] = [
  ...["toggle", "choice", "text", "number", "size", "rate", "duration", "percent", "share", "cost"] as const,
  ...["pattern", "folder", "subpath", "schedule"] as const,
];

/** These decide what a command sees, or whether one runs. */
const LOCKED_KEYS: readonly Key[] = ["pass-env", "no-passphrase", "as"];

const RETENTION_HEADING = "Retention";

function isLocked(key: Key, { kind, secret }: Setting): boolean {
  return !OPEN_KINDS.includes(kind) || secret === true || LOCKED_KEYS.includes(key);
}

function valueIn({ settings, origins }: Section, key: Key, row: Setting): FormValue | undefined {
  const origin = origins.get(key);
  if (!origin) return undefined;
  const { written } = origin;
  if (settings[key] === undefined) return [];
  if (row.kind === "toggle") return flag(written);
  // Any argument may be a password.
  if (row.kind === "program") return `${(settings[key] as string[])[0]} …`;
  if (isLocked(key, row)) {
    return [shownValue(row, settings[key], written)].flat()
      .map((item) => typeof item === "object" ? Object.values(item!)[0] : item).join(" ");
  }
  if (row.kind === "schedule") return readSchedule(written, { directory: "", env: {} });
  if (row.kind === "share") return `${settings[key]}%`;
  // A path in the file may be relative to it, which a folder browser would not know.
  const shown = row.kind === "folder" ? settings[key] : written;
  return row.many ? [shown].flat().map(String) : String(shown);
}

/** `name` is left out for a backup that is not in the file yet. */
export function formFields(
  { backups, defaults }: Config,
  name: string | undefined,
  env: Environment,
): FormField[] {
  const backup = name === undefined ? undefined : backups.get(name);
  const fieldsOf = (group: SettingGroup): FormField[] =>
    (Object.entries(group.rows) as [Key, Setting][]).filter(([, { only }]) => only !== "flag").map(
      ([key, row]) => {
        const { kind, help, many, choices, variable } = row;
        const isOwn = backup?.origins.get(key)?.path[0] === "backup";
        const ofDefaults = valueIn(defaults, key, row);
        const ofVariable = variable && !row.secret ? env[variable] : undefined;
        const builtIn = kind === "toggle" ? row.default === "true" && key !== "create" : row.default;
        return {
          ...{ key, kind, help, many, choices, isLocked: isLocked(key, row) },
          heading: group === RETENTION || group === FORGETTING ? RETENTION_HEADING : group.heading,
          own: isOwn ? valueIn(backup, key, row) : undefined,
          inherited: ofDefaults !== undefined
            ? { value: ofDefaults, from: "defaults" }
            : ofVariable
            ? { value: ofVariable, from: variable! }
            : builtIn === undefined
            ? undefined
            : { value: builtIn, from: "built-in" },
        };
      },
    );
  return CONFIG_GROUPS.flatMap(fieldsOf);
}

/** Turns a form's values into changes of the backup's table. Null goes back to what is inherited. */
export function formChanges(name: string, values: Readonly<Record<string, FormValue | null>>): KeyChange[] {
  const rows: Record<string, Setting> = configRows();
  // New keys are written in the order of the table, which starts with the path.
  const placeOf = ([key]: [string, unknown]): number => Object.keys(rows).indexOf(key);
  return Object.entries(values).sort((a, b) => placeOf(a) - placeOf(b)).map(([key, value]) => {
    if (!Object.hasOwn(rows, key) || isLocked(key as Key, rows[key])) {
      throw new UsageError("locked-setting", `The page cannot change "${key}". Only the config file can.`);
    }
    const isNumber = rows[key].kind === "number" && typeof value === "string" && /^\d{1,15}$/.test(value);
    return { table: ["backup", name], key, value: isNumber ? Number(value) : value ?? undefined };
  });
}
