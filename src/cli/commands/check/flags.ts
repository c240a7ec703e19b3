import type { Comparison } from "../../../maintain/check/compare_local.ts";
import type { RepositoryFlags, SelectionFlags, WorkerFlags } from "../../options.ts";
import type { RetrievalFlags } from "../../retrieval/flags.ts";
import type { ArchiveFlags } from "../archive/flags.ts";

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

/** 0 if no data is to be read. */
export function percentToRead({ readData = 0 }: SurveyFlags): number {
  return readData === true ? 100 : readData;
}
