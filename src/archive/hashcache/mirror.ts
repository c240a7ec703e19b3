// Keeps the cache and the repository's saved stats in step. An empty cache gets the records of all folders at once,
// and those of a folder's files when the walk enters it. So a run skips by the same comparisons as on any other night.
import { type Bytes, KiB, totalSize } from "../../base/buffers.ts";
import { pauser } from "../../base/concurrency.ts";
import { type Context, startPhase } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import { mapEach, mapStage, type Stage } from "../../base/stages.ts";
import { childPath, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import type { StatsRecords } from "../../format/file_stats.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { type BackupLine, SavedStats, type VisitWithStats } from "../../repository/saved_stats.ts";
import { finderIn, rootVisit, type Visit } from "../../repository/tree/tree_reader.ts";
import { isStoreError, StoreError } from "../../store/store.ts";
import type { Batch, CompleteBatch, Item } from "../items.ts";
import { FirstStats } from "./first_stats.ts";
import { type CacheRecord, FolderRecords, Hashcache, NOTHING_SAVED, recordOf, statsIn } from "./hashcache.ts";
import { SubtreeCache } from "./subtree_cache.ts";

/** A set is written anew once it has this many blobs, and one more for each 2,000 entries. */
const MAX_BLOBS = 32;
const ENTRIES_PER_EXTRA_BLOB = 2000;
/** Or once it takes about three times what the tree needs, as where stats change every night. */
const MAX_BYTES = { file: 36, folder: 360, slack: 64 * KiB };

function isOvergrown({ blobs }: SavedStats, { counts: { files, directories } }: Snapshot): boolean {
  return blobs.length >= MAX_BLOBS + (files + directories) / ENTRIES_PER_EXTRA_BLOB ||
    totalSize(blobs) > MAX_BYTES.slack + files * MAX_BYTES.file + directories * MAX_BYTES.folder;
}

type RecordFinder = (file: VisitWithStats) => CacheRecord | undefined;

/** Writes the rows of the folders in a walk anew. `finderFor` is called once for each, and may pass it over. */
async function rewriteRows(
  cache: Hashcache,
  walk: AsyncIterable<VisitWithStats[]>,
  finderFor: (folder: RelativePath) => RecordFinder | undefined,
): Promise<void> {
  const open: { path: RelativePath; rows: FolderRecords; find?: RecordFinder }[] = [];
  const leaveUpTo = (folder?: RelativePath): void => {
    while (open.length > 0 && open.at(-1)!.path !== folder) open.pop()!.rows.finish();
  };
  for await (const visits of walk) {
    for (const visit of visits) {
      const { path, entry } = visit;
      leaveUpTo(path === ROOT ? undefined : parentPath(path));
      const folder = open.at(-1);
      if (entry.kind === "directory") {
        open.push({ path, rows: new FolderRecords(cache, path), find: finderFor(path) });
      } else if (entry.kind === "file" && folder?.find) {
        folder.rows.add({ entry, record: folder.find(visit) }, true);
      }
    }
  }
  leaveUpTo();
}

function recovered({ entry, stats }: VisitWithStats): CacheRecord | undefined {
  return stats &&
    recordOf({ entry, ctime: stats.ctime, inode: stats.inode }, stats.fingerprint, 0, stats.readAt);
}

/** What the store will not give only costs a read. An outage still fails the run, as it could cost days of reading. */
function unlessWithheld(error: unknown): undefined {
  if (!(error instanceof DamageError) && !isStoreError(error, "offline", "denied")) throw error;
}

export class StatsMirror implements Disposable {
  /** Whether this run has filled an empty cache. */
  hasRecovered = false;
  readonly #files: Hashcache;
  readonly #subtrees: SubtreeCache;
  /** The fact that the repository may have records of files that the hashcache lacks. */
  readonly #partlyFilled: string;
  #saved?: SavedStats;
  /** Set while it has every record of the hashcache. */
  #first?: FirstStats;

  /** `earlier` are the snapshots that the run builds on, newest first. */
  constructor(
    private readonly context: Pick<Context, "signal" | "progress">,
    private readonly view: View,
    private readonly line: BackupLine,
    private readonly earlier: readonly Snapshot[],
  ) {
    this.#files = new Hashcache(view.local, line.name, false);
    this.#subtrees = new SubtreeCache(view.local.database, line.name, false);
    this.#partlyFilled = `partly filled ${line.name}`;
  }

  /** Gives an empty cache the records of the folders. */
  async recover(): Promise<void> {
    const files = this.#files;
    if (this.earlier.length === 0 || files.savedRound !== NOTHING_SAVED || !files.isEmpty) return;
    const saved = await this.#listed().catch(unlessWithheld);
    if (!saved?.blobs.length) return;
    startPhase(this.context, "Rebuilding the cache");
    for await (const folders of saved.folders()) {
      for (const [path, record] of folders) this.#subtrees.put(path as RelativePath, { record, round: 0 });
    }
    this.#subtrees.save();
    this.view.local.remember(this.#partlyFilled, "yes", { backup: this.line.name });
    files.savedRound = 0;
    this.hasRecovered = true;
  }

  /** Fills the hashcache for each folder that the walk enters, from the newest snapshot that has the folder. */
  fillAhead<Walked extends Batch<Item>>(): Stage<Walked, Walked> | undefined {
    if (!this.#isPartlyFilled) return undefined;
    const finders = this.earlier.map(({ root }) => finderIn(this.view.trees, root));
    return mapStage(async (batch) => {
      for (const item of batch.items) {
        if (item.type !== "enter" || this.#files.knows(item.path)) continue;
        for (const find of finders) {
          const entry = await find(item.path).catch(unlessWithheld);
          if (entry?.kind !== "directory") continue;
          await this.#fill({ path: item.path, entry }, false);
          break;
        }
      }
      this.#files.save();
      return batch;
    });
  }

  /** Returns a function for the items that an attempt gives the hashcache. Call it as the attempt starts. */
  follow(): (items: CompleteBatch["items"]) => void {
    const { local, keys: { statsMac } } = this.view;
    if (this.#files.isEmpty && !this.#isPartlyFilled) this.#first ??= new FirstStats(local.newScratch());
    return (items) => {
      if (!this.#first) return;
      for (const item of items) {
        if (item.type !== "file" || item.state !== "read") continue;
        this.#first.add(statsIn(item.record!, item.path, statsMac));
      }
    };
  }

  /** Fills in the rest of the hashcache, for the files of this snapshot. */
  async fillAll({ root }: Snapshot): Promise<void> {
    if (!this.#isPartlyFilled) return;
    await this.#fill(rootVisit(root), true);
    this.#files.save();
    this.view.local.forget(this.#partlyFilled);
  }

  /**
   * Saves the records up to `round` that the repository lacks. `snapshot` has just been committed. With `afresh`,
   * no earlier record counts any more. The run succeeds even where it may not write.
   */
  async save(snapshot: Snapshot, round: number, afresh = false): Promise<void> {
    const { savedRound } = this.#files;
    using first = this.#first;
    this.#first = undefined;
    if (!this.#files.hasRecordsAfter(savedRound) && !this.#subtrees.hasRecordsAfter(savedRound)) return;
    try {
      using saved = await SavedStats.list(this.view, this.line, this.context.signal);
      const isFirst = saved.blobs.length === 0 || savedRound === NOTHING_SAVED;
      const replaces = isFirst || afresh || (!snapshot.partial && isOvergrown(saved, snapshot));
      // A cache that has outlived its first run is likely to stay, so it should not need the saved stats every night.
      if (!snapshot.partial && (replaces || !this.hasRecovered)) await this.fillAll(snapshot);
      if (replaces && snapshot.parent && !snapshot.partial) {
        await this.#dropStrays(snapshot).catch(unlessWithheld);
      }
      await (replaces
        ? saved.replace(this.#recordsAfter(NOTHING_SAVED, first))
        : saved.add(this.#recordsAfter(savedRound, first)));
      this.#files.savedRound = round;
    } catch (error) {
      // The snapshot stands either way, and the next run tries again.
      if (!(error instanceof StoreError)) throw error;
    }
  }

  [Symbol.dispose](): void {
    this.#saved?.[Symbol.dispose]();
    this.#first?.[Symbol.dispose]();
  }

  get #isPartlyFilled(): boolean {
    return this.view.local.recall(this.#partlyFilled) !== undefined;
  }

  async #listed(): Promise<SavedStats> {
    return this.#saved ??= await SavedStats.list(this.view, this.line, this.context.signal);
  }

  /** Leaves alone the folders that the hashcache knows. */
  async #fill(start: Visit, isDeep: boolean): Promise<void> {
    const finderFor = (folder: RelativePath): RecordFinder | undefined =>
      (isDeep ? !this.#files.knows(folder) : folder === start.path) ? recovered : undefined;
    await this.#listed()
      .then((saved) => rewriteRows(this.#files, saved.walk(start, isDeep), finderFor))
      .catch(unlessWithheld);
  }

  async *#recordsAfter(round: number, first?: FirstStats): AsyncGenerator<StatsRecords | Bytes> {
    const pause = pauser(this.context.signal);
    for (const files of first?.parts() ?? this.#filesAfter(round)) {
      yield files;
      await pause();
    }
    for (const folders of this.#subtrees.recordsAfter(round)) {
      yield { files: [], folders };
      await pause();
    }
  }

  *#filesAfter(round: number): Generator<StatsRecords> {
    const { statsMac } = this.view.keys;
    for (const { folder, records } of this.#files.recordsAfter(round)) {
      yield { files: records.map((one) => statsIn(one, childPath(folder, one[0]), statsMac)), folders: [] };
    }
  }

  /** Drops the records of what no run here saw go: what only a killed run met, or another machine has purged. */
  async #dropStrays({ root }: Snapshot): Promise<void> {
    const { local, trees } = this.view;
    using scratch = local.newScratch();
    const folders = scratch.set<RelativePath>();
    const pause = pauser(this.context.signal);
    const walk = mapEach(
      trees.walk(rootVisit(root)),
      1,
      (visits) => pause().then(() => visits),
    );
    await rewriteRows(this.#files, walk, (folder) => {
      folders.add(folder);
      const find = this.#files.reader(folder);
      return ({ entry }) => find(entry.name);
    });
    for (const cache of [this.#files, this.#subtrees]) {
      for (const folder of cache.folders()) if (!folders.has(folder)) cache.forget(folder);
      cache.save();
    }
  }
}
