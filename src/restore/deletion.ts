// `--delete`: whether the extra files may go, the question, and the deleting. Without the flag they are only counted.
import { type Context, startPhase } from "../base/context.ts";
import { UsageError } from "../base/errors.ts";
import type { Scratch } from "../base/scratch.ts";
import { yieldToEvents } from "../base/stages.ts";
import { plural, printablePath } from "../base/text.ts";
import { isFileError, sameTime } from "../files/file_system.ts";
import { parentPath, type RelativePath } from "../files/names.ts";
import type { ContentComparer } from "../local/compare.ts";
import { OwnFolders, type OwnPlaces } from "../local/own_folders.ts";
import type { TreeReader } from "../repository/tree/tree_reader.ts";
import { BackupReach, requireKnownReach, type RuleFileSource, whyReachIsUnknown } from "./backup_reach.ts";
import { type Extra, Extras } from "./extras.ts";
import { type FolderCursor, pathIn } from "./folder_cursor.ts";
import { changedMeanwhile, makeWritable, setFolderMode } from "./metadata.ts";
import type { RestoreEvent, RestoreReport } from "./report.ts";
import type { Selection } from "./selection.ts";
import type { Target } from "./target.ts";

export interface DeletionTerms extends Pick<RuleFileSource, "readStored"> {
  /** Goes ahead without a question. */
  yes?: boolean;
  /** Absent where nobody is there to answer. */
  confirm?(question: string): Promise<boolean>;
  /** Set if files that differ are replaced only because of `--delete`, so that this needs a yes too. */
  impliesOverwrite?: boolean;
}

export interface ExtrasOptions {
  /** Without it, the extra files are only counted. */
  deletion?: DeletionTerms;
  /** The folder of firn's history, and the files of its settings. */
  stateFolder?: string;
  settingsFiles?: readonly string[];
  conflict?: string;
  dryRun?: boolean;
}

interface Restoring {
  view: OwnPlaces & { trees: TreeReader };
  selection: Selection;
  target: Target;
  comparer: ContentComparer;
  scratch: Scratch;
  report: RestoreReport;
}

/** Removes one name, if it is still what was listed. A folder goes only if it is empty. */
function remove(cursor: FolderCursor, extra: Extra): void {
  const folder = cursor.enter(parentPath(extra.path));
  const { files } = folder;
  const local = pathIn(folder, extra.path);
  const stat = files.find(local);
  if (!stat) return;
  const isFolder = extra.kind === "directory";
  const isSame = stat.kind === extra.kind && folder.stat.volume === extra.volume &&
    (isFolder || (stat.size === extra.size && sameTime(stat.mtime, extra.mtime)));
  if (!isSame) throw changedMeanwhile(local);
  const wasReadOnly = makeWritable(files, folder.path, folder.stat);
  try {
    if (isFolder) files.removeDirectory(local);
    else files.remove(local);
  } finally {
    if (wasReadOnly) setFolderMode(folder, folder.stat.mode);
  }
}

/** Deals with what the target has and the snapshot lacks. */
export class ExtraFiles {
  /** Set if `--delete` has left the target with something that it should have deleted, or could not look at. */
  isUnfinished = false;

  constructor(
    private readonly context: Context<RestoreEvent>,
    private readonly restoring: Restoring,
    private readonly options: ExtrasOptions,
  ) {
    if (options.deletion) requireKnownReach(restoring.selection.snapshot);
  }

  /** Comes before the first write. It fails unless the files that differ may be replaced. */
  async agreeToReplace(): Promise<void> {
    const { deletion } = this.options;
    const { report: { replacing }, target } = this.restoring;
    if (!deletion?.impliesOverwrite || deletion.yes || replacing === 0) return;
    const files = `${plural(replacing, "file that differs", "files that differ")} from the snapshot`;
    if (await deletion.confirm?.(`Replace ${files} in ${printablePath(target.path)}?`)) return;
    throw new UsageError(
      "not-confirmed",
      `Nothing was changed. --delete also replaces ${files}. To see the changes, add --dry-run -v. ` +
        "To agree to them, add --yes.",
    );
  }

  /** Comes after the last write, or in a dry run after the plan. */
  async settle(): Promise<void> {
    const { deletion, dryRun } = this.options;
    const { target, selection, report: { counts } } = this.restoring;
    const mayHaveAny = target.found && !whyReachIsUnknown(selection.snapshot) &&
      (deletion || selection.chosen.some(({ entry }) => entry.kind === "directory"));
    if (!mayHaveAny) return;
    const extras = await this.#find();
    counts.extra = extras.count;
    if (!deletion || extras.count === 0) return;
    const files = plural(extras.count, "extra file");
    // An extra file may be the renamed, and only good, copy of one that did not come back.
    if (counts.failed + counts.pending + counts.kept + counts.substituted > 0) {
      const verb = dryRun ? "would be" : "was";
      return this.#giveUp(
        `Nothing ${verb} deleted, because not every file ${verb} restored. The target has ${files}.`,
      );
    }
    this.#list(extras);
    if (dryRun) return void (counts.deleted = extras.count);
    if (!deletion.yes && !await deletion.confirm?.(`Delete ${files} from ${printablePath(target.path)}?`)) {
      return this.#giveUp(`Nothing was deleted.${deletion.confirm ? "" : ` To delete ${files}, add --yes.`}`);
    }
    await this.#delete(extras);
  }

  #find(): Promise<Extras> {
    const { view, selection, target, comparer, scratch, report } = this.restoring;
    const { deletion, stateFolder, settingsFiles, conflict } = this.options;
    startPhase(this.context, "Looking for extra files");
    const onUnknown = (path: RelativePath, reason: string): void => {
      if (!deletion) return;
      this.#giveUp(
        `Cannot look for extra files at ${printablePath(path) || "."}: ${reason.replace(/\.$/, "")}.`,
      );
    };
    const onSpared = (path: RelativePath, reason: string): void => {
      if (!deletion) return;
      report.counts.spared++;
      this.context.emit({ kind: "detail", message: `not deleting ${printablePath(path) || "."}: ${reason}` });
    };
    return Extras.find({
      ...{ trees: view.trees, selection, target, signal: this.context.signal, onSpared, onUnknown },
      reach: new BackupReach(view.trees, selection, deletion && { ...deletion, comparer }, onUnknown),
      own: new OwnFolders(view, stateFolder, settingsFiles),
      keepsBoth: conflict === "keep-both",
    }, scratch);
  }

  #list(extras: Extras): void {
    const { selection, report } = this.restoring;
    for (const trees of extras.outermost.batches()) {
      for (const { path, isFolder, weight: files } of trees) {
        report.tell({ kind: "to-delete", path, isFolder, files });
      }
    }
    if (selection.snapshot.rules) return;
    report.warn(
      "This snapshot does not record the rules that it was taken with. The list may hold files that the backup " +
        "left out on purpose, and that exist nowhere else. Protect them with --exclude.",
    );
  }

  async #delete(extras: Extras): Promise<void> {
    const { context, restoring: { target, report } } = this;
    startPhase(context, "Deleting", { files: 0, totalFiles: extras.count });
    for (const batch of extras.all.batches()) {
      context.signal.throwIfAborted();
      using cursor = target.cursor();
      for (const extra of batch) {
        try {
          remove(cursor, extra);
          context.progress.files = report.counts.deleted += extra.weight;
        } catch (error) {
          if (!isFileError(error)) throw error;
          this.isUnfinished = true;
          report.notice(extra.path, `cannot be deleted (${error.reason})`);
        }
      }
      await yieldToEvents();
    }
  }

  #giveUp(message: string): void {
    this.isUnfinished = true;
    this.restoring.report.warn(message);
  }
}
