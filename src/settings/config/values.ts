// Readers for the kinds of value in a config file. Each throws a UsageError that says what it takes.
import { UsageError } from "../../base/errors.ts";
import { parseLocation } from "../../store/open_store.ts";
import type { Environment } from "../../store/store_options.ts";
import { resolveWritten } from "../directories.ts";
import { parseChoice } from "../parsers.ts";
import { BACKSLASH_ADVICE, isTable, type KeyPath } from "./toml.ts";

/** What relative paths and `~` stand on. */
export interface PathBase {
  directory: string;
  env: Environment;
}

export type Reader<Value> = (value: unknown, base: PathBase) => Value;

/** A complaint about the value, or about a part of it at `path`. */
export class BadValue extends UsageError {
  constructor(message: string, readonly path: KeyPath = []) {
    super("bad-value", message);
  }
}

function within<Value>(step: string | number, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    throw new BadValue(error.message, [step, ...error instanceof BadValue ? error.path : []]);
  }
}

export function text(value: unknown): string {
  if (typeof value !== "string" && typeof value !== "number") {
    throw new BadValue(`it takes ${Array.isArray(value) ? "one value, not a list" : "text in quotes"}.`);
  }
  if (String(value).trim() === "") throw new BadValue("it is empty. To say none, write [].");
  return String(value);
}

/** Text in which a control character can only come from a backslash that was meant as itself. */
export function plainText(value: unknown): string {
  if (/\p{Cc}/u.test(text(value))) throw new BadValue(`it holds a control character. ${BACKSLASH_ADVICE}`);
  return text(value);
}

/** Takes a number or text, and reads it as the flag of the same name does. */
export function parsed<Value>(parse: (text: string) => Value): Reader<Value> {
  return (value) => parse(text(value));
}

export function choice<const Choice extends string>(choices: readonly Choice[]): Reader<Choice> {
  return (value) => {
    const written = text(value);
    try {
      return parseChoice(written, choices);
    } catch (error) {
      throw new BadValue((error as UsageError).message + didYouMean(nearest(written, choices)));
    }
  };
}

export function flag(value: unknown): boolean {
  if (/^(true|yes|on|1)$/i.test(String(value))) return true;
  if (/^(false|no|off|0)$/i.test(String(value))) return false;
  throw new BadValue("it takes true or false.");
}

export function path(value: unknown, { directory, env }: PathBase): string {
  const written = plainText(value);
  if (Deno.build.os !== "windows" && /^([a-z]:[\\/]|\\\\|[.~]+\\)/i.test(written)) {
    throw new BadValue(`${written} is a Windows path, which means nothing on this system.`);
  }
  if (/^(\$[{A-Z]|%\w+%)/.test(written)) {
    throw new BadValue("variables are not expanded. Write the path out; ~ stands for the home folder.");
  }
  return resolveWritten(written, directory, env);
}

export function location(value: unknown, base: PathBase): string {
  const found = parseLocation(plainText(value));
  return found.kind !== "directory" ? text(value) : path(found.path, base);
}

/** One value stands for a list of one. */
export function list<Item>(read: Reader<Item>): Reader<Item[]> {
  return (value, base) =>
    (Array.isArray(value) ? value : [value]).map((item, at) => within(at, () => read(item, base)));
}

/** A program and its arguments, which no shell sees. */
export function argumentList(value: unknown): string[] {
  if (!Array.isArray(value) || value.some((item) => typeof item !== "string" && typeof item !== "number")) {
    throw new BadValue(
      'it takes one program and its arguments as a list, such as ["pg_dump", "shop"]. ' +
        'For a shell\'s syntax, or several commands, write ["sh", "-c", "…"].',
    );
  }
  plainText(value[0]);
  return value.map(String);
}

type TableOf<Readers> = { [Key in keyof Readers]?: Readers[Key] extends Reader<infer V> ? V : never };

/** `synonyms` maps words that people guess to the keys that they mean. */
export function unknownKey(key: string, known: string[], synonyms: Record<string, string> = {}): BadValue {
  const guess = nearest(key, [...known, ...Object.keys(synonyms)]);
  const advice = didYouMean(guess && (synonyms[guess] ?? guess)) ||
    (known.length <= 8 ? ` The keys here are: ${known.join(", ")}.` : "");
  return new BadValue(`there is no such key.${advice}`, [key]);
}

export function table<Readers extends Record<string, Reader<unknown>>>(
  readers: Readers,
  example: string,
  synonyms?: Record<string, string>,
): Reader<TableOf<Readers>> {
  return (value, base) => {
    if (!isTable(value)) throw new BadValue(`it takes a table, such as ${example}.`);
    const fields = Object.entries(value).map(([key, item]) => {
      if (!Object.hasOwn(readers, key)) throw unknownKey(key, Object.keys(readers), synonyms);
      return [key, within(key, () => readers[key](item, base))];
    });
    return Object.fromEntries(fields);
  };
}

/** Edits of one character, where swapping two neighbours counts as one. */
function distance(a: string, b: string): number {
  const rows = Array.from({ length: a.length + 1 }, (_, i) => [i]);
  for (let j = 1; j <= b.length; j++) {
    rows[0][j] = j;
    for (let i = 1; i <= a.length; i++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] && i > 1 && j > 1;
      rows[i][j] = Math.min(
        rows[i - 1][j] + 1,
        rows[i][j - 1] + 1,
        rows[i - 1][j - 1] + Number(a[i - 1] !== b[j - 1]),
        swapped ? rows[i - 2][j - 2] + 1 : Infinity,
      );
    }
  }
  return rows[a.length][b.length];
}

function letters(text: string): string {
  return text.slice(0, 64).toLowerCase().replace(/[\s_-]/g, "");
}

/** The candidate that `written` most likely stands for, if one is close. */
export function nearest(written: string, candidates: Iterable<string>): string | undefined {
  const word = letters(written);
  const allowed = Math.max(1, Math.floor(word.length / 3));
  let best: { candidate?: string; cost: number } = { cost: allowed + 1 };
  for (const candidate of candidates) {
    const other = letters(candidate);
    const start = Math.max(4, Math.ceil(Math.min(word.length, other.length) * 2 / 3));
    const sharesStart = word.slice(0, start) === other.slice(0, start);
    const cost = Math.min(distance(word, other), sharesStart ? allowed + 0.5 : Infinity);
    if (cost < best.cost) best = { candidate, cost };
  }
  return best.candidate;
}

/** A sentence to append to a complaint, or nothing. */
export function didYouMean(candidate: string | undefined): string {
  return candidate === undefined ? "" : ` Did you mean "${candidate}"?`;
}
