// The archive job: it takes the backup's lock, opens or creates the repository, and archives the source.
// The guards that need no repository are in archive_request.ts.
import { archive, type ArchiveOptions, type ArchiveResult } from "../archive/archive.ts";
import { readTasks } from "../archive/read/read_tasks.ts";
import type { ArchiveEvent, PathEvent } from "../archive/report.ts";
import { type Notice, startPhase } from "../base/context.ts";
import { FirnError } from "../base/errors.ts";
import { printablePath } from "../base/text.ts";
import { isMassChange } from "../format/snapshot.ts";
import { LocalState } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { frameTasks } from "../repository/write/frame_tasks.ts";
import { archiveOptionsOf, type ArchiveRequest, subjectOf, subjectWithLostLinks } from "./archive_request.ts";
import { Creation, type CreationRequest } from "./creation.ts";
import { countUpload, type JobContext } from "./job.ts";
import type { Connection, JobAccess } from "./open.ts";
import { recorded, type RunRecord } from "./runs/runs.ts";

export interface ArchivedBackup extends ArchiveResult {
  /** "partial" if a path needs attention. Each such path has had a warning. */
  outcome: "success" | "partial";
  name: string;
  dryRun: boolean;
  repositoryCreated: boolean;
  /** The milliseconds that the store's Archive tier takes at its usual priority. */
  rehydrationWait: number;
}

const FIRST_PHASE = "Reading the index";

/** Returns the fields that the history keeps, and that `--json` prints. */
export function archiveJson(result: ArchivedBackup): object {
  const { status, snapshot, name, dryRun, repositoryCreated, counts, skippedMounts, tooLarge } = result;
  const massChange = isMassChange(result);
  return {
    status,
    snapshot: snapshot?.id ?? null,
    name,
    dryRun,
    repositoryCreated,
    massChange,
    ...counts,
    skippedMounts,
    tooLarge,
  };
}

function logLine(event: ArchiveEvent): string {
  const path = printablePath(event.path);
  if (event.kind === "change") return `${event.change} ${path}`;
  return `${event.kind} ${path} (${event.kind === "problem" ? event.message : event.reason})`;
}

/** Returns an `emit` that turns each problem into a warning, and keeps the log of files. */
function relay(
  { emit }: JobContext<PathEvent>,
  fileLog: Pick<RunRecord, "logFile"> | undefined,
): (event: ArchiveEvent | Notice) => void {
  return (event) => {
    if ("path" in event) fileLog?.logFile(logLine(event));
    if (event.kind !== "problem") return emit(event);
    emit({ kind: "warning", message: `${printablePath(event.path)}: ${event.message.replace(/\.?$/, ".")}` });
  };
}

/**
 * Opens or creates the repository, and archives any source. It takes no lock and leaves no record. `revise` may give
 * other options, once it has seen the repository.
 */
export async function archiveSource(
  context: JobContext<PathEvent>,
  connection: Connection,
  request: CreationRequest,
  options: ArchiveOptions,
  fileLog?: Pick<RunRecord, "logFile">,
  revise?: (repository: Repository) => Promise<ArchiveOptions | undefined>,
): Promise<ArchivedBackup> {
  const { workers, progress } = context;
  const { name, dryRun = false } = options;
  const emit = relay(context, fileLog);
  const creation = new Creation(context, connection, request);
  const { whenEmpty } = creation;
  let rehydrationWait = 0;
  let isScanning = false;

  /** Uses the time that the key takes: scans the source and, if there is work for them, starts the workers. */
  function onUnlocking(
    { cacheDirectory, avoidsCache, store, cleanUp }: JobAccess,
    repositoryId: string,
  ): void {
    const warmUp = (): void => workers.warmUp(readTasks, frameTasks);
    if (!options.source.scanEarly) return warmUp();
    if (isScanning) return;
    isScanning = true;
    const local = new LocalState(cacheDirectory, repositoryId, store.location, avoidsCache);
    cleanUp.use(options.source.scanEarly(local, name, warmUp));
  }

  let hasBegun = false;
  const result = await connection.withRepository(context, { whenEmpty, onUnlocking }, async (repository) => {
    // The job starts again after trouble with the cache. By then a command may have used up its input.
    if (options.source.describe().readsOnce && hasBegun) {
      throw new FirnError(
        "cache-failed",
        "No snapshot was made, because this source can be read only once. Run the same command again.",
      );
    }
    const tariff = repository.store.tiers?.tariff();
    rehydrationWait = tariff?.rehydration({ tier: "archive" }, tariff.defaultPriority).wait ?? 0;
    startPhase(context, FIRST_PHASE);
    using _upload = countUpload(progress, repository.store);
    return await archive({ ...context, emit }, repository, await revise?.(repository) ?? options)
      .finally(() => hasBegun = progress.phase !== FIRST_PHASE);
  });
  const outcome = result.counts.problems > 0 ? "partial" : "success";
  return { ...result, outcome, name, dryRun, repositoryCreated: creation.hasCreated, rehydrationWait };
}

/** Stores a snapshot of a folder or of a command's output, unless the last snapshot still holds. */
export async function archiveBackup(
  context: JobContext<PathEvent> & { record?: RunRecord },
  connection: Connection,
  request: ArchiveRequest,
): Promise<ArchivedBackup> {
  const subject = subjectOf(connection.caller.env, request);
  const account = (result: ArchivedBackup) => ({ outcome: result.outcome, summary: archiveJson(result) });
  return await recorded(
    context,
    connection,
    { command: "archive", ...subject, dryRun: request.dryRun, account },
    (context, record) => {
      const options = archiveOptionsOf(context, connection, request, subject);
      const fileLog = request.logFiles ? record : undefined;
      return archiveSource(context, connection, request, options, fileLog, async (repository) => {
        const wider = await subjectWithLostLinks(repository, request, subject);
        return wider && archiveOptionsOf(context, connection, request, wider);
      });
    },
  );
}
