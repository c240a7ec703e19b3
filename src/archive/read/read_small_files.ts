import { KiB, MiB } from "../../base/buffers.ts";
import { mapInOrder, type Stage } from "../../base/stages.ts";
import type { Batch, FileItem, Item } from "../items.ts";
import type { Pass } from "../pass.ts";
import { applyReading } from "./apply_reading.ts";
import { reuseHardLink } from "./reuse_hard_link.ts";

const DEFAULT_SMALL_FILE_SIZE = 1 * MiB;

/** A dozen such buffers wait along the chain when the store or the sealing is slow. */
const JOB_BYTES = 2 * MiB;
/** Room for files that have grown since the walk. Those that need more are read as large ones. */
const SPARE_BYTES = 64 * KiB;

interface Job {
  items: Item[];
  small: FileItem[];
  bytes: number;
}

function* jobsOf(pass: Pass, { items }: Batch, limit: number): Generator<Job> {
  let job: Job = { items: [], small: [], bytes: 0 };
  for (const item of items) {
    const isDue = item.type === "file" && item.state === "unread";
    if (isDue && item.entry.size < limit && !reuseHardLink(pass, item)) {
      if (job.bytes + item.entry.size > JOB_BYTES) {
        yield job;
        job = { items: [], small: [], bytes: 0 };
      }
      job.small.push(item);
      job.bytes += item.entry.size;
    }
    job.items.push(item);
  }
  yield job;
}

async function read(pass: Pass, job: Job, limit: number): Promise<Batch> {
  if (job.small.length === 0) return { items: job.items };
  const { readings, bytes } = await pass.tasks.run("readSmall", {
    paths: job.small.map(({ path }) => pass.locate(path)),
    room: job.bytes + SPARE_BYTES,
    limit,
    patient: pass.options.removeLocal !== undefined,
  });
  const items: Item[] = [];
  let next = 0, offset = 0;
  for (const item of job.items) {
    const reading = item === job.small[next] ? readings[next++] : undefined;
    // A file that was being replaced gets another try in the next stage.
    const isBack = reading?.outcome === "gone" && pass.missingNames.isStillListed((item as FileItem).path);
    if (item.type !== "file" || !reading || reading.outcome === "large" || isBack) {
      items.push(item);
      continue;
    }
    if ("size" in reading) {
      const { id, size } = reading;
      item.entry.content = id && { id, depth: 0 };
      item.chunk = id && { id, bytes: bytes.subarray(offset, offset += size), lane: item.lane, small: true };
    }
    const result = applyReading(pass, item, reading);
    if (result) items.push(result);
  }
  pass.counts.bytesRead += offset;
  return { items, spent: [bytes] };
}

/** Reads and hashes the files that are one chunk each, many to a task. */
export function readSmallFiles(pass: Pass): Stage<Batch, Batch> {
  const limit = pass.options.smallFileSize ?? DEFAULT_SMALL_FILE_SIZE;
  const { writable, readable } = new TransformStream<Batch, Job>({
    transform: (batch, output) => jobsOf(pass, batch, limit).forEach((job) => output.enqueue(job)),
  });
  return {
    writable,
    readable: readable.pipeThrough(mapInOrder(pass.tasks.size + 1, (job: Job) => read(pass, job, limit))),
  };
}
