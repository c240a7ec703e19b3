import { DamageError } from "../../base/errors.ts";
import { openFrame, takeChunk } from "../../format/frame.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import type { ChunkCopy, Pack } from "../../repository/chunk_index.ts";
import { type FrameRun, frameRuns, sealedFrame } from "../../repository/read/frame_runs.ts";
import type { Repository } from "../../repository/repository.ts";
import { isDamage } from "../../repository/sealed_blobs.ts";
import type { PackReader, Retrieval } from "../../retrieval/retrieval.ts";
import { isStoreError } from "../../store/store.ts";
import { type Bytes, release } from "../../base/buffers.ts";
import { TaskGroup } from "../../base/concurrency.ts";
import { FramePlan, framesOf, type WantedFrame } from "./frame_plan.ts";

/** The chunks of one window. */
export interface Fetched {
  /** Views of `buffer`, each checked against its id. */
  chunks: Map<ChunkId, Bytes>;
  buffer: Bytes;
  /** Why the last copy of a chunk that was tried did not do. */
  failures: Map<ChunkId, string>;
}

interface Round extends Fetched {
  window: number;
  lengths: ReadonlyMap<ChunkId, number>;
  used: number;
  tried: Set<string>;
}

/** Holds the place too, so that a copy is tried again if a reload of the cache has moved it. */
function keyOf({ id, pack, offset, frame }: ChunkCopy): string {
  return `${id} ${pack.name} ${offset} ${Object.values(frame)}`;
}

/** Fetches data chunks window by window: `foresee` each window, `bringOnline`, then `fetch` each in turn. */
export class ChunkFetcher {
  readonly #plan: FramePlan;
  readonly #online = new Set<PackName>();
  #read?: PackReader;

  constructor(private readonly repository: Repository, private readonly retrieval: Retrieval) {
    this.#plan = new FramePlan(repository.local);
  }

  foresee(ids: Iterable<ChunkId>, window: number): void {
    const copies = [...ids].flatMap((id) => this.retrieval.states.copiesOf(id).slice(0, 1));
    for (const frame of framesOf(copies)) this.#plan.add(frame, window);
  }

  /** Prices the packs that are new to the plan, and has them rehydrated. Throws while some are not online. */
  async bringOnline(): Promise<void> {
    const needs = [...this.#plan.needs.values()].filter(({ pack }) => !this.#online.has(pack.name));
    this.#read = await this.retrieval.bringOnline(await this.retrieval.plan(needs));
    for (const { pack } of needs) this.#online.add(pack.name);
  }

  /** Lets the rehydrated copies go. */
  async finish(): Promise<void> {
    for (const { pack } of this.#plan.needs.values()) await this.retrieval.done(pack);
  }

  /** Tries every copy of a chunk before it gives that chunk up. */
  async fetch(lengths: ReadonlyMap<ChunkId, number>, window: number): Promise<Fetched> {
    const buffer = new Uint8Array(lengths.values().reduce((sum, length) => sum + length, 0));
    const round: Round = {
      chunks: new Map(),
      failures: new Map(),
      tried: new Set(),
      buffer,
      used: 0,
      lengths,
      window,
    };
    for (let frames; (frames = await this.#untried(round)).length > 0;) {
      // After damage or a prune, a chunk's next copy may lie in a pack that was not priced.
      const unplanned = frames.filter(({ pack }) => !this.#online.has(pack.name));
      for (const frame of unplanned) this.#plan.add(frame, window);
      if (unplanned.length > 0) await this.bringOnline();
      await this.#fetchFrames(frames, round);
    }
    this.#plan.pass(window);
    return round;
  }

  async #untried({ lengths, chunks, tried }: Round): Promise<WantedFrame[]> {
    const lacking = [...lengths.keys()].filter((id) => !chunks.has(id));
    const choose = (): ChunkCopy[] =>
      lacking.flatMap((id) =>
        this.retrieval.states.copiesOf(id).find((copy) => tried.size === 0 || !tried.has(keyOf(copy))) ?? []
      );
    const copies = choose();
    if (copies.length === lacking.length) return framesOf(copies);
    await this.repository.index.reloadOnce();
    return framesOf(choose());
  }

  async #fetchFrames(frames: readonly WantedFrame[], round: Round): Promise<void> {
    const transfers = new TaskGroup(this.repository.store.connections);
    const remote: WantedFrame[] = [];
    for (const frame of frames) {
      const sealed = this.#plan.kept(frame);
      if (!sealed) remote.push(frame);
      else {
        await this.#open(frame, sealed, round);
        release(sealed);
      }
    }
    for (const group of Map.groupBy(remote, ({ pack }) => pack.name).values()) {
      for (const run of frameRuns(group.sort((a, b) => a.offset - b.offset))) {
        await transfers.start(() => this.#download(group[0].pack, run, round));
      }
    }
    await transfers.finish();
  }

  async #download(pack: Pack, { range, frames }: FrameRun<WantedFrame>, round: Round): Promise<void> {
    let bytes: Bytes;
    try {
      bytes = await this.#read!(pack, range);
    } catch (error) {
      if (isStoreError(error, "not-found")) await this.repository.index.refreshWithout(pack);
      else if (!isDamage(error)) throw error;
      return this.#fail(frames.flatMap(({ chunks }) => chunks), error.message, round);
    }
    for (const frame of frames) {
      const sealed = sealedFrame(range, bytes, frame);
      if (await this.#open(frame, sealed, round)) this.#plan.keepIfNeededAfter(round.window, frame, sealed);
    }
    release(bytes);
  }

  /** Gives whether the frame was sound. */
  async #open(frame: WantedFrame, sealed: Bytes, round: Round): Promise<boolean> {
    const { keys } = this.repository;
    try {
      const plain = await openFrame(keys, "data", frame, sealed);
      for (const copy of frame.chunks) {
        if (copy.length !== round.lengths.get(copy.id)) {
          throw new DamageError("A chunk has the wrong length.");
        }
        round.buffer.set(takeChunk(keys, "data", plain, copy), round.used);
        round.chunks.set(copy.id, round.buffer.subarray(round.used, round.used += copy.length));
      }
      release(plain);
      return true;
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.#fail(frame.chunks, `${frame.pack.blob.name} is damaged: ${error.message}`, round);
      return false;
    }
  }

  #fail(copies: readonly ChunkCopy[], reason: string, { tried, failures }: Round): void {
    for (const copy of copies) {
      tried.add(keyOf(copy));
      failures.set(copy.id, reason);
    }
  }
}
