import { parseLocation } from "../../store/location.ts";
import type { Environment } from "../../store/store_options.ts";
import { canonicalLocation } from "../canonical_location.ts";
import { cacheDirectory } from "../directories.ts";
import type { Backup, Config } from "./config.ts";
import type { Key, Settings } from "./keys.ts";
import { lineOf, quoteKey } from "./toml.ts";

interface EffectiveValue {
  key: string;
  /** As it would be written, with paths in full and secrets left out. */
  value: unknown;
  /** A table such as `defaults`, a variable's name, or `built-in`. */
  from: string;
  line?: number;
}

const HIDDEN = "…";
const PATH_KEYS: Key[] = [
  "path",
  "passphrase-file",
  "env-file",
  "cache-dir",
  "ca-file",
  "exclude-file",
  "scope",
  "from",
];

/** A URL among a command's arguments is often a database's login or a ping's secret. */
function withoutSecrets(argument: string): string {
  return argument.replace(/(https?:\/\/)(?:[^\s/]*@)?([^\s/?'"]+)[^\s'"]*/g, `$1$2/${HIDDEN}`)
    .replace(/(:\/\/[^\s/:]*:)[^\s/]*@/g, `$1${HIDDEN}@`)
    .replace(/((?:password|pwd|token|secret)=)\S+/gi, `$1${HIDDEN}`);
}

function shown(key: Key, settings: Settings, written: unknown): unknown {
  if (settings[key] === undefined) return [];
  switch (key) {
    case "repo": {
      const location = parseLocation(settings.repo!);
      return location.kind === "azure" ? location.display : location.path;
    }
    case "notify":
      return settings.notify!.map(({ host, on }) => ({ url: `${host}/${HIDDEN}`, on }));
    case "passphrase-command":
      return String([written].flat().join(" ")).trim().replace(/[\s=].*/s, ` ${HIDDEN}`);
    case "command":
    case "before":
    case "after":
      return settings[key]!.map(withoutSecrets);
    default:
      return PATH_KEYS.includes(key) ? settings[key] : written;
  }
}

/** What fills in for the keys that the file leaves out. */
function fallbacks({ settings, origins }: Backup, env: Environment): EffectiveValue[] {
  const values: EffectiveValue[] = [];
  const add = (key: string, value: unknown, from: string): number => values.push({ key, value, from });
  if (settings.scope && !origins.has("scope")) add("scope", settings.scope, "beside the config file");
  if (!settings.repo && env.FIRN_REPO) add("repo", canonicalLocation(env.FIRN_REPO, env), "FIRN_REPO");
  if (!settings["passphrase-file"] && !settings["passphrase-command"] && !settings["no-passphrase"]) {
    add("passphrase", HIDDEN, env.FIRN_PASSPHRASE ? "FIRN_PASSPHRASE" : "asked for on a terminal");
  }
  if (!settings["cache-dir"]) {
    const chosen = env.FIRN_CACHE_DIR;
    add("cache-dir", cacheDirectory(env), chosen ? "FIRN_CACHE_DIR" : "built-in");
  }
  return values;
}

export function effectiveValues(config: Config, backup: Backup, env: Environment): EffectiveValue[] {
  const inFile = [...backup.origins].map(([key, { path, written }]) => ({
    key,
    value: shown(key, backup.settings, written),
    from: path.slice(0, -1).map((step) => quoteKey(String(step))).join("."),
    line: lineOf(config.text, path),
  }));
  return [...inFile, ...fallbacks(backup, env)];
}
