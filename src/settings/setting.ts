// What a row of the settings table can say, and the types that follow from rows. The rows are in table.ts.
import { parseChoice } from "./parsers.ts";

/** The kind decides how the config file is read, what a shell completes, and which field a form shows. */
export type ValueKind =
  | "toggle"
  | "choice"
  | "text"
  | "number"
  | "size"
  | "rate"
  | "duration"
  | "percent"
  /** A percentage, or true for all. Its flag may stand without a value. */
  | "share"
  | "cost"
  /** In gitignore syntax. */
  | "pattern"
  | "file"
  | "folder"
  /** A folder or a container. */
  | "location"
  /** A path inside the source or the snapshot. */
  | "subpath"
  /** A program and its arguments, which firn runs. */
  | "program"
  /** A line that firn has the shell run. */
  | "shell"
  | "schedule"
  | "webhook"
  /** A location, or a table of settings for one. It may hold a passphrase command. */
  | "destination";

export interface ValueType<Value> {
  kind: ValueKind;
  /** Stands for the value in help, as `size` does in `--pack-size <size>`. A toggle has none. */
  placeholder?: string;
  /** Reads one value as it is typed, or throws a UsageError. Without it, the text is the value. */
  parse?(text: string): unknown;
  choices?: readonly string[];
  /** The flag may be repeated, and the key takes a list. */
  many?: boolean;
  /** Never set: it carries the value's type. */
  readonly value?: Value;
}

export interface SettingDetails {
  /** For a flag that is no config key, or a config key that is no flag. */
  only?: "flag" | "config";
  /** The letter of the short flag. */
  short?: string;
  /** The default as it is shown. Help ends with it, unless the help names the default itself. */
  default?: string;
  /** The whole help, for the commands in which it differs. */
  helpFor?: Readonly<Record<string, string>>;
  /** The commands in which `--no-NAME` turns a toggle off, and its help there. */
  undo?: Readonly<Record<string, string>>;
  /** The environment variable that fills in where neither a flag nor the config file sets it. */
  variable?: string;
  /** Settings that this one rules out. Setting one of them also drops the others from weaker sources. */
  excludes?: readonly string[];
  /** The value may hold a secret, so it is never shown whole. */
  secret?: boolean;
  /** The key belongs to one backup, and may not stand in [defaults]. */
  ownOnly?: boolean;
  /** Words that people guess for the key. */
  guesses?: readonly string[];
  /** Why a flag has no key, for those who try it in the config file. */
  noKey?: string;
  /** For a toggle `no-NAME`: the request's field that it sets to false. */
  turnsOff?: string;
  /** The request's list that this row shares with others, because the order among their values matters. */
  joins?: string;
}

export interface Setting<Value = unknown> extends ValueType<Value>, SettingDetails {
  help: string;
}

/** By the name of the flag and of the config key. */
export type SettingRows = Record<string, Setting>;

export interface SettingGroup<Rows extends SettingRows = SettingRows> {
  /** In help, and above a form's fields. */
  heading: string;
  rows: Rows;
}

export function setting<Value, const Details extends SettingDetails = Record<never, never>>(
  type: ValueType<Value>,
  help: string,
  details?: Details,
): Setting<Value> & NoInfer<Details> {
  return { ...type, help, ...details! };
}

export function group<Rows extends SettingRows>(heading: string, rows: Rows): SettingGroup<Rows> {
  return { heading, rows };
}

export const TOGGLE: ValueType<boolean> = { kind: "toggle" };

export function valueType<Value = string>(
  kind: ValueKind,
  placeholder: string,
  parse?: (text: string) => Value,
): ValueType<NoInfer<Value>> {
  return { kind, placeholder, parse };
}

export function oneOf<const Choice extends string>(
  placeholder: string,
  choices: readonly Choice[],
): ValueType<Choice> {
  return { kind: "choice", placeholder, choices, parse: (text) => parseChoice(text, choices) };
}

export function many<Item>(type: ValueType<Item>): ValueType<Item[]> {
  return { ...type, many: true, value: undefined };
}

/** Returns whether the config file resolves the value against its own folder, and a form offers a browser. */
export function isPathSetting({ kind }: Setting): boolean {
  return kind === "file" || kind === "folder" || kind === "location";
}

/** Returns whether the value is a command that firn runs. A form must never set such a setting. */
export function isCommandSetting({ kind }: Setting): boolean {
  return kind === "program" || kind === "shell" || kind === "destination";
}

export function helpOf(row: Setting, command: string): string {
  const addsDefault = row.default !== undefined && !row.help.includes("default");
  return row.helpFor?.[command] ?? (addsDefault ? `${row.help} (default: ${row.default})` : row.help);
}

/** Returns the name that a setting has in a request: `keep-last` becomes `keepLast`. */
export function fieldOf(name: string, row: Setting): string {
  return row.turnsOff ?? row.joins ?? name.replace(/-(.)/g, (_, letter: string) => letter.toUpperCase());
}

type CamelCase<Name> = Name extends `${infer Head}-${infer Tail}` ? `${Head}${Capitalize<CamelCase<Tail>>}`
  : Name;

type FieldName<Name, Row> = Row extends { turnsOff: infer Field extends string } ? Field
  : Row extends { joins: infer Field extends string } ? Field
  : CamelCase<Name>;

export type ValueOf<Row> = Row extends ValueType<infer Value> ? Value : never;

/** The values of a group as a request holds them. None has a default, so absent can be told from given. */
export type Values<Group extends SettingGroup> = {
  -readonly [Name in keyof Group["rows"] as FieldName<Name, Group["rows"][Name]>]?:
    Group["rows"][Name] extends { joins: string } ? { flag: Name; value: string }[]
      : ValueOf<Group["rows"][Name]>;
} extends infer Fields ? { [Name in keyof Fields]: Joined<Fields[Name]> }
  : never;

/** Turns `A[] | B[]`, from rows that share a list, into `(A | B)[]`. */
type Joined<Value> = [NonNullable<Value>] extends [(infer Item)[]] ? Item[] : Value;

/** The values of several groups, which are given as a union. */
export type ValuesOfAll<Group> = AllOf<Group extends SettingGroup ? Values<Group> : never>;

/** The intersection of a union's members. */
export type AllOf<Union> = (Union extends unknown ? (each: Union) => void : never) extends
  (all: infer All) => void ? All
  : never;

/** Returns the config file's values that belong to these groups, named as a request names them. */
export function valuesOf<Groups extends SettingGroup[]>(
  settings: Readonly<Record<string, unknown>>,
  ...groups: Groups
): ValuesOfAll<Groups[number]> {
  const values: Record<string, unknown> = {};
  for (const [key, value] of Object.entries(settings)) {
    const row = groups.find(({ rows }) => key in rows)?.rows[key];
    if (!row || (row.turnsOff && !value)) continue;
    const field = fieldOf(key, row);
    if (row.joins) {
      const items = (value as string[]).map((item) => ({ flag: key, value: item }));
      values[field] = [...values[field] as unknown[] ?? [], ...items];
    } else values[field] = row.turnsOff ? false : value;
  }
  return values as ValuesOfAll<Groups[number]>;
}
