import type { Command } from "commander";
import { parseLabel } from "../../../settings/archive_values.ts";
import type { Tier } from "../../../store/store.ts";
import { parsedBy, repeated, type RepositoryFlags, type WorkerFlags } from "../../options.ts";

/** A pattern, or a file of them. Their order decides which rule wins. */
export interface Exclusion {
  flag: "exclude" | "iexclude" | "exclude-file";
  value: string;
}

export interface ArchiveFlags extends RepositoryFlags, WorkerFlags {
  name?: string;
  host?: string;
  perHost?: boolean;
  tag?: string[];
  tier?: Tier;
  /** The name under which a command's output is stored. */
  as?: string;
  /** Where that command runs, if not here. */
  commandDirectory?: string;
  /** How long that command may print nothing, in milliseconds. */
  commandTimeout?: number;
  /** False with `--no-passphrase`. */
  passphrase?: boolean;
  exclusions?: Exclusion[];
  scope?: string;
  gitignore?: boolean;
  excludeCaches?: boolean;
  oneFileSystem?: boolean;
  skipSymlinks?: boolean;
  sentinel?: string[];
  rehash?: boolean;
  fastHash?: boolean;
  downloadPlaceholders?: boolean;
  packSize?: number;
  smallFileSize?: number;
  compression?: number;
  noCompress?: string[];
  noGroup?: string[];
  partialEvery?: number;
  writePointers?: boolean;
  removeLocal?: boolean;
  removeOnly?: string[];
  logFiles?: boolean;
  /** Whether an empty location may become a repository. */
  create?: boolean;
  dryRun?: boolean;
  force?: boolean;
}

export function addHostOptions(command: Command): Command {
  return command
    .option(
      "--host <host>",
      "the name that this machine goes by (default: its host name)",
      parsedBy(parseLabel),
    )
    .option("--per-host", "keep a separate history for each host that uses the backup's name");
}

export function addChoosingOptions(command: Command): void {
  // The three flags make one list, since the last rule that matches wins.
  const listed = (flag: Exclusion["flag"]) => (value: string): string => {
    command.setOptionValue("exclusions", [...command.getOptionValue("exclusions") ?? [], { flag, value }]);
    return value;
  };
  command
    .optionsGroup("Choosing files:")
    .option("--exclude <pattern>", "leave out what matches, in gitignore syntax; ! undoes", listed("exclude"))
    .option("--iexclude <pattern>", "the same, in any letter case", listed("iexclude"))
    .option("--exclude-file <file>", "read patterns from a file", listed("exclude-file"))
    .option("--gitignore", "also obey .gitignore files (.firnignore always counts)")
    .option("--exclude-caches", "leave out folders tagged with CACHEDIR.TAG")
    .option("--one-file-system", "do not enter other file systems")
    .option("--skip-symlinks", "leave out symlinks")
    .option("--scope <file>", 'keep only what its "+ path" and "- path" lines include')
    .option("--sentinel <path>", "skip the run unless this is in the source", repeated);
}
