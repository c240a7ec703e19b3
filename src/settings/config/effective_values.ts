// A backup's settings as `config show` prints them: each with its source, and with no secret in it.
import { parseLocation } from "../../store/open_store.ts";
import type { Environment } from "../../store/store_options.ts";
import { cacheDirectory, canonicalLocation } from "../directories.ts";
import { mergeSettings } from "../merge.ts";
import { isPathSetting, type Setting, type SettingRows } from "../setting.ts";
import { configRows, type Destination, DESTINATION_GROUPS, PASSPHRASE_KEYS } from "../table.ts";
import type { Backup, Config } from "./config.ts";
import { lineOf, quoteKey } from "./toml.ts";
import type { Webhook } from "./webhook.ts";

interface EffectiveValue {
  key: string;
  /** As it would be written, with paths in full and secrets left out. */
  value: unknown;
  /** A table such as `defaults`, a variable's name, or `built-in`. */
  from: string;
  line?: number;
}

const HIDDEN = "…";

/** A URL among a command's arguments is often a database's login or a ping's secret. */
function withoutSecrets(argument: string): string {
  return argument.replace(/(https?:\/\/)(?:[^\s/]*@)?([^\s/?'"]+)[^\s'"]*/g, `$1$2/${HIDDEN}`)
    .replace(/(:\/\/[^\s/:]*:)[^\s/]*@/g, `$1${HIDDEN}@`)
    .replace(/((?:password|pwd|token|secret)=)\S+/gi, `$1${HIDDEN}`);
}

export function shownValue(row: Setting, value: unknown, written: unknown): unknown {
  if (value === undefined) return [];
  switch (row.kind) {
    case "location": {
      const location = parseLocation(value as string);
      return location.kind === "directory" ? location.path : location.display;
    }
    case "webhook":
      return (value as Webhook[]).map(({ host, on }) => ({ url: `${host}/${HIDDEN}`, on }));
    case "destination": {
      const rows: SettingRows = Object.assign({}, ...DESTINATION_GROUPS.map(({ rows }) => rows));
      const tables = [written].flat() as Record<string, unknown>[];
      return (value as Destination[]).map((destination, at) =>
        Object.fromEntries(
          Object.entries(destination).map((
            [key, item],
          ) => [key, shownValue(rows[key], item, tables[at][key])]),
        )
      );
    }
    case "shell":
      return String([written].flat().join(" ")).trim().replace(/[\s=].*/s, ` ${HIDDEN}`);
    case "program":
      return (value as string[]).map(withoutSecrets);
    default:
      return row.secret ? HIDDEN : isPathSetting(row) ? value : written;
  }
}

/** Returns what fills in for the keys that the file leaves out. */
function fallbacks(backup: Backup, env: Environment): EffectiveValue[] {
  const { settings, origins } = backup;
  const { sourceOf } = mergeSettings("archive", {}, { env, section: backup });
  const values: EffectiveValue[] = [];
  const add = (key: string, value: unknown, from: string): number => values.push({ key, value, from });
  if (settings.scope && !origins.has("scope")) add("scope", settings.scope, "beside the config file");
  const [repo, cache] = [sourceOf("repo"), sourceOf("cache-dir")];
  if (repo.kind === "variable") add("repo", canonicalLocation(env[repo.name]!, env), repo.name);
  if (!PASSPHRASE_KEYS.some((key) => settings[key])) {
    add("passphrase", HIDDEN, env.FIRN_PASSPHRASE ? "FIRN_PASSPHRASE" : "asked for on a terminal");
  }
  if (!settings["cache-dir"]) {
    add("cache-dir", cacheDirectory(env), cache.kind === "variable" ? cache.name : "built-in");
  }
  return values;
}

export function effectiveValues(config: Config, backup: Backup, env: Environment): EffectiveValue[] {
  const rows = configRows();
  const inFile = [...backup.origins].map(([key, { path, written }]) => ({
    key,
    value: shownValue(rows[key], backup.settings[key], written),
    from: path.slice(0, -1).map((step) => quoteKey(String(step))).join("."),
    line: lineOf(config.text, path),
  }));
  return [...inFile, ...fallbacks(backup, env)];
}
