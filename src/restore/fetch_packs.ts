import type { Bytes } from "../base/buffers.ts";
import { Slots } from "../base/concurrency.ts";
import type { FramePlace } from "../format/frame.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import type { FrameRun } from "../repository/read/frame_runs.ts";
import { isDamage } from "../repository/sealed_blobs.ts";
import type { Delivery } from "../retrieval/options.ts";
import type { RetrievalPlan } from "../retrieval/retrieval.ts";
import { isStoreError } from "../store/store.ts";
import type { Job } from "./job.ts";
import { fileFailed, record } from "./outcomes.ts";
import { parseWrites } from "./packed_writes.ts";
import { giveUpLargeFile, startPartial } from "./partial_files.ts";
import { setBack } from "./replan.ts";
import type { FramesOutcome, LocalWork } from "./restore_tasks.ts";

type Run = FrameRun<FramePlace>;

/** Downloads the planned frames of each pack as it comes online, and has the workers write their chunks. */
export async function fetchPacks(job: Job, packs: RetrievalPlan): Promise<void> {
  const { connections } = job.repository.store;
  // One for each run that is in memory, whether it is on its way or waits for a worker.
  const slots = new Slots(Math.max(connections, job.tasks.size * 2) + job.tasks.size);
  const downloads = new Slots(connections);
  const writes = new Slots(job.tasks.size * 2);
  let fatal: { error: unknown } | undefined;

  async function fetchPack(delivery: Delivery): Promise<void> {
    let offline: unknown;
    let isSpent = true;
    await Promise.all(
      job.plan.chunks.runs(delivery.pack).map((run) =>
        slots.run(async () => {
          if (fatal || offline) return;
          const bytes = await downloads.run(() => download(job, delivery, run));
          if (bytes && !await writes.run(() => writeRun(job, delivery.pack, run, bytes))) isSpent = false;
        }).catch((error) => isStoreError(error, "offline") ? offline = error : fatal ??= { error })
      ),
    );
    if (fatal || offline) throw fatal ? fatal.error : offline;
    // Where the target refused a file, a rerun will want the pack again.
    if (isSpent) await job.retrieval.done(delivery.pack);
  }

  await job.retrieval.deliver(packs, fetchPack, connections * 2);
}

/** Undefined if the pack is gone or damaged. Its chunks are then looked for elsewhere. */
async function download(job: Job, { pack, read }: Delivery, run: Run): Promise<Bytes | undefined> {
  job.options.signal?.throwIfAborted();
  try {
    const bytes = await read(run.range);
    job.report.counts.bytesDownloaded += bytes.length;
    return bytes;
  } catch (error) {
    const isGone = isStoreError(error, "not-found");
    if (!isGone && !isDamage(error)) throw error;
    const reason = isGone ? `${pack.blob.name} is missing` : error.message;
    for (let more = true; more;) {
      const task = job.plan.chunks.take(pack, run);
      more = task.more;
      for (const { frame, writes } of task.frames) {
        for (const write of parseWrites(writes)) {
          setBack(job, write, reason, isGone ? undefined : { pack, frame });
        }
      }
    }
    return undefined;
  }
}

/** Gives whether the target took all that the run had to give. */
async function writeRun(job: Job, pack: Pack, run: Run, bytes: Bytes): Promise<boolean> {
  let tookAll = true;
  for (let more = true; more;) {
    const task = job.plan.chunks.take(pack, run);
    more = task.more;
    for (const file of task.files) if (!startPartial(job, file)) tookAll = false;
    const input = { range: run.range, bytes: more ? bytes.slice() : bytes, frames: task.frames };
    const outcome = await job.tasks.run("writeFrames", input, [input.bytes.buffer]);
    record(job, outcome);
    job.report.advance(outcome.placed, outcome.bytes);
    for (const { write, frame, reason } of outcome.damaged) {
      setBack(job, write, `${pack.blob.name} is damaged: ${reason}`, { pack, frame });
    }
    if (!await recordParts(job, outcome) || outcome.failed.length > 0) tookAll = false;
  }
  return tookAll;
}

/** Finishes the files that are now whole. Gives whether all went well. */
async function recordParts(job: Job, { parts }: FramesOutcome): Promise<boolean> {
  const { largeFiles } = job.plan;
  const whole: LocalWork[] = [];
  let wentWell = true;
  for (const { file: id, length, reason } of parts) {
    job.report.advance(0, length);
    if (reason) {
      const file = giveUpLargeFile(job, id);
      if (file) fileFailed(job, file, reason);
      wentWell &&= !file;
    } else if (largeFiles.lack(id, -1) === 0) whole.push({ action: "finish", ...largeFiles.remove(id)! });
  }
  if (whole.length === 0) return wentWell;
  const outcome = await job.tasks.run("writeLocal", whole);
  record(job, outcome);
  job.report.advance(outcome.placed, 0);
  return wentWell && outcome.failed.length === 0;
}
