import { check, type CheckRequest, type SkippedComparison } from "../../api/check.ts";
import type { SourceRequest } from "../../api/damage.ts";
import { UPKEEP_MEMORY } from "../../api/job.ts";
import { SkippedError, UsageError } from "../../base/errors.ts";
import type { Comparison } from "../../maintain/check/source_folder.ts";
import { filterOf } from "../access/snapshot_choice.ts";
import { type Define, printReport, type Report, type Session, setAction } from "../command.ts";
import { existingFolder } from "../existing_folder.ts";
import { addFlags } from "../flags.ts";
import { runJob } from "../job.ts";
import type { RepositoryFlags, SelectionFlags, WorkerFlags } from "../options.ts";
import type { RetrievalFlags } from "../retrieval/flags.ts";
import type { ArchiveFlags } from "./archive/flags.ts";
import { checkReport, listLimit } from "./check_report.ts";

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
  readData?: number | true;
}

export interface CheckFlags extends SurveyFlags, SelectionFlags {
  local?: string;
  compare?: Comparison;
}

/** What `archive` would make of the folder. Without `force`, its guards throw a `SkippedError`. */
export async function sourceRequest(
  session: Session,
  folder: string,
  flags: SourceFlags,
  force: boolean,
): Promise<SourceRequest> {
  const { subjectOf } = await import("./archive/subject.ts");
  const { archiveRequest } = await import("./archive/request.ts");
  const chosen: SourceFlags = Object.fromEntries(SOURCE_FLAGS.map((flag) => [flag, flags[flag]]));
  chosen.host ??= flags.ownHost;
  const subject = subjectOf(session, [folder], chosen);
  return { ...archiveRequest(session, subject, { ...chosen, force, rehash: true }), folder: subject.folder! };
}

/** Returns the source, or why it is left alone. A missing sentinel is an expected state. */
async function localSource(
  session: Session,
  folder: string,
  flags: CheckFlags,
): Promise<SourceRequest | SkippedComparison> {
  try {
    return await sourceRequest(session, folder, flags, false);
  } catch (error) {
    if (error instanceof UsageError && error.code === "bad-source") existingFolder("--local", folder);
    if (!(error instanceof SkippedError)) throw error;
    if (error.code === "unfinished-restore") return await sourceRequest(session, folder, flags, true);
    const sentinels = flags.sentinel?.join(", ");
    const skipped = sentinels
      ? `a sentinel (${sentinels}) is missing from ${folder}, so its disk may not be mounted.`
      : `${folder} cannot be found. Check the path, and that its disk is mounted.`;
    return { outcome: sentinels ? "success" : "skipped", skipped };
  }
}

export async function checkAndReport(session: Session, flags: CheckFlags, job = check): Promise<Report> {
  const { local } = flags;
  const request: CheckRequest = {
    ...flags,
    local: local === undefined ? undefined : () => localSource(session, local, flags),
    filter: filterOf(flags),
    listLimit: listLimit(session.output.flags),
  };
  const result = await runJob(session, flags, (context, connection) => job(context, connection, request), {
    baseMemory: UPKEEP_MEMORY,
  });
  return checkReport(result, session.output.flags);
}

export const define: Define = (command, session) => {
  command.description(
    "Look for damage in the whole repository, and name the files and snapshots that it affects. It reads all " +
      "metadata. In a directory it also reads a share of the file content, what has gone longest unread first. " +
      "A damaged pack is marked, so that the next archive stores its chunks again.",
  );
  addFlags(command, "check");
  setAction<CheckFlags>(command, session, [
    "firn check --repo /mnt/backup/firn",
    "firn check --read-data=10%",
    "firn check --read-data=none",
    "firn check --local ~/photos --compare content",
    "# Verify archived packs too, if that costs at most 5 euros:",
    "firn check --read-data=1% --max-cost 5 --wait",
  ], async (flags) => printReport(session, await checkAndReport(session, flags)));
};
