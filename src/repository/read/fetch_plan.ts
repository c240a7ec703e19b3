// Many chunks, read in the order of the packs that hold them:
//
//   for (…) if (!plan.add(id, use)) plan.addMissing(id, use, reason);
//   do await retrieval.deliver(plan.needs()).pipeThrough(readRuns(plan, open, threads)).pipeTo(…);
//   while (await plan.retryFailed());
//   for (const lost of plan.takeLost()) …
import { type Bytes, MiB } from "../../base/buffers.ts";
import { Slots, TaskGroup } from "../../base/concurrency.ts";
import type { DiskList, Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import type { Stage } from "../../base/stages.ts";
import type { FramePlace } from "../../format/frame.ts";
import type { ChunkId, PackName } from "../../format/ids.ts";
import { isStoreError, type StoreError } from "../../store/store.ts";
import type { ChunkCopy, Pack } from "../index/chunk_index.ts";
import { ChunkLocator } from "../index/chunk_locator.ts";
import {
  type CopiesOf,
  encodePlace,
  type FailedFetch,
  failedFetch,
  looksBeforeLoss,
  untriedCopy,
} from "./copies.ts";
import {
  type BadChunk,
  type FrameRun,
  frameRuns,
  needOf,
  type PackedChunk,
  type PackNeed,
  type SealedRun,
  type WantedFrame,
} from "./frame_runs.ts";
import {
  byFrame,
  downloadRange,
  mendFrame,
  openDownload,
  type PackSource,
  type RangeRead,
  type ReadAccess,
} from "./read_frames.ts";

/** How many chunks wait in memory to share a row with others of their frame. */
const UNSAVED_CHUNKS = 256;
/** A chunk may serve a million files, which must not all go into one task. */
const JSON_PER_TASK = MiB;

const SCHEMA = `
  CREATE TABLE packs (number INTEGER PRIMARY KEY, name TEXT UNIQUE, pack TEXT);
  CREATE TABLE fetches (pack INTEGER, offset INTEGER, frame TEXT, owner INTEGER, chunks TEXT);
  CREATE INDEX fetchesByFrame ON fetches (pack, offset, frame);
  CREATE INDEX fetchesByOwner ON fetches (owner) WHERE owner IS NOT NULL;
  CREATE TABLE droppedOwners (owner INTEGER PRIMARY KEY)`;

interface FetchRow {
  rowid: number;
  frame: string;
  owner: number | null;
  chunks: Bytes;
}

export interface FetchOptions<Use> {
  /** Ranks a chunk's copies. By default the index does. */
  copiesOf?: CopiesOf;
  /** Numbers the thing that a use is part of, such as a large file, so that `drop` can take all its uses out. */
  ownerOf?(use: Use): number | undefined;
}

/** Which chunk of which frame is wanted, and what for. It lives on disk, and a `Use` goes through JSON. */
export class FetchPlan<Use> {
  /** The pack that was last planned, and its number. Neighbours in a tree are neighbours in a pack. */
  #last?: { pack: Pack; number: number };
  readonly #unsaved = new Map<string, { copy: ChunkCopy; chunks: PackedChunk<Use>[] }>();
  #unsavedCount = 0;
  readonly #database: Database;
  readonly #failed: DiskList<FailedFetch<Use>>;
  readonly #lost: DiskList<FailedFetch<Use>>;
  readonly #copiesOf: CopiesOf;
  readonly #locator: ChunkLocator;

  /** A scratch has room for one plan. */
  constructor(
    readonly view: ReadAccess,
    private readonly scratch: Scratch,
    private readonly options: FetchOptions<Use> = {},
  ) {
    this.#database = scratch.sql(SCHEMA);
    this.#failed = scratch.list();
    this.#lost = scratch.list();
    this.#copiesOf = options.copiesOf ?? ((id) => view.index.copies(id));
    this.#locator = new ChunkLocator(view.index, this.#copiesOf);
  }

  /** Returns the copy that `add` would take. */
  locate(id: ChunkId): ChunkCopy | undefined {
    return this.#locator.locate(id);
  }

  /** Plans the best copy. Returns false, and plans nothing, if no listed pack holds the chunk. */
  add(id: ChunkId, use: Use): boolean {
    const copy = this.locate(id);
    if (copy) this.addCopy(copy, use);
    return copy !== undefined;
  }

  addCopy(copy: ChunkCopy, use: Use, tried?: string[]): void {
    const { id, offset, length, pack, frame } = copy;
    const chunk: PackedChunk<Use> = tried ? [id, offset, length, use, tried] : [id, offset, length, use];
    const owner = this.options.ownerOf?.(use);
    if (owner !== undefined) return this.#insert(copy, owner, [chunk]);
    this.#unsaved.getOrInsertComputed(pack.name + frame.offset, () => ({ copy, chunks: [] })).chunks.push(
      chunk,
    );
    if (++this.#unsavedCount === UNSAVED_CHUNKS) this.#save();
  }

  /** Has `retryFailed` look for a chunk that `add` did not find. It is lost for `reason` if that fails too. */
  addMissing(id: ChunkId, use: Use, reason: string): void {
    this.failed({ id, use, tried: [], reason });
  }

  failed(fetch: FailedFetch<Use>): void {
    this.#failed.add(fetch);
  }

  /** Takes out the uses of one owner for good, also those that have failed. */
  drop(owner: number): void {
    this.#database.run("DELETE FROM fetches WHERE owner = ?", owner);
    this.#database.run("INSERT OR IGNORE INTO droppedOwners VALUES (?)", owner);
  }

  /** Returns what is left to download, in the order of first need. */
  needs(): DiskList<PackNeed> {
    this.#save();
    const needs = this.scratch.list<PackNeed>();
    for (const row of this.#database.iterate<{ pack: string }>("SELECT pack FROM packs ORDER BY number")) {
      const pack: Pack = JSON.parse(row.pack);
      const frames = this.frames(pack);
      if (frames.length > 0) needs.add(needOf(pack, frames));
    }
    return needs;
  }

  /** Plans other copies of the chunks that failed, and returns whether it found any. The rest are lost. */
  async retryFailed(): Promise<boolean> {
    let foundAny = false;
    for (const look of looksBeforeLoss(this.view.index)) {
      if (this.#failed.isEmpty) break;
      await look();
      for (const fetches of this.#failed.drain()) {
        for (const fetch of fetches.filter(({ use }) => !this.#isDropped(use))) {
          const copy = untriedCopy(this.#copiesOf, fetch);
          if (copy) this.addCopy(copy, fetch.use, fetch.tried);
          else this.#failed.add(fetch);
          foundAny ||= copy !== undefined;
        }
      }
    }
    for (const fetches of this.#failed.drain()) for (const fetch of fetches) this.#lost.add(fetch);
    return foundAny;
  }

  /** Takes out the chunks that `retryFailed` has given up, in batches. */
  takeLost(): Generator<FailedFetch<Use>[]> {
    return this.#lost.drain();
  }

  /** Returns the frames that are still wanted from a pack, in order. */
  frames({ name }: Pack): FramePlace[] {
    this.#save();
    return this.#database.all<FetchRow>(
      "SELECT DISTINCT offset, frame FROM fetches WHERE pack = ? ORDER BY offset, frame",
      this.#numberOf(name) ?? -1,
    ).map(({ frame }) => JSON.parse(frame));
  }

  /** Takes out one task's worth of a run's chunks. */
  take(
    { name }: Pack,
    run: FrameRun<FramePlace>,
  ): { frames: WantedFrame<Use>[]; owners: Set<number>; more: boolean } {
    const rows: FetchRow[] = [];
    let size = 0;
    let more = false;
    const found = this.#database.iterate<FetchRow>(
      `SELECT rowid, frame, owner, CAST(chunks AS BLOB) AS chunks FROM fetches
       WHERE pack = ? AND offset BETWEEN ? AND ? ORDER BY offset, frame`,
      ...[this.#numberOf(name)!, run.range.offset, run.frames.at(-1)!.offset],
    );
    for (const row of found) {
      if ((more = size >= JSON_PER_TASK)) break;
      rows.push(row);
      size += row.chunks.length;
    }
    const frames = new Map<string, FramePlace & { packed: Bytes[] }>();
    for (const { rowid, frame, chunks } of rows) {
      frames.getOrInsertComputed(frame, () => ({ ...JSON.parse(frame), packed: [] })).packed.push(chunks);
      this.#database.run("DELETE FROM fetches WHERE rowid = ?", rowid);
    }
    return { frames: [...frames.values()], owners: new Set(rows.flatMap(({ owner }) => owner ?? [])), more };
  }

  #numberOf(name: PackName): number | undefined {
    return this.#database.get<{ number: number }>("SELECT number FROM packs WHERE name = ?", name)?.number;
  }

  #isDropped(use: Use): boolean {
    const owner = this.options.ownerOf?.(use);
    return owner !== undefined && !!this.#database.get("SELECT 1 FROM droppedOwners WHERE owner = ?", owner);
  }

  #save(): void {
    for (const { copy, chunks } of this.#unsaved.values()) this.#insert(copy, null, chunks);
    this.#unsaved.clear();
    this.#unsavedCount = 0;
  }

  #insert({ pack, frame }: ChunkCopy, owner: number | null, chunks: PackedChunk<Use>[]): void {
    if (this.#last?.pack !== pack) {
      const { number } = this.#database.get<{ number: number }>(
        "INSERT INTO packs (name, pack) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET pack = ?2 RETURNING number",
        ...[pack.name, JSON.stringify(pack)],
      )!;
      this.#last = { pack, number };
    }
    this.#database.run(
      "INSERT INTO fetches VALUES (?, ?, ?, ?, ?)",
      ...[this.#last.number, frame.offset, encodePlace(frame), owner, JSON.stringify(chunks)],
    );
  }
}

/** As `OpenRun`. `owners` are those of the uses in the run, so that the caller need not parse them. */
export type OpenPlannedRun<Use> = (
  run: SealedRun<Use>,
  from: { pack: Pack; owners: ReadonlySet<number> },
) => Promise<BadChunk<Use>[]>;

/**
 * Returns a function that reads all that is planned from one pack. Its calls may overlap, and share one bound on
 * the runs in memory. What it fails to read goes back to the plan, also when it throws because the pack has gone
 * offline. `threads` says how many tasks of `open` run at once.
 */
export function plannedPackReader<Use>(
  plan: FetchPlan<Use>,
  open: OpenPlannedRun<Use>,
  threads: number,
  connections = plan.view.store.connections,
): (source: PackSource) => Promise<void> {
  // One for each run that is in memory, whether it is on its way or waits for a worker. Reading further ahead helps
  // only if the store is the slower side, so slots are added when a download finds a worker idle.
  const inMemory = new Slots(threads * 2);
  // A directory's runs can be twice as long.
  const ahead = plan.view.store.directory ? Math.ceil(connections / 2) : connections;
  let [slotsToAdd, downloaded] = [Math.max(ahead - threads, threads), 0];
  const downloads = new Slots(connections);
  const opens = new Slots(threads * 2);
  let fatal: { error: unknown } | undefined;

  async function readPlannedRun(source: PackSource, run: FrameRun<FramePlace>): Promise<void> {
    const download = await downloadRange(source, run.range);
    if (downloaded++ < threads && slotsToAdd-- > 0) inMemory.add();
    await openPlannedRun(source, run, download).finally(() => downloaded--);
  }

  async function openPlannedRun(
    source: PackSource,
    run: FrameRun<FramePlace>,
    { bytes, fault }: RangeRead,
  ): Promise<void> {
    const { pack } = source;
    for (let more = true; more;) {
      const from = { pack, owners: new Set<number>() };
      const bad = byFrame(
        await opens.run(() => {
          const task = plan.take(pack, run);
          [more, from.owners] = [task.more, task.owners];
          const download = { bytes: more ? bytes.slice() : bytes, fault };
          return openDownload(pack, { ...run, frames: task.frames }, download, (run) => open(run, from));
        }),
      );
      try {
        for (; bad.length > 0; bad.shift()) {
          const failed = await mendFrame(
            plan.view,
            source,
            bad[0],
            (run) => opens.run(() => open(run, from)),
          );
          for (const chunk of failed) plan.failed(failedFetch(pack, chunk));
        }
      } finally {
        for (const chunk of bad.flat()) plan.addCopy({ ...chunk, pack }, chunk.use as Use, chunk.tried);
      }
    }
  }

  return async ({ pack, read }) => {
    const source: PackSource = { pack, read: (range) => downloads.run(() => read(range)) };
    let offline: unknown;
    await Promise.all(
      Array.from(frameRuns(plan.frames(pack), plan.view.store), (run) =>
        inMemory.run(async () => {
          if (!fatal && !offline) await readPlannedRun(source, run);
        }).catch((error) => isStoreError(error, "offline") ? offline = error : fatal ??= { error })),
    );
    if (fatal || offline) throw fatal ? fatal.error : offline;
  };
}

/** A pack that `readRuns` is done with. If it went offline, the plan still has the rest of it. */
export interface PackRead<Source> {
  source: Source;
  offline?: StoreError;
}

/** Downloads the planned runs of each pack that comes in, has `open` visit them, and passes the pack on. */
export function readRuns<Use, Source extends PackSource>(
  plan: FetchPlan<Use>,
  open: OpenPlannedRun<Use>,
  threads: number,
): Stage<Source, PackRead<Source>> {
  const readPack = plannedPackReader(plan, open, threads);
  const packs = new TaskGroup(plan.view.store.connections * 2);
  return new TransformStream({
    transform: (source, controller) =>
      packs.start(async () => {
        try {
          await readPack(source);
          controller.enqueue({ source });
        } catch (error) {
          if (isStoreError(error, "offline")) return controller.enqueue({ source, offline: error });
          // The job cleans up once the chain has failed, so no run may still be under way by then.
          packs.settle().then(() => controller.error(error));
          throw error;
        }
      }).catch(() => packs.finish()),
    flush: () => packs.finish(),
  });
}
