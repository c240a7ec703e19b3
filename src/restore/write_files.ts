// Hands the plan's work to the workers, and takes in what they did.
import { mapEach, type Stage } from "../base/stages.ts";
import type { TaskRunner, Workers } from "../base/workers.ts";
import type { PackName } from "../format/ids.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import { type BadChunk, buffersOf, type SealedRun } from "../repository/read/frame_runs.ts";
import type { PackSource } from "../repository/read/read_frames.ts";
import type { RestorePlan } from "./plan.ts";
import type { ChunkUse, LocalWork, PartialFile, WriteOutcome } from "./planned_file.ts";
import type { RestoreCounts, RestoreReport } from "./report.ts";
import { type RestoreTasks, restoreTasks, type WriteSetup } from "./write_tasks.ts";

/** Passes the packs on, and counts the bytes that are read from them. */
export function countDownloads<Source extends PackSource>(
  counts: RestoreCounts,
  signal: AbortSignal,
): Stage<Source, Source> {
  return new TransformStream({
    transform(source, controller): void {
      const { read } = source;
      source.read = async (range) => {
        signal.throwIfAborted();
        const bytes = await read(range);
        counts.bytesDownloaded += bytes.length;
        return bytes;
      };
      controller.enqueue(source);
    },
  });
}

export class FileWriter implements AsyncDisposable {
  readonly #tasks: TaskRunner<RestoreTasks>;
  readonly #running = new Set<Promise<unknown>>();
  /** The packs with a file that the target refused. */
  readonly #refused = new Set<PackName>();
  #isClosed = false;

  /** The workers get a copy of `setup.blocked`, so the folders must have been made. */
  constructor(
    private readonly plan: RestorePlan,
    workers: Workers,
    private readonly report: RestoreReport,
    setup: Omit<WriteSetup, "namingLock">,
  ) {
    this.#tasks = workers.use(restoreTasks, {
      ...setup,
      namingLock: new Int32Array(new SharedArrayBuffer(4)),
    });
  }

  get threads(): number {
    return this.#tasks.size;
  }

  /** Whether the target took every file of the pack. If not, a rerun will want the pack again. */
  tookAllOf({ name }: Pack): boolean {
    return !this.#refused.has(name);
  }

  /** Writes the chunks of a run, and finishes the large files that are then whole. Returns the bad chunks. */
  openAndWrite(
    run: SealedRun<ChunkUse>,
    { pack, owners }: { pack: Pack; owners: ReadonlySet<number> },
  ): Promise<BadChunk<ChunkUse>[]> {
    return this.#track(async () => {
      const partials = new Map<number, PartialFile>();
      for (const number of owners) {
        const partial = this.plan.largeFiles.start(number);
        if (typeof partial === "string") this.#largeFileFailed(number, partial, pack);
        else if (partial) partials.set(number, partial);
      }
      const { outcome, bad } = await this.#tasks.run("writeRun", { run, partials }, buffersOf(run));
      this.#record(outcome, outcome.bytes, pack);
      const whole = this.#recordParts(outcome, pack);
      if (whole.length > 0) this.#record(await this.#tasks.run("writeLocal", whole), 0, pack);
      return bad;
    });
  }

  /** Makes all that needs no download: empty files, symlinks and devices, and then hard links. */
  async writeLocal(signal: AbortSignal): Promise<void> {
    const write = (work: LocalWork[]): Promise<WriteOutcome> =>
      this.#track(() => this.#tasks.run("writeLocal", work));
    for (const batches of [this.plan.local.drain(), this.#links()]) {
      for await (const outcome of mapEach(batches, this.threads * 2, write)) {
        signal.throwIfAborted();
        this.#record(outcome, outcome.bytes);
      }
    }
  }

  /** Has the disk catch up while `work` runs, so that the sync at the end has less to wait for. */
  async syncDuring(work: () => Promise<void>): Promise<void> {
    const syncing = this.#track(() => this.#tasks.run("sync", undefined));
    // It is awaited below, or never if `work` fails.
    syncing.catch(() => {});
    await work();
    await syncing;
  }

  /** Waits for the tasks under way, so that a restore that has failed writes nothing after it has returned. */
  async [Symbol.asyncDispose](): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#running);
  }

  #track<Result>(work: () => Promise<Result>): Promise<Result> {
    if (this.#isClosed) return Promise.reject(new Error("The restore has ended."));
    const running = work().finally(() => this.#running.delete(running));
    this.#running.add(running);
    return running;
  }

  /** The names of a file that is still pending stay pending with it. */
  *#links(): Generator<LocalWork[]> {
    const { plan } = this;
    for (const members of plan.links.members.drain()) {
      yield members.flatMap((file): LocalWork[] => {
        const { state, path } = plan.links.firstName(file)!;
        if (state === "failed") plan.failed(file, `It is a hard link to ${path}, which was not restored`);
        return state === "restored" ? [{ action: "link", file, existing: path }] : [];
      });
    }
  }

  /** `newBytes` leaves out those that progress has counted part by part. */
  #record(outcome: WriteOutcome, newBytes: number, pack?: Pack): void {
    const { plan, report } = this;
    report.restored(outcome.placed, outcome.bytes);
    report.advance(outcome.placed, newBytes);
    report.counts.metadataOnly -= outcome.notUpdated;
    for (const file of outcome.notable) {
      const { path, substitute } = file;
      plan.links.settle(file, "restored");
      if (substitute) report.substituted(path, substitute.snapshot, substitute.time);
      report.tell({ kind: "restored", path });
    }
    for (const { file, reason } of outcome.failed) plan.failed(file, reason);
    for (const { path, remarks } of outcome.remarks) report.remarks(path, remarks);
    if (pack && outcome.failed.length > 0) this.#refused.add(pack.name);
  }

  /** Returns the work of finishing the files that are now whole. */
  #recordParts({ parts }: WriteOutcome, pack: Pack): LocalWork[] {
    return parts.flatMap(({ largeFile, length, reason }): LocalWork[] => {
      this.report.advance(0, length);
      if (reason) this.#largeFileFailed(largeFile, reason, pack);
      const whole = this.plan.largeFiles.partWritten(largeFile);
      return whole ? [{ action: "finish", ...whole }] : [];
    });
  }

  #largeFileFailed(number: number, reason: string, pack: Pack): void {
    const file = this.plan.giveUpLargeFile(number);
    if (!file) return;
    this.plan.failed(file, reason);
    this.#refused.add(pack.name);
  }
}
