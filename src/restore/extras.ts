// Finds what the target has and the snapshot lacks. It changes nothing, follows no symlink, and holds every
// reason for which such a path must stay. Whatever is in doubt stays.
import { DamageError } from "../base/errors.ts";
import type { DiskList, Scratch } from "../base/scratch.ts";
import { yieldToEvents } from "../base/stages.ts";
import { type FileStat, isFileError } from "../files/file_system.ts";
import { childPath, localPath, parentPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import { shortId } from "../format/ids.ts";
import { looksLikeRepository, type OwnFolders } from "../local/own_folders.ts";
import { type PathFilter, RULE_FILES } from "../local/path_filter.ts";
import { MARKER_NAME } from "../local/restore_marker.ts";
import { checkDepth, type TreeReader } from "../repository/tree/tree_reader.ts";
import type { BackupReach } from "./backup_reach.ts";
import type { Choice, Selection } from "./selection.ts";
import { isTemporaryName } from "./side_names.ts";
import type { Target } from "./target.ts";
import { TargetNames } from "./target_names.ts";

/** firn's own, and those of Arius. */
const POINTER_NAME = /\.pointer\.(firn|arius)$/i;
const NAMES_PER_PAUSE = 512;

/** Something that may be deleted, as it was seen. */
export interface Extra extends Pick<FileStat, "kind" | "size" | "mtime"> {
  path: RelativePath;
  /** The volume of its folder. */
  volume: number;
  /** What it counts for: a file or an empty folder is one, and any other folder none. */
  weight: number;
}

/** A file, or a folder with all in it. */
export interface ExtraTree {
  path: RelativePath;
  isFolder: boolean;
  weight: number;
}

export interface ExtrasListener {
  /** `reason` completes "It stays, because …". */
  onSpared(path: RelativePath, reason: string): void;
  /** Nobody can say whether anything there is extra. */
  onUnknown(path: RelativePath, reason: string): void;
}

export interface ExtrasSearch extends ExtrasListener {
  trees: TreeReader;
  selection: Selection;
  reach: BackupReach;
  target: Target;
  own: OwnFolders;
  /** Whether the snapshot's files lie beside the target's, under names of their own. */
  keepsBoth: boolean;
  signal: AbortSignal;
}

/** A name in the target. */
interface Found {
  path: RelativePath;
  /** The path by which rules judge it. It differs in and below a folder that gave way to a file. */
  judged: RelativePath;
  stat: FileStat;
  /** Set for a folder that the snapshot has too. */
  stored?: Entry;
  choice: Choice;
  /** False for a folder that is only on the way to the restore's paths. */
  isChosen: boolean;
  depth: number;
}

/** A folder that the search is in. */
interface Searched extends Found {
  names: TargetNames;
  filter: PathFilter;
}

export class Extras {
  /** Each folder comes after all that is in it. */
  readonly all: DiskList<Extra>;
  /** The same, without what lies in an extra folder. */
  readonly outermost: DiskList<ExtraTree>;
  count = 0;
  readonly #chosen: Set<RelativePath>;
  readonly #onTheWay = new Set<RelativePath>();
  readonly #sideName: RegExp;
  #steps = 0;

  private constructor(private readonly search: ExtrasSearch, scratch: Scratch) {
    this.all = scratch.list();
    this.outermost = scratch.list();
    this.#chosen = new Set(search.selection.paths);
    for (let path of this.#chosen) while (path !== ROOT) this.#onTheWay.add(path = parentPath(path));
    this.#sideName = new RegExp(`\\.(restored|replaced)-${shortId(search.selection.snapshot.id)}(-\\d+)?`);
  }

  static async find(search: ExtrasSearch, scratch: Scratch): Promise<Extras> {
    const { target, selection, reach, own } = search;
    const extras = new Extras(search, scratch);
    const within = own.around(target.path);
    if (within) search.onSpared(ROOT, `it is part of ${within}`);
    else {
      await extras.#attempt(ROOT, async () => {
        const [stat, isChosen] = [openFileSystem().stat(target.path), extras.#chosen.has(ROOT)];
        const top = { path: ROOT, judged: ROOT, stat, stored: selection.top.entry, isChosen, depth: 0 };
        return await extras.#folder(
          { ...top, choice: selection.topChoice },
          await reach.aboveTarget(target.path),
        );
      });
    }
    return extras;
  }

  /** Returns the folder if it is extra with all in it. Otherwise it lists the extra trees in it. */
  async #folder(found: Found, above: PathFilter): Promise<ExtraTree | undefined> {
    const { selection, reach, target } = this.search;
    checkDepth(found.depth);
    const names = new TargetNames(localPath(target.path, found.path));
    const place = { path: selection.inSnapshot(found.judged), location: names.location, names: names.all };
    const reason = this.#whyFolderStays(found, names, above) ??
      (found.stored ? undefined : reach.leavesOutFolder(above, { ...place, stored: [] }));
    if (reason) return void this.search.onSpared(found.path, reason);

    const ruleFiles: Entry[] = [];
    const subfolders: Entry[] = [];
    for await (const entries of found.stored ? this.search.trees.listing(found.stored) : []) {
      for (const entry of entries) {
        if (RULE_FILES.includes(entry.name)) ruleFiles.push(entry);
        if (names.match(entry.name) && entry.kind === "directory") subfolders.push(entry);
      }
    }
    const unmatched = names.unmatched();
    if (unmatched.length + subfolders.length === 0) return this.#emptied(found, []);
    const filter = await reach.within(above, { ...place, stored: ruleFiles });
    if (filter.context === undefined) return undefined;
    const folder = { ...found, names, filter };
    for (const entry of subfolders) await this.#name(folder, entry.name, entry);
    if (names.isAmbiguous) {
      return void this.search.onUnknown(found.path, "this file system spells one of its names differently");
    }
    const trees: ExtraTree[] = [];
    for (const name of unmatched) {
      const tree = await this.#name(folder, name);
      if (tree) trees.push(tree);
    }
    const whole = trees.length === unmatched.length ? this.#emptied(found, trees) : undefined;
    if (!whole) trees.forEach((tree) => this.outermost.add(tree));
    return whole;
  }

  /** For a folder in which only `trees` are left. */
  #emptied({ path, stat, stored, choice }: Found, trees: ExtraTree[]): ExtraTree | undefined {
    if (stored || choice !== "included") return undefined;
    this.#add(path, stat, stat.volume, trees.length === 0 ? 1 : 0);
    return { path, isFolder: true, weight: trees.reduce((sum, { weight }) => sum + weight, 0) || 1 };
  }

  async #name(folder: Searched, name: string, stored?: Entry): Promise<ExtraTree | undefined> {
    const { selection, target, keepsBoth, signal, onSpared } = this.search;
    if (++this.#steps % NAMES_PER_PAUSE === 0) await yieldToEvents();
    signal.throwIfAborted();
    const path = childPath(folder.path, name);
    // Nothing in such a folder is from before the restore.
    if (stored && target.newTopFolders.has(path)) return undefined;
    const side = stored ? undefined : this.#sideName.exec(name)?.[1];
    if (path === MARKER_NAME || isTemporaryName(target.token, name) || (keepsBoth && side)) return undefined;
    const judged = childPath(folder.judged, side === "replaced" ? name.replace(this.#sideName, "") : name);
    const isChosen = folder.isChosen || this.#chosen.has(judged);
    if (!isChosen && !(stored && this.#onTheWay.has(judged))) return undefined;
    return await this.#attempt(path, () => {
      const stat = folder.names.find(name);
      const isFolder = stat?.kind === "directory";
      if (!stat || (stored && !isFolder)) return undefined;
      const choice = selection.choice(judged, isFolder, folder.choice);
      if (choice === "excluded" || (choice === "not-included" && !isFolder)) return undefined;
      if (!stored && folder.names.foldsCase && selection.excludesInAnyCase(judged, isFolder)) {
        return undefined;
      }
      const found = { path, judged, stat, stored, choice, isChosen, depth: folder.depth + 1 };
      const reason = this.#whyItIsForeign(folder, found) ??
        (stored ? undefined : this.#whyItWasLeftOut(folder, found, name));
      if (reason) return void onSpared(path, reason);
      if (isFolder) return this.#folder(found, folder.filter);
      this.#add(path, stat, folder.stat.volume, 1);
      return { path, isFolder, weight: 1 };
    });
  }

  #whyItIsForeign(folder: Searched, { path, stat }: Found): string | undefined {
    // On an overlay, a file reports the volume of its layer.
    if (stat.mountRoot || (stat.kind === "directory" && stat.volume !== folder.stat.volume)) {
      return "another file system is mounted there";
    }
    const own = this.search.own.nameOf(localPath(this.search.target.path, path), stat);
    return own && `it is ${own}`;
  }

  #whyItWasLeftOut({ filter, names }: Searched, { judged, stat }: Found, name: string): string | undefined {
    const { selection, reach } = this.search;
    const [path, isFolder] = [selection.inSnapshot(judged), stat.kind === "directory"];
    if (POINTER_NAME.test(name)) return "it is a pointer";
    if (isFolder && name === "lost+found") return "it belongs to the file system";
    if (stat.placeholder) return "its content is only in the cloud";
    const exclusion = filter.byName(path, isFolder) ?? (isFolder ? undefined : filter.byStat(stat)) ??
      (names.foldsCase ? reach.leavesOutInAnyCase(filter, path, isFolder) : undefined);
    if (exclusion) return `the backup leaves it out: ${exclusion.reason}`;
    if (reach.mayHaveBeenPurged(path)) return "something of that name was purged from the snapshot";
    if (!isFolder && reach.mayHaveBeenUnreadable(stat)) {
      return "it is older than the snapshot, and may be one of the paths that the backup could not read";
    }
  }

  #whyFolderStays(
    { path, judged, stored }: Found,
    { location, all: names }: TargetNames,
    above: PathFilter,
  ): string | undefined {
    if (stored?.unreadableSince) return "the backup could not read it";
    if (looksLikeRepository(location, names)) return "it is a repository";
    if (path !== ROOT && names.includes(MARKER_NAME)) return "a restore into it has not ended";
    // A mount point that the backup did not enter is stored as an empty folder.
    const inSnapshot = this.search.selection.inSnapshot(judged);
    if (stored?.size === 0 && names.length > 0 && inSnapshot !== ROOT && above.stopsAtMount(inSnapshot)) {
      return "it may have been a mount point, which the backup did not enter (--one-file-system)";
    }
  }

  #add(path: RelativePath, { kind, size, mtime }: FileStat, volume: number, weight: number): void {
    this.all.add({ path, kind, size, mtime, volume, weight });
    this.count += weight;
  }

  async #attempt(
    path: RelativePath,
    look: () => ExtraTree | undefined | Promise<ExtraTree | undefined>,
  ): Promise<ExtraTree | undefined> {
    try {
      return await look();
    } catch (error) {
      if (!isFileError(error) && !(error instanceof DamageError)) throw error;
      this.search.onUnknown(path, isFileError(error) ? error.reason : error.message);
    }
  }
}
