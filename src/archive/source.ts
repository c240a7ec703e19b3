// What an archive reads. A source only has to give items: chunking, keeping what is unreadable, listings, the
// guards against an emptied or different source, the commit and the counts all follow from them.
import type { Context } from "../base/context.ts";
import type { Scratch } from "../base/scratch.ts";
import type { Stage } from "../base/stages.ts";
import type { TaskRunner } from "../base/workers.ts";
import type { ListedPaths } from "../files/listed_paths.ts";
import type { OwnerNames, RecordedRules } from "../format/backup_rules.ts";
import type { LocalState } from "../repository/local_state.ts";
import type { View } from "../repository/repository.ts";
import type { Visit } from "../repository/tree/tree_reader.ts";
import type { MountVolumes } from "./folder/source_files.ts";
import type { BackupCache } from "./hashcache/backup_cache.ts";
import type { StatsMirror } from "./hashcache/mirror.ts";
import type { BackupHistory } from "./history.ts";
import type { CompleteBatch, ContentBatch, SourceBatch } from "./items.ts";
import type { PointerPlan } from "./pointers/pointer_plan.ts";
import type { ReadTasks } from "./read/read_tasks.ts";
import type { ArchiveCounts, Reporter, SkippedMount, TooLargeFiles } from "./report.ts";

export interface SourceInfo {
  /** What snapshots name as their source. */
  path: string;
  /** A "folder" is at `path` on this machine, so guards may look at it. A "command" printed the file `path`. */
  kind?: "folder" | "command";
  /** The paths of a folder that were listed, unless it is taken whole. */
  paths?: ListedPaths;
  /** What snapshots record as the rules that chose their files. */
  rules?: RecordedRules;
  /** The names of the users and groups that own its files. It is asked once they have been read. */
  owners?(): OwnerNames | undefined;
  /** Whether it cannot be read a second time, so that a run gets one attempt. */
  readsOnce?: boolean;
  /** Whether files are to be deleted from it once they are stored. */
  removesFiles?: boolean;
}

/** `Uses` names the parts of an attempt that the source is given. */
export interface Source<Uses extends keyof Attempt = keyof Attempt> {
  describe(): SourceInfo;
  /** Called once for each attempt. */
  read(attempt: Pick<Attempt, Uses>): SourceReading;
  /** Like `read`, but only finds the items. A source that leaves nothing out needs none. */
  walk?(attempt: Pick<Attempt, Uses>): ReadableStream<unknown>;
  /** Starts work that needs no key, and takes over `local`. `onChange` is told if there will be files to read. */
  scanEarly?(local: LocalState, backup: string, onChange?: () => void): Disposable;
}

/**
 * One trip through the source. A run makes another only if chunks that it counted on have gone. Only archive.ts holds
 * a whole one: each source and stage picks the parts that it uses.
 */
export interface Attempt extends Pick<Context, "signal" | "progress"> {
  readonly view: View;
  readonly history: BackupHistory;
  /**
   * Whether content from the cache is looked up in the index as it comes. If not, it is taken to be stored, and
   * only what differs from the last snapshot is looked up afterwards.
   */
  readonly checksIndex: boolean;
  readonly force: boolean;
  readonly dryRun: boolean;
  readonly report: Reporter;
  readonly cache: BackupCache;
  /** Set for a folder, unless the run only looks at it. */
  readonly mirror?: StatsMirror;
  readonly tasks: TaskRunner<ReadTasks>;
  /** It goes when the attempt ends. */
  readonly scratch: Scratch;
}

/** The mounts and pointers are for a source on this machine's disks, and are filled in as the items flow. */
export interface SourceReading {
  items: ReadableStream<SourceBatch>;
  /** For a source whose items come in any order: puts them in walk order, once they have their content. */
  sort?: Stage<ContentBatch, ContentBatch>;
  /** Told of the items once each file has its content, and each folder that is left has its listing. */
  onListed?(items: CompleteBatch["items"]): void;
  mounts?: MountVolumes;
  skippedMounts?: SkippedMount[];
  tooLarge?: TooLargeFiles;
  pointers?: PointerPlan;
  /** Throws if the tree that was read must not become a snapshot. */
  checkTree?(counts: ArchiveCounts): Promise<void>;
  /** Whether a path that the snapshot has lost is still in the source, so that a rule must have dropped it. */
  stillHas?(visit: Visit): boolean;
}
