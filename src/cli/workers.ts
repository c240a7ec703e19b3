import { availableParallelism, totalmem } from "node:os";
import process from "node:process";
import type { Repository } from "../repository/repository.ts";
import { trimAbove } from "../base/allocator.ts";
import { MiB } from "../base/buffers.ts";
import { WorkerPool } from "../base/workers.ts";
import { accessFrom } from "./access/access.ts";
import { withOpened } from "./access/with_repository.ts";
import type { RepositoryFlags, WorkerFlags } from "./options.ts";
import type { Session } from "./session.ts";

const BASE_MEMORY = 200 * MiB;
const USUAL_MEMORY_PER_WORKER = 35 * MiB;
const PEAK_MEMORY_PER_WORKER = 100 * MiB;
/** What `check` and `prune` need besides their workers. They keep fewer buffers waiting than other jobs. */
export const UPKEEP_MEMORY = 130 * MiB;
/** Beyond this the main thread cannot keep them busy. */
const MAX_DEFAULT_WORKERS = 16;

/** One for each core that this process may use, as far as its memory limit allows. */
function defaultWorkerCount(): number {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const affordable = Math.floor((memory - BASE_MEMORY) / PEAK_MEMORY_PER_WORKER);
  return Math.max(1, Math.min(availableParallelism(), affordable, MAX_DEFAULT_WORKERS));
}

/**
 * Threads start when they are first needed, and end with the job or on an interrupt. Past `baseMemory` and
 * what they usually need, memory that is not in use goes back to the system.
 */
export async function withWorkers<Result>(
  { entry, signal }: Session,
  count: number | undefined,
  job: (workers: WorkerPool) => Promise<Result>,
  baseMemory = BASE_MEMORY,
): Promise<Result> {
  signal.throwIfAborted();
  count ??= defaultWorkerCount();
  const pool = new WorkerPool(entry, count);
  using _trimming = trimAbove(baseMemory + count * USUAL_MEMORY_PER_WORKER);
  const stop = (): void => pool.close(signal.reason);
  signal.addEventListener("abort", stop);
  try {
    return await job(pool);
  } finally {
    signal.removeEventListener("abort", stop);
    pool.close();
  }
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
