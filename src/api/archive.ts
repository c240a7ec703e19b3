// The archive job: it takes the backup's lock, opens or creates the repository, and archives the source.
// The guards that need no repository are in archive_request.ts.
import { archive, type ArchiveResult } from "../archive/archive.ts";
import { readTasks } from "../archive/read/read_tasks.ts";
import type { ArchiveEvent, PathEvent } from "../archive/report.ts";
import { type Notice, startPhase } from "../base/context.ts";
import { FirnError } from "../base/errors.ts";
import { printablePath } from "../base/text.ts";
import { isMassChange } from "../format/snapshot.ts";
import { LocalState } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { frameTasks } from "../repository/write/frame_tasks.ts";
import { createFromEnvironment } from "../settings/environment.ts";
import { archiveOptionsOf, type ArchiveRequest, type ArchiveSubject, subjectOf } from "./archive_request.ts";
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
  const { status, snapshot, name, dryRun, repositoryCreated, counts, skippedMounts } = result;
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

/** Fails where a new repository at an empty location could be a mistake. */
function checkMayCreate({ caller }: Connection, request: ArchiveRequest, location: string): void {
  if (request.removeLocal) {
    throw new FirnError(
      "no-repository",
      `There is no repository at ${location}, and a run that deletes files never creates one. ` +
        "Check the location, or run `firn init` first.",
    );
  }
  if (!(request.create ?? createFromEnvironment(caller.env) ?? true)) {
    throw new FirnError(
      "no-repository",
      `There is no repository at ${location}. Check the location, and that its disk is mounted. ` +
        "To create one, run `firn init`, or set `create` to true.",
    );
  }
}

async function openAndArchive(
  context: JobContext<PathEvent>,
  connection: Connection,
  request: ArchiveRequest,
  subject: ArchiveSubject,
  record: RunRecord,
): Promise<ArchivedBackup> {
  const { workers, progress } = context;
  const { name } = subject;
  const { dryRun = false } = request;
  const options = archiveOptionsOf(context, connection, request, subject);
  const emit = relay(context, request.logFiles ? record : undefined);
  let repositoryCreated = false;
  let rehydrationWait = 0;
  let isScanning = false;

  async function whenEmpty(access: JobAccess): Promise<Repository> {
    const { location } = access.store;
    checkMayCreate(connection, request, location);
    if (dryRun) {
      emit({
        kind: "note",
        message: `There is no repository at ${location} yet. A real run would create it.`,
      });
      return await connection.standIn(context, access);
    }
    const { repository, note } = await connection.create(access, request.passphrase !== false);
    // A mistyped location must show in a quiet job's mail too.
    if (note) context.emit({ kind: "announcement", message: note });
    repositoryCreated ||= note !== undefined;
    return repository;
  }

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
        "No snapshot was made, because firn does not start a command twice. Run the archive again.",
      );
    }
    const tariff = repository.store.tiers?.tariff();
    rehydrationWait = tariff?.rehydration({ tier: "archive" }, tariff.defaultPriority).wait ?? 0;
    startPhase(context, FIRST_PHASE);
    using _upload = countUpload(progress, repository.store);
    return await archive({ ...context, emit }, repository, options)
      .finally(() => hasBegun = progress.phase !== FIRST_PHASE);
  });
  const outcome = result.counts.problems > 0 ? "partial" : "success";
  return { ...result, outcome, name, dryRun, repositoryCreated, rehydrationWait };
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
    (context, record) => openAndArchive(context, connection, request, subject, record),
  );
}
