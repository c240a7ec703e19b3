import type { FileSystem } from "../files/file_system.ts";
import { localPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { PackName } from "../format/ids.ts";
import type { Snapshot, SnapshotDraft } from "../format/snapshot.ts";
import type { Repository } from "../repository/repository.ts";
import type { SnapshotList } from "../repository/snapshots.ts";
import type { TaskRunner } from "../base/workers.ts";
import type { ArchiveCounts, ArchiveOptions, ArchiveProgress, SkippedMount } from "./archive_options.ts";
import { Hashcache } from "./hashcache/hashcache.ts";
import { SubtreeCache } from "./hashcache/subtree_cache.ts";
import type { History } from "./hosts.ts";
import { PointerPlan } from "./pointers/pointer_plan.ts";
import { type ReadTasks, readTasks } from "./read/read_tasks.ts";
import type { Verdict } from "./tree/mass_change.ts";
import { HardLinks } from "./walk/hard_links.ts";
import { MissingNames } from "./walk/missing_names.ts";

/** What lasts for a whole run. */
export interface Run {
  repository: Repository;
  options: ArchiveOptions;
  snapshots: SnapshotList;
  origin: History["origin"];
  /** The last snapshot of this name. */
  parent?: Snapshot;
  /** That of the snapshots that this run makes. */
  sequence: number;
  /** Why a snapshot that may be later than `parent` cannot be read. */
  unreadableLast?: string;
  /** Where a path that cannot be read is taken from: the partial snapshots since `parent`, newest first, then that. */
  earlier: Snapshot[];
  /** The ids of the partial snapshots of this name. */
  partials: string[];
  /** Those that this run has written or read back. */
  soundPacks: Set<PackName>;
  started: string;
  /** Passes on each warning once, however many passes meet it. */
  warn(message: string, problemAt?: RelativePath): void;
}

function noCounts(): ArchiveCounts {
  return {
    files: 0,
    directories: 0,
    bytes: 0,
    added: 0,
    modified: 0,
    metadataOnly: 0,
    unchanged: 0,
    kept: 0,
    deleted: 0,
    unreadable: 0,
    excluded: 0,
    dropped: 0,
    cloudOnly: 0,
    lost: 0,
    changing: 0,
    reused: 0,
    rehashed: 0,
    reread: 0,
    pointersWritten: 0,
    removed: 0,
    bytesRemoved: 0,
    problems: 0,
    bytesRead: 0,
    bytesNew: 0,
    bytesUploaded: 0,
    bytesOffline: 0,
  };
}

/** One trip through the source. A run makes another only if chunks that it counted on have gone. */
export class Pass implements Disposable {
  readonly repository: Repository;
  readonly options: ArchiveOptions;
  readonly files: FileSystem = openFileSystem();
  readonly tasks: TaskRunner<ReadTasks>;
  readonly hashcache: Hashcache;
  readonly subtrees: SubtreeCache;
  readonly hardLinks: HardLinks;
  readonly pointers: PointerPlan;
  readonly counts = noCounts();
  readonly progress: ArchiveProgress & { files: number; bytes: number };
  /** Whether a folder in which nothing has changed is taken from the cache, without a look at each file. */
  readonly takesSubtrees: boolean;
  /** The root and each mount point, with its volume. One that is not mounted now has none. */
  readonly mounts = new Map<RelativePath, number | undefined>();
  readonly skippedMounts: SkippedMount[] = [];
  /** Those on which a folder lists a name twice. */
  readonly unreliableVolumes = new Set<number>();
  readonly missingNames: MissingNames = new MissingNames(this);
  /** Absolute paths that are never deleted: those of the options, and what rule files link to. */
  readonly neededLocally: string[];
  /** Whether a name was gone by the time it was read. */
  sawVanishing = false;
  excludedByRules = 0;
  /** The sequence numbers of the snapshots that have a changing file whole, and when each was replaced. */
  readonly wholeVersions = new Map<number, string>();
  /** Empty until the changes have been classed. */
  verdict: Verdict = {};
  /** The id of the last partial snapshot that this pass published. */
  partial?: string;
  /** Set once the last listing is built. */
  root?: SnapshotDraft["root"];

  /** Unless `careful`, what the hashcache knows is taken to be stored, and is checked afterwards. */
  constructor(readonly run: Run, readonly careful: boolean) {
    const { repository, options } = run;
    this.repository = repository;
    this.options = options;
    this.neededLocally = [...options.keepLocal ?? []];
    this.takesSubtrees = !careful && options.trust !== "nothing" && !options.writePointers &&
      !options.listPaths;
    this.tasks = options.workers.use(readTasks, repository.keys.secrets);
    this.hashcache = new Hashcache(repository.local.database, options.name, options.dryRun ?? false);
    this.subtrees = new SubtreeCache(repository.local.database, options.name, options.dryRun ?? false);
    this.hardLinks = new HardLinks(repository.local);
    this.pointers = new PointerPlan(repository.local);
    this.progress = Object.assign(options.progress ?? {}, {
      phase: "Scanning",
      files: 0,
      bytes: 0,
      totalFiles: undefined,
      totalBytes: undefined,
    });
  }

  /** Where a path of the source is on this machine. */
  locate(path: RelativePath): string {
    const { source } = this.options;
    return source.kind === "folder" ? localPath(source.path, path) : path;
  }

  problem(path: RelativePath, message: string): void {
    this.counts.problems++;
    this.run.warn(message, path);
  }

  [Symbol.dispose](): void {
    this.hardLinks.close();
    this.pointers.close();
  }
}
