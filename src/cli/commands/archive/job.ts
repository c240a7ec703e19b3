import { EXIT } from "../../../api/outcome.ts";
import { archive } from "../../../archive/archive.ts";
import type { ArchiveEvent, ArchiveProgress, ArchiveResult } from "../../../archive/archive_options.ts";
import { readTasks } from "../../../archive/read/read_tasks.ts";
import { HeadStart } from "../../../archive/walk/head_start.ts";
import { FirnError } from "../../../base/errors.ts";
import { printablePath } from "../../../base/text.ts";
import type { WorkerPool } from "../../../base/workers.ts";
import { isMassChange } from "../../../format/snapshot.ts";
import { LocalState } from "../../../repository/local_state.ts";
import type { Access } from "../../../repository/open.ts";
import type { Repository } from "../../../repository/repository.ts";
import { frameTasks } from "../../../repository/write/frame_tasks.ts";
import { accessFrom } from "../../access/access.ts";
import { withOpened } from "../../access/with_repository.ts";
import type { Report, Session } from "../../command.ts";
import { CHANGE_WORDS } from "../../terminal/entries.ts";
import type { Output } from "../../terminal/output.ts";
import { withUpload } from "../../terminal/progress.ts";
import { withWorkers } from "../../workers.ts";
import type { ArchiveFlags } from "./flags.ts";
import { repositoryToArchiveTo } from "./repository.ts";
import { type ArchiveRequest, archiveRequest } from "./request.ts";
import type { Subject } from "./subject.ts";
import { archiveSummary } from "./summary.ts";

export interface ArchiveReport extends Report {
  result: ArchiveResult;
}

const FIRST_PHASE = "Reading the index";

function show(output: Output, event: ArchiveEvent): void {
  if (event.kind === "problem") {
    output.warn(`${printablePath(event.path)}: ${event.message.replace(/\.?$/, ".")}`);
  } else if (event.kind === "warning") output.warn(event.message);
  else if (event.kind === "note") output.note(event.message);
  else if (output.flags.verbose) {
    const line = event.kind === "change"
      ? `${CHANGE_WORDS[event.change].padEnd(8)} ${printablePath(event.path)}`
      : `${event.kind.padEnd(8)} ${printablePath(event.path)}: ${event.reason}`;
    if (output.flags.json) output.detail(line);
    else output.line(line);
  }
}

/** Uses the time that the key takes: probes the source and, if there is work for them, starts the workers. */
function startWhileUnlocking(access: Access, request: ArchiveRequest, workers: WorkerPool): Disposable {
  const cleanUp = new DisposableStack();
  const warmUp = (): void => workers.warmUp(readTasks, frameTasks);
  access.onUnlocking = (repositoryId) => {
    if (request.source.kind !== "folder") return warmUp();
    if (request.headStart) return;
    const local = new LocalState(access.cacheDirectory, repositoryId, access.store.location);
    request.headStart = cleanUp.use(new HeadStart(local, request.source.path, request.name, request, warmUp));
  };
  return cleanUp;
}

/** Prints progress and warnings, but not its summary. */
export async function archiveAndReport(
  session: Session,
  subject: Subject,
  flags: ArchiveFlags,
  listener: (event: ArchiveEvent) => void,
): Promise<ArchiveReport> {
  const { output } = session;
  const started = output.clock();
  const request = archiveRequest(session, subject, flags);
  const access = await accessFrom(session, flags);
  // There is no telling which file a command takes the passphrase from, except by its content.
  if (flags.passphraseCommand !== undefined) request.keepSecret = access.passphrase;
  const progress: ArchiveProgress = { phase: FIRST_PHASE };
  const onEvent = (event: ArchiveEvent): void => {
    listener(event);
    show(output, event);
  };
  let repositoryCreated = false;
  const open = (): Promise<Repository> =>
    repositoryToArchiveTo(session, access, flags, () => repositoryCreated = true);
  const result = await withWorkers(session, flags.workers, async (workers) => {
    using _headStart = startWhileUnlocking(access, request, workers);
    const run = (repository: Repository): Promise<ArchiveResult> => {
      // The job starts again after trouble with the cache. By then a command may have used up its input.
      if (request.source.kind === "command" && progress.phase !== FIRST_PHASE) {
        throw new FirnError(
          "cache-failed",
          "No snapshot was made, because firn does not start a command twice. Run the archive again.",
        );
      }
      return output.withProgress(
        () => withUpload(progress, repository.store.traffic),
        () => archive(repository, { ...request, workers, progress, onEvent }),
      );
    };
    return await withOpened(session, access, flags, run, open);
  });
  const { name, dryRun = false } = request;
  return {
    result,
    exitCode: result.counts.problems > 0 ? EXIT.partial : EXIT.ok,
    json: {
      status: result.status,
      snapshot: result.snapshot?.id ?? null,
      name,
      dryRun,
      repositoryCreated,
      massChange: isMassChange(result),
      ...result.counts,
      skippedMounts: result.skippedMounts,
    },
    lines: archiveSummary(request, result, output.clock() - started),
  };
}
