// The archive as a step of `run`, which keeps the record itself.
import { archiveBackup, type ArchivedBackup, archiveJson } from "../../../api/archive.ts";
import type { ArchiveRequest } from "../../../api/archive_request.ts";
import { EXIT_CODES } from "../../../api/outcome.ts";
import type { RunRecord } from "../../../api/runs/runs.ts";
import type { PathEvent } from "../../../archive/report.ts";
import type { Report, Session } from "../../command.ts";
import { runJob } from "../../job.ts";
import { archiveLines, showArchivedPath, shownOn } from "../archive_report.ts";

export type ArchiveFlags = Omit<ArchiveRequest, "operands">;

export interface ArchiveReport extends Report {
  result: ArchivedBackup;
}

export function stepRequest(
  { output }: Session,
  operands: readonly string[],
  flags: ArchiveFlags,
): ArchiveRequest {
  return { ...flags, ...shownOn(output), operands };
}

/** Prints progress and warnings, but not its summary. */
export async function archiveAndReport(
  session: Session,
  request: ArchiveRequest,
  flags: ArchiveFlags,
  logFile: (text: string) => void,
): Promise<ArchiveReport> {
  const { output } = session;
  const started = output.clock();
  const record = { logFile, summarize(): void {} } as unknown as RunRecord;
  const result = await runJob<ArchivedBackup, PathEvent>(
    session,
    flags,
    (context, connection) => archiveBackup({ ...context, record }, connection, request),
    { onEvent: (event) => showArchivedPath(output, event) },
  );
  const lines = archiveLines(request, result, output.clock() - started);
  return { result, exitCode: EXIT_CODES[result.outcome], json: archiveJson(result), lines };
}
