import ignore from "ignore";
import { UsageError } from "../base/errors.ts";

/** Stands for any number of folders, none included. */
export const ANY_DEPTH = "**";

/** A gitignore pattern, taken apart into one glob for each name of a path. */
interface Pattern {
  negated: boolean;
  onlyDirectories: boolean;
  /** For the folders between the rule's own folder and the last name. */
  folders: string[];
  name: string;
}

const MAX_LENGTH = 4096;

const CLASS = String.raw`\[:(?:alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]`;
const MEMBER = String.raw`(?:${CLASS}|\\.|(?!\[:\w*:\])[^\]\\])`;
const BRACKETS = String.raw`\[(?:[!^]|(?![!^]))(?:\]|${MEMBER})${MEMBER}*\]`;
const TOKEN = new RegExp(String.raw`\\.|${BRACKETS}|.`, "gs");

/** Fails with a `UsageError` where git would quietly match nothing. */
export function parsePattern(text: string, origin: string): Pattern {
  function refuse(problem: string): never {
    const shown = JSON.stringify(text.slice(0, 80)).replaceAll("\\\\", "\\");
    throw new UsageError("bad-rule", `${origin}: the rule ${shown} ${problem}.`);
  }

  if (text.length > MAX_LENGTH) refuse(`is longer than ${MAX_LENGTH} characters`);
  const negated = text.startsWith("!");
  const tokens: string[] = [];
  for (const [token] of text.slice(negated ? 1 : 0).matchAll(TOKEN)) {
    if (token === "[") {
      refuse("has an unclosed [ or an unknown [:class:]. Write \\[ for the character itself");
    }
    if (token === "\\") {
      refuse("ends in a backslash. Write / after a folder, or \\\\ for the character itself");
    }
    if (/^\\[\p{L}\d]/u.test(token)) refuse("has a backslash that escapes nothing. Write / between folders");
    tokens.push(token);
  }
  while (tokens.at(-1) === " " || tokens.at(-1) === "\t") tokens.pop();

  const parts = splitAtSlashes(tokens);
  if (parts.includes("..")) refuse("holds .., but a rule can only name what is below its own folder");
  const last = parts.findLastIndex((part) => part !== "");
  const globs = parts.filter((part) => part !== "" && part !== ".")
    .map((part) => /^\*{2,}$/.test(part) ? ANY_DEPTH : part);
  const name = globs.pop() ?? refuse("names no file or folder. Write * for everything");
  // A slash anywhere but at the end ties the pattern to the rule's folder.
  if (last === 0 || name === ANY_DEPTH) globs.push(ANY_DEPTH);
  return {
    negated,
    onlyDirectories: last < parts.length - 1,
    folders: globs,
    name: name === ANY_DEPTH ? "*" : name,
  };
}

function splitAtSlashes(tokens: string[]): string[] {
  const parts = [""];
  for (const token of tokens) {
    if (token === "/" || token === "\\/") parts.push("");
    // In brackets, white space is safe from being trimmed when it ends a part.
    else parts[parts.length - 1] += /^\\?[ \r\n]$/.test(token) ? `[${token.at(-1)}]` : token;
  }
  return parts;
}

export interface NameTest {
  test(name: string): boolean;
}

/** `ignore` remembers each name that it is asked about, so it is replaced after this many. */
const NAMES_REMEMBERED = 128;

/** Tests one name at a time. Given whole paths, `ignore` can backtrack for hours over several `**`. */
function libraryTest(glob: string, ignoreCase: boolean): NameTest {
  const options = { ignoreCase, allowRelativePaths: true };
  const compiled = ignore(options).add([`/${glob}`]);
  let current = compiled, asked = 0;
  return {
    test(name): boolean {
      if (asked++ % NAMES_REMEMBERED === 0) current = ignore(options).add(compiled);
      return current.ignores(name);
    },
  };
}

function exactTest(glob: string, ignoreCase: boolean): NameTest {
  if (glob === "*") return { test: () => true };
  const runs = [""];
  for (const [token] of glob.matchAll(TOKEN)) {
    if (/^[*?[]/.test(token)) runs.push("");
    else runs[runs.length - 1] += token.at(-1);
  }
  const text = RegExp.escape(runs.reduce((longest, run) => run.length > longest.length ? run : longest));
  const flags = ignoreCase ? "i" : "";
  if (runs.length === 1) {
    const [{ length }, whole] = [runs[0], new RegExp(`^${text}$`, flags)];
    return { test: (name) => name.length === length && whole.test(name) };
  }
  if (runs.length === 2 && glob.startsWith("*")) return new RegExp(`${text}$`, flags);
  // Most names lack the glob's plain text, and that is far quicker to see.
  const [hint, library] = [new RegExp(text, flags), libraryTest(glob, ignoreCase)];
  return { test: (name) => hint.test(name) && library.test(name) };
}

/** Matches one name of a path. An accent matches whether it is part of its letter or follows it, as on macOS. */
export function nameTest(glob: string, ignoreCase: boolean): NameTest {
  if (!/\P{ASCII}/u.test(glob)) return exactTest(glob, ignoreCase);
  const exact = exactTest(glob.normalize(), ignoreCase);
  return { test: (name) => exact.test(name.normalize()) };
}

/** Drops quotes that no shell has taken away. */
export function unquoted(text: string): string {
  return text.replace(/^(!?)(["'])(.+)\2[ \t]*$/s, "$1$3");
}
