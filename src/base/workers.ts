// Work on other threads: sets of tasks, the loop that serves them, and the pool that hands them out.
import { DamageError, FirnError, messageOf } from "./errors.ts";

/**
 * Functions of one cloneable argument. Buffers that a result lists under `transfer` are moved back
 * rather than copied. Two calls may overlap on one thread wherever one of them awaits.
 */
export type Tasks<T> = { [Name in keyof T]: (input: never) => unknown };

/** Work that can run on any thread. Each set is also named in `src/cli/worker.ts`. */
export interface TaskSet<Setup, T extends Tasks<T>> {
  name: string;
  /** Runs once on each thread that gets a task of this set. */
  create(setup: Setup): T | Promise<T>;
}

export interface TaskRequest {
  call: number;
  /** Tells apart the uses of one set with different setups. */
  use: number;
  /** Sent with a use's first task on each thread. */
  start?: { set: string; setup: unknown };
  task: string;
  input: unknown;
}

interface TaskFailure {
  code?: string;
  message: string;
  stack?: string;
}

export type TaskReply = { call: number; output: unknown } | { call: number; failure: TaskFailure };

export type TaskTable = Record<string, (input: unknown) => unknown>;

type LoadSet = () => Promise<{ create(setup: never): unknown }>;

/** Makes this thread a worker of the pool. Each set is loaded, by its name, when it is first used or named. */
export function serveTasks(sets: Record<string, LoadSet>): void {
  const thread = self as unknown as Worker;
  const uses = new Map<number, unknown>();
  thread.onmessage = async ({ data }: MessageEvent<TaskRequest | string>) => {
    if (typeof data === "string") return void await sets[data]();
    const { call, use, start, task, input } = data;
    try {
      if (start) uses.set(use, sets[start.set]().then((set) => set.create(start.setup as never)));
      const output = await (await uses.get(use) as TaskTable)[task](input);
      thread.postMessage({ call, output }, (output as { transfer?: ArrayBuffer[] })?.transfer ?? []);
    } catch (error) {
      const code = error instanceof FirnError ? error.code : undefined;
      thread.postMessage({
        call,
        failure: { code, message: messageOf(error), stack: (error as Error).stack },
      });
    }
  };
  thread.postMessage("ready");
}

/** Only `DamageError` keeps its class across threads: tasks return other expected failures as values. */
function errorFrom({ code, message, stack }: TaskFailure): Error {
  if (code === "damaged") return new DamageError(message);
  return code ? new FirnError(code, message) : Object.assign(new Error(message), { stack });
}

export interface TaskRunner<T extends Tasks<T>> {
  /** How many tasks run at once. */
  readonly size: number;
  /** The buffers in `transfer` are moved, and must not be used afterwards. */
  run<Name extends keyof T & string>(
    task: Name,
    input: Parameters<T[Name]>[0],
    transfer?: ArrayBuffer[],
  ): Promise<Awaited<ReturnType<T[Name]>>>;
}

export interface Workers {
  use<Setup, T extends Tasks<T>>(set: TaskSet<Setup, T>, setup: Setup): TaskRunner<T>;
  /** Starts threads that load the sets, for a job that has to wait for something else first. */
  warmUp(...sets: { name: string }[]): void;
}

/** Runs tasks on the calling thread, for work too small to be worth a thread. */
export const INLINE_WORKERS: Workers = {
  warmUp() {},
  use(set, setup) {
    let tasks: unknown;
    return {
      size: 1,
      run: async (task, input) =>
        await (await (tasks ??= set.create(setup)) as TaskTable)[task](input) as never,
    };
  },
};

interface QueuedTask {
  request: TaskRequest;
  transfer: ArrayBuffer[];
  result: PromiseWithResolvers<unknown>;
}

interface Thread {
  worker: Worker;
  ready: boolean;
  jobs: Map<number, QueuedTask>;
  uses: Set<number>;
}

// A second job waits at each thread, so that it does not idle while the main thread is busy.
const JOBS_PER_THREAD = 2;
/** Few, as the job may turn out to be small. */
const WARM_THREADS = 2;

/** Threads that start on demand from `entry`, a module that calls `serveTasks`. */
export class WorkerPool implements Workers {
  readonly #threads: Thread[] = [];
  readonly #waiting: QueuedTask[] = [];
  #serial = 0;
  #ended?: { reason: unknown };

  constructor(private readonly entry: string, private readonly size: number) {}

  use<Setup, T extends Tasks<T>>(set: TaskSet<Setup, T>, setup: Setup): TaskRunner<T> {
    const use = this.#serial++;
    const start = { set: set.name, setup };
    return {
      size: this.size,
      run: (task, input, transfer = []) => {
        if (this.#ended) return Promise.reject(this.#ended.reason);
        const result = Promise.withResolvers<unknown>();
        this.#waiting.push({ request: { call: this.#serial++, use, start, task, input }, transfer, result });
        this.#dispatch();
        return result.promise as never;
      },
    };
  }

  warmUp(...sets: { name: string }[]): void {
    while (!this.#ended && this.#threads.length < Math.min(this.size, WARM_THREADS)) this.#startThread(sets);
  }

  /** Ends the threads. Unfinished tasks fail with `reason`. */
  close(reason: unknown = new Error("The worker pool is closed.")): void {
    this.#ended ??= { reason };
    for (const job of this.#waiting.splice(0)) job.result.reject(reason);
    for (const { worker, jobs } of this.#threads.splice(0)) {
      worker.terminate();
      for (const job of jobs.values()) job.result.reject(reason);
    }
  }

  #dispatch(): void {
    while (this.#waiting.length > 0) {
      const ready = this.#threads.filter((thread) => thread.ready);
      const idlest = ready.sort((a, b) => a.jobs.size - b.jobs.size).at(0);
      const starting = this.#threads.length - ready.length;
      if (idlest?.jobs.size !== 0 && this.#threads.length < this.size && starting < this.#waiting.length) {
        this.#startThread();
      }
      if (!idlest || idlest.jobs.size >= JOBS_PER_THREAD) return;
      const job = this.#waiting.shift()!;
      const { use, call } = job.request;
      try {
        idlest.worker.postMessage(
          idlest.uses.has(use) ? { ...job.request, start: undefined } : job.request,
          job.transfer,
        );
        idlest.jobs.set(call, job);
        idlest.uses.add(use);
      } catch (error) {
        job.result.reject(error);
      }
    }
  }

  #startThread(preload: { name: string }[] = []): void {
    const worker = new Worker(this.entry, { type: "module" });
    const thread: Thread = { worker, ready: false, jobs: new Map(), uses: new Set() };
    this.#threads.push(thread);
    worker.onerror = (event) => {
      event.preventDefault();
      this.close(new Error(`A worker thread failed: ${event.message}`));
    };
    worker.onmessage = ({ data }: MessageEvent<TaskReply | "ready">) => {
      if (data === "ready") {
        thread.ready = true;
        for (const { name } of preload) worker.postMessage(name);
      } else {
        const { result } = thread.jobs.get(data.call)!;
        thread.jobs.delete(data.call);
        if ("failure" in data) result.reject(errorFrom(data.failure));
        else result.resolve(data.output);
      }
      this.#dispatch();
    };
  }
}
