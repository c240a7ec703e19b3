// A folder that the walk has entered: its names, its rules, and how far its file system can be trusted.
import { DamageError } from "../../base/errors.ts";
import { MAX_NAMES } from "../../files/file_operations.ts";
import { FileError, type FileStat, type FileSystem, unlessFileError } from "../../files/file_system.ts";
import { baseName, childPath, compareNames, type RelativePath } from "../../files/names.ts";
import { FAT_TYPES, volumeType } from "../../files/volume_types.ts";
import type { Entry } from "../../format/entry.ts";
import { MAX_TREE_DEPTH } from "../../format/listing.ts";
import { pointedName, pointerPath } from "../../format/pointer.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { PathSelection } from "../../local/path_filter.ts";
import { MARKER_NAME } from "../../local/restore_marker.ts";
import type { TreeReader } from "../../repository/tree/tree_reader.ts";
import type { FolderEvidence } from "../../format/subtree.ts";
import type { Reporter } from "../report.ts";
import { Findings, type RuledFolder } from "./exclusions.ts";
import { FolderRules, type Treatments } from "./folder_rules.ts";
import { isMountPoint } from "./mounts.ts";
import type { SubtreeScan } from "./scan_subtree.ts";
import type { SourceFiles } from "./source_files.ts";

/** A folder that the walk is in. */
export interface EnteredFolder extends RuledFolder {
  path: RelativePath;
  depth: number;
  /** Still to be visited, the next one last. A pointer adds its file's name. */
  names: string[];
  /** The stats that the scan took of those names, while they are fresh. */
  stats?: Map<string, FileStat>;
  /** The names that have a pointer. */
  pointed: Set<string>;
  /** The files of which it holds only an Arius pointer. */
  onlyInArius: RelativePath[];
  /** The pointers that have stood in for their files. */
  spentPointers: Set<string>;
  volume: number;
  /** Whether it is on a network, FUSE or FAT file system, whose stats do not prove that a file is unchanged. */
  remote: boolean;
  /** Set in and below a folder that lists a name twice. No answer of the file system is taken on trust there. */
  unreliable: boolean;
  /** What an unreliable folder held at the last snapshot. */
  earlier?: Map<string, Entry>;
  scanned?: Map<string, SubtreeScan>;
  /** Dropped once anything in the folder depends on more than its signature shows. Its counts are those at the start. */
  evidence?: FolderEvidence;
  /** How many of its names have given an item. */
  items: number;
}

export interface FolderNames {
  /** In the order of their bytes, each once. */
  names: string[];
  /** A name that the folder lists more than once. */
  repeated?: string;
}

function sorted(names: string[]): FolderNames {
  const repeated = names.sort(compareNames).find((name, at) => name === names[at + 1]);
  return repeated === undefined ? { names } : { names: [...new Set(names)], repeated };
}

/** Stands in for the listing of a folder that is only on the way to listed paths. Its other names do not matter. */
function namesOnTheWay(source: SourceFiles, folder: RelativePath, listed: Iterable<string>): string[] {
  const isThere = (name: string): boolean =>
    unlessFileError(() => source.files.find(source.locate(childPath(folder, name)))) !== undefined;
  const names = new Set(listed);
  for (const name of [...names].map(pointerPath).concat(MARKER_NAME)) if (isThere(name)) names.add(name);
  return [...names];
}

/** Fails with a `FileError` if the folder has to count as unreadable. */
export function listFolder(
  source: SourceFiles,
  parent: EnteredFolder | undefined,
  path: RelativePath,
  { signature }: SubtreeScan,
  force: boolean,
  only?: Iterable<string>,
): FolderNames {
  const location = source.locate(path);
  if (parent?.depth === MAX_TREE_DEPTH) {
    throw new FileError("ELOOP", `Folders nest over ${MAX_TREE_DEPTH} deep`, "list", location);
  }
  const stats = signature?.stats;
  const known = only ? namesOnTheWay(source, path, only) : stats && [...stats.keys()];
  let listing = sorted(known ?? source.files.names(location, MAX_NAMES));
  // A sound file system may repeat a name that is replaced while its folder is listed.
  if (listing.repeated !== undefined) listing = sorted(source.files.names(location, MAX_NAMES));
  // A folder that may be listed but not searched fails here once, not for each name in it.
  if (!stats && listing.names.length > 0) source.files.stat(`${location}/.`);
  if (parent && !force && listing.names.includes(MARKER_NAME)) {
    throw doubted("A restore into it has not finished", location);
  }
  return listing;
}

/** Makes a path count as unreadable, because what it holds now may not be its content. */
export function doubted(doubt: string, location: string): FileError {
  return new FileError("EBUSY", `${doubt} (--force accepts that)`, "list", location);
}

/** Has the walk look for these names too, before it has visited any. */
export function expectNames(folder: EnteredFolder, names: Iterable<string>): void {
  folder.names = [...new Set([...folder.names, ...names])].sort(compareNames).reverse();
}

/** A listing that repeats names may also skip some, so those of the last snapshot are looked for one by one. */
export async function expectEarlierNames(
  trees: TreeReader,
  last: Snapshot | undefined,
  report: Reporter,
  parent: EnteredFolder | undefined,
  folder: EnteredFolder,
): Promise<void> {
  const earlier = folder.earlier = new Map<string, Entry>();
  try {
    const entry = parent?.earlier
      ? parent.earlier.get(baseName(folder.path))
      : last && (await trees.find(last.root, folder.path))?.entry;
    for await (const children of entry?.kind === "directory" ? trees.listing(entry) : []) {
      for (const child of children) earlier.set(child.name, child);
    }
  } catch (error) {
    if (!(error instanceof DamageError)) throw error;
    report.problem(folder.path, `its earlier list of files cannot be read: ${error.message}`);
  }
  expectNames(folder, earlier.keys());
}

function hasWeakStats(files: FileSystem, location: string): boolean {
  return files.isRemote(location) || FAT_TYPES.has(volumeType(location));
}

export function openFolder(
  source: SourceFiles,
  report: Reporter,
  options: Treatments & { selection: PathSelection },
  parent: EnteredFolder | undefined,
  path: RelativePath,
  stat: FileStat,
  { names, repeated }: FolderNames,
  { signature, below }: SubtreeScan,
): EnteredFolder {
  const sameMount = isMountPoint(parent, stat) ? undefined : parent;
  const remote = sameMount?.remote ?? hasWeakStats(source.files, source.locate(path));
  const unreliable = repeated !== undefined || sameMount?.unreliable === true;
  if (repeated !== undefined) {
    source.unreliableVolumes.add(stat.volume);
    report.problem(
      childPath(path, repeated),
      "its folder lists this name twice, and only one file of a name can be archived. Rename one, or check " +
        "the mount. Until then, every run reads all files in and below that folder",
    );
  }
  const above = parent?.rules ?? FolderRules.aboveRoot(options, options.selection);
  const rules = above.within(source, report, path, names);
  const pointed = new Set<string>();
  for (const name of names) {
    const fileName = pointedName(name);
    if (fileName !== undefined) pointed.add(fileName);
  }
  const findings = new Findings(report, path, rules.filter.exclude, parent?.findings);
  const isPlain = signature && rules.filter.context && !remote && !unreliable && pointed.size === 0 &&
    !names.includes(MARKER_NAME);
  const [{ excluded }, { excludedByRules }] = [report.counts, source];
  return {
    path,
    depth: (parent?.depth ?? 0) + 1,
    names: (pointed.size === 0 ? names : [...new Set([...names, ...pointed])].sort(compareNames)).reverse(),
    stats: signature?.stats,
    pointed,
    onlyInArius: [],
    spentPointers: new Set(),
    rules,
    findings,
    volume: stat.volume,
    remote,
    unreliable,
    scanned: below,
    evidence: isPlain
      ? { signature: signature.digest, context: above.filter.context!, excluded, excludedByRules }
      : undefined,
    items: 0,
  };
}
