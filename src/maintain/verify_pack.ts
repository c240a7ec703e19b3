import { hash } from "node:crypto";
import { type Bytes, release, totalLength } from "../base/buffers.ts";
import { Slots } from "../base/concurrency.ts";
import { DamageError } from "../base/errors.ts";
import type { TaskRunner, Workers } from "../base/workers.ts";
import type { PackKind } from "../format/ids.ts";
import { TABLE_LENGTH_BYTES, tableBlob, tableRange } from "../format/pack.ts";
import type { FrameOutline } from "../format/table_of_contents.ts";
import type { Pack } from "../repository/chunk_index.ts";
import { type FrameRun, frameRuns } from "../repository/frame_runs.ts";
import type { Repository } from "../repository/repository.ts";
import { type ByteRange, isStoreError, StoreError } from "../store/store.ts";
import { type VerifyTasks, verifyTasks } from "./verify_tasks.ts";

const MOST_READS = 4;

export type ReadRange = (range: ByteRange) => Promise<Bytes>;

export interface PackVerdict {
  /** Their offsets. */
  badFrames: number[];
  /** Whether the pack's own copy of its table of contents is bad. */
  badTable: boolean;
}

/** A bad sector gives no bytes, as a pack that ends too soon does. */
export async function readOrNothing(read: ReadRange, range: ByteRange): Promise<Bytes> {
  try {
    return await read(range);
  } catch (error) {
    if (isStoreError(error, "unreadable-blob")) return new Uint8Array();
    throw error;
  }
}

/** Opens every frame of a pack and checks each chunk against its id. */
export class PackVerifier {
  /** How much has been read, for progress. */
  bytes = 0;
  readonly #tasks: TaskRunner<VerifyTasks>;
  /** Bounds the runs in memory, over all packs. */
  readonly #slots: Slots;

  constructor(private readonly repository: Repository, workers: Workers) {
    this.#tasks = workers.use(verifyTasks, repository.keys.secrets);
    this.#slots = new Slots(repository.store.connections + this.#tasks.size);
  }

  /** The pack's table must be known. `firstRead` may serve bytes that were downloaded beforehand. */
  async verify(pack: Pack, read: ReadRange, firstRead = read): Promise<PackVerdict> {
    const { kind, size, frames, bytes: table } = this.repository.index.outline(pack.name)!;
    const ending = { offset: totalLength(frames), length: size - totalLength(frames) };
    const verdict: PackVerdict = { badFrames: [], badTable: false };
    const checkRun = async (run: FrameRun<FrameOutline>): Promise<void> => {
      const suspects = await this.#badIn(kind, run, await readOrNothing(firstRead, run.range));
      for (const frame of run.frames.filter(({ offset }) => suspects.includes(offset))) {
        const alone = { range: { offset: frame.offset, length: frame.length }, frames: [frame] };
        const isSound = async (bytes: Bytes): Promise<boolean> =>
          (await this.#badIn(kind, alone, bytes)).length === 0;
        if (await this.#staysBad(pack, read, alone.range, isSound)) verdict.badFrames.push(frame.offset);
      }
      this.bytes += run.range.length;
    };
    const checkEnding = async (): Promise<void> => {
      const isSound = (bytes: Bytes): Promise<boolean> => this.#endsInTable(pack, ending, bytes);
      verdict.badTable = !await isSound(await readOrNothing(firstRead, ending)) &&
        await this.#staysBad(pack, read, ending, isSound);
      this.bytes += ending.length;
    };
    const steps = [...frameRuns(frames).map((run) => () => checkRun(run)), checkEnding];
    let failure: { error: unknown } | undefined;
    await Promise.all(steps.map((step) =>
      this.#slots.run(async () => {
        if (!failure) await step().catch((error) => failure ??= { error });
      })
    ));
    release(table);
    if (failure) throw failure.error;
    verdict.badFrames.sort((a, b) => a - b);
    return verdict;
  }

  #badIn(kind: PackKind, { range, frames }: FrameRun<FrameOutline>, bytes: Bytes): Promise<number[]> {
    // A view would take its whole table along to the worker.
    const run = { range, frames: frames.map((frame) => ({ ...frame, refs: frame.refs.slice() })) };
    const moved = [bytes, ...run.frames.map(({ refs }) => refs)].map(({ buffer }) => buffer);
    return this.#tasks.run("badFrames", { kind, run, bytes }, moved);
  }

  async #endsInTable({ name }: Pack, ending: ByteRange, bytes: Bytes): Promise<boolean> {
    if (bytes.length !== ending.length) return false;
    try {
      const { offset, length } = tableRange(bytes.length, bytes.subarray(-TABLE_LENGTH_BYTES));
      release(await this.repository.keys.openBlob(tableBlob(name), bytes.subarray(offset, offset + length)));
      release(bytes);
      return true;
    } catch (error) {
      if (error instanceof DamageError) return false;
      throw error;
    }
  }

  /** A fault on the way must not be taken for damage, so only the same bad bytes twice in a row count. */
  async #staysBad(
    pack: Pack,
    read: ReadRange,
    range: ByteRange,
    isSound: (bytes: Bytes) => Promise<boolean>,
  ): Promise<boolean> {
    let previous: string | undefined;
    for (let reads = 0; reads < MOST_READS; reads++) {
      const bytes = await readOrNothing(read, range);
      const digest = hash("sha256", bytes, "hex");
      if (await isSound(bytes)) return false;
      if (digest === previous) return true;
      previous = digest;
    }
    throw new StoreError(
      "store-failed",
      `Cannot verify ${pack.blob.name} in ${this.repository.store.location}: it gives other bytes at every ` +
        "read. Test the network, the disk's cable and this machine's memory.",
    );
  }
}
