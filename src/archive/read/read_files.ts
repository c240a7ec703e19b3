// The stages that read a folder's files: samples of the doubtful ones, small ones in batches, large ones in segments.
import { KiB, MiB } from "../../base/buffers.ts";
import { generatorStage, mapInOrder, type Stage } from "../../base/stages.ts";
import type { TaskRunner } from "../../base/workers.ts";
import { sameTime } from "../../files/file_system.ts";
import { DEFAULT_SMALL_FILE_SIZE } from "../../format/chunker.ts";
import { LISTED_BUT_MISSING, type SourceFiles, standIn } from "../folder/source_files.ts";
import type { HardLinks } from "../hashcache/backup_cache.ts";
import { adopt, fingerprintIn, sameCtimeAndInode, sameSizeAndMtime } from "../hashcache/hashcache.ts";
import type { Batch, FileItem, FileSegment, Item, Known } from "../items.ts";
import type { Reporter } from "../report.ts";
import type { ReadTasks } from "./read_tasks.ts";
import { unpackReadings } from "./small_readings.ts";
import { type FileReading, type ReadFailure, readingOf, type ReadPosition, REREADS } from "./source_file.ts";

type Unread = Batch<Item<"unread" | Known>>;

/** What the stages for small and for large files share. */
export class SourceReader {
  constructor(
    readonly source: SourceFiles,
    readonly tasks: TaskRunner<ReadTasks>,
    private readonly hardLinks: HardLinks,
    readonly report: Reporter,
  ) {}

  /** Takes a file's content from another of its names, if this attempt has read that. Returns whether it did. */
  reuseHardLink(item: FileItem): boolean {
    const record = !item.unreliable && item.entry.hardLink && this.hardLinks.recall(item.entry.hardLink);
    if (!record || !sameSizeAndMtime(record, item) || !sameCtimeAndInode(record, item)) return false;
    adopt(record, item);
    item.state = "read";
    item.fingerprint = fingerprintIn(record);
    this.report.counts.rehashed++;
    return true;
  }

  /** Returns what a file has turned out to be. Its entry describes the bytes that were read. */
  apply(
    item: FileItem,
    reading: FileReading | ReadFailure,
  ): Item<Known> | undefined {
    const { source, report } = this;
    const { path, entry } = item;
    if (reading.outcome === "gone") {
      source.sawVanishing = true;
      if (source.isStillListed(path)) {
        return { type: "unreadable", path, reason: LISTED_BUT_MISSING };
      }
      // Another run may have swapped it for a pointer since the walk.
      return standIn(path, source.readPointer(path));
    }
    if (reading.outcome === "failed") return { type: "unreadable", path, reason: reading.reason };
    if (reading.outcome === "changing") {
      report.problem(
        path,
        `it changed during each of ${REREADS + 1} reads. The last one is kept, and may be inconsistent`,
      );
    }
    if (reading.inode !== item.inode) [item.inode, entry.hardLink] = [reading.inode, undefined];
    // The item has waited long enough to be old to the collector, so whatever it is given would grow old too.
    if (!sameTime(entry.mtime, reading.mtime)) entry.mtime = reading.mtime;
    if (!sameTime(item.ctime, reading.ctime)) item.ctime = reading.ctime;
    entry.mode = reading.mode;
    entry.uid = reading.uid;
    entry.gid = reading.gid;
    entry.size = reading.size;
    entry.attributes = reading.attributes;
    item.state = reading.outcome;
    item.attributeFault = reading.attributeFault;
    if (item.attributeFault) {
      item.remove = undefined;
      // The hashcache must not pass these attributes on as whole. Those of a remote file are read on every run.
      if (item.state === "read" && (!item.remote || entry.hardLink)) item.state = "unsettled";
    }
    item.fingerprint = reading.fingerprint;
    item.record = undefined;
    report.counts.rehashed++;
    return item as FileItem<Known>;
  }
}

/**
 * Samples the files whose metadata proves too little. Their records stay as they are, so a run that
 * trusts no fingerprint still reads a file whose ctime has moved.
 */
export function confirmFingerprints(
  source: SourceFiles,
  tasks: TaskRunner<ReadTasks>,
): Stage<Batch<Item>, Unread> {
  return mapInOrder(tasks.size + 1, async (batch: Batch<Item>) => {
    const doubtful = batch.items.filter((item): item is FileItem =>
      item.type === "file" && item.state === "unconfirmed"
    );
    if (doubtful.length === 0) return batch as Unread;
    const results = await tasks.run(
      "confirm",
      doubtful.map(({ path, entry, record }) => ({
        path: source.locate(path),
        size: entry.size,
        id: entry.content?.id,
        fingerprint: fingerprintIn(record!),
      })),
    );
    doubtful.forEach((item, at) => {
      item.state = results[at] ? "reused" : "unread";
      item.entry.attributes = results[at]?.attributes;
      item.attributeFault = results[at]?.attributeFault;
    });
    return batch as Unread;
  });
}

/** A dozen such buffers wait along the chain when the store or the sealing is slow. */
const JOB_BYTES = 2 * MiB;
/** Room for files that have grown since the walk. Those that need more are read as large ones. */
const SPARE_BYTES = 64 * KiB;

interface SmallFilesTask {
  items: Unread["items"];
  small: FileItem[];
  bytes: number;
}

function* jobsOf(reader: SourceReader, { items }: Unread, limit: number): Generator<SmallFilesTask> {
  let job: SmallFilesTask = { items: [], small: [], bytes: 0 };
  for (const item of items) {
    const isDue = item.type === "file" && item.state === "unread";
    if (isDue && item.entry.size < limit && !reader.reuseHardLink(item)) {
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

async function readSmall(
  reader: SourceReader,
  job: SmallFilesTask,
  limit: number,
  patient: boolean,
): Promise<Unread> {
  if (job.small.length === 0) return { items: job.items };
  const { readings, bytes } = await reader.tasks.run("readSmall", {
    paths: job.small.map(({ path }) => reader.source.locate(path)),
    room: job.bytes + SPARE_BYTES,
    limit,
    patient,
  });
  const nextReading = unpackReadings(readings);
  const items: Unread["items"] = [];
  let next = 0, offset = 0;
  for (const item of job.items) {
    if (item !== job.small[next]) {
      items.push(item);
      continue;
    }
    next++;
    const { reading, id } = nextReading();
    // A file that was being replaced gets another try in the next stage.
    if (
      reading.outcome === "large" || (reading.outcome === "gone" && reader.source.isStillListed(item.path))
    ) {
      items.push(item);
      continue;
    }
    if ("size" in reading) {
      const { size } = reading;
      item.entry.content = id && { id, depth: 0 };
      item.chunk = id && { id, bytes: bytes.subarray(offset, offset += size), lane: item.lane, small: true };
    }
    const result = reader.apply(item, reading);
    if (result) items.push(result);
  }
  reader.report.counts.bytesRead += offset;
  return { items, spent: [bytes] };
}

/** Reads and hashes the files that are one chunk each, many to a task. If `patient`, waits for new files to settle. */
export function readSmallFiles(
  reader: SourceReader,
  patient: boolean,
  limit = DEFAULT_SMALL_FILE_SIZE,
): Stage<Unread, Unread> {
  const { writable, readable } = new TransformStream<Unread, SmallFilesTask>({
    transform: (batch, output) => jobsOf(reader, batch, limit).forEach((job) => output.enqueue(job)),
  });
  return {
    writable,
    readable: readable.pipeThrough(
      mapInOrder(reader.tasks.size + 1, (job: SmallFilesTask) => readSmall(reader, job, limit, patient)),
    ),
  };
}

/** One read from start to end. Gives up, with undefined, at the first sign of change unless it is the last try. */
async function* readOnce(
  { source, tasks }: SourceReader,
  { path, lane, remove }: FileItem,
  lastTry: boolean,
): AsyncGenerator<FileSegment, FileReading | ReadFailure | undefined> {
  let position: ReadPosition | undefined;
  while (true) {
    const first = position === undefined;
    const request = { path: source.locate(path), position, patient: remove === true, lastTry };
    const result = await tasks.run("readSegment", request, position ? [position.sample.buffer] : []);
    if (result.outcome === "replaced") {
      return lastTry
        ? { outcome: "failed", reason: "It was replaced again and again while it was read" }
        : undefined;
    }
    if (result.outcome === "changed") return undefined;
    if (result.outcome !== "segment") return result;
    const { segment, fingerprint } = result;
    position = result.position;
    const { stat, attributes, settled, changed, offset } = position;
    yield { segment, first, lane };
    if (fingerprint === undefined) continue;
    return readingOf(
      stat,
      changed ? "changing" : settled ? "read" : "unsettled",
      offset,
      attributes,
      fingerprint,
    );
  }
}

/** Cuts each file that is still unread into chunks. Only the cutting goes in turn; all that follows is parallel. */
export function readLargeFiles(reader: SourceReader): Stage<Unread, Batch<Item<Known>> | FileSegment> {
  return generatorStage(async function* (batches) {
    for await (const { items, spent } of batches) {
      const ready: Item<Known>[] = [];
      for (const item of items) {
        if (item.type !== "file" || item.state !== "unread" || reader.reuseHardLink(item)) {
          ready.push(item as Item<Known>);
          continue;
        }
        if (ready.length > 0) yield { items: ready.splice(0) };
        let reading: FileReading | ReadFailure | undefined;
        for (let tries = 0; !reading; tries++) reading = yield* readOnce(reader, item, tries === REREADS);
        item.inPieces = true;
        const result = reader.apply(item, reading);
        if (result) ready.push(result);
      }
      yield { items: ready, spent };
    }
  });
}
