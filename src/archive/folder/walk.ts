// The walk: turns the names in a folder into items, each folder's in the order of their bytes. It reads no content.
import { UsageError } from "../../base/errors.ts";
import { checkFileSize, tryAttributes } from "../../files/file_operations.ts";
import { FileError, type FileStat, isFileError, unlessFileError } from "../../files/file_system.ts";
import { baseName, childPath, type RelativePath, ROOT } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import { pointerLine, pointerPath } from "../../format/pointer.ts";
import type { PointerReading } from "../../local/local.ts";
import { OwnFolders } from "../../local/own_folders.ts";
import { type Exclusion, type PathSelection, rootContext, RULE_FILES } from "../../local/path_filter.ts";
import { MARKER_NAME } from "../../local/restore_marker.ts";
import type { Subtree } from "../../format/subtree.ts";
import { type Batch, entryOf, type FileItem, type Item, ITEMS_PER_BATCH } from "../items.ts";
import { isUnfinishedPointer } from "../pointers/pointer_files.ts";
import { mayBeRemoved } from "../pointers/pointer_plan.ts";
import type { Attempt } from "../source.ts";
import { Exclusions } from "./exclusions.ts";
import type { Treatments } from "./folder_rules.ts";
import { isMountPoint, Mounts } from "./mounts.ts";
import {
  doubted,
  type EnteredFolder,
  expectEarlierNames,
  expectNames,
  listFolder,
  openFolder,
} from "./open_folder.ts";
import { compareSubtree, type EarlyScan, isScanOf, type SubtreeScan } from "./scan_subtree.ts";
import {
  ariusWarning,
  fileOnlyInArius,
  LISTED_BUT_MISSING,
  type SourceFiles,
  standIn,
} from "./source_files.ts";

const SKIPPED_BECAUSE = {
  "one-file-system": "its content is on another file system (--one-file-system)",
  "kernel": "it holds only the kernel's virtual files",
  "firn": "it shows a mounted backup (firn mount)",
};

const LISTED_PATH_MISSING = "It is among the paths to back up, but does not exist";

export interface FolderWalkOptions extends Treatments {
  selection: PathSelection;
  /** Whether to read files that OneDrive, iCloud or the like would first have to download. */
  downloadPlaceholders?: boolean;
  writePointers?: boolean;
  /** Returns the passphrase. A file that holds it is never deleted. */
  keepSecret?(): string | undefined;
  /** Whether a folder in which nothing has changed is taken from the cache, without a look at each file. */
  takesSubtrees: boolean;
  earlyScan?: EarlyScan;
}

type WalkAttempt = Pick<Attempt, "view" | "history" | "report" | "cache" | "force" | "dryRun">;
type Walked = Batch<Item<"unread">>;

/** Gives everything that the rules let through. Fails if the source is in one of firn's own folders. */
export function walkFolder(
  source: SourceFiles,
  attempt: WalkAttempt,
  options: FolderWalkOptions,
): ReadableStream<Walked> {
  return ReadableStream.from(new Walk(source, attempt, options).batches());
}

class Walk {
  readonly #open: EnteredFolder[] = [];
  readonly #items: Item<"unread">[] = [];
  readonly #exclusions: Exclusions;
  readonly #mounts: Mounts;
  readonly #ownFolders: OwnFolders;
  #steps = 0;

  constructor(
    private readonly source: SourceFiles,
    private readonly attempt: WalkAttempt,
    private readonly options: FolderWalkOptions,
  ) {
    const { stateFolder } = options.selection;
    this.#exclusions = new Exclusions(source, attempt.report, options.selection);
    this.#mounts = new Mounts(source, attempt.force ? [] : attempt.history.earlier);
    this.#ownFolders = new OwnFolders(attempt.view, stateFolder);
    const own = this.#ownFolders.around(source.root);
    if (own) throw new UsageError("bad-source", `Cannot archive ${source.root}: it is part of ${own}.`);
  }

  async *batches(): AsyncGenerator<Walked> {
    const { source, attempt: { view, history, report } } = this;
    try {
      yield* this.#enter(undefined, ROOT, source.files.stat(source.root));
    } catch (error) {
      if (!isFileError(error) || !history.parent) throw error;
      this.#items.push({ type: "unreadable", path: ROOT, reason: error.reason });
    }
    for (let folder; (folder = this.#open.at(-1));) {
      if (folder.unreliable && !folder.earlier) {
        await expectEarlierNames(view.trees, history.parent, report, this.#open.at(-2), folder);
      }
      const name = folder.names.pop();
      if (name === undefined) this.#leave();
      else if (!folder.spentPointers.delete(name)) {
        const path = childPath(folder.path, name);
        let stat: FileStat | undefined;
        try {
          stat = folder.stats?.get(name);
          // A file is examined again when it is read. Anything else needs a fresh look now.
          if (stat?.kind !== "file") stat = source.files.find(source.locate(path));
          const doubt = this.#mounts.doubtAbout(folder, path, stat);
          if (doubt) {
            if (!this.#exclusions.drop(folder, path, true)) throw doubted(doubt, path);
            folder.evidence = undefined;
          } else if (stat && stat.kind !== "directory" && this.options.selection.paths?.namesIn(path)) {
            throw new FileError(
              "ENOTDIR",
              "A listed path leads through it, but it is not a folder",
              "list",
              path,
            );
          } else if (stat?.kind !== "directory") this.#visit(folder, path, name, stat);
          else if (!this.#exclusions.drop(folder, path, true)) {
            // `yield*` would wait a turn for each folder.
            for (const batch of this.#enter(folder, path, stat)) yield batch;
          }
        } catch (error) {
          if (!isFileError(error)) throw error;
          folder.evidence = undefined;
          if (error.errno === "ENOENT") this.#visitMissing(folder, path, name);
          else if (stat || !this.#exclusions.drop(folder, path, true)) {
            this.#emit(folder, { type: "unreadable", path, reason: error.reason });
          }
        }
      }
      if (++this.#steps % ITEMS_PER_BATCH === 0) yield { items: this.#items.splice(0) };
    }
    this.#exclusions.finish();
    yield { items: this.#items };
  }

  /** A name that cannot be found counts as deleted only if a listing that can be trusted agrees. */
  #visitMissing(folder: EnteredFolder, path: RelativePath, name: string): void {
    const { source } = this;
    source.sawVanishing = true;
    const reason = this.options.selection.paths?.leadsTo(path)
      ? LISTED_PATH_MISSING
      : source.isStillListed(path)
      ? LISTED_BUT_MISSING
      : folder.earlier?.has(name) && !this.attempt.force
      ? doubted("It is missing from a mount that lists names wrongly", path).reason
      : undefined;
    if (reason && !this.#exclusions.drop(folder, path, true)) {
      this.#emit(folder, { type: "unreadable", path, reason });
    }
  }

  #emit(folder: EnteredFolder | undefined, item: Item<"unread">): void {
    if (folder) folder.items++;
    if (item.type === "unreadable") folder?.findings.skip(item.path);
    this.#items.push(item);
  }

  #visit(folder: EnteredFolder, path: RelativePath, name: string, stat: FileStat | undefined): void {
    const { source } = this;
    const exclusions = this.#exclusions;
    let unwanted: Exclusion | undefined;
    // Another run may have swapped the file for a pointer since the folder was listed.
    const pointer = !stat || (stat.kind === "file" && folder.pointed.has(name))
      ? source.readPointer(path)
      : undefined;
    if (pointer?.entry) folder.spentPointers.add(pointerPath(name));
    // These depend on something outside the folder, which its signature does not cover.
    if (!stat || stat.links > 1 || (stat.kind === "symlink" && RULE_FILES.includes(name))) {
      folder.evidence = undefined;
    }
    if (!stat) {
      const item = standIn(path, pointer!);
      if (!item) this.#visitMissing(folder, path, name);
      else if (!exclusions.drop(folder, path, false) && !exclusions.dropPointer(folder, path)) {
        this.#emit(folder, item);
      }
    } else if (exclusions.drop(folder, path, false)) return;
    else if (name === MARKER_NAME) exclusions.add(path, "it marks an unfinished restore");
    else if (isUnfinishedPointer(name)) this.#dropUnfinishedPointer(path);
    else if ((unwanted = exclusions.dropByStat(folder, path, stat))) {
      // The summary names large files in every run, so their folder is always walked.
      if (unwanted.by === "size") folder.evidence = undefined;
    } else if (stat.placeholder && !this.options.downloadPlaceholders) {
      const reason = "its content is only in the cloud (--download-placeholders)";
      this.#emit(folder, { type: "unreadable", path, reason, placeholder: entryOf(name, stat) });
    } else if (stat.kind === "file") {
      const absent = fileOnlyInArius(source, path);
      if (absent) folder.onlyInArius.push(absent);
      this.#emit(folder, this.#fileItem(folder, path, name, stat, pointer));
    } else this.#emit(folder, this.#specialItem(folder, path, name, stat));
  }

  *#enter(parent: EnteredFolder | undefined, path: RelativePath, stat: FileStat): Generator<Walked> {
    const { source, options, attempt: { report, force } } = this;
    // A subfolder may take any time, after which the scan's stats are too old.
    if (parent) parent.stats = undefined;
    const entry = entryOf(baseName(path), stat);
    const own = this.#ownFolders.nameOf(source.locate(path), stat);
    if (parent && (own || isMountPoint(parent, stat))) parent.evidence = undefined;
    if (own) return this.#skip(parent, path, `it is ${own}`);
    const reason = parent && this.#mounts.skipping(parent, path, stat);
    if (reason) {
      source.skippedMounts.push({ path, reason });
      this.#items.push({ type: "enter", path, entry }, { type: "leave" });
      return this.#skip(parent, path, SKIPPED_BECAUSE[reason]);
    }
    this.#mounts.note(parent, path, stat);
    const { paths } = options.selection;
    const listed = paths?.namesIn(path);
    const isOnTheWay = parent ? parent.rules.filter.passesThrough(path) : paths?.has(ROOT) === false;
    const expected = isOnTheWay ? undefined : this.#mounts.namesExpectedIn(path);
    // What a folder with listed paths in it comes to depends on the list, so it has no record.
    let scanned = listed ? {} : yield* this.#scan(parent, path, stat);
    if (!isScanOf(scanned, stat)) scanned = {};
    if (scanned.unchanged && !expected) return this.#takeWhole(parent, scanned.unchanged);
    const listing = listFolder(source, parent, path, scanned, force, isOnTheWay ? listed : undefined);
    const marked = parent?.rules.filter.byContent(path, listing.names, source.readRuleFile);
    if (parent && this.#exclusions.dropFor(marked, path)) {
      parent.evidence = undefined;
      return parent.findings.skip(path);
    }
    const folder = openFolder(source, report, options, parent, path, stat, listing, scanned);
    if (expected) expectNames(folder, expected);
    if (listed && !isOnTheWay) expectNames(folder, paths!.namesIn(path)!);
    const passedThrough = isOnTheWay || this.#exclusions.isPassedThrough(path);
    const item = this.#addAttributes(folder, {
      type: "enter",
      path,
      entry,
      passedThrough,
      onTheWay: isOnTheWay,
    });
    this.#open.push(folder);
    this.#emit(parent, item);
  }

  #skip(parent: EnteredFolder | undefined, path: RelativePath, reason: string): void {
    parent?.findings.skip(path);
    this.#exclusions.add(path, reason);
  }

  *#scan(
    parent: EnteredFolder | undefined,
    path: RelativePath,
    stat: FileStat,
  ): Generator<Walked, SubtreeScan> {
    const {
      source,
      source: { files },
      options,
      options: { takesSubtrees },
      attempt: { cache: { subtrees } },
    } = this;
    if (parent?.remote || parent?.unreliable) return {};
    const context = parent ? parent.rules.filter.context : rootContext(options.selection);
    // An attempt that takes no subtrees still needs the signature, to record it.
    const fits = (record: Subtree): boolean => takesSubtrees && record.context === context;
    const known = parent?.scanned?.get(baseName(path));
    if (known && isScanOf(known, stat) && (!known.unchanged || fits(known.unchanged))) return known;
    const begun = parent ? undefined : options.earlyScan?.take();
    const steps = begun && takesSubtrees
      ? begun
      : compareSubtree({ files, subtrees, root: source.root }, path, fits);
    while (true) {
      const step = steps.next();
      if (step.done) return step.value;
      if (++this.#steps % ITEMS_PER_BATCH === 0) yield { items: this.#items.splice(0) };
    }
  }

  #takeWhole(parent: EnteredFolder | undefined, subtree: Subtree): void {
    this.attempt.report.counts.excluded += subtree.excluded;
    this.source.excludedByRules += subtree.excludedByRules;
    for (const message of subtree.warnings ?? []) this.attempt.report.warn(message);
    parent?.findings.add(subtree);
    this.#emit(parent, { type: "subtree", entry: subtree.entry, totals: subtree, record: subtree });
  }

  #leave(): void {
    const folder = this.#open.pop()!;
    if (folder.onlyInArius.length > 0) folder.findings.warn(ariusWarning(folder.onlyInArius));
    const findings = folder.findings.finish();
    const evidence = folder.evidence && findings && Object.assign(folder.evidence, findings);
    if (evidence) {
      evidence.excluded = this.attempt.report.counts.excluded - evidence.excluded;
      evidence.excludedByRules = this.source.excludedByRules - evidence.excludedByRules;
    }
    this.#items.push({ type: "leave", evidence, items: folder.items });
  }

  #linkedEntry(path: RelativePath, name: string, stat: FileStat): Entry {
    const entry = entryOf(name, stat);
    // With rounded inodes, different files would pass for names of one.
    if (stat.links > 1 && !stat.roundedInode) {
      entry.hardLink = this.attempt.cache.hardLinks.groupOf(path, stat);
    }
    return entry;
  }

  #fileItem(
    { rules, remote, unreliable }: EnteredFolder,
    path: RelativePath,
    name: string,
    stat: FileStat,
    pointer?: PointerReading,
  ): FileItem<"unread"> {
    checkFileSize(stat, path);
    const item: FileItem<"unread"> = {
      type: "file",
      path,
      entry: this.#linkedEntry(path, name, stat),
      state: "unread",
      ctime: stat.ctime,
      inode: stat.inode,
      lane: rules.laneOf(path, false),
      remote: remote || stat.roundedInode === true,
      // Later stages set these. Room that is made afterwards costs time with each file.
      record: undefined,
      fingerprint: undefined,
      attributeFault: undefined,
      chunk: undefined,
    };
    if (unreliable) item.unreliable = true;
    if (pointer) item.pointer = pointer.entry ? pointerLine(pointer.entry) : "taken";
    if (pointer?.fault) {
      this.attempt.report.problem(path, `its pointer ${pointer.fault}. The file itself is archived`);
    }
    if (rules.removes(path, false) && mayBeRemoved(this.source, item, this.options.keepSecret?.())) {
      item.remove = true;
    }
    return item;
  }

  /** Reads the extended attributes of a folder or special file. Trouble with them costs nothing else. */
  #addAttributes(
    folder: EnteredFolder,
    item: Extract<Item, { type: "enter" | "entry" }>,
  ): Item<"unread"> {
    const { attributes, attributeFault } = tryAttributes(() =>
      this.source.files.attributes(this.source.locate(item.path))
    );
    item.entry.attributes = attributes;
    item.attributeFault = attributeFault;
    if (attributeFault) folder.evidence = undefined;
    return item;
  }

  /** A symlink, FIFO or device. */
  #specialItem(
    folder: EnteredFolder,
    path: RelativePath,
    name: string,
    stat: FileStat,
  ): Item<"unread"> {
    const entry = this.#linkedEntry(path, name, stat);
    if (stat.kind === "symlink") entry.target = this.source.files.readLink(this.source.locate(path));
    return this.#addAttributes(folder, { type: "entry", path, entry });
  }

  /** What a killed run left is never archived, and a run that writes pointers clears it. */
  #dropUnfinishedPointer(path: RelativePath): void {
    const { source } = this;
    if (this.options.writePointers && !this.attempt.dryRun) {
      unlessFileError(() => source.files.remove(source.locate(path)));
    }
  }
}
