// Every setting of firn. A setting is one row, from which its flag, help, config key, completion, form field
// and type all come. To add one, add a row to its group; commands.ts says which groups each command takes.
//
// A value goes through three steps. parsers.ts reads it as it was typed, config/ reads it from the config
// file, and merge.ts lays flags over the file and the file over the environment.
//
// Every command loads this file, so it must import nothing heavy.
import { KNOWN_TARIFFS } from "../store/open_store.ts";
import { AUTH_METHODS } from "../store/store_options.ts";
import { TIERS } from "../store/tariff.ts";
import type { Schedule } from "./config/schedule.ts";
import type { Webhook } from "./config/webhook.ts";
import {
  CLOUDS,
  describePriorities,
  parseCompression,
  parseConcurrency,
  parseCost,
  parseCount,
  parseDateOrAge,
  parseDuration,
  parseFileName,
  parseLabel,
  parseLongDuration,
  parseMarkerName,
  parsePackSize,
  parsePartialEvery,
  parsePercent,
  parseRate,
  parseRegion,
  parseRelease,
  parseShare,
  parseSize,
  parseSizeLimit,
  parseSmallFileSize,
  parseTime,
  parseVariableName,
} from "./parsers.ts";
import {
  type AllOf,
  group,
  many,
  oneOf,
  type Setting,
  setting,
  type SettingGroup,
  TOGGLE,
  type ValueOf,
  type Values,
  type ValueType,
  valueType,
} from "./setting.ts";

const FILE = valueType("file", "file");
const FOLDER = valueType("folder", "dir");
const NAME = valueType("text", "name");
const HOST = valueType("text", "host");
const TAGS = many(valueType("text", "tag"));
const PATTERNS = many(valueType("pattern", "pattern"));
const COUNT = valueType("number", "n", (text) => parseCount(text));
const CONCURRENCY = valueType("number", "n", parseConcurrency);
const DURATION = valueType("duration", "duration", parseDuration);
const LONG_DURATION = valueType("duration", "duration", parseLongDuration);
const MOMENT = valueType("text", "when", parseDateOrAge);
const RATE = valueType("rate", "rate", parseRate);
const TIER = oneOf("tier", TIERS);
const PROGRAM: ValueType<string[]> = { kind: "program" };

const FLAG_ONLY = { only: "flag" } as const;

// Reaching a repository

export const REPOSITORY = group("Repository", {
  "repo": setting(
    valueType("location", "location"),
    "where the backups are: a folder, or an azure://, https://, s3:// or sftp:// URL (FIRN_REPO)",
    { short: "r", variable: "FIRN_REPO", secret: true, guesses: ["destination"] },
  ),
  "passphrase-file": setting(FILE, "read the passphrase from a file (FIRN_PASSPHRASE holds it directly)", {
    guesses: ["password-file"],
  }),
  "passphrase-command": setting(
    valueType("shell", "command"),
    "take the passphrase from what a command prints",
    { excludes: ["passphrase-file"], secret: true, guesses: ["password-command"] },
  ),
  "env-file": setting(FILE, "read variables, such as the store's credentials, from this file", {
    only: "config",
    guesses: ["environment-file"],
  }),
  "pass-env": setting(
    many(valueType("text", "name", parseVariableName)),
    "let the commands that firn starts see this secret variable; may be repeated",
  ),
  "cache-dir": setting(FOLDER, "the folder for firn's cache, which is safe to delete (FIRN_CACHE_DIR)", {
    variable: "FIRN_CACHE_DIR",
  }),
  "config": setting(FILE, "the config file, where --name finds its settings (FIRN_CONFIG)", FLAG_ONLY),
});

export const NETWORK = group("Network", {
  "auth": setting(oneOf("method", AUTH_METHODS), `how to sign in to ${CLOUDS}: ${AUTH_METHODS.join(", ")}`),
  "retry-for": setting(DURATION, "how long to keep trying if the store cannot be reached", {
    default: "15min",
    helpFor: { mount: "how long a read keeps trying if the store cannot be reached (default: 10s)" },
  }),
  "limit-upload": setting(RATE, "the highest upload speed, such as 5MB/s or 20Mbit"),
  "limit-download": setting(RATE, "the highest download speed"),
  "connections": setting(CONCURRENCY, "how many requests to send at a time", { default: "8" }),
  "ca-file": setting(FILE, "also trust the certificates in this PEM file"),
  "ssh-command": setting(
    valueType("shell", "command"),
    "the ssh program and its options (FIRN_SSH_COMMAND)",
    {
      variable: "FIRN_SSH_COMMAND",
      secret: true,
      guesses: ["sftp-command", "rsh"],
    },
  ),
});

export const NO_PASSPHRASE = group("Options", {
  "no-passphrase": setting(TOGGLE, "let anyone who can read the location read the files", {
    turnsOff: "passphrase",
    excludes: ["passphrase-file", "passphrase-command"],
    helpFor: { archive: "if this creates the repository, give it no passphrase" },
  }),
});

/** The ways in which the config file says where a repository's passphrase comes from. */
export const PASSPHRASE_KEYS = ["passphrase-file", "passphrase-command", "no-passphrase"] as const;

export const WORKERS = group("Options", {
  "workers": setting(CONCURRENCY, "how many threads to use", { default: "one for each core" }),
});

export const REGION = group("Options", {
  "region": setting(valueType("text", "region", parseRegion), `the ${CLOUDS} region whose prices apply`, {
    default: "the one given to init",
    helpFor: { init: `the store's ${CLOUDS} region, for prices` },
  }),
});

/** The price that may be paid to rehydrate, and how. */
export const RETRIEVAL = group("Reading from the Archive tier", {
  "priority": setting(
    oneOf("priority", [...new Set(KNOWN_TARIFFS.flatMap(({ priorities }) => priorities))]),
    KNOWN_TARIFFS.map(describePriorities).join("; "),
    { default: KNOWN_TARIFFS[0].defaultPriority },
  ),
  "max-cost": setting(
    valueType("cost", KNOWN_TARIFFS.map(({ currency }) => currency.code.toLowerCase()).join("|"), parseCost),
    "agree to the price if the remaining work costs at most this much",
  ),
  "yes": setting(TOGGLE, "agree to the price without being asked", {
    short: "y",
    helpFor: {
      restore: "agree to the price without being asked; with --delete, agree only to the deletions",
      purge: "agree to the plan and its price without being asked",
    },
  }),
  "wait": setting(TOGGLE, "wait until the data is readable, and then finish"),
  "keep-rehydrated": setting(TOGGLE, "keep the readable copies afterwards, for other commands"),
  "wave-size": setting(valueType("size", "size", parseSize), "request this much data at a time", {
    default: "1TiB",
  }),
});

// What many commands take

export const OUTPUT = group("Output", {
  "json": setting(TOGGLE, "print JSON", FLAG_ONLY),
  "quiet": setting(TOGGLE, "print only warnings and errors", { only: "flag", short: "q" }),
  "verbose": setting(TOGGLE, "print more", { only: "flag", short: "v" }),
});

export const DRY_RUN = group("Options", {
  "dry-run": setting(TOGGLE, "show what would happen, and change nothing", {
    helpFor: {
      "archive": "show what would be stored, and write nothing; -v lists paths",
      "restore": "show what would be restored and at what price, and change nothing",
      "repair": "show what would be done, and change nothing",
      "run": "show what would happen; run no hooks and call no webhooks",
      "config import": "print the entries, and change nothing",
    },
  }),
});

export const FORCE = group("Options", {
  "force": setting(TOGGLE, "back up even if the source looks empty, unmounted or different", {
    only: "flag",
    noKey: "it cannot be set in this file. Pass --force each time that you need it.",
    helpFor: {
      forget: "also forget the last copy of a cloud-only file",
      copy: "with --snapshot: copy it even if the destination has forgotten it",
    },
  }),
});

export const SNAPSHOT_FILTER = group("Options", {
  "name": setting(NAME, "only snapshots of this backup", {
    only: "flag",
    helpFor: {
      "repair": "the backup that was made from the --from folder",
      "history": "only this backup",
      "status": "only this backup",
      "config import": "only this backup",
    },
  }),
  "host": setting(HOST, "only snapshots from this host", {
    only: "flag",
    helpFor: {
      "repair": "the host that made that backup",
      "status": "only the backups of this host",
      "config import": "only the backups of this host",
    },
  }),
  "tag": setting(TAGS, "only snapshots with this tag; may be repeated", FLAG_ONLY),
});

export const ONE_SNAPSHOT = group("Options", {
  "snapshot": setting(
    valueType("text", "snapshot"),
    "latest (the default), latest~N, an id, or a date such as 2026-06",
    {
      only: "flag",
      default: "latest",
      helpFor: {
        stats: "only this one: latest, latest~N, an id, or a date",
        copy: "only this one: latest, latest~N, an id, or a date",
        mount: "only this one: latest, latest~N, an id, or a date",
      },
    },
  ),
});

/** For commands that work on a whole repository. To them, a backup's name only says which one. */
export const REPOSITORY_OF_BACKUP = group("Options", {
  "name": setting(NAME, "use the repository of this backup in the config file", FLAG_ONLY),
});

/** For commands that reach no repository. */
export const CONFIG_FILE = group("Options", {
  "config": setting(FILE, "the config file (FIRN_CONFIG)", FLAG_ONLY),
});

// Archiving

export const BACKUP = group("Options", {
  "name": setting(valueType("text", "name", parseLabel), "the backup's name", {
    only: "flag",
    default: "HOST:/path",
    noKey: "a backup is named by its table, as in [backup.photos].",
  }),
  "tag": setting(many(valueType("text", "tag", parseLabel)), "tag the snapshot; may be repeated", {
    helpFor: { run: "tag the new snapshots; may be repeated" },
  }),
});

export const SOURCE = group("Options", {
  "path": setting(FOLDER, "the folder or file to back up", {
    only: "config",
    ownOnly: true,
    guesses: ["source", "dir", "directory", "folder"],
  }),
  "paths": setting(many(FOLDER), "several folders or files to back up together", {
    only: "config",
    ownOnly: true,
    excludes: ["path"],
    guesses: ["sources", "dirs", "directories", "folders"],
  }),
  "files-from": setting(many(FILE), "also back up the paths that this file lists; - is standard input", {
    ownOnly: true,
  }),
  "root": setting(FOLDER, "the folder that paths in the snapshot start from", {
    ownOnly: true,
    default: "the deepest folder that holds them all",
  }),
  "command": setting(PROGRAM, "back up what this program prints", {
    only: "config",
    ownOnly: true,
    excludes: ["path", "paths", "files-from", "root"],
    secret: true,
  }),
  "as": setting(
    valueType("text", "file", parseFileName),
    "store the output of the command after -- under this name",
    { ownOnly: true },
  ),
});

export const CREATING = group("Options", {
  "create": setting(TOGGLE, "create the repository if the location is empty (the default; FIRN_CREATE)", {
    default: "true",
    undo: { archive: "fail if there is no repository" },
    helpFor: { run: "create the repository if the location is empty (FIRN_CREATE)" },
  }),
});

export const ARCHIVING = group("Options", {
  "log-files": setting(TOGGLE, "log each changed and excluded path"),
  "host": setting(valueType("text", "host", parseLabel), "the host name to record for this machine", {
    default: "its host name",
  }),
  "per-host": setting(TOGGLE, "keep a separate history for each host that uses the backup's name"),
});

export const FROM_RESTIC = group("Options", {
  "name": setting(valueType("text", "name", parseLabel), "the backup that the snapshots join", {
    only: "flag",
    default: "HOST:/path of each",
  }),
  "path": setting(valueType("text", "path"), "only restic's snapshots of this path", FLAG_ONLY),
});

export const FROM_TAR = group("Options", {
  "name": setting(
    valueType("text", "name", parseLabel),
    "the backup that the snapshot joins (required)",
    FLAG_ONLY,
  ),
  "root": setting(
    valueType("text", "dir"),
    "the folder in the tar file that becomes the snapshot's top",
    FLAG_ONLY,
  ),
});

export const DATING = group("Options", {
  "time": setting(valueType("text", "time", parseTime), 'date the snapshot, as in "2024-06-30 22:15"', {
    only: "flag",
    default: "now",
  }),
});

/** All that decides which files a snapshot holds. The subtree cache hashes the whole group. */
export const SELECTION = group("Choosing files", {
  "exclude": setting(PATTERNS, "leave out what matches, in gitignore syntax; a leading ! keeps it", {
    joins: "exclusions",
    guesses: ["ignore"],
  }),
  "iexclude": setting(PATTERNS, "like --exclude, in any letter case", { joins: "exclusions" }),
  "exclude-file": setting(many(FILE), "read --exclude patterns from a file", { joins: "exclusions" }),
  "gitignore": setting(TOGGLE, "also obey .gitignore files (.firnignore always counts)"),
  "exclude-caches": setting(TOGGLE, "leave out folders tagged with CACHEDIR.TAG"),
  "exclude-if-present": setting(
    many(valueType("text", "name", parseMarkerName)),
    "leave out folders that hold a file of this name; may be repeated",
  ),
  "exclude-larger-than": setting(valueType("size", "size", parseSizeLimit), "leave out files over this size"),
  "one-file-system": setting(TOGGLE, "do not enter other file systems"),
  "skip-symlinks": setting(TOGGLE, "leave out symlinks"),
  "scope": setting(FILE, 'choose folders with a file of "+ path" and "- path" lines'),
  "sentinel": setting(
    many(valueType("subpath", "path")),
    "skip the run if this path is missing, as when a disk is not mounted",
  ),
});

const REBUILDING =
  "give this and the flags above as you gave them to archive, so that firn can rebuild lost lists of files";

export const STORING = group("Reading and storing", {
  "rehash": setting(TOGGLE, "read every file, changed or not", {
    excludes: ["fast-hash"],
    helpFor: { run: "read every file, whether or not it looks changed" },
  }),
  "fast-hash": setting(
    TOGGLE,
    "do not reread files that were only copied or moved; can miss an edit that keeps size and mtime",
  ),
  "download-placeholders": setting(TOGGLE, "also read files that OneDrive or iCloud keeps in the cloud"),
  "tier": setting(TIER, "where file content goes: hot, cool, cold or archive", {
    default: "the repository's",
    helpFor: {
      init: "where file content goes: hot, cool, cold or archive (the default)",
      copy: "where file content goes: hot, cool, cold or archive (default: the destination's)",
      repair: "where repaired content goes (default: the tier of the damaged pack)",
      run: `where file content goes: ${TIERS.join(", ")}`,
    },
  }),
  "compression": setting(valueType("number", "level", parseCompression), "zstd level from 1 to 19, or none", {
    default: "3",
  }),
  "no-compress": setting(PATTERNS, "do not compress the files that match"),
  "no-group": setting(PATTERNS, "store each file that matches in packs of its own"),
  "pack-size": setting(
    valueType("size", "size", parsePackSize),
    "the size of a pack, which is one file in the repository",
    {
      default: "64MiB",
    },
  ),
  "parity": setting(
    oneOf("mode", ["auto", "none"]),
    "auto adds bytes that repair bad sectors, except in Azure and AWS; none adds none",
    {
      default: "auto",
    },
  ),
  "small-file-size": setting(
    valueType("size", "size", parseSmallFileSize),
    "compress files under this size together",
    {
      default: "1MiB",
      helpFor: { check: REBUILDING, repair: REBUILDING },
    },
  ),
  "partial-every": setting(
    valueType("duration", "duration", parsePartialEvery),
    "how often a long run saves a partial snapshot",
    { default: "6h" },
  ),
});

export const POINTERS = group("Keeping files only in the repository", {
  "write-pointers": setting(TOGGLE, "write NAME.pointer.firn beside each file"),
  "remove-local": setting(TOGGLE, "then delete each file that is safely stored", {
    only: "flag",
    noKey: "it cannot be set in this file. To delete local files, run `firn archive --remove-local`.",
  }),
  "remove-only": setting(PATTERNS, "delete only what matches"),
});

// Maintenance

export const RETENTION = group("Which snapshots to keep", {
  "keep-last": setting(COUNT, "keep this many of the newest snapshots", { guesses: ["keep"] }),
  "keep-within": setting(
    LONG_DURATION,
    "keep every state from this long before the latest snapshot, such as 30d or 6mo",
  ),
  "keep-hourly": setting(COUNT, "keep the last snapshot of each hour, for this many hours that have one"),
  "keep-daily": setting(COUNT, "the same for days"),
  "keep-weekly": setting(COUNT, "the same for weeks, from Monday"),
  "keep-monthly": setting(COUNT, "the same for months"),
  "keep-yearly": setting(COUNT, "the same for years"),
  "keep-tag": setting(TAGS, "keep all snapshots with this tag; may be repeated"),
  "require-all": setting(TOGGLE, "keep only what is within both --keep-last and --keep-within"),
});

export const FORGETTING = group("Options", {
  "prune": setting(TOGGLE, "then prune, to free the space"),
});

export const PRUNING = group("Options", {
  "grace": setting(LONG_DURATION, "leave packs younger than this alone", { default: "7d" }),
  "max-dead": setting(
    valueType("percent", "percent", parsePercent),
    "rewrite a pack if more than this share of it is unused",
    { default: "30" },
  ),
  "from": setting(FOLDER, "when packs are rewritten, take their data from this folder, not from the store", {
    helpFor: {
      repair: "look for the lost data in this folder's files, under any name",
      copy: "where possible, read data from this folder instead of the Archive tier",
    },
  }),
  "rehydrate": setting(TOGGLE, "also rewrite packs that are in the Archive tier; shows the price first"),
  "nothing-running": setting(
    TOGGLE,
    "delete all that interrupted runs left; use it only when no other firn is using the repository",
    FLAG_ONLY,
  ),
});

export const PURGING = group("Options", {
  "only-matches": setting(
    TOGGLE,
    "leave the data of snapshots that were forgotten earlier, though it may hold older versions",
    FLAG_ONLY,
  ),
});

export const CHECKING = group("Options", {
  "read-data": setting(
    valueType<number | true>("share", "percent", parseShare),
    "read and verify file content: all, none, or a share such as 10%, starting with what was read longest ago",
  ),
});

export const COMPARING = group("Comparing with the source", {
  "local": setting(
    FOLDER,
    "also compare this folder with a snapshot, and show which damaged files it can repair",
    FLAG_ONLY,
  ),
  "compare": setting(
    oneOf("how", ["metadata", "content"]),
    "compare by metadata (the default) or by content",
    {
      only: "flag",
      default: "metadata",
    },
  ),
});

export const REPAIRING = group("Options", {
  "from-repo": setting(
    valueType("location", "location"),
    "take what is lost from this copy of the repository",
    {
      only: "flag",
      secret: true,
    },
  ),
  "from-passphrase-file": setting(
    FILE,
    "read the copy's passphrase from a file (default: this repository's)",
    FLAG_ONLY,
  ),
  "from-no-passphrase": setting(TOGGLE, "the copy has no passphrase", {
    only: "flag",
    excludes: ["from-passphrase-file"],
  }),
  "from-env-file": setting(FILE, "read the copy's credentials from this file of variables", FLAG_ONLY),
  "accept-loss": setting(
    TOGGLE,
    "accept that the remaining lost files are gone, so that check passes and prune can run",
    FLAG_ONLY,
  ),
});

export const COPYING = group("Destination", {
  "to": setting(valueType("location", "location"), "the repository to copy to; created if it is empty", {
    only: "flag",
    secret: true,
  }),
  "to-passphrase-file": setting(
    FILE,
    "read the destination's passphrase from a file (FIRN_TO_PASSPHRASE holds it directly; default: the source's)",
    FLAG_ONLY,
  ),
  "to-no-passphrase": setting(TOGGLE, "the destination has no passphrase", {
    only: "flag",
    excludes: ["to-passphrase-file"],
  }),
  "to-env-file": setting(FILE, "read the destination's credentials from this file of variables", FLAG_ONLY),
  "new-secrets": setting(
    TOGGLE,
    "create the destination with new secrets, and encrypt everything again",
    FLAG_ONLY,
  ),
});

// Unattended runs

const { "cache-dir": _cache, config: _config, ...REACHING } = REPOSITORY.rows;

/** Their rows are the keys of one destination of `copy-to`. */
export const DESTINATION_GROUPS = [
  group("Destination", REACHING),
  NO_PASSPHRASE,
  NETWORK,
  CREATING,
  group("Destination", {
    "new-secrets": setting(TOGGLE, COPYING.rows["new-secrets"].help),
    "tier": STORING.rows.tier,
    "parity": STORING.rows.parity,
    "max-cost": RETRIEVAL.rows["max-cost"],
    "grace": PRUNING.rows.grace,
    "max-dead": PRUNING.rows["max-dead"],
  }),
  RETENTION,
  FORGETTING,
] as const;

type DestinationRows = AllOf<typeof DESTINATION_GROUPS[number]["rows"]>;

/** The values of one destination, by key. */
export type Destination = { [Name in keyof DestinationRows]?: ValueOf<DestinationRows[Name]> } & {
  repo: string;
};

const UNATTENDED = group("Unattended runs", {
  "copy-to": setting(
    many<Destination>({ kind: "destination" }),
    "repositories to copy the backup to after each run",
    {
      only: "config",
      secret: true,
      guesses: ["copy", "mirror", "replicate"],
    },
  ),
  "before": setting(PROGRAM, "run this before each archive", { only: "config", secret: true }),
  "after": setting(PROGRAM, "run this after each archive", { only: "config", secret: true }),
  "hook-timeout": setting(DURATION, "how long the before and after commands may take", {
    only: "config",
    default: "4h",
  }),
  "schedule": setting({ kind: "schedule" } as ValueType<Schedule>, "when to archive, check and prune", {
    only: "config",
    guesses: ["cron"],
  }),
  "notify": setting(many<Webhook>({ kind: "webhook" }), "webhooks that get the result of each run", {
    only: "config",
    secret: true,
    guesses: ["webhook", "notifications"],
  }),
});

export const RUNNING = group("Options", {
  "all": setting(TOGGLE, "run every backup in the config file", FLAG_ONLY),
});

// The flags of single commands

export const INITIALIZING = group("Options", {
  "index-tier": setting(
    oneOf("tier", ["hot", "cool", "cold"]),
    "where metadata goes: hot (the default), cool or cold",
    { only: "flag", default: "hot" },
  ),
});

export const RESTORING = group("Options", {
  "path": setting(
    many(valueType("subpath", "path")),
    "only this file or folder of the snapshot; may be repeated",
    FLAG_ONLY,
  ),
  "include": setting(PATTERNS, "only what matches, in gitignore syntax; may be repeated", FLAG_ONLY),
  "exclude": setting(PATTERNS, "leave out what matches; may be repeated", FLAG_ONLY),
  "subfolder": setting(
    valueType("subpath", "path"),
    "put the contents of this folder of the snapshot directly into <dir>",
    FLAG_ONLY,
  ),
  "conflict": setting(
    oneOf("policy", ["skip", "overwrite", "keep-both"]),
    "what to do if a different file is already there: skip (the default), overwrite or keep-both",
    { only: "flag", default: "skip" },
  ),
  "delete": setting(
    TOGGLE,
    "make <dir> match the snapshot: replace what differs, and delete extra files; asks first",
    FLAG_ONLY,
  ),
  "owners": setting(
    oneOf("how", ["name", "number", "none"]),
    "set owners by name, by number, or none; by default, firn stops if names and numbers disagree",
    FLAG_ONLY,
  ),
  "substitute": setting(
    TOGGLE,
    "if a file is lost, restore its nearest undamaged version from another snapshot",
    FLAG_ONLY,
  ),
});

export const MOUNTING = group("Options", {
  "allow-other": setting(
    TOGGLE,
    "let other users read the mount, if the files' permissions allow it",
    FLAG_ONLY,
  ),
});

export const LISTING = group("Options", {
  "long": setting(TOGGLE, "also show mode, owner, size and modification time", { only: "flag", short: "l" }),
  "depth": setting(
    valueType("number", "n", (text) => parseCount(text, 1, 4096)),
    "go only this many levels down; 1 lists one folder",
    { only: "flag", short: "d" },
  ),
  "unreadable": setting(TOGGLE, "only what could not be read, or changed while it was read", FLAG_ONLY),
  "local": setting(FOLDER, "show beside each path whether this folder has the file, or a pointer", FLAG_ONLY),
});

export const FINDING = group("Options", {
  "ignore-case": setting(TOGGLE, "match without regard to letter case", { only: "flag", short: "i" }),
  "newer-than": setting(
    MOMENT,
    "only what was modified since then: a date such as 2026-06, or an age such as 7d",
    FLAG_ONLY,
  ),
  "older-than": setting(MOMENT, "only what was modified before then", FLAG_ONLY),
  "larger-than": setting(valueType("size", "size", parseSize), "only files over this size", FLAG_ONLY),
  "smaller-than": setting(valueType("size", "size", parseSize), "only files under this size", FLAG_ONLY),
});

export const MEASURING = group("Options", {
  "depth": setting(
    valueType("number", "n", (text) => parseCount(text, 0, 4096)),
    "show this many levels of folders; 0 shows only the total",
    { only: "flag", short: "d", default: "1" },
  ),
});

export const TAGGING = group("Options", {
  "add": setting(many(valueType("text", "tag", parseLabel)), "add this tag; may be repeated", FLAG_ONLY),
  "remove": setting(TAGS, "remove this tag; may be repeated", FLAG_ONLY),
});

export const NEW_PASSPHRASE = group("Options", {
  "new-passphrase-file": setting(
    FILE,
    "read the new passphrase from a file (FIRN_NEW_PASSPHRASE holds it directly)",
    FLAG_ONLY,
  ),
});

export const KEY_LABEL = group("Options", {
  "label": setting(
    valueType("text", "text", parseLabel),
    "whose key it is, as `firn key list` will show",
    FLAG_ONLY,
  ),
});

export const NEW_KEY = group("Options", {
  "write-only": setting(TOGGLE, "a key that can archive, but cannot decrypt file content", FLAG_ONLY),
});

export const ADOPTING = group("Options", {
  "yes": setting(TOGGLE, "add the entries without being asked", { only: "flag", short: "y" }),
});

export const HISTORY = group("Options", {
  "limit": setting(valueType("number", "n", (text) => parseCount(text, 1)), "how many runs to show", {
    only: "flag",
    default: "20",
  }),
  "stale": setting(DURATION, "exit 1 if a backup has had no good run for this long", {
    only: "flag",
    helpFor: { status: "call a backup overdue after this long without a good run, whatever its schedule" },
  }),
});

export const REPORTING = group("Options", {
  "prometheus": setting(TOGGLE, "print metrics for Prometheus", { only: "flag", excludes: ["json"] }),
});

export const SERVING = group("Options", {
  "schedule": setting(TOGGLE, "also run the backups of the config file at their set times", FLAG_ONLY),
  "listen": setting(valueType("text", "host:port"), "where to serve the page", {
    only: "flag",
    default: "127.0.0.1:3476",
  }),
  "password-file": setting(FILE, "ask visitors for the password that is in this file", FLAG_ONLY),
  "tls-cert": setting(FILE, "serve https with this certificate, in PEM form", FLAG_ONLY),
  "tls-key": setting(FILE, "the private key of that certificate", FLAG_ONLY),
  "behind-proxy": setting(
    valueType("text", "url"),
    "the https address at which your proxy serves the page",
    FLAG_ONLY,
  ),
});

export const UPDATING = group("Options", {
  "check": setting(TOGGLE, "only say whether there is a newer release", FLAG_ONLY),
  "to": setting(valueType("text", "version", parseRelease), "install this release, even an older one", {
    only: "flag",
    excludes: ["check"],
  }),
});

// The types of groups that many jobs take. For a whole command's, see `SettingsOf` in commands.ts.

export type ConfigFlags = Values<typeof CONFIG_FILE>;
export type RetrievalSettings = Values<typeof RETRIEVAL> & Values<typeof REGION>;
export type SelectionSettings = Values<typeof SELECTION>;

// The config file

/** Their rows are the keys of [defaults] and [backup.NAME], except those that are only flags. */
export const CONFIG_GROUPS = [
  SOURCE,
  REPOSITORY,
  NO_PASSPHRASE,
  NETWORK,
  WORKERS,
  REGION,
  CREATING,
  BACKUP,
  ARCHIVING,
  SELECTION,
  STORING,
  POINTERS,
  DRY_RUN,
  FORCE,
  RETENTION,
  FORGETTING,
  PRUNING,
  RETRIEVAL,
  CHECKING,
  UNATTENDED,
] as const;

type ConfigRows = AllOf<typeof CONFIG_GROUPS[number]["rows"]>;

export type Key = {
  [Name in keyof ConfigRows]: ConfigRows[Name] extends { only: "flag" } ? never : Name;
}[keyof ConfigRows];

/** The values of one table of the config file, by key. */
export type Settings = { [Name in Key]?: ValueOf<ConfigRows[Name]> };

/** Returns the rows that are keys of the config file. */
export function configRows(): Record<Key, Setting> {
  const all = CONFIG_GROUPS.flatMap(({ rows }: SettingGroup) => Object.entries(rows));
  return Object.fromEntries(all.filter(([, { only }]) => only !== "flag")) as Record<Key, Setting>;
}

/** Returns the other ways to say what `key` says. Whoever sets one of them overrides the rest. */
export function rivalsOf(key: Key, rows = configRows()): Key[] {
  return (Object.keys(rows) as Key[])
    .filter((other) => rows[key].excludes?.includes(other) || rows[other].excludes?.includes(key));
}
