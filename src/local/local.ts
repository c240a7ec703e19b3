// A folder of this machine, seen against a snapshot. This file walks the two side by side, and reads the
// pointers that stand for files. `compare.ts` tells whether a file is what its entry says, and `find_chunks.ts`
// searches a folder for content that a repository needs. The rest is about what firn itself keeps in folders.
import { DamageError } from "../base/errors.ts";
import { MAX_NAMES, readWholeFile } from "../files/file_operations.ts";
import { type FileError, type FileStat, isFileError, unlessFileError } from "../files/file_system.ts";
import { baseName, childPath, compareNames, localPath, type RelativePath, ROOT } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Entry } from "../format/entry.ts";
import type { Keyring } from "../format/keyring.ts";
import {
  decodePointer,
  ForeignPointer,
  MAX_POINTER_BYTES,
  pointedName,
  pointerPath,
} from "../format/pointer.ts";
import { checkDepth, childVisit, type TreeReader, type Visit } from "../repository/tree/tree_reader.ts";
import { hasShapeOf, holdsTime } from "./compare.ts";

const PLACES_PER_BATCH = 512;

export type PointerReading =
  | { entry: Entry; fault?: undefined; claim?: undefined }
  /** `fault` completes "Its pointer …". Without one, what has that name is not a regular file. */
  | { entry?: undefined; fault?: string; claim?: Entry };

/** Reads what has the name of the pointer to the file at `location`. */
export function readPointerTo(location: string, keys: Keyring): PointerReading {
  const files = openFileSystem();
  try {
    if (files.find(pointerPath(location))?.kind !== "file") return {};
    return { entry: decodePointer(readWholeFile(files, pointerPath(location), MAX_POINTER_BYTES), keys) };
  } catch (error) {
    if (error instanceof ForeignPointer) return { fault: error.message, claim: error.claim };
    if (error instanceof DamageError) return { fault: error.message };
    if (isFileError(error)) return { fault: `cannot be read: ${error.reason}` };
    throw error;
  }
}

/** A path that is in the snapshot, in the local folder, or in both. */
export interface Place {
  path: RelativePath;
  stored?: Visit;
  file?: FileStat;
  /** What the pointer for this path says. */
  pointer?: Entry;
  /** The local folder could not be read here, so the lack of a file or pointer means nothing. */
  unknown?: true;
}

export interface SideBySideOptions {
  /** Whether to go into a folder of either side. It is listed either way. */
  enter?(folder: Place): boolean;
  /** Told of a listing that cannot be read to its end. The rest is still walked. */
  onDamage(folder: RelativePath, error: DamageError): void;
  onUnreadable(error: FileError, path: RelativePath): void;
  /** `problem` completes "The pointer …". */
  onBadPointer?(pointer: RelativePath, problem: string): void;
}

function isFolderPlace({ stored, file }: Place): boolean {
  return stored?.entry.kind === "directory" || file?.kind === "directory";
}

/** Walks a snapshot and a local folder together. It follows no symlink. */
export class SideBySide {
  /** `root` stands for the snapshot's root. It is absolute, with no symlink in it. */
  constructor(
    private readonly repository: { trees: TreeReader; keys: Keyring },
    private readonly root: string,
    private readonly options: SideBySideOptions,
  ) {}

  /** What both sides have at a path. */
  at(path: RelativePath, stored: Visit | undefined): Place {
    return this.#examine({ path, stored }, () => true);
  }

  /** What a folder holds on either side, in walk order. Anything else lists as itself. */
  async *walk(start: Place): AsyncGenerator<Place[]> {
    const open = [this.#children(start)];
    let batch = isFolderPlace(start) ? [] : [start];
    for (let top; (top = open.at(-1));) {
      const { done, value } = await top.next();
      if (done) open.pop();
      else {
        batch.push(value);
        if (isFolderPlace(value) && this.options.enter?.(value) !== false) {
          checkDepth(open.push(this.#children(value)));
        }
      }
      if (batch.length < PLACES_PER_BATCH) continue;
      yield batch;
      batch = [];
    }
    yield batch;
  }

  /** Whether what is here is not what the snapshot holds, as far as can be told without reading a file. */
  differs({ path, stored, file, pointer }: Place): boolean {
    if (!stored) return false;
    const { entry } = stored;
    if (!file) {
      return pointer !== undefined && (entry.kind !== "file" || pointer.content?.id !== entry.content?.id);
    }
    if (!this.#attempt(path, () => hasShapeOf(localPath(this.root, path), file, entry))) return true;
    return entry.kind === "file" && !holdsTime(file.mtime, entry.mtime);
  }

  async *#children(folder: Place): AsyncGenerator<Place> {
    const listed = folder.file?.kind === "directory"
      ? this.#attempt(folder.path, () => openFileSystem().names(localPath(this.root, folder.path), MAX_NAMES))
      : [];
    const unknown = folder.unknown ?? (listed ? undefined : true);
    const present = new Set(listed);
    const names = [...new Set(listed?.map((name) => pointedName(name) ?? name))].sort(compareNames);
    const place = (name: string, stored?: Visit): Place =>
      this.#examine({ path: childPath(folder.path, name), stored, unknown }, (name) => present.has(name));
    let at = 0;
    for await (const visit of this.#stored(folder)) {
      if (visit === "damaged") return;
      const { name } = visit.entry;
      while (at < names.length && compareNames(names[at], name) < 0) yield place(names[at++]);
      if (names[at] === name) at++;
      yield place(name, visit);
    }
    while (at < names.length) yield place(names[at++]);
  }

  /** After damage, nobody can say which of the remaining local names the snapshot lacks. */
  async *#stored({ path, stored }: Place): AsyncGenerator<Visit | "damaged"> {
    if (stored?.entry.kind !== "directory") return;
    try {
      for await (const entries of this.repository.trees.listing(stored.entry)) {
        for (const entry of entries) yield childVisit(stored, entry);
      }
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.options.onDamage(path, error);
      yield "damaged";
    }
  }

  #examine(place: Place, mayExist: (name: string) => boolean): Place {
    const { path } = place;
    const location = localPath(this.root, path);
    const seen = this.#attempt(path, () => {
      if (mayExist(baseName(path))) place.file = openFileSystem().find(location);
      return true;
    });
    if (!seen) return { ...place, unknown: true };
    if (path === ROOT || !mayExist(pointerPath(baseName(path)))) return place;
    const { entry, fault } = readPointerTo(location, this.repository.keys);
    if (fault) this.options.onBadPointer?.(pointerPath(path) as RelativePath, fault);
    return { ...place, pointer: entry };
  }

  #attempt<Result>(path: RelativePath, action: () => Result): Result | undefined {
    return unlessFileError(action, (error) => this.options.onUnreadable(error, path));
  }
}
