// Every key of [defaults] and [backup.NAME]. A key that has a flag is spelt like it.
import { parseRule } from "../../files/ignore_rules.ts";
import { parseRelativePath } from "../../files/names.ts";
import { TIERS } from "../../store/store.ts";
import { AUTH_METHODS } from "../../store/store_options.ts";
import { readWebhook } from "../../unattended/notify/webhook.ts";
import { parseCron, parseTimezone } from "../../unattended/schedule/cron.ts";
import {
  parseCompression,
  parseConcurrency,
  parseCost,
  parseCount,
  parseDuration,
  parseFileName,
  parseLabel,
  parseLongDuration,
  parsePackSize,
  parsePartialEvery,
  parsePercent,
  parseRate,
  parseRegion,
  parseSize,
  parseSmallFileSize,
  parseVariableName,
} from "../parsers.ts";
import {
  argumentList,
  BadValue,
  choice,
  type Fields,
  flag,
  list,
  location,
  parsed,
  path,
  plainText,
  table,
  text,
} from "./values.ts";

const count = parsed(parseCount);
const patterns = list((value) => parseRule(plainText(value), false, "in this pattern").pattern);

function sentinel(value: unknown): string {
  if (parseRelativePath(plainText(value)) !== undefined) return text(value);
  throw new BadValue("a sentinel lies inside the source, so it cannot hold two dots.");
}

/** The flag takes a line for the shell. A list is quoted into one. */
function shellLine(value: unknown): string {
  if (!Array.isArray(value)) return text(value);
  const quote = (word: string): string =>
    Deno.build.os === "windows" ? `"${word}"` : `'${word.replaceAll("'", `'\\''`)}'`;
  return argumentList(value).map(quote).join(" ");
}

export const REPOSITORY_KEYS = {
  "repo": location,
  "passphrase-file": path,
  "passphrase-command": shellLine,
  "no-passphrase": flag,
  "env-file": path,
  "pass-env": list(parsed(parseVariableName)),
  "cache-dir": path,
  "auth": choice(AUTH_METHODS),
  "retry-for": parsed(parseDuration),
  "limit-upload": parsed(parseRate),
  "limit-download": parsed(parseRate),
  "connections": parsed(parseConcurrency),
  "ca-file": path,
  "workers": parsed(parseConcurrency),
  "region": parsed(parseRegion),
};

export const ARCHIVE_KEYS = {
  "create": flag,
  "host": parsed(parseLabel),
  "per-host": flag,
  "tag": list(parsed(parseLabel)),
  "tier": choice(TIERS),
  "exclude": patterns,
  "iexclude": patterns,
  "exclude-file": list(path),
  "scope": path,
  "gitignore": flag,
  "exclude-caches": flag,
  "one-file-system": flag,
  "skip-symlinks": flag,
  "sentinel": list(sentinel),
  "download-placeholders": flag,
  "rehash": flag,
  "fast-hash": flag,
  "pack-size": parsed(parsePackSize),
  "small-file-size": parsed(parseSmallFileSize),
  "compression": parsed(parseCompression),
  "no-compress": patterns,
  "no-group": patterns,
  "partial-every": parsed(parsePartialEvery),
  "write-pointers": flag,
  "remove-only": patterns,
  "log-files": flag,
  "dry-run": flag,
};

export const RETENTION_KEYS = {
  "keep-last": count,
  "keep-within": parsed(parseLongDuration),
  "keep-daily": count,
  "keep-weekly": count,
  "keep-monthly": count,
  "keep-yearly": count,
  "keep-tag": list(plainText),
  "require-all": flag,
  "prune": flag,
};

/** The price that may be paid to rehydrate, and how. */
const RETRIEVAL_KEYS = {
  "priority": choice(["standard", "high"]),
  "max-cost": parsed(parseCost),
  "yes": flag,
  "wait": flag,
  "keep-rehydrated": flag,
  "wave-size": parsed(parseSize),
};

export const PRUNE_KEYS = {
  "grace": parsed(parseLongDuration),
  "max-dead": parsed(parsePercent),
  "from": path,
  "rehydrate": flag,
  ...RETRIEVAL_KEYS,
};

export const readSchedule = table(
  {
    archive: parsed(parseCron),
    check: parsed(parseCron),
    prune: parsed(parseCron),
    timezone: parsed(parseTimezone),
  },
  '{ archive = "0 3 * * *", check = "0 5 * * 0" }',
  { backup: "archive", run: "archive", tz: "timezone" },
);
export type Schedule = ReturnType<typeof readSchedule>;

export const KEYS = {
  "path": path,
  "command": argumentList,
  "as": parsed(parseFileName),
  ...REPOSITORY_KEYS,
  ...ARCHIVE_KEYS,
  ...RETENTION_KEYS,
  ...PRUNE_KEYS,
  "read-data": (value: unknown): number =>
    typeof value === "boolean" ? Number(value) * 100 : parsePercent(text(value)),
  "before": argumentList,
  "after": argumentList,
  "hook-timeout": parsed(parseDuration),
  "schedule": readSchedule,
  "notify": list(readWebhook),
};
export type Key = keyof typeof KEYS;
export type Settings = Fields<typeof KEYS>;

/** Ways to say one thing: whoever sets one of them overrides the others. */
export const ALTERNATIVES: Key[][] = [
  ["path", "command"],
  ["passphrase-file", "passphrase-command", "no-passphrase"],
  ["rehash", "fast-hash"],
];

export const SYNONYMS: Record<string, Key> = {
  "source": "path",
  "dir": "path",
  "directory": "path",
  "folder": "path",
  "destination": "repo",
  "ignore": "exclude",
  "password-file": "passphrase-file",
  "password-command": "passphrase-command",
  "environment-file": "env-file",
  "keep": "keep-last",
  "cron": "schedule",
  "webhook": "notify",
  "notifications": "notify",
};

const NO_SECRET = "a passphrase does not belong in this file. Use passphrase-file or passphrase-command.";

/** Keys that people expect, and why there are none. */
export const REFUSED: Record<string, string> = {
  "remove-local": "deleting local files has to be asked for each time, with `firn archive --remove-local`.",
  "force": "overriding the guards has to be asked for each time, with --force.",
  "name": "a backup is named by its table, as in [backup.photos].",
  "passphrase": NO_SECRET,
  "password": NO_SECRET,
};
