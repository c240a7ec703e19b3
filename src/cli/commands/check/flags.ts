import type { Command } from "commander";
import { UsageError } from "../../../base/errors.ts";
import { parseSmallFileSize } from "../../../settings/archive_values.ts";
import { parsePercent } from "../../../settings/quantities.ts";
import type { Comparison } from "../../../maintain/check/compare_local.ts";
import { parsedBy, type RepositoryFlags, type SelectionFlags, type WorkerFlags } from "../../options.ts";
import type { RetrievalFlags } from "../../retrieval/flags.ts";
import { addChoosingOptions, type ArchiveFlags } from "../archive/flags.ts";

/** How the source was archived, which rebuilding its listings has to repeat. */
export const SOURCE_FLAGS = [
  "name",
  "host",
  "ownHost",
  "exclusions",
  "scope",
  "gitignore",
  "excludeCaches",
  "oneFileSystem",
  "skipSymlinks",
  "smallFileSize",
  "sentinel",
] as const;
export type SourceFlags = Pick<ArchiveFlags & SelectionFlags, typeof SOURCE_FLAGS[number]>;

export interface SurveyFlags extends RepositoryFlags, WorkerFlags, RetrievalFlags, SourceFlags {
  /** A percentage, or true for all. */
  readData?: number | true;
}

export interface CheckFlags extends SurveyFlags, SelectionFlags {
  local?: string;
  compare?: Comparison;
}

function parseShare(text: string): number {
  const percent = parsePercent(text);
  if (percent === 0) {
    throw new UsageError("bad-value", `"${text}" would read nothing. Leave the flag out for that.`);
  }
  return percent;
}

export function addReadDataOption(command: Command): Command {
  return command.option(
    "--read-data [percent]",
    "download and verify file content: all, or a random share such as 10%",
    parsedBy(parseShare),
  );
}

export function addSourceOptions(command: Command): Command {
  addChoosingOptions(command);
  return command.option(
    "--small-file-size <size>",
    "as given to archive, like the flags above: lost listings are rebuilt with them",
    parsedBy(parseSmallFileSize),
  );
}

/** 0 if no data is to be read. */
export function percentToRead({ readData = 0 }: SurveyFlags): number {
  return readData === true ? 100 : readData;
}
