// The two changes that an archive makes to its source: writing a pointer, and deleting a file. Each survives a kill.
import { basename, dirname } from "node:path";
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import { ACCESS_ACL } from "../../files/acl.ts";
import {
  type FileSystem,
  isFileError,
  type ReadableFile,
  sameTime,
  type Timestamp,
  unlessFileError,
  type WritableFile,
} from "../../files/file_system.ts";
import type { Entry } from "../../format/entry.ts";
import { randomId } from "../../format/ids.ts";
import { type FileIdentity, isBeingWritten, isUnchanged } from "../read/source_file.ts";

/** A name in the same folder that nothing has. */
function nameBeside(path: string, purpose: "pointer" | "removing"): string {
  return `${dirname(path)}/.firn-${purpose}-${randomId()}`;
}

export function isUnfinishedPointer(name: string): boolean {
  return name.startsWith(".firn-") && /^\.firn-pointer-[0-9a-f]{32}$/.test(name);
}

/** Nobody may read the pointer who may not read the file. Where that takes more than a mode, only its owner may. */
function matchPrivacy(pointer: WritableFile, { uid, gid, mode, attributes }: Entry): void {
  let sameOwner = true;
  unlessFileError(() => pointer.setOwner(uid, gid), () => sameOwner = false);
  // The folder may have handed down an ACL that the file does not have.
  unlessFileError(() => pointer.removeAttribute(ACCESS_ACL));
  const modeSaysAll = sameOwner && !attributes?.some(([name]) => name === ACCESS_ACL);
  unlessFileError(() => pointer.setMode(0o400 | (mode & (modeSaysAll ? 0o666 : 0o600))));
}

/** The pointer appears whole or not at all. Unless `replace`, it fails if anything has its name. */
export function writePointer(
  files: FileSystem,
  path: string,
  bytes: Uint8Array,
  entry: Entry,
  { replace, sync }: { replace: boolean; sync: boolean },
): void {
  const temporary = nameBeside(path, "pointer");
  const pointer = files.create(temporary, 0o600);
  try {
    try {
      pointer.write(bytes, 0);
      matchPrivacy(pointer, entry);
      if (sync) pointer.sync();
    } finally {
      pointer.close();
    }
    if (replace) files.rename(temporary, path);
    else files.renameIfAbsent(temporary, path);
  } catch (error) {
    unlessFileError(() => files.remove(temporary));
    throw error;
  }
}

const CHANGED = "it has changed since it was read";
const IN_USE = "a program has it open for writing";

/** Deletes files that are as they were when they were read. */
export class FileRemover {
  /** By volume and inode: the ctime that deleting one name of a file has given its other names. */
  #ownChanges?: DiskMap<Timestamp>;

  constructor(private readonly files: FileSystem, private readonly scratch: Scratch) {}

  /** Returns the reason if it leaves the file. */
  remove(path: string, asRead: FileIdentity): string | undefined {
    const { files } = this;
    // Opening makes a network file system ask the server, where `stat` may answer from a cache.
    const file = files.open(path);
    try {
      const before = file.stat();
      const identity = `${before.volume} ${before.inode}`;
      const expected = { ...asRead, ctime: this.#ownChanges?.get(identity) ?? asRead.ctime };
      if (!isUnchanged(asRead, before) && !isUnchanged(expected, before)) return CHANGED;
      if (isBeingWritten(files, file, path)) return IN_USE;
      // An editor may save over the name at any moment. Under a name of our own, what we check is what we delete.
      // `renameIfAbsent` will not do: on some systems it links and then deletes the old name, whatever has it by then.
      const aside = nameBeside(path, "removing");
      files.rename(path, aside);
      const reason = this.#removeAside(aside, file, asRead);
      if (reason !== undefined) return this.#putBack(aside, path, reason);
      if (before.links > 1) (this.#ownChanges ??= this.scratch.map()).set(identity, file.stat().ctime);
      return undefined;
    } finally {
      file.close();
    }
  }

  #removeAside(aside: string, file: ReadableFile, asRead: FileIdentity): string | undefined {
    const { files } = this;
    try {
      const { inode, size, mtime } = files.stat(aside);
      if (inode !== asRead.inode || size !== asRead.size || !sameTime(mtime, asRead.mtime)) return CHANGED;
      // Only now can no further program open it.
      if (isBeingWritten(files, file, aside)) return IN_USE;
      files.remove(aside);
    } catch (error) {
      if (!isFileError(error)) throw error;
      return error.reason;
    }
  }

  /** Returns `reason`, with the file's new name if it cannot have its own again. */
  #putBack(aside: string, path: string, reason: string): string {
    // A network file system may report a failure for a deletion that took place.
    if (!this.files.find(aside)) return reason;
    unlessFileError(
      () => this.files.renameIfAbsent(aside, path),
      (error) =>
        reason += `. It could not get its name back (${error.reason}), and is now named ${basename(aside)}`,
    );
    return reason;
  }
}
