// An import is an archive whose source is another program's backup: restic/ reads a restic repository, and tar/ a
// tar file. Both hand their files to `ItemBatches`, which makes the chunks that an archive of a folder would make.
import { type Bytes, MiB } from "../../base/buffers.ts";
import type { TaskRunner } from "../../base/workers.ts";
import type { RelativePath } from "../../files/names.ts";
import { DEFAULT_SMALL_FILE_SIZE } from "../../format/chunker.ts";
import type { Entry } from "../../format/entry.ts";
import type { Keyring } from "../../format/keyring.ts";
import { DATA_LANE } from "../../repository/write/chunk_stream.ts";
import { type Item, ITEMS_PER_BATCH, type Known, type SourceBatch } from "../items.ts";
import type { ReadTasks } from "../read/read_tasks.ts";
import { type ContentPart, segmentsOf } from "../read/segments.ts";
import type { ArchiveCounts } from "../report.ts";

/** Small files share a buffer of this size. */
const ROOM_BYTES = 2 * MiB;

export interface ImportedFile {
  path: RelativePath;
  /** It has the file's size, and gets its content further down the chain. */
  entry: Entry;
  parts: AsyncIterable<ContentPart>;
  hasHoles?: boolean;
}

export class ItemBatches {
  readonly #items: Item<Known>[] = [];
  #room?: Bytes;
  #used = 0;

  constructor(
    private readonly keys: Keyring,
    private readonly tasks: TaskRunner<ReadTasks>,
    private readonly counts: Pick<ArchiveCounts, "rehashed" | "bytesRead">,
    private readonly smallFileSize = DEFAULT_SMALL_FILE_SIZE,
  ) {}

  get isFull(): boolean {
    return this.#items.length >= ITEMS_PER_BATCH;
  }

  add(item: Item<Known>): void {
    this.#items.push(item);
  }

  take(): SourceBatch {
    const spent = this.#room && [this.#room];
    [this.#room, this.#used] = [undefined, 0];
    return { items: this.#items.splice(0), spent };
  }

  /** Like `addFile`, for a large file that is already cut. */
  async *addSegments(
    path: RelativePath,
    entry: Entry,
    segments: AsyncIterable<SourceBatch>,
  ): AsyncGenerator<SourceBatch> {
    this.counts.rehashed++;
    yield this.take();
    yield* segments;
    this.add({ type: "entry", path, entry, streamed: {} });
  }

  /** Reads a file to its end, and yields the batches that this fills. If `parts` fails, the file is not added. */
  async *addFile({ path, entry, parts, hasHoles }: ImportedFile): AsyncGenerator<SourceBatch> {
    const { keys, tasks, counts } = this;
    if (hasHoles || entry.size >= this.smallFileSize) {
      return yield* this.addSegments(path, entry, segmentsOf(tasks, parts, DATA_LANE, entry.size));
    }
    counts.rehashed++;
    if (this.#room && this.#used + entry.size > this.#room.length) yield this.take();
    this.#room ??= new Uint8Array(Math.max(ROOM_BYTES, entry.size));
    const bytes = this.#room.subarray(this.#used, this.#used += entry.size);
    let at = 0;
    for await (const part of parts as AsyncIterable<Uint8Array>) {
      bytes.set(part, at);
      at += part.length;
    }
    if (at !== entry.size) throw new Error(`A file of ${entry.size} bytes gave ${at}.`);
    if (at === 0) return this.add({ type: "entry", path, entry });
    counts.bytesRead += at;
    const id = keys.chunkId("data", bytes);
    entry.content = { id, depth: 0 };
    this.add({
      type: "entry",
      path,
      entry,
      trusted: true,
      chunk: { id, bytes, lane: DATA_LANE, small: true },
    });
  }
}
