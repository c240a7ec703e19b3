import type { Define } from "./command.ts";

type Load = () => Promise<{ define: Define }>;

/** In the order of `--help`. Only the command that runs is loaded, which keeps start-up short. */
export const COMMANDS: [name: string, summary: string, load: Load][] = [
  ["init", "create a repository", () => import("./commands/init.ts")],
  ["archive", "back up files and folders, or a command's output", () => import("./commands/archive.ts")],
  ["restore", "bring a snapshot back into a folder", () => import("./commands/restore.ts")],
  ["status", "show whether your backups are all right", () => import("./commands/status.ts")],
  ["snapshots", "list the snapshots", () => import("./commands/snapshots.ts")],
  ["ls", "list what a snapshot holds", () => import("./commands/ls.ts")],
  ["find", "list a path's versions across snapshots", () => import("./commands/find.ts")],
  ["diff", "compare two snapshots", () => import("./commands/diff.ts")],
  ["du", "show what takes the space in a snapshot", () => import("./commands/du.ts")],
  ["cat", "print one file", () => import("./commands/cat.ts")],
  ["import", "bring in old backups from restic or tar", () => import("./commands/import.ts")],
  ["export", "write a snapshot as a tar stream", () => import("./commands/export.ts")],
  ["mount", "show the snapshots as folders", () => import("./commands/mount.ts")],
  ["stats", "show sizes and costs", () => import("./commands/stats.ts")],
  ["copy", "copy snapshots to another repository", () => import("./commands/copy.ts")],
  ["check", "look for damage", () => import("./commands/check.ts")],
  ["repair", "repair the damage that check found", () => import("./commands/repair.ts")],
  ["tag", "add tags to snapshots, or remove them", () => import("./commands/tag.ts")],
  ["forget", "remove old snapshots, by id or by rules", () => import("./commands/forget.ts")],
  ["prune", "delete the data that no snapshot needs", () => import("./commands/prune.ts")],
  ["purge", "remove files from all snapshots, for good", () => import("./commands/purge.ts")],
  ["key", "manage passphrases and the recovery sheet", () => import("./commands/key.ts")],
  ["run", "run backups from the config file", () => import("./commands/run.ts")],
  ["config", "write, check and explain the config file", () => import("./commands/config.ts")],
  ["scope", "choose which parts of a backup's folder to keep", () => import("./commands/scope.ts")],
  ["schedule", "run backups at set times", () => import("./commands/schedule.ts")],
  ["history", "list past runs on this machine", () => import("./commands/history.ts")],
  ["ui", "serve a web page to watch, browse and restore", () => import("./commands/ui.ts")],
  ["completions", "print a shell's completion script", () => import("./commands/completions.ts")],
  ["update", "replace this binary with the latest release", () => import("./commands/update.ts")],
];
