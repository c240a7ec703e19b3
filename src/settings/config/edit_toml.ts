// Changes keys in the text of a TOML file, and leaves every other character as it is. The parser tells no
// positions, so the text is cut into statements here. The result is parsed to prove that it says what was meant.
import { isDeepStrictEqual } from "node:util";
import { stringify } from "smol-toml";
import { FirnError } from "../../base/errors.ts";
import { isTable, parseToml, quoteKey, type Table } from "./toml.ts";

export interface KeyChange {
  /** Such as `["backup", "photos"]`. A table that is missing is added at the end. */
  table: readonly string[];
  key: string;
  /** Undefined removes the key. */
  value: unknown;
}

/** A header, an assignment, or a line with neither. Joined in order, its parts are its text. */
interface Statement {
  indent: string;
  /** A whole header, or a key with its equals sign and the spaces after that. */
  head: string;
  value: string;
  /** Spaces, a comment and the line end. */
  tail: string;
  /** The keys that lead to the header or the value. Empty for a line with neither. */
  path: string[];
  /** The path of the last header so far. */
  section: string[];
  /** The lines to add below it. */
  added: string;
}

/** A string of each of the four kinds, a comment, a line end, a stretch of plain characters, or any other one. */
const TOKEN =
  /"""(?:\\[^]|[^\\])*?"{3,5}|'''[^]*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\r\n]*|\r\n?|[\w.-]+|[^]/g;

/** Returns a value as TOML, on one line. */
export function formatValue(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(formatValue).join(", ")}]`;
  if (!isTable(value)) return stringify({ v: value }).trim().slice("v = ".length);
  return `{ ${assignments(value).join(", ")} }`;
}

export function assignments(keys: object): string[] {
  return Object.entries(keys).filter(([, value]) => value !== undefined)
    .map(([key, value]) => `${quoteKey(key)} = ${formatValue(value)}`);
}

function dotted(path: readonly string[]): string {
  return path.map(quoteKey).join(".");
}

function startsWith(path: readonly string[], start: readonly string[]): boolean {
  return start.every((step, at) => path[at] === step);
}

/** Returns the steps of a key as it is written, such as `backup."my photos"`. */
function stepsOf(written: string): string[] {
  const steps = [];
  for (let node: unknown = parseToml(`${written} = 0`, ""); isTable(node); node = Object.values(node)[0]) {
    steps.push(Object.keys(node)[0]);
  }
  return steps;
}

/** The text is valid TOML, and ends with a line end. */
function statementsOf(text: string): Statement[] {
  const statements: Statement[] = [];
  let section: string[] = [];
  let [start, equals, codeEnd, depth] = [0, -1, 0, 0];
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token === "[" || token === "{") depth++;
    else if (token === "]" || token === "}") depth--;
    else if (token === "=" && equals < 0) equals = index;
    if (!/^[\s#]/.test(token)) codeEnd = index + token.length;
    if (depth > 0 || !/^[\r\n]/.test(token)) continue;

    const code = text.slice(start, codeEnd).trimStart();
    const value = equals < 0 ? "" : text.slice(equals + 1, codeEnd).trimStart();
    if (code && !value) section = stepsOf(code.replace(/^\[+|\]+$/g, ""));
    const end = index + token.length;
    statements.push({
      indent: text.slice(start, codeEnd - code.length),
      head: code.slice(0, code.length - value.length),
      value,
      tail: text.slice(codeEnd, end),
      path: value ? [...section, ...stepsOf(text.slice(start, equals))] : code ? section : [],
      section,
      added: "",
    });
    [start, equals, codeEnd] = [end, -1, end];
  }
  return statements;
}

function withValue(table: Table, [step, ...rest]: readonly string[], value: unknown): Table {
  const inner = Object.hasOwn(table, step) ? table[step] as Table : undefined;
  if (rest.length > 0 && !inner && value === undefined) return table;
  return { ...table, [step]: rest.length > 0 ? withValue(inner ?? {}, rest, value) : value };
}

/** Makes one change. Returns false if a value has to be set and its table is not there. */
function applyChange(statements: Statement[], { table, key, value }: KeyChange, lineEnd: string): boolean {
  const path = [...table, key];
  const holder = statements.find((each) => each.value && startsWith(path, each.path));
  if (holder && holder.path.length < path.length) {
    const inline = parseToml(`v = ${holder.value}`, "").v as Table;
    holder.value = formatValue(withValue(inline, path.slice(holder.path.length), value));
    return true;
  }
  if (holder && value !== undefined) {
    holder.value = formatValue(value);
    return true;
  }
  // A table's place comes from all its statements, also from those that go now.
  const last = statements.findLast((each) =>
    startsWith(each.path, table) && each.section.length <= table.length
  );
  // A value may be spread over dotted keys, or over tables of its own. A comment beside them stays.
  for (const each of statements.filter((each) => each.head && startsWith(each.path, path))) {
    const comment = each.tail.includes("#") ? each.indent + each.tail.trimStart() : "";
    Object.assign(each, { head: "", value: "", tail: comment });
  }
  if (value === undefined) return true;
  if (!last) return false;
  last.added += `${last.indent}${dotted(path.slice(last.section.length))} = ${formatValue(value)}${lineEnd}`;
  return true;
}

/** Returns each value that is no table, by its dotted key. */
function leavesOf(node: unknown, path: readonly string[]): [path: readonly string[], value: string][] {
  if (isTable(node)) return Object.entries(node).flatMap(([key, value]) => leavesOf(value, [...path, key]));
  return node === undefined ? [] : [[path, formatValue(node)]];
}

function saysWhatWasMeant(before: Table, changes: readonly KeyChange[], text: string): boolean {
  const changed = new Set(changes.map(({ table, key }) => dotted([...table, key])));
  const stays = (path: readonly string[]): boolean =>
    !path.some((_, at) => changed.has(dotted(path.slice(0, at + 1))));
  const meant = [
    ...leavesOf(before, []).filter(([path]) => stays(path)),
    ...changes.flatMap(({ table, key, value }) => leavesOf(value, [...table, key])),
  ];
  const byKey = (leaves: typeof meant): object =>
    new Map(leaves.map(([path, value]) => [dotted(path), value]));
  try {
    return isDeepStrictEqual(byKey(leavesOf(parseToml(text, ""), [])), byKey(meant));
  } catch {
    return false;
  }
}

function lineEndOf(text: string): string {
  return /\r\n?|\n/.exec(text)?.[0] ?? "\n";
}

/** Returns the text with these lines at its end, after a blank line. */
export function withParagraph(text: string, lines: readonly string[], lineEnd = lineEndOf(text)): string {
  const ends = /[^\r\n]?([\r\n]*)$/.exec(text.slice(-8))![1].match(/\r\n?|\n/g)?.length ?? 0;
  const gap = text === "" ? "" : lineEnd.repeat(Math.max(0, 2 - ends));
  return text + gap + lines.join(lineEnd) + lineEnd;
}

/**
 * Returns the text with keys set, changed or removed, each at most once. A changed key stays in its place, and
 * a new one goes below the last key of its table. `fileName` is for errors.
 */
export function withChangedKeys(text: string, changes: readonly KeyChange[], fileName: string): string {
  const before = parseToml(text, fileName);
  const lineEnd = lineEndOf(text);
  const isEnded = text === "" || /[\r\n]$/.test(text);
  const statements = statementsOf(isEnded ? text : text + lineEnd);
  const homeless = changes.filter((change) => !applyChange(statements, change, lineEnd));
  let result = statements
    .map(({ indent, head, value, tail, added }) => (head && indent + head + value) + tail + added).join("");
  if (!isEnded) result = result.replace(/(\r\n?|\n)$/, "");
  const tables = Map.groupBy(homeless, ({ table }) => dotted(table)).entries()
    .flatMap((
      [name, keys],
    ) => ["", `[${name}]`, ...keys.flatMap(({ key, value }) => assignments({ [key]: value }))])
    .toArray();
  if (tables.length > 0) result = withParagraph(result, tables.slice(1), lineEnd);
  if (saysWhatWasMeant(before, changes, result)) return result;
  throw new FirnError("cannot-edit", `Cannot change ${fileName} as it is written. Change it in an editor.`);
}
