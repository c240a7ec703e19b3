// A file of several chunks grows under a temporary name that a rerun finds again. Its parts come in any order.
import type { DiskMap, Scratch } from "../base/scratch.ts";
import type { FolderFiles, OpenFolder } from "../files/file_system.ts";
import { baseName, childPath, localPath, parentPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { pathIn } from "./folder_cursor.ts";
import { USER } from "./metadata.ts";
import { destination, type PartialFile, type PlannedFile, tryOnPath } from "./planned_file.ts";
import { temporaryName } from "./side_names.ts";
import type { Target } from "./target.ts";

export interface LargeFile {
  file: PlannedFile;
  /** Set once there is a file to write the parts into. */
  partial?: PartialFile;
}

/** Returns where a partial file is: in its open `folder`, or in `Target.staging`. */
export function partialPlace(
  folder: OpenFolder,
  staging: string | undefined,
  temporary: RelativePath,
): { files: FolderFiles; path: string } {
  return staging
    ? { files: openFileSystem(), path: localPath(staging, baseName(temporary) as RelativePath) }
    : { files: folder.files, path: pathIn(folder, temporary) };
}

/** The large files that are still to be finished, by number, and how many parts each lacks. */
export class LargeFiles {
  readonly #files: DiskMap<LargeFile>;
  readonly #lacking: DiskMap<number>;
  #count = 0;

  constructor(private readonly target: Target, scratch: Scratch) {
    this.#files = scratch.map();
    this.#lacking = scratch.map();
  }

  newNumber(): number {
    return ++this.#count;
  }

  add(number: number, large: LargeFile, lacking: number): void {
    this.#files.add(`${number}`, large);
    this.#lacking.add(`${number}`, lacking);
  }

  /** Returns what an earlier run has written. With another name or owner it may lead outside, or be read by others. */
  findEarlier(file: PlannedFile): { partial: PartialFile; location: string } | undefined {
    let found: { partial: PartialFile; location: string } | undefined;
    if (!this.target.resumed) return found;
    this.#tryOnPartial(file, (files, location, temporary) => {
      const stat = files.find(location);
      const isOurs = stat?.kind === "file" && stat.links === 1 && (stat.mode & 0o200) !== 0 &&
        (stat.uid === (USER ?? stat.uid) || files.isRemote(location));
      if (isOurs) found = { partial: { temporary, uid: stat.uid }, location };
    });
    return found;
  }

  /**
   * Returns the file to write the parts into, the reason if that cannot be made, or nothing for a file that is out
   * of the plan. It is made only once: were it made again after going missing, the parts so far would be holes.
   */
  start(number: number): PartialFile | string | undefined {
    const large = this.#files.get(`${number}`);
    if (!large || large.partial) return large?.partial;
    const reason = this.#tryOnPartial(large.file, (files, path, temporary) => {
      if (this.target.resumed && files.find(path)) files.remove(path);
      const out = files.create(path, 0o600);
      try {
        large.partial = { temporary, uid: out.stat().uid };
      } finally {
        out.close();
      }
    });
    this.#files.set(`${number}`, large);
    return reason ?? large.partial;
  }

  /** Counts a part as written. After the last part, takes the file out and returns it. */
  partWritten(number: number): Required<LargeFile> | undefined {
    const lacking = this.#lacking.get(`${number}`);
    if (lacking === 1) return this.#remove(number) as Required<LargeFile>;
    if (lacking !== undefined) this.#lacking.set(`${number}`, lacking - 1);
  }

  /** Takes a file out, and deletes what was written of it. Undefined if that has been done before. */
  giveUp(number: number): PlannedFile | undefined {
    const file = this.#remove(number)?.file;
    if (file && this.target.isBegun) this.#tryOnPartial(file, (files, path) => files.remove(path));
    return file;
  }

  #remove(number: number): LargeFile | undefined {
    const large = this.#files.get(`${number}`);
    this.#files.delete(`${number}`);
    this.#lacking.delete(`${number}`);
    return large;
  }

  /** Returns the reason if the work failed. */
  #tryOnPartial(
    file: PlannedFile,
    work: (files: FolderFiles, path: string, temporary: RelativePath) => void,
  ): string | undefined {
    const { token, staging } = this.target;
    const to = destination(file);
    const temporary = childPath(parentPath(to), temporaryName(token, `${file.entry.content!.id} ${to}`));
    using cursor = this.target.cursor();
    return tryOnPath(() => {
      const { files, path } = partialPlace(cursor.enter(parentPath(to)), staging, temporary);
      work(files, path, temporary);
    });
  }
}
