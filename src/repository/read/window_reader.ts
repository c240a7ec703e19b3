// Chunks in the order of a stream that cannot seek. The stream is cut into windows, each of which fits in memory.
import { type Bytes, GiB, release } from "../../base/buffers.ts";
import { runForEach } from "../../base/concurrency.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { ByteRange } from "../../store/store.ts";
import type { ChunkCopy, Pack } from "../index/chunk_index.ts";
import { ChunkLocator } from "../index/chunk_locator.ts";
import { type CopiesOf, type FailedFetch, failedFetch, nextCopy } from "./copies.ts";
import {
  type FrameRun,
  frameRuns,
  type PackNeed,
  type PackNeeds,
  visitChunks,
  type WantedChunk,
} from "./frame_runs.ts";
import { type OpenRun, type PackSource, type ReadAccess, readRun } from "./read_frames.ts";

const MAX_KEPT_BYTES = GiB;

const SCHEMA = `
  CREATE TABLE bundles (pack TEXT, offset INTEGER, lastWindow INTEGER, PRIMARY KEY (pack, offset)) WITHOUT ROWID;
  CREATE TABLE kept (pack TEXT, offset INTEGER, lastWindow INTEGER, sealed BLOB, PRIMARY KEY (pack, offset));
  CREATE INDEX keptUntil ON kept (lastWindow)`;

/** The chunks of one window. Disposing of it frees their bytes. */
export interface WindowChunks extends Disposable {
  /** Each is checked against its id. */
  chunks: Map<ChunkId, Bytes>;
  /** For a chunk that is lost, why its last copy failed. One that no pack holds has no reason. */
  reasons: Map<ChunkId, string>;
}

export interface WindowOptions {
  copiesOf: CopiesOf;
  /** Has the packs readable, after whatever price and wait, and returns a way to read them and all earlier ones. */
  bringOnline(needs: PackNeeds): Promise<(pack: Pack, range: ByteRange) => Promise<Bytes>>;
}

type TriedCopy = ChunkCopy & WantedChunk<undefined>;

interface WindowFrame extends FramePlace {
  pack: Pack;
  chunks: TriedCopy[];
}

function framesOf(copies: readonly TriedCopy[]): WindowFrame[] {
  const groups = Map.groupBy(copies, ({ pack, frame }) => `${pack.name} ${frame.offset}`);
  return Array.from(groups.values(), (chunks) => ({ ...chunks[0].frame, pack: chunks[0].pack, chunks }));
}

/**
 * After many runs, neighbouring files lie in many bundles. A bundle that a later window needs again waits on disk,
 * still sealed, so that it is downloaded once.
 */
class KeptBundles {
  #bytes = 0;

  constructor(private readonly database: Database) {}

  /** Returns whether an earlier window needs the bundle too. */
  neededIn(window: number, pack: Pack, { offset }: FramePlace): boolean {
    const again = this.#lastWindow(pack, offset) !== undefined;
    this.database.run("INSERT OR REPLACE INTO bundles VALUES (?, ?, ?)", pack.name, offset, window);
    return again;
  }

  has(pack: Pack, offset: number): boolean {
    return this.#bytes > 0 &&
      !!this.database.get("SELECT 1 FROM kept WHERE pack = ? AND offset = ?", pack.name, offset);
  }

  get(pack: Pack, offset: number): Bytes {
    const sql = "SELECT sealed FROM kept WHERE pack = ? AND offset = ?";
    return this.database.get<{ sealed: Bytes }>(sql, pack.name, offset)!.sealed;
  }

  keepIfNeededAfter(window: number, pack: Pack, offset: number, sealed: Bytes): void {
    const last = this.#lastWindow(pack, offset) ?? window;
    if (last <= window || this.#bytes + sealed.length > MAX_KEPT_BYTES || this.has(pack, offset)) return;
    this.database.run("INSERT INTO kept VALUES (?, ?, ?, ?)", pack.name, offset, last, sealed);
    this.#bytes += sealed.length;
  }

  /** Drops the bundles that no later window needs. */
  pass(window: number): void {
    const sql = "DELETE FROM kept WHERE lastWindow <= ? RETURNING length(sealed) AS length";
    for (const { length } of this.database.all<{ length: number }>(sql, window)) this.#bytes -= length;
  }

  #lastWindow(pack: Pack, offset: number): number | undefined {
    const sql = "SELECT lastWindow FROM bundles WHERE pack = ? AND offset = ?";
    return this.database.get<{ lastWindow: number }>(sql, pack.name, offset)?.lastWindow;
  }
}

export class WindowReader {
  /** Of the packs that are not online yet. */
  readonly #needs: DiskMap<PackNeed>;
  readonly #online: DiskMap<Pack>;
  readonly #bundles: KeptBundles;
  readonly #locator: ChunkLocator;
  #read!: Awaited<ReturnType<WindowOptions["bringOnline"]>>;
  #window = 0;

  private constructor(
    private readonly access: ReadAccess,
    private readonly scratch: Scratch,
    private readonly options: WindowOptions,
  ) {
    this.#needs = scratch.map();
    this.#online = scratch.map();
    this.#bundles = new KeptBundles(scratch.sql(SCHEMA));
    this.#locator = new ChunkLocator(access.index, options.copiesOf);
  }

  /** Goes through the chunks of all the windows for their price, and resolves once their packs are online. */
  static async plan(
    access: ReadAccess,
    scratch: Scratch,
    windows: AsyncIterable<Iterable<ChunkId>>,
    options: WindowOptions,
  ): Promise<WindowReader> {
    const reader = new WindowReader(access, scratch, options);
    let window = 0;
    for await (const ids of windows) {
      const copies = [...ids].flatMap((id) => reader.#locator.locate(id) ?? []);
      for (const frame of framesOf(copies)) reader.#foresee(frame, window);
      window++;
    }
    await reader.#bringOnline();
    return reader;
  }

  /** The packs that have been planned so far. */
  get packs(): Iterable<Pack> {
    return this.#online.values();
  }

  /** Reads the next window, given the length of each of its chunks. */
  async next(lengths: ReadonlyMap<ChunkId, number>): Promise<WindowChunks> {
    const window = this.#window++;
    const buffer = new Uint8Array(lengths.values().reduce((sum, length) => sum + length, 0));
    const chunks = new Map<ChunkId, Bytes>();
    const reasons = new Map<ChunkId, string>();
    let used = 0;
    const take = (id: ChunkId, bytes: Bytes): void => {
      if (bytes.length !== lengths.get(id)) throw new DamageError("A chunk has the wrong length.");
      buffer.set(bytes, used);
      chunks.set(id, buffer.subarray(used, used += bytes.length));
    };
    let copies: TriedCopy[] = [];
    let failed: FailedFetch<undefined>[] = [];
    for (const id of lengths.keys()) {
      const copy = this.#locator.locate(id);
      if (copy) copies.push(copy);
      else failed.push({ id, use: undefined, tried: [], reason: "" });
    }
    for (; copies.length + failed.length > 0; copies = []) {
      for (const fetch of failed) {
        const copy = await nextCopy(this.access.index, this.options.copiesOf, fetch);
        if (copy) copies.push({ ...copy, tried: fetch.tried });
        else if (fetch.reason) reasons.set(fetch.id, fetch.reason);
      }
      failed = await this.#readFrames(framesOf(copies), window, take);
    }
    this.#bundles.pass(window);
    return { chunks, reasons, [Symbol.dispose]: () => release(buffer) };
  }

  #foresee(frame: WindowFrame, window: number): void {
    const { pack, length, plainLength, chunks } = frame;
    if (chunks[0].length < plainLength && this.#bundles.neededIn(window, pack, frame)) return;
    const { bytes = 0, reads = 0 } = this.#needs.get(pack.name) ?? {};
    this.#needs.set(pack.name, { pack, bytes: bytes + length, reads: reads + 1 });
  }

  async #bringOnline(): Promise<void> {
    const needs = this.scratch.list<PackNeed>().addAll(this.#needs.values());
    this.#read = await this.options.bringOnline(needs);
    for (const { pack } of needs) this.#online.add(pack.name, pack);
    this.#needs.clear();
  }

  async #readFrames(
    frames: readonly WindowFrame[],
    window: number,
    take: (id: ChunkId, bytes: Bytes) => void,
  ): Promise<FailedFetch<undefined>[]> {
    const { access } = this;
    // After damage or a prune, a chunk's next copy may lie in a pack that was not priced.
    const unplanned = frames.filter(({ pack }) => !this.#online.has(pack.name));
    for (const frame of unplanned) this.#foresee(frame, window);
    if (unplanned.length > 0) await this.#bringOnline();
    const failed: FailedFetch<undefined>[] = [];
    await runForEach(this.#runsOf(frames), access.store.connections, async ([source, run]) => {
      const { pack } = source;
      const open: OpenRun<undefined> = (sealed) =>
        visitChunks(
          access.keys,
          sealed,
          (_, bytes, id) => take(id, bytes),
          ({ offset }, bytes) => this.#bundles.keepIfNeededAfter(window, pack, offset, bytes),
        );
      const bad = await readRun(access, source, run, open);
      if (bad.some(({ cause }) => cause === "gone")) await access.index.refreshWithout(pack);
      for (const chunk of bad) failed.push(failedFetch(pack, chunk));
    });
    return failed;
  }

  *#runsOf(frames: readonly WindowFrame[]): Generator<[PackSource, FrameRun<WindowFrame>]> {
    for (const group of Map.groupBy(frames, ({ pack }) => pack.name).values()) {
      const { pack } = group[0];
      const source: PackSource = { pack, read: (range) => this.#read(pack, range) };
      const firstRead = ({ offset }: ByteRange): Promise<Bytes> =>
        Promise.resolve(this.#bundles.get(pack, offset));
      const remote: WindowFrame[] = [];
      for (const frame of group.sort((a, b) => a.offset - b.offset)) {
        if (!this.#bundles.has(pack, frame.offset)) remote.push(frame);
        else yield [{ ...source, firstRead }, { range: frame, frames: [frame] }];
      }
      for (const run of frameRuns(remote)) yield [source, run];
    }
  }
}
