// An archive reads a source, stores the chunks that the repository lacks, and commits a snapshot.
//
// `archive` shows the steps of a run, and `readTree` shows the chain of stages that the data goes through.
// source.ts says what a source is, and items.ts what flows along the chain. Of the sources, folder/ walks and reads
// a local folder, command_source.ts runs a command, and import/ reads restic and tar. hashcache/ spares reading files
// twice, read/ cuts content into chunks, tree/ completes the tree and compares it with the last one, publish.ts makes
// snapshots, and pointers/ frees local space afterwards.
import { type Bytes, totalLength } from "../base/buffers.ts";
import { pauser } from "../base/concurrency.ts";
import { type Context, type Notice, startPhase } from "../base/context.ts";
import { FirnError } from "../base/errors.ts";
import type { Scratch } from "../base/scratch.ts";
import type { RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { RecordedSettings } from "../format/backup_rules.ts";
import type { ChunkId, PackName } from "../format/ids.ts";
import { machineOf, type Snapshot } from "../format/snapshot.ts";
import type { PackSettings } from "../format/table_of_contents.ts";
import { mendKeysAndConfig } from "../repository/key_copies.ts";
import type { Repository, View } from "../repository/repository.ts";
import { completeSpares } from "../repository/spares.ts";
import { tidyCache } from "../repository/tidy_cache.ts";
import { buildListings } from "../repository/tree/build_listings.ts";
import { treeIsStored } from "../repository/tree/needed_chunks.ts";
import { recordUnchangedRun } from "../repository/unchanged_runs.ts";
import type { ChunkBatch, Flush, NewChunk } from "../repository/write/chunk_stream.ts";
import { eachChunk } from "../repository/write/dry_writer.ts";
import type { WrittenPack } from "../repository/write/upload_packs.ts";
import { writePacks } from "../repository/write/write_packs.ts";
import type { Tier } from "../store/tariff.ts";
import {
  checkNotEmptied,
  checkSameSource,
  type GuardOptions,
  guardTree,
  lookForEarlierName,
} from "./guards.ts";
import { BackupCache, writeHashcache } from "./hashcache/backup_cache.ts";
import { carryOver } from "./hashcache/carry_over.ts";
import { StatsMirror } from "./hashcache/mirror.ts";
import { type BackupHistory, findHistory } from "./history.ts";
import type { CompleteBatch } from "./items.ts";
import { forecastPointers, leavePointers } from "./pointers/leave_pointers.ts";
import { planPointers, verifyRemovable } from "./pointers/pointer_plan.ts";
import { addCheckpoints, type ArchivedTree, offlineBytes, Publisher, repeats } from "./publish.ts";
import { readTasks } from "./read/read_tasks.ts";
import { cutStreams, hashSegments, joinSegments } from "./read/segments.ts";
import {
  type ArchiveCounts,
  type ArchiveEvent,
  Reporter,
  type SkippedMount,
  type TooLargeFiles,
} from "./report.ts";
import type { Attempt, Source, SourceReading } from "./source.ts";
import { classifyChanges, countEntries } from "./tree/changes.ts";
import { keepPrevious, markLost } from "./tree/keep_previous.ts";
import { Turnover } from "./tree/mass_change.ts";
import { followRoot } from "./tree/moved_root.ts";

const MAX_ATTEMPTS = 3;

export interface ArchiveOptions extends GuardOptions, Partial<PackSettings> {
  source: Source;
  tags?: readonly string[];
  /** For an import: what the finished snapshot is known again by. */
  original?: string;
  /** The retention and schedule that snapshots record. Without it, those of the last snapshot stand. */
  settings?: RecordedSettings;
  tier?: Tier;
  /** Milliseconds between partial snapshots. */
  partialEvery?: number;
  /** Whether to send an event for each path that is changed, excluded or removed. */
  listPaths?: boolean;
}

export interface ArchiveResult extends Pick<Snapshot, "massChange" | "wholeVersions"> {
  skippedMounts: SkippedMount[];
  tooLarge?: TooLargeFiles;
  /** Set by a dry run: the machine whose history the snapshot would join. */
  machine?: string;
  status: "created" | "unchanged";
  /** The new snapshot, or the one that still holds. A dry run creates none. */
  snapshot?: Snapshot;
  counts: ArchiveCounts;
}

/** A run whose history is known, and whose index is up to date. */
class ArchiveRun implements Disposable {
  readonly publisher: Publisher;

  private constructor(
    private readonly context: Context<ArchiveEvent>,
    readonly options: ArchiveOptions,
    readonly view: View,
    readonly history: BackupHistory,
    readonly report: Reporter,
    private readonly scratch: Scratch,
    readonly mirror: StatsMirror | undefined,
  ) {
    this.publisher = new Publisher(view, options.source.describe(), history, options);
  }

  static async start(
    context: Context<ArchiveEvent>,
    repository: Repository,
    options: ArchiveOptions,
    usesSavedStats = false,
  ): Promise<ArchiveRun> {
    const scratch = repository.local.newScratch();
    const report = new Reporter(context, scratch, options.listPaths);
    const found = await findHistory(repository, options, report);
    const view = await repository.view();
    const source = options.source.describe();
    const mirror = usesSavedStats && source.kind === "folder"
      ? new StatsMirror(context, view, { name: options.name, ...found.origin }, found.earlier)
      : undefined;
    await mirror?.recover();
    if (mirror) await carryOver(view.local, context.signal);
    // The saved stats go by the paths that the files had.
    if (found.parent && found.parent.source !== source.path) await mirror?.fillAll(found.parent);
    const history = await followRoot(view, source, found, options);
    return new ArchiveRun(context, options, view, history, report, scratch, mirror);
  }

  attempt(checksIndex: boolean): Attempt & Disposable {
    const { view, history, report, mirror, context: { signal, progress, workers } } = this;
    const { name, force = false, dryRun = false } = this.options;
    const scratch = view.local.newScratch();
    // An import says nothing of the files on this machine, so it leaves their records alone.
    const leavesCache = dryRun || this.options.source.describe().kind !== "folder";
    report.startAttempt();
    startPhase(this.context, "Scanning", { files: 0, bytes: 0 });
    return {
      ...{ signal, progress, view, history, checksIndex, force, dryRun, report, mirror, scratch },
      cache: new BackupCache(view.local, name, leavesCache, scratch),
      tasks: workers.use(readTasks, view.keys.secrets),
      [Symbol.dispose]: () => scratch[Symbol.dispose](),
    };
  }

  [Symbol.dispose](): void {
    this.mirror?.[Symbol.dispose]();
    this.scratch[Symbol.dispose]();
  }
}

/** Reads the source, and hands `store` every chunk that was read and every listing. */
async function readTree(
  { options, publisher }: ArchiveRun,
  attempt: Attempt,
  store: (chunks: ReadableStream<ChunkBatch | Flush>) => Promise<void>,
): Promise<ArchivedTree & Omit<SourceReading, "items"> & { turnover: Turnover }> {
  const { view, history, checksIndex, report, report: { counts }, cache, mirror, tasks, progress } = attempt;
  const { items, sort, onListed, mounts = new Map(), ...reading } = options.source.read(attempt);
  const wholeVersions = new Map<number, string>();
  const turnover = new Turnover();
  const listings = buildListings<CompleteBatch>(view.keys);
  const growing = {
    isFinished: listings.isFinished,
    soFar: () => ({ ...listings.soFar(), counts: { ...counts }, mounts, wholeVersions }),
  };
  const checkTree = async (): Promise<void> => {
    await reading.checkTree?.(counts);
    if (!options.force) checkNotEmptied(options.source.describe(), history, counts);
  };

  const content = items
    .pipeThrough(cutStreams(tasks, counts))
    .pipeThrough(hashSegments(tasks, counts))
    .pipeThrough(joinSegments(view.keys));
  const chunks = (sort ? content.pipeThrough(sort) : content)
    .pipeThrough(keepPrevious(view.trees, history, mounts, report))
    .pipeThrough(markLost(view, checksIndex, report))
    .pipeThrough(planPointers(reading.pointers))
    .pipeThrough(listings)
    .pipeThrough(writeHashcache(cache, onListed, options.dryRun ? undefined : mirror?.follow()))
    .pipeThrough(countEntries(counts, wholeVersions, turnover, progress))
    .pipeThrough(guardTree<ChunkBatch>(checkTree));
  try {
    await store(
      options.dryRun
        ? chunks
        : chunks.pipeThrough(addCheckpoints(growing, publisher, cache, mirror, report, options.partialEvery)),
    );
  } finally {
    // A rerun need not read again what this attempt has read.
    cache.save();
  }
  return { ...reading, root: await listings.root, counts, mounts, wholeVersions, turnover };
}

/** Stores the source and commits a snapshot of it, unless the last one still holds. */
export async function archive(
  context: Context<ArchiveEvent>,
  repository: Repository,
  options: ArchiveOptions,
): Promise<ArchiveResult> {
  const { signal, workers } = context;
  const source = options.source.describe();
  if (source.removesFiles) repository.keys.requireFullKey("use --remove-local");
  using run = await ArchiveRun.start(context, repository, options, true);
  const { view, history, report, publisher, mirror } = run;
  await checkSameSource(view.trees, source, history, options, report);
  if (source.kind === "folder" && openFileSystem().lacksAttributes) {
    report.note("On this system firn does not archive ACLs or other extended attributes.");
  }
  await lookForEarlierName(view, source, history, options, report);
  if (options.dryRun) return await dryRun(run);

  const uploadedBefore = view.blobs.bytesUploaded;
  if (view.lacksCopies) await mendKeysAndConfig(view);
  await completeSpares(view, history.snapshots);
  await tidyCache(view, history.snapshots, options.name);
  /** The packs that this run has written or read back. */
  const soundPacks = new Set<PackName>();
  const onPack = ({ pack, kind, chunks }: WrittenPack): void => {
    soundPacks.add(pack);
    if (kind === "data") report.counts.bytesNew += totalLength(chunks);
  };
  const { packSize, compression, parity, tier = view.config.dataTier } = options;
  const packOptions = { workers, signal, tier, packSize, compression, parity, onPack };
  const { parent } = history;
  // A look at the last snapshot is quicker than a walk that takes no subtrees.
  const trustsCache = publisher.parentIsStored() ||
    (mirror?.hasRecovered === true && parent !== undefined && await treeIsStored(view, parent.root));
  // An attempt that took the cache on trust does not count.
  const attempts = source.readsOnce ? 1 : MAX_ATTEMPTS + Number(trustsCache);
  try {
    for (let tried = 0; tried < attempts; tried++) {
      using attempt = run.attempt(tried > 0 || !trustsCache);
      const before = { bytesUploaded: view.blobs.bytesUploaded, losses: view.index.losses };
      const tree = await readTree(run, attempt, (chunks) => chunks.pipeTo(writePacks(view, packOptions)));
      const { pointers, counts, skippedMounts = [], tooLarge } = tree;
      if (pointers && !await verifyRemovable(context, view, pointers, soundPacks, report)) continue;
      startPhase(context, "Committing");
      const { cache, checksIndex, scratch } = attempt;
      const onGone = (path: RelativePath, kind: string): void =>
        kind === "file" ? cache.files.forgetFile(path) : cache.forget(path);
      const comparison = { history, metadata: view.metadata, storedIn: view, checksIndex, onGone };
      const verdict = await classifyChanges(tree, comparison, report, scratch, signal);
      cache.save();
      const snapshot = verdict && await publisher.commit(publisher.draft(tree, verdict), before);
      if (!snapshot) continue;

      const status = snapshot === history.parent ? "unchanged" : "created";
      if (verdict.warning) report.warn(verdict.warning);
      if (status === "created") await publisher.forgetPartials(snapshot.id);
      else await recordUnchangedRun(view, snapshot, Date.now(), options.settings);
      // After a run that took nothing on trust, as with --rehash, no older record must come back.
      await mirror?.save(
        snapshot,
        cache.files.endRound(),
        counts.reused === 0 && counts.rehashed > 0,
      );
      if (pointers) await leavePointers(context, view, pointers, report);
      counts.bytesUploaded = view.blobs.bytesUploaded - uploadedBefore;
      counts.bytesOffline = await offlineBytes(view, snapshot);
      return { status, snapshot, counts, skippedMounts, tooLarge, massChange: verdict.massChange };
    }
  } finally {
    if (!signal.aborted) await publisher.finish();
  }
  throw new FirnError(
    "commit-failed",
    "No snapshot was made, because data that it needs was deleted from the repository during the run. " +
      "Run the archive again; if this repeats, run `firn check`.",
  );
}

/** Reads what a run would read and stores nothing. New listings are kept aside, to be compared. */
async function dryRun(run: ArchiveRun): Promise<ArchiveResult> {
  const { view: { index, metadata }, history: { parent, origin }, report, publisher } = run;
  using attempt = run.attempt(true);
  const fresh = attempt.scratch.sql("CREATE TABLE chunks (id TEXT PRIMARY KEY, bytes BLOB)");
  const keepAside = ({ id, bytes, lane: { kind } }: NewChunk): void => {
    if (index.hasGoodCopy(id)) return;
    const isNew = fresh.run("INSERT OR IGNORE INTO chunks VALUES (?, ?)", id, kind === "meta" ? bytes : null);
    if (isNew && kind === "data") report.counts.bytesNew += bytes.length;
  };
  const read = async (id: ChunkId): Promise<Bytes> =>
    fresh.get<{ bytes: Bytes }>("SELECT bytes FROM chunks WHERE id = ?", id)?.bytes ??
      await metadata.read(id);
  const tree = await readTree(run, attempt, eachChunk(attempt.signal, keepAside));
  const comparison = { history: run.history, metadata: { read }, checksIndex: true };
  const verdict = await classifyChanges(tree, comparison, report, attempt.scratch, attempt.signal);
  if (tree.pointers) forecastPointers(tree.pointers, report);
  const draft = publisher.draft(tree, verdict);
  const { counts, skippedMounts = [], tooLarge } = tree;
  const result = { counts, skippedMounts, tooLarge, machine: machineOf(origin) };
  if (repeats(draft, run.history)) return { ...result, status: "unchanged", snapshot: parent };
  if (verdict?.warning) report.warn(verdict.warning);
  return { ...result, status: "created", massChange: draft.massChange, wholeVersions: draft.wholeVersions };
}

/** Gives `onChunk` each listing and chunk list that archiving the source would make. It writes and reports nothing. */
export async function rebuildListings(
  { signal, workers }: Pick<Context, "signal" | "workers">,
  repository: Repository,
  options: ArchiveOptions,
  onChunk: (id: ChunkId, bytes: Bytes) => unknown,
): Promise<void> {
  const context = { signal, workers, progress: { phase: "" }, emit(): void {} };
  using run = await ArchiveRun.start(context, repository, { ...options, dryRun: true, force: true });
  using attempt = run.attempt(true);
  await readTree(
    run,
    attempt,
    eachChunk(signal, ({ id, bytes, lane }) => lane.kind === "meta" && onChunk(id, bytes)),
  );
}

/** Gives `onPath` each path that archiving the source would leave out. It reads no file's content. */
export async function listExclusions(
  { signal, workers }: Pick<Context, "signal" | "workers">,
  repository: Repository,
  options: ArchiveOptions,
  onPath: (path: RelativePath) => void,
): Promise<void> {
  const emit = (event: ArchiveEvent | Notice): void => void (event.kind === "excluded" && onPath(event.path));
  const context = { signal, workers, progress: { phase: "" }, emit };
  using run = await ArchiveRun.start(context, repository, {
    ...options,
    dryRun: true,
    force: true,
    listPaths: true,
  });
  using attempt = run.attempt(false);
  await options.source.walk?.(attempt).pipeTo(new WritableStream({ write: pauser(signal) }));
}

/**
 * Asks only the guard against another tree. It fails as a run would. If the source has moved and is still the same
 * tree, it returns the guard's words for that.
 */
export async function judgeSource(
  { signal, workers }: Pick<Context, "signal" | "workers">,
  repository: Repository,
  options: ArchiveOptions,
): Promise<string | undefined> {
  let verdict: string | undefined;
  const emit = (event: ArchiveEvent | Notice): void =>
    void (event.kind === "note" && (verdict = event.message));
  const context = { signal, workers, progress: { phase: "" }, emit };
  using run = await ArchiveRun.start(context, repository, { ...options, dryRun: true });
  await checkSameSource(run.view.trees, options.source.describe(), run.history, options, run.report);
  return verdict;
}
