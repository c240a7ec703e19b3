import { withContext } from "../api/job.ts";
import { WorkerPool } from "../base/workers.ts";
import type { Repository } from "../repository/repository.ts";
import { accessFrom } from "./access/access.ts";
import { withOpened } from "./access/with_repository.ts";
import type { RepositoryFlags, WorkerFlags } from "./options.ts";
import type { Session } from "./command.ts";

/**
 * Threads start when they are first needed, and end with the job or on an interrupt. Past `baseMemory` and
 * what they usually need, memory that is not in use goes back to the system.
 */
export async function withWorkers<Result>(
  { entry, signal }: Session,
  count: number | undefined,
  job: (workers: WorkerPool) => Promise<Result>,
  baseMemory?: number,
): Promise<Result> {
  const watcher = { signal, progress: { phase: "" }, emit() {} };
  return await withContext(
    watcher,
    { entry, workers: count, baseMemory },
    ({ workers }) => job(workers as WorkerPool),
  );
}

/** Runs a job on the repository that the flags name. Workers load the `needed` tasks while its key is derived. */
export function withRepositoryAndWorkers<Result>(
  session: Session,
  flags: RepositoryFlags & WorkerFlags,
  { needed, baseMemory }: { needed: { name: string }[]; baseMemory?: number },
  job: (repository: Repository, workers: WorkerPool) => Promise<Result>,
): Promise<Result> {
  return withWorkers(session, flags.workers, async (workers) => {
    const access = await accessFrom(session, flags);
    if (needed.length > 0) access.onUnlocking = () => workers.warmUp(...needed);
    return await withOpened(session, access, flags, (repository) => job(repository, workers));
  }, baseMemory);
}
