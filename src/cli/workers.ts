import { availableParallelism, totalmem } from "node:os";
import process from "node:process";
import { MiB } from "../streams/buffers.ts";
import { WorkerPool } from "../streams/worker_pool.ts";
import type { Session } from "./session.ts";

const BASE_MEMORY = 200 * MiB;
const MEMORY_PER_WORKER = 100 * MiB;
/** Beyond this the main thread cannot keep them busy. */
const MAX_DEFAULT_WORKERS = 16;

/** One for each core that this process may use, as far as its memory limit allows. */
function defaultWorkerCount(): number {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const affordable = Math.floor((memory - BASE_MEMORY) / MEMORY_PER_WORKER);
  return Math.max(1, Math.min(availableParallelism(), affordable, MAX_DEFAULT_WORKERS));
}

/** Threads start when they are first needed, and end with the job or on an interrupt. */
export async function withWorkers<Result>(
  { entry, signal }: Session,
  count: number | undefined,
  job: (workers: WorkerPool) => Promise<Result>,
): Promise<Result> {
  signal.throwIfAborted();
  const pool = new WorkerPool(entry, count ?? defaultWorkerCount());
  const stop = (): void => pool.close(signal.reason);
  signal.addEventListener("abort", stop);
  try {
    return await job(pool);
  } finally {
    signal.removeEventListener("abort", stop);
    pool.close();
  }
}
