import { FileError, type FileStat } from "../../files/file_system.ts";
import { MAX_NAMES } from "../../files/limits.ts";
import { childPath, compareNames, type RelativePath } from "../../files/names.ts";
import { MAX_TREE_DEPTH } from "../../format/listing.ts";
import { pointedName } from "../../format/pointer.ts";
import { MARKER_NAME } from "../../restore/marker.ts";
import type { FolderEvidence } from "../hashcache/subtree_cache.ts";
import type { Pass } from "../pass.ts";
import { FolderRules } from "./folder_rules.ts";
import type { Probe } from "./probe.ts";

/** A folder that the walk is in. */
export interface OpenFolder {
  path: RelativePath;
  depth: number;
  /** Still to be visited, the next one last. A pointer adds its file's name. */
  names: string[];
  /** The stats that the probe took of those names, while they are fresh. */
  stats?: Map<string, FileStat>;
  /** The names that have a pointer. */
  pointed: Set<string>;
  /** The pointers that have stood in for their files. */
  spentPointers: Set<string>;
  rules: FolderRules;
  volume: number;
  remote: boolean;
  probed?: Map<string, Probe>;
  /** Dropped once anything in the folder depends on more than its signature shows. Its counts are those at the start. */
  evidence?: FolderEvidence;
  /** How many of its names have given an item. */
  items: number;
}

export function isMountPoint(parent: OpenFolder | undefined, stat: FileStat): boolean {
  return !parent || stat.mountRoot || stat.volume !== parent.volume;
}

/** Why what a folder holds now is not to be taken for its content. */
function doubtAbout(
  pass: Pass,
  parent: OpenFolder,
  path: RelativePath,
  stat: FileStat,
  names: readonly string[],
): string | undefined {
  if (names.includes(MARKER_NAME)) return "A restore into it has not finished";
  const isClutter = (name: string): boolean =>
    parent.rules.excluding(childPath(path, name), true) !== undefined;
  const isUnmounted = !isMountPoint(parent, stat) && pass.earlierMounts.has(path) && names.every(isClutter);
  return isUnmounted ? "It was a mount point, and is now empty and unmounted" : undefined;
}

/** Fails with a `FileError` if the folder has to count as unreadable. */
export function namesIn(
  pass: Pass,
  parent: OpenFolder | undefined,
  path: RelativePath,
  stat: FileStat,
  { signature }: Probe,
): string[] {
  const location = pass.locate(path);
  if (parent?.depth === MAX_TREE_DEPTH) {
    throw new FileError("ELOOP", `Folders nest over ${MAX_TREE_DEPTH} deep`, "list", location);
  }
  const stats = signature?.stats;
  const names = stats ? [...stats.keys()] : pass.files.names(location, MAX_NAMES);
  // A folder that may be listed but not searched fails here once, not for each name in it.
  if (!stats && names.length > 0) pass.files.stat(`${location}/.`);
  const doubt = parent && !pass.options.force && doubtAbout(pass, parent, path, stat, names);
  if (doubt) throw new FileError("EBUSY", `${doubt} (--force accepts that)`, "list", location);
  return names;
}

export function openFolder(
  pass: Pass,
  parent: OpenFolder | undefined,
  path: RelativePath,
  stat: FileStat,
  names: string[],
  { signature, below }: Probe,
): OpenFolder {
  const remote = parent && !isMountPoint(parent, stat)
    ? parent.remote
    : pass.files.isRemote(pass.locate(path));
  const above = parent?.rules ?? FolderRules.aboveRoot(pass);
  const rules = above.within(pass, path, names);
  const pointed = new Set<string>();
  for (const name of names) {
    const fileName = pointedName(name);
    if (fileName !== undefined) pointed.add(fileName);
  }
  const isPlain = signature && rules.context && !remote && pointed.size === 0 && !names.includes(MARKER_NAME);
  const { counts: { excluded }, excludedByRules } = pass;
  return {
    path,
    depth: (parent?.depth ?? 0) + 1,
    names: (pointed.size === 0 ? names : [...new Set([...names, ...pointed])]).sort(compareNames).reverse(),
    stats: signature?.stats,
    pointed,
    spentPointers: new Set(),
    rules,
    volume: stat.volume,
    remote,
    probed: below,
    evidence: isPlain
      ? { signature: signature.digest, context: above.context!, excluded, excludedByRules }
      : undefined,
    items: 0,
  };
}
