// Which paths of the target the backup would have taken, had they been there. Only those can be extra: of any
// other path, the snapshot says nothing.
import { DamageError, OfflineError, UsageError } from "../base/errors.ts";
import { readWholeFile } from "../files/file_operations.ts";
import { FileError, type FileStat, toMilliseconds, unlessFileError } from "../files/file_system.ts";
import { baseName, childPath, localPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { shortId } from "../format/ids.ts";
import { purgedHash } from "../format/purged_names.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { ContentComparer } from "../local/compare.ts";
import {
  byRule,
  type Exclusion,
  MAX_RULE_FILE_BYTES,
  PathFilter,
  type PathSelection,
  type ReadRuleFile,
  RULE_FILES,
  selectionOf,
} from "../local/path_filter.ts";
import type { TreeReader, Visit } from "../repository/tree/tree_reader.ts";
import type { Selection } from "./selection.ts";
import { foldedName } from "./target_names.ts";

/** For rule files whose copy in the target must not be taken on trust. */
export interface RuleFileSource {
  comparer: ContentComparer;
  /** Reads a file of the snapshot, if it is online. */
  readStored(file: Visit): Promise<Uint8Array>;
}

/** A folder as both sides have it. `path` is in the snapshot, and `location` on this machine. */
export interface RuledPlace {
  path: RelativePath;
  location?: string;
  names: readonly string[];
  /** The rule files that the snapshot has there. */
  stored: readonly Entry[];
}

/** Returns why the snapshot cannot tell what is extra, if it cannot. It completes "The snapshot …". */
export function whyReachIsUnknown({ partial, command, rules, purged }: Snapshot): string | undefined {
  if (partial) return "is partial: it lacks all that its run had not reached";
  if (command) return "holds the output of a command, not a folder";
  if (purged === "many") return "has had too many files purged to record them";
  if (rules && !selectionOf(rules)) {
    return "does not record all its paths and rules in a form that firn can read";
  }
}

export function requireKnownReach(snapshot: Snapshot): void {
  const reason = whyReachIsUnknown(snapshot);
  if (!reason) return;
  throw new UsageError(
    "cannot-delete",
    `Snapshot ${shortId(snapshot.id)} ${reason}. So --delete cannot tell which files are extra. ` +
      "Restore into a new folder instead.",
  );
}

function readLocal(location: string | undefined, name: string): Uint8Array {
  const files = openFileSystem();
  if (location === undefined) throw new FileError("ENOENT", "It lies above the target", "read", name);
  return readWholeFile(files, files.realPath(localPath(location, name as RelativePath)), MAX_RULE_FILE_BYTES);
}

export class BackupReach {
  readonly #settings: PathSelection;
  readonly #purged: Set<string>;

  /** Without `source`, the target's rule files stand for the snapshot's. That is good enough for a count. */
  constructor(
    private readonly trees: TreeReader,
    private readonly selection: Selection,
    private readonly source: RuleFileSource | undefined,
    private readonly onFault: (path: RelativePath, message: string) => void,
  ) {
    const { rules, purged } = selection.snapshot;
    this.#purged = new Set(Array.isArray(purged) ? purged : []);
    this.#settings = rules ? selectionOf(rules)! : {};
  }

  /** Returns the rules of the folders above a subfolder. If `target` is in its old place, their local files count too. */
  async aboveTarget(target: string): Promise<PathFilter> {
    const { base, way } = this.selection;
    const root = target.endsWith(`/${base}`) ? target.slice(0, -base.length) : undefined;
    let filter = PathFilter.aboveRoot(this.#settings);
    for (const { path, entry } of way.slice(0, -1)) {
      const stored: Entry[] = [];
      for await (const entries of this.trees.listing(entry)) {
        stored.push(...entries.filter(({ name }) => RULE_FILES.includes(name)));
      }
      const location = root && localPath(root, path);
      const names = RULE_FILES.filter((name) =>
        location && openFileSystem().find(localPath(location, name as RelativePath))
      );
      filter = await this.within(filter, { path, location, names, stored });
    }
    return filter;
  }

  /**
   * A rule file counts as the snapshot has it. One that the snapshot lacks may have left itself out, or may be newer.
   * So it protects what it leaves out, and exposes nothing.
   */
  async within(above: PathFilter, { path, location, names, stored }: RuledPlace): Promise<PathFilter> {
    const contents = new Map<string, Uint8Array | FileError>();
    const isRead = (name: string): boolean =>
      name === ".firnignore" || (name === ".gitignore" && this.#settings.gitignore === true);
    const trusted = this.source ? stored : [];
    for (const entry of trusted.filter(({ name, kind }) => kind === "file" && isRead(name))) {
      contents.set(
        entry.name,
        await this.#readStored({ path: childPath(path, entry.name), entry }, location),
      );
    }
    const read: ReadRuleFile = (file) => {
      const content = contents.get(baseName(file)) ?? readLocal(location, baseName(file));
      if (content instanceof FileError) throw content;
      return content;
    };
    const all = trusted.length > 0 ? [...names, ...trusted.map(({ name }) => name)] : names;
    const isStored = (name: string): boolean =>
      stored.some((file) => file.name === name && file.kind === "file");
    return above.within(path, all, read, this.onFault, RULE_FILES.filter((name) => !isStored(name)));
  }

  /** For a folder that the snapshot lacks. */
  leavesOutFolder(above: PathFilter, { path, location, names }: RuledPlace): string | undefined {
    return above.byContent(path, names, (file) => readLocal(location, baseName(file)))?.reason;
  }

  /** Whether a rule leaves out another spelling of the path. That counts where letter case does not. */
  leavesOutInAnyCase(filter: PathFilter, path: RelativePath, isFolder: boolean): Exclusion | undefined {
    const folded = foldedName(path);
    const line = this.#settings.scope?.rules.find((rule) =>
      !rule.include && foldedName(rule.path) === folded
    );
    if (line) return { by: "rule", reason: `- ${line.path} (scope)` };
    const rule = filter.exclude.inAnyCase.match(path, isFolder);
    return rule && byRule(rule);
  }

  /** The source may now have the only copy of such a path. */
  mayHaveBeenPurged(path: RelativePath): boolean {
    return this.#purged.size > 0 && this.#purged.has(purgedHash(baseName(path)));
  }

  /** A path that no run could ever read has no entry and no mark. The snapshot only counts such paths. */
  mayHaveBeenUnreadable({ mtime }: FileStat): boolean {
    const { counts, finished } = this.selection.snapshot;
    return counts.unreadable > 0 && toMilliseconds(mtime) <= Date.parse(finished);
  }

  /** The target's copy serves if it is the same, because the snapshot's may be in the Archive tier. */
  async #readStored(file: Visit, folder: string | undefined): Promise<Uint8Array | FileError> {
    const { comparer, readStored } = this.source!;
    const { entry, path } = file;
    if (entry.size > MAX_RULE_FILE_BYTES) return new FileError("EFBIG", "It is too large", "read", path);
    const location = folder && localPath(folder, entry.name as RelativePath);
    const stat = location ? unlessFileError(() => openFileSystem().find(location)) : undefined;
    if (stat?.kind === "file" && stat.size === entry.size) {
      const [verdict] = await comparer.compare([{ location: location!, stat, entry }]);
      const bytes = verdict === "same" && unlessFileError(() => readLocal(folder, entry.name));
      if (bytes) return bytes;
    }
    try {
      return await readStored(file);
    } catch (error) {
      if (!(error instanceof DamageError || error instanceof OfflineError)) throw error;
      const reason = error instanceof DamageError
        ? "It is damaged in the repository"
        : "It is in the Archive tier";
      return new FileError("EIO", reason, "read", path);
    }
  }
}
