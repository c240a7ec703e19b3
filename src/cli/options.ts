// Flags that several commands share. None has a default here, so an absent flag can be told from a given one.
import { type Command, InvalidArgumentError, Option } from "commander";
import type { PassphraseFlags } from "../api/passphrase.ts";
import { UsageError } from "../base/errors.ts";
import {
  parseChoice,
  parseConcurrency,
  parseDuration,
  parseRate,
  parseVariableName,
} from "../settings/quantities.ts";
import { AUTH_METHODS, type AuthMethod } from "../store/store_options.ts";

export interface RepositoryFlags extends PassphraseFlags {
  repo?: string;
  cacheDir?: string;
  config?: string;
  /** Only from the config file. */
  envFile?: string;
  auth?: AuthMethod;
  retryFor?: number;
  limitUpload?: number;
  limitDownload?: number;
  connections?: number;
  caFile?: string;
}

export interface SelectionFlags {
  name?: string;
  host?: string;
  /** The `host` of the config file. */
  ownHost?: string;
  tag?: string[];
  snapshot?: string;
}

export interface WorkerFlags {
  workers?: number;
}

/** Has commander report a parser's complaint together with the flag. */
export function parsedBy<Value>(parse: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof UsageError ? new InvalidArgumentError(error.message) : error;
    }
  };
}

/** Completions offer the `choices`. */
export function oneOf<Choice extends string>(choices: readonly Choice[]): (text: string) => Choice {
  return Object.assign(parsedBy((text) => parseChoice(text, choices)), { choices });
}

/** For a flag that may be given many times. */
export function repeated(text: string, earlier: string[] = []): string[] {
  return [...earlier, text];
}

export function addRepositoryOptions(command: Command): Command {
  return command
    .optionsGroup("Repository:")
    .option(
      "-r, --repo <location>",
      "a directory, azure://ACCOUNT/CONTAINER or a container's URL (FIRN_REPO)",
    )
    .option("--passphrase-file <file>", "read the passphrase from a file (FIRN_PASSPHRASE holds it directly)")
    .addOption(
      new Option("--passphrase-command <command>", "take the passphrase from what a command prints")
        .conflicts("passphraseFile"),
    )
    .option(
      "--pass-env <name>",
      "let the commands that firn starts see this secret variable; may be repeated",
      (name, names?: string[]) => repeated(parsedBy(parseVariableName)(name), names),
    )
    .option("--cache-dir <dir>", "where to keep disposable local state (FIRN_CACHE_DIR)")
    .option("--config <file>", "the config file, where --name finds its settings (FIRN_CONFIG)")
    .optionsGroup("Network:")
    .option("--auth <method>", `how to sign in to Azure: ${AUTH_METHODS.join(", ")}`, oneOf(AUTH_METHODS))
    .option(
      "--retry-for <duration>",
      "how long to ride out an outage (default: 15min)",
      parsedBy(parseDuration),
    )
    .option("--limit-upload <rate>", "such as 5MB/s or 20Mbit", parsedBy(parseRate))
    .option("--limit-download <rate>", "the same, for downloads", parsedBy(parseRate))
    .option("--connections <n>", "requests at once (default: 8)", parsedBy(parseConcurrency))
    .option("--ca-file <file>", "also trust the certificates in this PEM file")
    .optionsGroup("Options:");
}

export function addFilterOptions(command: Command): Command {
  return command
    .option("--name <name>", "only snapshots of this backup")
    .option("--host <host>", "only snapshots from this host")
    .option("--tag <tag>", "only snapshots with this tag; may be repeated", repeated);
}

/** For commands that read one snapshot. */
export function addSelectionOptions(command: Command): Command {
  return addFilterOptions(command)
    .option("--snapshot <snapshot>", "latest (the default), latest~N, an id, or a date such as 2026-06");
}

export function addWorkerOption(command: Command): Command {
  return command.option(
    "--workers <n>",
    "threads to work on (default: one for each core)",
    parsedBy(parseConcurrency),
  );
}
