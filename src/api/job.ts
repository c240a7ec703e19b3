// What a job runs with: a context, its threads, and a count of the bytes that go over the line.
import { availableParallelism, totalmem } from "node:os";
import process from "node:process";
import { trimAbove } from "../base/allocator.ts";
import { MiB } from "../base/buffers.ts";
import type { Context, Progress } from "../base/context.ts";
import { INLINE_WORKERS, WorkerPool } from "../base/workers.ts";
import type { RetrievalNotice, RetrievalOptions } from "../retrieval/options.ts";
import type { Store } from "../store/store.ts";

/** What any job may report, besides notices and its own events. */
export type CommonEvent =
  | RetrievalNotice
  /** A note that shows even to a user who wants quiet, as a warning. */
  | { kind: "announcement"; message: string };

/** The context of a job of the API. `Event` is what the job reports of its own. */
export type JobContext<Event = never> = Context<Event | CommonEvent>;

/** Whoever watches a job and may cancel it. `withContext` adds the workers. */
export type Watcher<Event = never> = Omit<JobContext<Event>, "workers">;

/** What a request agrees to pay and to wait for, if data is in the Archive tier. */
export type RetrievalRequest = Omit<RetrievalOptions, "ask" | "context"> & { dryRun?: boolean };

/** The request's terms, joined to the job's context and questions. */
export type JobTerms = RetrievalOptions & { dryRun?: boolean };

export interface ThreadOptions {
  /** The module that threads start from. Without it, all work is done on the calling thread. */
  entry?: string;
  /** One for each core by default. */
  workers?: number;
  /** What the job needs besides its workers. */
  baseMemory?: number;
}

const BASE_MEMORY = 154 * MiB;
/** What is kept free of workers under a memory limit. */
const PEAK_BASE_MEMORY = 200 * MiB;
const USUAL_MEMORY_PER_WORKER = 35 * MiB;
const PEAK_MEMORY_PER_WORKER = 100 * MiB;
/** The `baseMemory` of check and prune, which keep fewer buffers waiting than other jobs. */
export const UPKEEP_MEMORY = 130 * MiB;
/** The `baseMemory` of an archive. With less, it spends 2% of its time on giving memory back and getting it again. */
export const ARCHIVE_MEMORY = 176 * MiB;
/** Beyond this the main thread cannot keep them busy. */
const MAX_DEFAULT_WORKERS = 16;
const TRANSFER_INTERVAL_MS = 100;

/** Returns one for each core that this process may use, as far as its memory limit allows. */
function defaultWorkerCount(): number {
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const affordable = Math.floor((memory - PEAK_BASE_MEMORY) / PEAK_MEMORY_PER_WORKER);
  return Math.max(1, Math.min(availableParallelism(), affordable, MAX_DEFAULT_WORKERS));
}

/**
 * Gives a job threads of its own. They start when they are first needed, and end when the job ends or is
 * cancelled. Past `baseMemory` and what they usually need, memory that is not in use goes back to the system.
 */
export async function withContext<Event, Result>(
  watcher: Watcher<Event>,
  { entry, workers = defaultWorkerCount(), baseMemory = BASE_MEMORY }: ThreadOptions,
  job: (context: JobContext<Event>) => Promise<Result>,
): Promise<Result> {
  const { signal } = watcher;
  signal.throwIfAborted();
  if (entry === undefined) return await job({ ...watcher, workers: INLINE_WORKERS });
  const pool = new WorkerPool(entry, workers);
  using _trimming = trimAbove(baseMemory + workers * USUAL_MEMORY_PER_WORKER);
  const stop = (): void => pool.close(signal.reason);
  signal.addEventListener("abort", stop);
  try {
    return await job({ ...watcher, workers: pool });
  } finally {
    signal.removeEventListener("abort", stop);
    pool.close();
  }
}

function keepTransfer(progress: Progress, read: () => Progress["transfer"]): Disposable {
  const timer = setInterval(() => progress.transfer = read(), TRANSFER_INTERVAL_MS);
  return {
    [Symbol.dispose](): void {
      clearInterval(timer);
      progress.transfer = undefined;
    },
  };
}

/** Returns how far the upload is. What is still unread is taken to hold as much that is new. */
export function uploadSoFar(
  { bytes, totalBytes }: Progress,
  traffic: Store["traffic"],
): Progress["transfer"] {
  if (!traffic?.uploadDue) return undefined;
  const due = bytes && totalBytes ? traffic.uploadDue * Math.max(1, totalBytes / bytes) : undefined;
  return { verb: "uploaded", bytes: traffic.upload.moved, totalBytes: due };
}

/** Keeps the upload in `progress`. */
export function countUpload(progress: Progress, { traffic }: Store): Disposable {
  return keepTransfer(progress, () => uploadSoFar(progress, traffic));
}

/** Keeps the download in `progress`. What comes while `planned` still returns 0 does not count. */
export function countDownload(progress: Progress, { traffic }: Store, planned: () => number): Disposable {
  let before = traffic?.download.moved ?? 0;
  return keepTransfer(progress, () => {
    const [moved, totalBytes] = [traffic?.download.moved ?? 0, planned()];
    if (totalBytes > 0) {
      return { verb: "downloaded", bytes: Math.min(moved - before, totalBytes), totalBytes };
    }
    before = moved;
    return undefined;
  });
}
