// Lists a snapshot and a local folder side by side.
import { DamageError } from "../base/errors.ts";
import { type FileError, type FileStat, type FileSystem, unlessFileError } from "../files/file_system.ts";
import { MAX_NAMES } from "../files/limits.ts";
import { baseName, childPath, compareNames, localPath, type RelativePath, ROOT } from "../files/names.ts";
import { readWholeFile } from "../files/read_whole_file.ts";
import type { Entry } from "../format/entry.ts";
import type { Keyring } from "../format/keyring.ts";
import { decodePointer, MAX_POINTER_BYTES, pointedName, pointerPath } from "../format/pointer.ts";
import { checkDepth, childVisit, type TreeReader, type Visit } from "../repository/tree_reader.ts";
import type { ListOptions } from "./list_snapshot.ts";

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

interface LocalOptions extends ListOptions {
  files: FileSystem;
  keys: Keyring;
  /** The local folder that stands for the snapshot's root: absolute, with symlinks resolved. */
  root: string;
  onUnreadable(error: FileError): void;
  /** `problem` completes "The pointer …". */
  onBadPointer(path: RelativePath, problem: string): void;
}

const PLACES_PER_BATCH = 512;

export class LocalListing {
  constructor(private readonly trees: TreeReader, private readonly options: LocalOptions) {}

  /** What both sides have at a path. */
  look(path: RelativePath, stored: Visit | undefined): Place {
    return this.#look({ path, stored }, () => true);
  }

  /** What a folder holds on either side, in walk order. Anything else lists as itself. */
  async *list(start: Place): AsyncGenerator<Place[]> {
    const open = [this.#children(start)];
    let batch = isFolder(start) ? [] : [start];
    for (let top; (top = open.at(-1));) {
      const { done, value } = await top.next();
      if (done) open.pop();
      else {
        batch.push(value);
        if (isFolder(value) && open.length < this.options.depth) checkDepth(open.push(this.#children(value)));
      }
      if (batch.length < PLACES_PER_BATCH) continue;
      yield batch;
      batch = [];
    }
    yield batch;
  }

  async *#children(folder: Place): AsyncGenerator<Place> {
    const { files, root } = this.options;
    const listed = folder.file?.kind === "directory"
      ? this.#attempt(() => files.names(localPath(root, folder.path), MAX_NAMES))
      : [];
    const unknown = folder.unknown ?? (listed ? undefined : true);
    const present = new Set(listed);
    const names = [...new Set(listed?.map((name) => pointedName(name) ?? name))].sort(compareNames);
    const place = (name: string, stored?: Visit): Place =>
      this.#look({ path: childPath(folder.path, name), stored, unknown }, (name) => present.has(name));
    let at = 0;
    for await (const visit of this.#stored(folder)) {
      const { name } = visit.entry;
      while (at < names.length && compareNames(names[at], name) < 0) yield place(names[at++]);
      if (names[at] === name) at++;
      yield place(name, visit);
    }
    while (at < names.length) yield place(names[at++]);
  }

  async *#stored({ path, stored }: Place): AsyncGenerator<Visit> {
    if (stored?.entry.kind !== "directory") return;
    try {
      for await (const entries of this.trees.listing(stored.entry)) {
        for (const entry of entries) yield childVisit(stored, entry);
      }
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.options.onDamage(path, error);
    }
  }

  #look(place: Place, mayExist: (name: string) => boolean): Place {
    const { files, root } = this.options;
    const name = baseName(place.path);
    const seen = this.#attempt(() => {
      if (mayExist(name)) place.file = files.find(localPath(root, place.path));
      if (place.path !== ROOT && mayExist(pointerPath(name))) place.pointer = this.#readPointer(place.path);
      return place;
    });
    return seen ?? { ...place, unknown: true };
  }

  #readPointer(stoodFor: RelativePath): Entry | undefined {
    const { files, root, keys, onBadPointer } = this.options;
    const path = pointerPath(stoodFor) as RelativePath;
    if (files.find(localPath(root, path))?.kind !== "file") return undefined;
    try {
      return decodePointer(readWholeFile(files, localPath(root, path), MAX_POINTER_BYTES), keys);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      onBadPointer(path, error.message);
      return undefined;
    }
  }

  #attempt<Result>(action: () => Result): Result | undefined {
    return unlessFileError(action, this.options.onUnreadable);
  }
}

function isFolder({ stored, file }: Place): boolean {
  return stored?.entry.kind === "directory" || file?.kind === "directory";
}
