import { parse, TomlError } from "smol-toml";
import { UsageError } from "../../base/errors.ts";
import { splitLines } from "../../files/text_file.ts";

export type Table = Record<string, unknown>;

/** The keys and list positions that lead to a value. */
export type KeyPath = readonly (string | number)[];

export const BACKSLASH_ADVICE = "Between double quotes a backslash starts an escape. Write a Windows path " +
  "in single quotes, as in 'C:\\Users\\me', or with forward slashes.";

/** What a line that is not TOML most likely suffers from. */
const CAUSES: [line: RegExp, advice: string][] = [
  [/[=[,]\s*[“”‘’„]/, "It has typographic quotes; TOML takes only \" and '."],
  [/\u00a0/, "It has a non-breaking space; replace that with a plain one."],
  [/"[^"]*\\/, BACKSLASH_ADVICE],
  [/^\s*(;|\/\/)/, "A comment starts with #."],
  [/^\s*[\w-]+\s*:/, "Write key = value, with an equals sign."],
  [/=\s*(true|false|yes|no|on|off)\s*(#|$)/i, "Write true or false, in lower case."],
  [/^\s*\[[^\]"']*[^\w.\][\s-]|^\s*\[[^\]"']*\w +\w/, 'Put such a name in quotes: [backup."my photos"].'],
  [/=\s*\[?\s*(?!\d+\s*(#|$))[^\s"'[{]/, 'Text, sizes and durations go in quotes, as in "90d".'],
];

export function isTable(value: unknown): value is Table {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Date);
}

/** A key as it has to be written. */
export function quoteKey(key: string): string {
  return /^[\w-]+$/.test(key) ? key : JSON.stringify(key);
}

/** An error names the place but never shows the line, which may hold a secret. */
export function parseToml(text: string, fileName: string): Table {
  const lines = splitLines(text);
  try {
    return parse(lines.join("\n"));
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    const reason = error.message.split("\n")[0].replace(/^Invalid TOML document: /, "");
    const line = (lines[error.line - 1] ?? "").slice(0, 1000);
    const advice = /already defined/.test(reason)
      ? "A table, and each key in it, may appear only once."
      : CAUSES.find(([pattern]) => pattern.test(line))?.[1] ?? "";
    throw new UsageError(
      "bad-config",
      `${fileName}:${error.line}:${error.column}: this is not valid TOML (${reason}). ${advice}`.trim(),
    );
  }
}

const LINE_MARK = "-on-line-";

/**
 * The line of a key in valid TOML. The parser tells no positions, so whatever looks like that key gets its line
 * number appended, and a second parse shows which of them sits at `path`.
 */
export function lineOf(text: string, path: KeyPath): number | undefined {
  const key = path.findLast((step) => typeof step === "string");
  if (key === undefined) return undefined;
  const mention = new RegExp(`(?<![\\w-])${RegExp.escape(key)}(?=["']?\\s*[=.\\]])`, "g");
  const marked = splitLines(text).map((line, at) => line.replace(mention, `$&${LINE_MARK}${at + 1}`));
  const find = (node: unknown, [step, ...rest]: KeyPath): number | undefined => {
    if (typeof step === "number") return find(Array.isArray(node) ? node[step] : node, rest);
    const matches = Object.keys(node as Table).filter((name) => name.split(LINE_MARK)[0] === step);
    if (rest.some((next) => typeof next === "string")) return find((node as Table)[matches[0]], rest);
    // Each [[table]] of a list has become a key of its own.
    return Number((matches[Number(rest[0])] ?? matches[0]).split(LINE_MARK)[1]) || undefined;
  };
  try {
    return find(parse(marked.join("\n")), path);
  } catch {
    // The key is spelt with escapes, or is not in the text.
    return undefined;
  }
}
