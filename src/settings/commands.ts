// The groups of the settings table that each command takes, in the order of its help.
import type { SettingGroup, SettingRows, ValuesOfAll } from "./setting.ts";
import * as table from "./table.ts";

/** Returns a group with only some of its rows. */
export function pickRows<Rows extends SettingRows, Name extends keyof Rows & string>(
  { rows }: SettingGroup<Rows>,
  ...names: Name[]
): SettingGroup<Pick<Rows, Name>> {
  const picked = Object.fromEntries(names.map((name) => [name, rows[name]]));
  return { heading: "Options", rows: picked as Pick<Rows, Name> };
}

/** Returns the groups as they stand under the heading of another. */
function under<Groups extends SettingGroup[]>(heading: string, ...groups: Groups): Groups {
  return groups.map(({ rows }) => ({ heading, rows })) as Groups;
}

const CONNECTION = [table.REPOSITORY, table.NETWORK] as const;
const WHOLE_REPOSITORY = [table.REPOSITORY_OF_BACKUP, ...CONNECTION] as const;
const SNAPSHOT = [table.SNAPSHOT_FILTER, table.ONE_SNAPSHOT] as const;
const RETRIEVAL = under(table.RETRIEVAL.heading, table.RETRIEVAL, table.REGION);
/** How the source was archived, which rebuilding its listings has to repeat. */
const AS_ARCHIVED = under(
  table.SELECTION.heading,
  table.SELECTION,
  pickRows(table.STORING, "small-file-size"),
);
const IMPORTING = [
  table.DRY_RUN,
  table.FORCE,
  table.CREATING,
  table.NO_PASSPHRASE,
  ...under(
    "Storing",
    pickRows(table.STORING, "tier", "compression", "pack-size", "parity", "small-file-size"),
    table.WORKERS,
  ),
  ...CONNECTION,
] as const;

export const COMMAND_GROUPS = {
  "init": [
    pickRows(table.STORING, "tier"),
    table.INITIALIZING,
    table.REGION,
    table.NO_PASSPHRASE,
    ...WHOLE_REPOSITORY,
  ],
  "archive": [
    table.BACKUP,
    table.DRY_RUN,
    ...under(table.SELECTION.heading, pickRows(table.SOURCE, "files-from", "root"), table.SELECTION),
    pickRows(table.SOURCE, "as"),
    table.FORCE,
    table.CREATING,
    table.NO_PASSPHRASE,
    table.ARCHIVING,
    table.DATING,
    ...under(table.STORING.heading, table.STORING, table.WORKERS),
    table.POINTERS,
    ...CONNECTION,
  ],
  "restore": [...SNAPSHOT, table.RESTORING, table.DRY_RUN, table.WORKERS, ...RETRIEVAL, ...CONNECTION],
  "status": [
    pickRows(table.SNAPSHOT_FILTER, "name", "host"),
    pickRows(table.HISTORY, "stale"),
    table.REPORTING,
    table.REGION,
    ...CONNECTION,
  ],
  "snapshots": [table.SNAPSHOT_FILTER, ...CONNECTION],
  "ls": [table.LISTING, ...SNAPSHOT, ...CONNECTION],
  "find": [table.FINDING, table.SNAPSHOT_FILTER, ...CONNECTION],
  "diff": [table.SNAPSHOT_FILTER, ...CONNECTION],
  "du": [table.MEASURING, ...SNAPSHOT, ...CONNECTION],
  "cat": [...SNAPSHOT, ...RETRIEVAL, ...CONNECTION],
  "import restic": [table.FROM_RESTIC, pickRows(table.SNAPSHOT_FILTER, "host", "tag"), ...IMPORTING],
  "import tar": [
    table.FROM_TAR,
    table.DATING,
    pickRows(table.ARCHIVING, "host"),
    pickRows(table.BACKUP, "tag"),
    ...IMPORTING,
  ],
  "export": [...SNAPSHOT, ...RETRIEVAL, ...CONNECTION],
  "mount": [...SNAPSHOT, table.MOUNTING, ...CONNECTION],
  "stats": [...SNAPSHOT, table.REGION, ...CONNECTION],
  "copy": [
    ...under(
      table.COPYING.heading,
      table.COPYING,
      pickRows(table.STORING, "tier", "parity", "small-file-size"),
    ),
    ...SNAPSHOT,
    table.FORCE,
    table.DRY_RUN,
    table.WORKERS,
    ...under(table.RETRIEVAL.heading, pickRows(table.PRUNING, "from")),
    ...RETRIEVAL,
    ...CONNECTION,
  ],
  "check": [
    table.CHECKING,
    table.WORKERS,
    ...under(table.COMPARING.heading, table.COMPARING, ...SNAPSHOT),
    ...AS_ARCHIVED,
    ...RETRIEVAL,
    ...CONNECTION,
  ],
  "repair": [
    pickRows(table.PRUNING, "from"),
    pickRows(table.SNAPSHOT_FILTER, "name", "host"),
    table.REPAIRING,
    table.DRY_RUN,
    pickRows(table.STORING, "tier"),
    table.CHECKING,
    table.WORKERS,
    ...AS_ARCHIVED,
    ...RETRIEVAL,
    ...CONNECTION,
  ],
  "tag": [table.TAGGING, table.SNAPSHOT_FILTER, table.DRY_RUN, ...CONNECTION],
  "forget": [
    table.RETENTION,
    table.SNAPSHOT_FILTER,
    table.FORCE,
    table.DRY_RUN,
    table.FORGETTING,
    ...under("With --prune", table.PRUNING, table.WORKERS),
    ...RETRIEVAL,
    ...CONNECTION,
  ],
  "prune": [
    table.DRY_RUN,
    table.REPOSITORY_OF_BACKUP,
    table.PRUNING,
    table.WORKERS,
    ...RETRIEVAL,
    ...CONNECTION,
  ],
  "purge": [
    table.DRY_RUN,
    pickRows(table.FINDING, "ignore-case"),
    pickRows(table.SNAPSHOT_FILTER, "name", "host"),
    table.PURGING,
    pickRows(table.PRUNING, "from"),
    table.WORKERS,
    ...RETRIEVAL,
    ...CONNECTION,
  ],
  "key list": WHOLE_REPOSITORY,
  "key add": [table.NEW_PASSPHRASE, table.KEY_LABEL, table.NEW_KEY, ...WHOLE_REPOSITORY],
  "key remove": WHOLE_REPOSITORY,
  "key passwd": [table.NEW_PASSPHRASE, table.KEY_LABEL, ...WHOLE_REPOSITORY],
  "key export": WHOLE_REPOSITORY,
  "key import": [table.NEW_PASSPHRASE, table.NO_PASSPHRASE, ...WHOLE_REPOSITORY],
  "run": [
    table.RUNNING,
    table.DRY_RUN,
    pickRows(table.BACKUP, "tag"),
    pickRows(table.STORING, "tier", "rehash"),
    table.CREATING,
    table.FORCE,
    table.ARCHIVING,
    table.WORKERS,
    ...CONNECTION,
  ],
  "config init": [table.CONFIG_FILE],
  "config check": [table.CONFIG_FILE],
  "config show": [table.CONFIG_FILE],
  "config test-notify": [table.CONFIG_FILE],
  "config import": [
    pickRows(table.SNAPSHOT_FILTER, "name", "host"),
    table.ADOPTING,
    table.DRY_RUN,
    ...CONNECTION,
  ],
  "scope": [table.CONFIG_FILE],
  "schedule run": [table.CONFIG_FILE],
  "schedule list": [table.CONFIG_FILE],
  "history": [pickRows(table.SNAPSHOT_FILTER, "name"), table.HISTORY, table.CONFIG_FILE],
  "ui": [table.SERVING, table.WORKERS, table.REGION, ...CONNECTION],
  "completions": [],
  "update": [table.UPDATING],
} as const satisfies Record<string, readonly SettingGroup[]>;

export type CommandName = keyof typeof COMMAND_GROUPS;

/** All that a command can be given, such as `SettingsOf<"restore">`. A job's request is made of these. */
export type SettingsOf<Command extends CommandName> = ValuesOfAll<typeof COMMAND_GROUPS[Command][number]>;
