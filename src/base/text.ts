// How numbers, times and users' text appear in output.
import { onLocalClock } from "./time.ts";

/** Controls, line separators, marks that reorder text, and bytes that are not UTF-8. */
const UNPRINTABLE = /[\p{Cc}\p{Cs}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
const NAMED_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

function escape(character: string): string {
  const code = character.charCodeAt(0);
  const isByte = code < 0x80 || (code >= 0xdc80 && code <= 0xdcff);
  return NAMED_ESCAPES[character] ??
    (isByte
      ? `\\x${(code & 0xff).toString(16).padStart(2, "0")}`
      : `\\u${code.toString(16).padStart(4, "0")}`);
}

/** Text that stays on one line and cannot steer a terminal. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escape);
}

/** A path in a listing. Backslashes are doubled, so that no two names look the same. */
export function printablePath(path: string): string {
  return path === "" ? "." : printable(path.replaceAll("\\", "\\\\"));
}

/** JSON on one line, with nothing in it that could steer a terminal. */
export function jsonLine(value: unknown): string {
  return JSON.stringify(value).replace(
    UNPRINTABLE,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function formatBytes(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let unit = 0;
  for (; bytes >= 1000 && unit < units.length - 1; unit++) bytes /= 1024;
  return `${bytes.toFixed(unit === 0 || bytes >= 100 ? 0 : bytes >= 10 ? 1 : 2)} ${units[unit]}`;
}

export function formatDuration(milliseconds: number): string {
  if (milliseconds < 9950) return `${(milliseconds / 1000).toFixed(1)} s`;
  const seconds = Math.round(milliseconds / 1000);
  if (seconds < 60) return `${seconds} s`;
  const [large, small, size] = seconds < 3600
    ? ["min", "s", 1]
    : seconds < 172_800
    ? ["h", "min", 60]
    : ["d", "h", 3600];
  const ratio = large === "d" ? 24 : 60;
  const smalls = Math.floor(seconds / size);
  return `${Math.floor(smalls / ratio)} ${large}${smalls % ratio ? ` ${smalls % ratio} ${small}` : ""}`;
}

/** In local time, as `--snapshot` takes it. */
export function formatTime(time: string | number | Date): string {
  const date = onLocalClock(time);
  return Number.isNaN(date.getTime()) ? "(out of range)" : date.toISOString().replace("T", " ").slice(0, -5);
}

export function formatMinute(time: string | number): string {
  return formatTime(time).replace(/:\d\d$/, "");
}

export function formatDay(time: string | number): string {
  return formatTime(time).slice(0, 10);
}

/** Lines up rows. `alignment` has a letter for each column: `l` for left, `r` for right. */
export function formatTable(rows: readonly (readonly string[])[], alignment: string): string[] {
  const widths = [...alignment].map((_, at) =>
    rows.reduce((max, row) => Math.max(max, row[at]?.length ?? 0), 0)
  );
  const padded = (cell: string, at: number): string =>
    alignment[at] === "r" ? cell.padStart(widths[at]) : cell.padEnd(widths[at]);
  return rows.map((row) => row.map(padded).join("  ").trimEnd());
}

/** Breaks prose at spaces, to fit a narrow terminal. A `firn …` command stays whole, to be copied. */
export function wrap(text: string, width = 79): string[] {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?:$|(?= )(?<!\`firn[^\`]{0,40}))|\\S+`, "g")) ?? [];
}

/** Such as "3 added, 1 deleted", without what there is none of. */
export function formatTally(counts: Record<string, number>): string {
  return Object.entries(counts).filter(([, count]) => count > 0)
    .map(([words, count]) => `${formatCount(count)} ${words}`).join(", ");
}

// Counts in messages. `toLocaleString` would spend milliseconds on loading a locale.

export function formatCount(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** Such as "1 file" and "2,048 files". */
export function plural(count: number, one: string, many = `${one}s`): string {
  return `${formatCount(count)} ${count === 1 ? one : many}`;
}

export function capitalized(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Returns a word in the quotes of this system's shell. */
export function shellQuoted(word: string): string {
  return Deno.build.os === "windows" ? `"${word}"` : `'${word.replaceAll("'", `'\\''`)}'`;
}
