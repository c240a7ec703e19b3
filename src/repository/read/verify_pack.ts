// Every frame of a pack, with a verdict for each. The frames are opened on workers.
import { Buffer } from "node:buffer";
import { type Bytes, release, totalLength } from "../../base/buffers.ts";
import { Slots } from "../../base/concurrency.ts";
import { DamageError } from "../../base/errors.ts";
import type { TaskRunner, TaskSet, Workers } from "../../base/workers.ts";
import { PARITY_BLOCK } from "../../format/galois.ts";
import { Keyring } from "../../format/keyring.ts";
import { MAX_META_PACK_BYTES, TABLE_LENGTH_BYTES, tableBlob, tableRange } from "../../format/pack.ts";
import { parityEnd, parityIsSound, type ParityLayout } from "../../format/parity.ts";
import type { Secrets } from "../../format/secrets.ts";
import { type BlobInfo, type ByteRange, isStoreError, StoreError } from "../../store/store.ts";
import type { Pack } from "../index/chunk_index.ts";
import { isDamage } from "../sealed_blobs.ts";
import { type BadChunk, frameRuns, type SealedRun, visitChunks } from "./frame_runs.ts";
import {
  downloadRange,
  type FailedChunk,
  type PackSource,
  type RangeRead,
  type ReadAccess,
  readAgain,
  type ReadRange,
  readRun,
  unsteadyError,
} from "./read_frames.ts";

export interface VerifyTasks {
  badChunks(run: SealedRun<undefined>): Promise<BadChunk<undefined>[]>;
}

export const verifyTasks: TaskSet<Secrets, VerifyTasks> = {
  name: "verify",
  create(secrets): VerifyTasks {
    const keys = new Keyring(secrets);
    return {
      async badChunks(run) {
        const bad = await visitChunks(keys, run, () => {});
        for (const frame of run.frames) if ("refs" in frame) release(frame.refs);
        return bad;
      },
    };
  },
};

export interface PackVerdict {
  /** The offsets of the frames that cannot be read, even with the parity. */
  badFrames: number[];
  /** Whether the pack's own copy of its table of contents is bad. */
  badTable: boolean;
  /** Whether the parity had to restore a frame, or is damaged itself. That costs no file yet. */
  healed: boolean;
  /** Of a meta pack's spare, if that was read. */
  spare?: PackVerdict;
}

/** Opens every frame of a pack and checks each chunk against its id. */
export class PackVerifier {
  readonly #tasks: TaskRunner<VerifyTasks>;
  /** Bounds the runs in memory, over all packs. */
  readonly #slots: Slots;

  constructor(private readonly view: ReadAccess, workers: Workers) {
    this.#tasks = workers.use(verifyTasks, view.keys.secrets);
    this.#slots = new Slots(view.store.connections + this.#tasks.size);
  }

  /**
   * The pack's table must be known. `firstRead` may serve bytes that were downloaded beforehand. Fails with
   * `not-found` if the pack has gone.
   */
  async verify(pack: Pack, read: ReadRange, firstRead = read): Promise<PackVerdict> {
    const known = this.view.index.tableView(pack.name);
    // A prune that shares the cache drops the tables of the packs that it deletes.
    if (!known) throw new StoreError("not-found", `${pack.blob.name} has been deleted.`);
    const { size, frames, parity, bytes: table } = known;
    const framesEnd = totalLength(frames);
    const badFrames = new Set<number>();
    let [badTable, healed] = [false, false];
    const onHealed = (cause: "damaged" | "unsteady"): void => void (healed = this.#isDamage(pack, cause));
    const source: PackSource = { pack, read, firstRead, onHealed };
    const steps = Array.from(frameRuns(frames, this.view.store), (run) => async () => {
      const failed = await readRun<undefined>(this.view, source, run, (run) => this.#open(run));
      for (const { frame, cause } of failed) if (this.#isDamage(pack, cause)) badFrames.add(frame.offset);
    });
    steps.push(async () => {
      const offset = parity ? parityEnd(parity) : framesEnd;
      const ending = { offset, length: size - offset };
      badTable = await this.#staysBad(source, ending, (bytes) => this.#endsInTable(pack, bytes));
      if (parity && await this.#hasBadParity(source, parity, framesEnd)) healed = true;
    });
    let failure: { error: unknown } | undefined;
    await Promise.all(steps.map((step) =>
      this.#slots.run(async () => {
        if (!failure) await step().catch((error) => failure ??= { error });
      })
    ));
    release(table);
    if (failure) throw failure.error;
    if (healed) this.view.healed.add(pack.name);
    return { badFrames: [...badFrames].sort((a, b) => a - b), badTable, healed };
  }

  /** As `verify`, for a meta pack and its spare, with one download of each. `keep` is lent the pack's bytes. */
  async verifyWhole(
    pack: Pack,
    spare: BlobInfo | undefined,
    keep: (bytes: Bytes) => void,
  ): Promise<PackVerdict> {
    const { store } = this.view;
    const whole = await store.read(pack.blob.name, MAX_META_PACK_BYTES).catch((error) => {
      if (isDamage(error) || isStoreError(error, "not-found")) return undefined;
      throw error;
    });
    if (whole) keep(whole);
    const fromWhole: ReadRange = ({ offset, length }) =>
      Promise.resolve(whole!.slice(offset, offset + length));
    const verdict = await this.verify(
      pack,
      (range) => store.readRange(pack.blob.name, range),
      whole && fromWhole,
    );
    try {
      if (!spare) return verdict;
      const read: ReadRange = (range) => store.readRange(spare.name, range);
      const range = { offset: 0, length: Math.min(spare.size, MAX_META_PACK_BYTES) };
      const { bytes: copy } = await downloadRange({ pack, read }, range);
      const isSame = whole !== undefined && Buffer.compare(copy, whole) === 0;
      release(copy);
      return { ...verdict, spare: isSame ? verdict : await this.verify(pack, read) };
    } catch (error) {
      // A prune has deleted the pack meanwhile.
      if (isStoreError(error, "not-found")) return verdict;
      throw error;
    } finally {
      if (whole) release(whole);
    }
  }

  async #staysBad(
    source: PackSource,
    range: ByteRange,
    check: (bytes: Bytes) => Promise<boolean>,
  ): Promise<boolean> {
    const { pack, firstRead = source.read } = source;
    const isSound = ({ bytes }: RangeRead): Promise<boolean> =>
      bytes.length === range.length ? check(bytes).finally(() => release(bytes)) : Promise.resolve(false);
    if (await isSound(await downloadRange({ pack, read: firstRead }, range))) return false;
    return this.#isDamage(pack, await readAgain(source, range, isSound));
  }

  #hasBadParity(source: PackSource, parity: ParityLayout, framesEnd: number): Promise<boolean> {
    const start = framesEnd - framesEnd % PARITY_BLOCK;
    return this.#staysBad(source, { offset: start, length: parityEnd(parity) - start }, (bytes) => {
      const read: ReadRange = ({ offset, length }) =>
        Promise.resolve(bytes.subarray(offset - start, offset - start + length));
      return parityIsSound(parity, read, framesEnd);
    });
  }

  #isDamage(pack: Pack, outcome: "sound" | FailedChunk<undefined>["cause"]): boolean {
    if (outcome === "unsteady") throw unsteadyError(this.view, pack);
    if (outcome !== "gone") return outcome === "damaged";
    throw new StoreError(
      "not-found",
      `Cannot read ${pack.blob.name} in ${this.view.store.location}: it does not exist.`,
    );
  }

  #open(run: SealedRun<undefined>): Promise<BadChunk<undefined>[]> {
    // A view would take its whole table along to the worker.
    const frames = run.frames.map((frame) =>
      "refs" in frame ? { ...frame, refs: frame.refs.slice() } : frame
    );
    const moved = [run.bytes, ...frames.flatMap((frame) => "refs" in frame ? [frame.refs] : [])];
    return this.#tasks.run("badChunks", { ...run, frames }, moved.map(({ buffer }) => buffer));
  }

  async #endsInTable({ name }: Pack, bytes: Bytes): Promise<boolean> {
    try {
      const { offset, length } = tableRange(bytes.length, bytes.subarray(-TABLE_LENGTH_BYTES));
      release(await this.view.keys.openBlob(tableBlob(name), bytes.subarray(offset, offset + length)));
      return true;
    } catch (error) {
      if (error instanceof DamageError) return false;
      throw error;
    }
  }
}
