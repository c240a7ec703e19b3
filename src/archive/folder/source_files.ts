// The source folder on its disks, and what one attempt has learnt of it.
import { KiB } from "../../base/buffers.ts";
import { formatCount } from "../../base/text.ts";
import { MAX_NAMES, readWholeFile } from "../../files/file_operations.ts";
import { type FileStat, type FileSystem, isFileError, unlessFileError } from "../../files/file_system.ts";
import { baseName, localPath, parentPath, type RelativePath, ROOT } from "../../files/names.ts";
import { openFileSystem } from "../../files/open_file_system.ts";
import type { Keyring } from "../../format/keyring.ts";
import { pointerPath } from "../../format/pointer.ts";
import { type PointerReading, readPointerTo } from "../../local/local.ts";
import { MAX_RULE_FILE_BYTES, type ReadRuleFile } from "../../local/path_filter.ts";
import type { Item } from "../items.ts";
import { isUnchanged } from "../read/source_file.ts";
import type { SkippedMount, TooLargeFiles } from "../report.ts";

/** The root and each mount point, with its volume. One that is not mounted now has none. */
export type MountVolumes = Map<RelativePath, number | undefined>;

export const LISTED_BUT_MISSING = "Its folder lists it, but the file system says that it does not exist";

export class SourceFiles {
  readonly files: FileSystem = openFileSystem();
  readonly mounts: MountVolumes = new Map();
  readonly skippedMounts: SkippedMount[] = [];
  readonly tooLarge: TooLargeFiles = { files: 0, bytes: 0, largest: [] };
  /** The volumes on which a folder lists a name twice. */
  readonly unreliableVolumes = new Set<number>();
  /** Absolute paths that are never deleted: those of the options, and what rule files link to. */
  readonly neededLocally: string[];
  /** Whether a name was gone by the time it was read. */
  sawVanishing = false;
  excludedByRules = 0;
  /** One listing serves all the missing names of a folder. */
  #last?: { folder: RelativePath; stat: FileStat; names: Set<string> };

  /** `root` is absolute, with no symlink in it. */
  constructor(readonly root: string, private readonly keys: Keyring, keepLocal: readonly string[] = []) {
    this.neededLocally = [...keepLocal];
  }

  /** Returns where a path of the source is on this machine. */
  locate(path: RelativePath): string {
    return localPath(this.root, path);
  }

  readonly readRuleFile: ReadRuleFile = (path) => {
    const target = this.files.realPath(this.locate(path));
    if (target !== this.locate(path)) this.neededLocally.push(target);
    return readWholeFile(this.files, target, MAX_RULE_FILE_BYTES);
  };

  /** Reads what has the name of the pointer to `path`. */
  readPointer(path: RelativePath): PointerReading {
    return readPointerTo(this.locate(path), this.keys);
  }

  /**
   * Tells a name that was deleted during the run from one that the file system only fails to find, as network
   * mounts do with names that they cannot encode. The first has gone from its folder's listing.
   */
  isStillListed(path: RelativePath): boolean {
    if (path === ROOT) return false;
    const { files } = this;
    const [folder, name] = [parentPath(path), baseName(path)];
    const last = this.#last?.folder === folder ? this.#last : undefined;
    if (last && !last.names.has(name)) return false;
    try {
      const location = this.locate(folder);
      const stat = files.stat(location);
      if (last && isUnchanged(last.stat, stat)) return true;
      this.#last = { folder, stat, names: new Set(files.names(location, MAX_NAMES)) };
      return this.#last.names.has(name);
    } catch (error) {
      if (!isFileError(error)) throw error;
      return error.errno === "ENOENT" ? this.isStillListed(folder) : error.errno !== "ENOTDIR";
    }
  }
}

/** Returns what a pointer makes of a path that has no file. */
export function standIn(
  path: RelativePath,
  { entry, fault, claim }: PointerReading,
): Item<never> | undefined {
  if (entry) return { type: "entry", path, entry: { ...entry, name: baseName(path), cloudOnly: true } };
  return fault === undefined
    ? undefined
    : { type: "unreadable", path, reason: `Its pointer ${fault}`, claim };
}

// Arius, another archiver, leaves NAME.pointer.arius in place of a file that it has moved to its own store.

const ARIUS_SUFFIX = ".pointer.arius";
const MAX_ARIUS_BYTES = 4 * KiB;
const ARIUS_CONTENT = /^([0-9a-f]{64}|\{.*\})$/is;
const FILES_NAMED = 10;

export function hasAriusName(path: string): boolean {
  return path.slice(-ARIUS_SUFFIX.length).toLowerCase() === ARIUS_SUFFIX;
}

/** If `path` is an Arius pointer, the file that it stands for, unless firn can archive that itself. */
export function fileOnlyInArius(source: SourceFiles, path: RelativePath): RelativePath | undefined {
  if (!hasAriusName(path)) return undefined;
  const { files } = source;
  const file = path.slice(0, -ARIUS_SUFFIX.length) as RelativePath;
  return unlessFileError(() => {
    if (files.find(source.locate(file)) ?? files.find(pointerPath(source.locate(file)))) return undefined;
    const text = new TextDecoder().decode(readWholeFile(files, source.locate(path), MAX_ARIUS_BYTES));
    return ARIUS_CONTENT.test(text.trim()) ? file : undefined;
  });
}

/** For the files of one folder. */
export function ariusWarning(files: readonly RelativePath[]): string {
  const more = files.length - FILES_NAMED;
  const names = files.slice(0, FILES_NAMED).join(", ") + (more > 0 ? ` and ${formatCount(more)} more` : "");
  return `The content of ${names} is not in this backup. The source has only Arius pointers (NAME${ARIUS_SUFFIX}) ` +
    "in place of that. Restore it with Arius, and archive again.";
}
