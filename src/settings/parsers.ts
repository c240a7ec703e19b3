// Sizes, durations and counts as people write them. Each parser throws a UsageError that says what it takes.
import { KNOWN_TARIFFS } from "../store/open_store.ts";
import type { Currency, Tariff } from "../store/tariff.ts";
import { GiB, KiB, MiB } from "../base/buffers.ts";
import { UsageError } from "../base/errors.ts";
import { DAY, HOUR, MINUTE, SECOND, whenClockShows } from "../base/time.ts";
import { parseVersion } from "../base/version.ts";
import { isEntryName } from "../format/entry.ts";

const SIZE_PREFIXES = ["", "k", "m", "g", "t"];

const DURATION_UNITS: [RegExp, number][] = [
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(d|days?)$/, DAY],
  [/^(w|wks?|weeks?)$/, 7 * DAY],
  // Rounded up, so that "keep for a month" never keeps for less.
  [/^(mo|months?)$/, 31 * DAY],
  [/^(y|yrs?|years?)$/, 366 * DAY],
];

function bad(text: string, advice: string): UsageError {
  return new UsageError("bad-value", `"${text}" ${advice}`);
}

/** Bytes. `MB` is a million; `MiB` and a bare `M` are 1,048,576. */
export function parseSize(text: string): number {
  const match = /^(\d+(?:\.\d+)?)\s*([kmgt]?)(i?b|i|bytes?|)$/.exec(text.trim().toLowerCase());
  if (!match) throw bad(text, "is not a size. Write it like 512KiB, 64MiB or 1.5GB.");
  const base = match[3].startsWith("b") ? 1000 : 1024;
  return Math.round(Number(match[1]) * base ** SIZE_PREFIXES.indexOf(match[2]));
}

/** Bytes a second: a size, with or without `/s`, or bits as in `20Mbit` and `20Mbps`. */
export function parseRate(text: string): number {
  const bits = /^(.*?)(?:[bB]its?(?:\/s)?|bps)$/.exec(text.trim());
  const rate = bits ? parseSize(`${bits[1]}B`) / 8 : parseSize(text.trim().replace(/\/s$/i, ""));
  if (rate < 1000) throw bad(text, "is under 1 kB a second. Write a rate like 5MB/s, 500KiB or 20Mbit.");
  return rate;
}

/** Milliseconds, from the likes of `36h`, `90 days` and `1h30m`. */
export function parseDuration(text: string): number {
  const trimmed = text.trim().toLowerCase();
  if (trimmed === "0") return 0;
  const notDuration = bad(text, "is not a duration. Write it like 30s, 15min, 36h, 90d, 6mo or 1y.");
  if (!/^(\d+(\.\d+)?\s*[a-z]+[\s,]*)+$/.test(trimmed)) throw notDuration;
  let total = 0;
  for (const [, amount, unit] of trimmed.matchAll(/([\d.]+)\s*([a-z]+)/g)) {
    const length = DURATION_UNITS.find(([pattern]) => pattern.test(unit))?.[1];
    if (length === undefined) throw notDuration;
    total += Number(amount) * length;
  }
  return total;
}

/** For spans that decide what is deleted, where `6m` taken as minutes would lose six months of history. */
export function parseLongDuration(text: string): number {
  if (/\d\s*m(?![a-z])/i.test(text)) throw bad(text, "could mean months or minutes. Write mo or min.");
  return parseDuration(text);
}

export function parseCount(text: string, min = 0, max = Number.MAX_SAFE_INTEGER): number {
  const count = /^\d+$/.test(text.trim()) ? Number(text) : NaN;
  if (count >= min && count <= max) return count;
  const range = max === Number.MAX_SAFE_INTEGER ? `of ${min} or more` : `from ${min} to ${max}`;
  throw bad(text, `is not a whole number ${range}.`);
}

/** With or without its sign. */
export function parsePercent(text: string): number {
  const percent = Number(/^(\d+(?:\.\d+)?)\s*%?$/.exec(text.trim())?.[1]);
  if (!(percent <= 100)) throw bad(text, "is not a percentage from 0 to 100.");
  if (percent > 0 && percent < 1 && !text.includes("%")) {
    throw bad(text, "could be a fraction or a percentage. Write it with a % sign.");
  }
  return percent;
}

/** One of `choices`, in any letter case. */
export function parseChoice<Choice extends string>(text: string, choices: readonly Choice[]): Choice {
  const choice = choices.find((candidate) => candidate === text.trim().toLowerCase());
  if (choice === undefined) throw bad(text, `is not one of: ${choices.join(", ")}.`);
  return choice;
}

/** The names of the clouds that firn has prices for. */
export const CLOUDS = KNOWN_TARIFFS.map(({ provider }) => provider).join(" or ");

export function describePriorities({ provider, priorities, defaultPriority }: Tariff): string {
  const usual = priorities.indexOf(defaultPriority);
  const others = priorities.flatMap((priority, at) =>
    at === usual ? [] : `${priority} (${at < usual ? "slower, costs less" : "faster, costs more"})`
  );
  const cloud = KNOWN_TARIFFS.length > 1 ? `for ${provider}: ` : "";
  return cloud + [`${defaultPriority} (the default)`, ...others].join(" or ");
}

/** Takes "West Europe", as the portal shows it, as well as "westeurope". */
export function parseRegion(text: string): string {
  const region = text.toLowerCase().replace(/[\s_-]/g, "");
  if (/^[a-z0-9]{1,64}$/.test(region)) return region;
  throw bad(text, `is not the name of an ${CLOUDS} region, such as ${KNOWN_TARIFFS[0].region}.`);
}

export function parseCost(text: string): number | string {
  return parseAmount(text, KNOWN_TARIFFS.map(({ currency }) => currency));
}

/**
 * Takes `5`, `€2.50`, `2,50 EUR` and `1,200.50`. Where the text names one of several currencies, the result keeps
 * it, as in `2.5 EUR`, so that retrieval can hold it against the store's.
 */
export function parseAmount(text: string, currencies: readonly Currency[]): number | string {
  const [, before, amount, after] =
    /^([^\d.,\s-]*)\s*([\d.,e-]*\d)\s*(\S*)$/.exec(text.trim().toLowerCase()) ?? [];
  const spellings = (
    { symbol, code, name }: Currency,
  ): string[] => ["", symbol, code.toLowerCase(), name, `${name}s`];
  const named = currencies.find((currency) =>
    [before, after].every((word) => spellings(currency).includes(word))
  );
  if (named && /^[1-9]\d{0,2},\d{3}$/.test(amount)) {
    throw bad(
      text,
      `could mean ${amount.replace(",", "")} or ${amount.replace(",", ".")}. Write one of these.`,
    );
  }
  const isGrouped = /^\d{1,3}(,\d{3})+\.\d+$/.test(amount);
  if (!named || !(isGrouped || /^\d*[.,]?\d+(e-\d+)?$/.test(amount))) {
    const names = new Set(currencies.map(({ name }) => `${name}s`));
    throw bad(text, `is not an amount in ${[...names].join(" or ")}. Write it like 5 or 12.50.`);
  }
  const value = Number(isGrouped ? amount.replaceAll(",", "") : amount.replace(",", "."));
  return (before || after) && currencies.some(({ code }) => code !== named.code)
    ? `${value} ${named.code}`
    : value;
}

/** How many workers or connections. */
export function parseConcurrency(text: string): number {
  return parseCount(text, 1, 256);
}

/** The error does not repeat the text, which may be `NAME=secret`. */
export function parseVariableName(text: string): string {
  if (/^[a-z_]\w*$/i.test(text.trim())) return text.trim();
  throw new UsageError("bad-value", "it takes only the name of one variable, such as FIRN_PASSPHRASE.");
}

// The values of `archive`'s options, for flags and the config file alike. Each parser throws a UsageError.

const MAX_LABEL_LENGTH = 8192;

function refuse(text: string, problem: string): never {
  throw new UsageError("bad-value", `"${text.slice(0, 80)}" ${problem}.`);
}

export function parsePackSize(text: string): number {
  const size = parseSize(text);
  return size >= 64 * KiB && size <= 4 * GiB ? size : refuse(text, "is not a size from 64KiB to 4GiB");
}

export function parseSmallFileSize(text: string): number {
  const size = parseSize(text);
  return size <= 4 * MiB ? size : refuse(text, "is over 4MiB, the size of the largest chunk");
}

/** Levels above 19 take more memory than a small machine has. */
export function parseCompression(text: string): number {
  return /^\s*(none|off)\s*$/i.test(text) ? 0 : parseCount(text, 0, 19);
}

export function parsePartialEvery(text: string): number {
  return parseDuration(text) || refuse(text, "must be longer than zero. Write it like 6h");
}

const TIME = new RegExp(
  String.raw`^(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:(?:t|,? +|_)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?` +
    String.raw` *(z|utc|gmt|([+-])(\d\d):?(\d\d)?)?$`,
);

/** A moment that has passed, in ISO form. Without a zone, it is in this machine's. */
export function parseTime(text: string): string {
  const match = TIME.exec(text.trim().toLowerCase());
  if (!match) {
    refuse(text, 'is not a time. Write it like 2024-06-30, "2024-06-30 22:15" or 2024-06-30T22:15:00Z');
  }
  const [year, month, day, hour, minute, second] = match.slice(1, 7).map((part) => Number(part ?? 0));
  const [fraction = "", zone, sign, zoneHours = "0", zoneMinutes = "0"] = match.slice(7);
  const shown = new Date(Date.UTC(year, month - 1, day, hour, minute, second));
  const offset = (sign === "-" ? -1 : 1) * (Number(zoneHours) * HOUR + Number(zoneMinutes) * MINUTE);
  const exists = year >= 1970 && shown.getUTCMonth() === month - 1 && shown.getUTCDate() === day &&
    minute < 60 && second < 60 && Math.abs(offset) < DAY;
  if (!exists) refuse(text, "is not a time that exists. The order is year, month, day");
  const moment = zone ? shown.getTime() - offset : whenClockShows(shown, -Infinity);
  if (moment > Date.now() + MINUTE) refuse(text, "is in the future");
  return new Date(moment + Number(fraction.padEnd(3, "0").slice(0, 3))).toISOString();
}

/** A limit of nothing would leave out every file. */
export function parseSizeLimit(text: string): number {
  const size = parseSize(text);
  return size > 0 && Number.isSafeInteger(size)
    ? size
    : refuse(text, "is not a usable limit. Write it like 2GB");
}

export function parseMarkerName(text: string): string {
  return isEntryName(text) ? text : refuse(text, "is not a plain file name, such as .nobackup");
}

/** A backup's name, or a tag. */
export function parseLabel(text: string): string {
  if (text.trim() === "") refuse(text, "is empty");
  return text.length <= MAX_LABEL_LENGTH
    ? text
    : refuse(text, `is longer than ${MAX_LABEL_LENGTH} characters`);
}

export function parseFileName(text: string): string {
  return isEntryName(text) ? text : refuse(text, "is not a plain file name, such as dump.sql");
}

/** How much of the data to read, as a percentage. */
export function parseShare(text: string): number {
  return text.trim().toLowerCase() === "none" ? 0 : parsePercent(text);
}

export function parseRelease(text: string): string {
  const version = parseVersion(text);
  if (version) return version;
  throw bad(text, "is not a version, such as 1.2.0.");
}

/** Milliseconds since 1970: the start of a date such as `2026-06` or `2026-06-30 14:00`, or an age such as `7d`. */
export function parseDateOrAge(text: string): number {
  const written = text.trim().replace(/\s+ago$/i, "");
  if (/^[\d.]+\s*[a-z]/i.test(written) && !/^\d{4}\.\d+\./.test(written)) {
    return Date.now() - parseLongDuration(written);
  }
  const [, year, month = "1"] = /^(\d{4})(?:[-/.](\d\d?))?$/.exec(written) ?? [];
  return Date.parse(parseTime(year ? `${year}-${month}-1` : written));
}
