// What snapshots and their store take up, from listings and metadata alone.
import { totalLength } from "../base/buffers.ts";
import { pauser } from "../base/concurrency.ts";
import { SortedList } from "../base/sorting.ts";
import type { Database } from "../base/sqlite.ts";
import type { ChunkId } from "../format/ids.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Frame } from "../format/table_of_contents.ts";
import type { Pack } from "../repository/index/chunk_index.ts";
import { isFirnBlob, parseBlobName } from "../repository/layout.ts";
import { framesIn, idsIn, needOf, type PackNeed } from "../repository/read/frame_runs.ts";
import type { View } from "../repository/repository.ts";
import { historiesOf } from "../repository/select_snapshot.ts";
import { NeededChunks } from "../repository/tree/needed_chunks.ts";
import type { Quote } from "../retrieval/estimate.ts";
import { isArchivedMetadata } from "../retrieval/metadata.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import type { BlobInfo, Store } from "../store/store.ts";
import { monthlyCost, type Tariff, type Tier } from "../store/tariff.ts";

export interface Usage {
  blobs: number;
  bytes: number;
  monthlyCost: number;
}

/** What a store holds for firn. Blobs that are not firn's are left out. */
export interface StoreUsage {
  /** All but the rehydrated copies, in sum and by tier. */
  total: Usage;
  tiers: Partial<Record<Tier, Usage>>;
  /** The part of `total` that is not in `data/`. */
  metadata: Usage;
  archivedMetadata: number;
  /** Copies that have arrived or failed, and those that are under way. */
  rehydrated: Usage;
  rehydrating: Usage;
}

function noUsage(): Usage {
  return { blobs: 0, bytes: 0, monthlyCost: 0 };
}

export async function measureStore(store: Store, prices: Tariff): Promise<StoreUsage> {
  const [total, metadata, rehydrated, rehydrating] = Array.from({ length: 4 }, noUsage);
  const usage: StoreUsage = { total, tiers: {}, metadata, archivedMetadata: 0, rehydrated, rehydrating };
  const add = (sum: Usage, blob: BlobInfo): void => {
    sum.blobs++;
    sum.bytes += blob.size;
    sum.monthlyCost += monthlyCost(prices, blob, blob.size);
  };
  for await (const page of store.list("")) {
    for (const blob of page) {
      const folder = parseBlobName(blob.name)?.folder;
      if (folder === "rehydrated") add(blob.rehydrating ? rehydrating : rehydrated, blob);
      else if (isFirnBlob(blob.name)) {
        add(total, blob);
        if (blob.tier) add(usage.tiers[blob.tier] ??= noUsage(), blob);
        if (folder !== "data") add(metadata, blob);
        if (isArchivedMetadata(blob)) usage.archivedMetadata++;
      }
    }
  }
  return usage;
}

/** One backup as one machine has made it. */
export interface BackupSize {
  name: string;
  host: string;
  snapshots: number;
  /** Of its latest snapshot. */
  files: number;
  bytes: number;
  /** What its snapshots need in the packs, */
  storedBytes: number;
  /** and the part of that which no other measured backup needs. */
  ownBytes: number;
  /** Of `storedBytes`. */
  monthlyCost: number;
}

/** The file content in the store that the measured snapshots do not need. */
export interface Unneeded {
  /** In packs that hold nothing else. */
  wholePackBytes: number;
  /** In packs that also hold needed content. */
  insidePackBytes: number;
}

export interface Stats {
  /** The sizes of all files in all the snapshots. */
  logicalBytes: number;
  /** Each distinct chunk of them once, */
  uniqueBytes: number;
  /** the part of that which no pack holds, */
  missingBytes: number;
  /** and what the rest takes up in its packs. */
  compressedBytes: number;
  /** Listings that cannot be read and chunks that no pack holds. With any, the figures are too low. */
  gaps: number;
  store: StoreUsage;
  backups: BackupSize[];
  unneeded: Unneeded;
  /** Each backup's latest snapshot, and the price of restoring them all. */
  latest: Snapshot[];
  restore: Quote;
}

/** What some snapshots need of one pack. */
interface Share {
  frames: Frame[];
  /** A bundle counts by the part of it that is needed. */
  storedBytes: number;
  /** The same for each chunk. */
  chunks: Map<ChunkId, number>;
  /** Of all its frames, needed or not. */
  packBytes: number;
}

/** `held` is how many chunks the pack holds for `needed`. */
function shareOf(view: View, needed: NeededChunks, pack: Pack, holder: number, held: number): Share {
  const frames = framesIn(view, pack);
  const share: Share = { frames: [], storedBytes: 0, chunks: new Map(), packBytes: totalLength(frames) };
  const ids = idsIn(frames);
  const holders = held === ids.length ? undefined : needed.holders(ids);
  for (const frame of frames) {
    const chunks = frame.chunks.filter(({ id }) => !holders || holders.get(id) === holder);
    if (chunks.length === 0) continue;
    share.frames.push(frame);
    const ratio = frame.length / totalLength(frame.chunks);
    share.storedBytes += totalLength(chunks) * ratio;
    for (const { id, length } of chunks) share.chunks.set(id, length * ratio);
  }
  return share;
}

/** Splits what the packs hold among the backups that need it. */
class BackupSizes implements Disposable {
  readonly rows: BackupSize[];
  readonly #uses: Database;

  constructor(private readonly view: View, private readonly histories: readonly Snapshot[][]) {
    this.#uses = view.local.newScratch().sql(
      "CREATE TABLE uses (id BLOB, backup INTEGER, PRIMARY KEY (id, backup)) WITHOUT ROWID",
    );
    this.rows = histories.map((history) => {
      const { name, host, counts: { files, bytes } } = history.findLast(({ partial }) => !partial) ??
        history.at(-1)!;
      return {
        name,
        host,
        snapshots: history.length,
        files,
        bytes,
        storedBytes: 0,
        ownBytes: 0,
        monthlyCost: 0,
      };
    });
  }

  /** Notes which backups need each chunk. A backup that is alone needs them all. */
  async mark(signal?: AbortSignal): Promise<void> {
    for (const [backup, history] of this.histories.length > 1 ? this.histories.entries() : []) {
      using needed = new NeededChunks(this.view, signal);
      // The gaps are counted where all backups are marked together.
      await needed.mark(history.map(({ root }) => root), () => {});
      for (const { id, kind } of needed) {
        if (kind === "data") this.#uses.run("INSERT INTO uses VALUES (unhex(?), ?)", id, backup);
      }
    }
  }

  /** `price` is what a byte of this pack costs a month. */
  add({ chunks }: Share, price: number): void {
    const sizes = [...chunks.values()];
    const users = this.histories.length === 1
      ? sizes.map((_, key) => ({ key, backups: "[0]" }))
      : this.#uses.all<{ key: number; backups: string }>(
        `SELECT key, json_group_array(backup) AS backups
       FROM json_each(?) AS wanted CROSS JOIN uses ON uses.id = unhex(wanted.value) GROUP BY key`,
        JSON.stringify([...chunks.keys()]),
      );
    for (const { key, backups } of users) {
      const rows: BackupSize[] = JSON.parse(backups).map((backup: number) => this.rows[backup]);
      for (const row of rows) {
        row.storedBytes += sizes[key];
        row.monthlyCost += sizes[key] * price;
        if (rows.length === 1) row.ownBytes += sizes[key];
      }
    }
  }

  [Symbol.dispose](): void {
    this.#uses.close();
  }
}

/** From listings and metadata alone. `snapshots` are oldest first within a name. */
export async function gatherStats(
  view: View,
  retrieval: Retrieval,
  snapshots: readonly Snapshot[],
  signal?: AbortSignal,
): Promise<Stats> {
  const { states, prices } = retrieval;
  using scratch = view.local.newScratch();
  const packs = new SortedList<{ pack: Pack; rank: number }>(scratch, (a, b) => a.rank - b.rank);
  const unneeded: Unneeded = { wholePackBytes: 0, insidePackBytes: 0 };
  let packCount = 0;
  for (const pack of view.index.packs.values().filter(({ kind }) => kind === "data")) {
    packCount++;
    packs.add({ pack, rank: states.rank(pack) });
    unneeded.wholePackBytes += pack.blob.size;
  }
  const whole = snapshots.filter(({ partial }) => !partial);
  const latest = [
    ...new Map((whole.length > 0 ? whole : snapshots).map((snapshot) => [snapshot.name, snapshot])).values(),
  ];
  using needed = new NeededChunks(view, signal);
  using backups = new BackupSizes(view, historiesOf(snapshots));
  await backups.mark(signal);
  /** For each pack, in the order of `packs`, whether some of it is needed. */
  const isInUse = new Uint8Array(packCount);
  const pause = pauser(signal);
  let gaps = 0, compressedBytes = 0, uniqueBytes = 0, missingBytes = 0, holders = 0;

  /** Adds the chunks that no earlier call has counted, and returns the packs to read them from. */
  const count = async (some: readonly Snapshot[]): Promise<Iterable<PackNeed>> => {
    if (some.length === 0) return [];
    await needed.mark(some.map(({ root }) => root), () => gaps++);
    const first = holders + 1;
    for (const { pack } of packs) {
      needed.offer(view.index.tableView(pack.name), ++holders);
      await pause();
    }
    const held = (await needed.assign()).subarray(first);
    const needs = scratch.list<PackNeed>();
    for (const [at, pack] of packs.values().map(({ pack }, at) => [at, pack] as const)) {
      if (held[at] === 0) continue;
      const share = shareOf(view, needed, pack, first + at, held[at]);
      compressedBytes += share.storedBytes;
      needs.add(needOf(pack, share.frames));
      backups.add(share, monthlyCost(prices, pack.blob, 1));
      unneeded.insidePackBytes -= share.storedBytes;
      if (!isInUse[at]++) {
        unneeded.wholePackBytes -= pack.blob.size;
        unneeded.insidePackBytes += share.packBytes;
      }
      await pause();
    }
    return needs;
  };

  const quote = retrieval.estimate(await count(latest));
  await count(snapshots.filter((snapshot) => !latest.includes(snapshot)));
  for (const { kind, length } of needed) if (kind === "data") uniqueBytes += length;
  for (const { length } of needed.unclaimed().filter(({ kind }) => kind === "data")) {
    gaps++;
    missingBytes += length;
  }
  return {
    logicalBytes: snapshots.reduce((sum, { counts }) => sum + counts.bytes, 0),
    uniqueBytes,
    missingBytes,
    compressedBytes: Math.round(compressedBytes),
    gaps,
    backups: backups.rows.map((row) => (
      { ...row, storedBytes: Math.round(row.storedBytes), ownBytes: Math.round(row.ownBytes) }
    )),
    unneeded: { ...unneeded, insidePackBytes: Math.max(0, Math.round(unneeded.insidePackBytes)) },
    store: await measureStore(view.store, prices),
    latest,
    restore: quote,
  };
}
