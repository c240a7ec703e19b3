// The two changes that an archive makes to its source: writing a pointer, and deleting a file. Each survives a kill.
import { dirname } from "node:path";
import {
  type FileSystem,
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

const ACL = "system.posix_acl_access";

/** Nobody may read the pointer who may not read the file. Where that takes more than a mode, only its owner may. */
function matchPrivacy(pointer: WritableFile, { uid, gid, mode, attributes }: Entry): void {
  let sameOwner = true;
  unlessFileError(() => pointer.setOwner(uid, gid), () => sameOwner = false);
  // The folder may have handed down an ACL that the file does not have.
  unlessFileError(() => pointer.removeAttribute(ACL));
  const modeSaysAll = sameOwner && !attributes?.some(([name]) => name === ACL);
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
  /** Deleting one name of a file moves the ctime of its others. By inode, while it has others. */
  readonly #ownChanges = new Map<string, Timestamp>();

  constructor(private readonly files: FileSystem) {}

  /** Returns the reason if it leaves the file. */
  remove(path: string, asRead: FileIdentity): string | undefined {
    const { files } = this;
    const expected = { ...asRead, ctime: this.#ownChanges.get(asRead.inode) ?? asRead.ctime };
    // Opening makes a network file system ask the server, where `stat` may answer from a cache.
    const file = files.open(path);
    try {
      const before = file.stat();
      if (!isUnchanged(asRead, before) && !isUnchanged(expected, before)) return CHANGED;
      if (isBeingWritten(files, file, path)) return IN_USE;
      // An editor may save over the name at any moment. Under a name of our own, what we check is what we delete.
      const aside = nameBeside(path, "removing");
      files.renameIfAbsent(path, aside);
      try {
        const { inode, size, mtime } = files.stat(aside);
        if (inode !== asRead.inode || size !== asRead.size || !sameTime(mtime, asRead.mtime)) return CHANGED;
        // Only now can no further program open it.
        if (isBeingWritten(files, file, aside)) return IN_USE;
        files.remove(aside);
      } finally {
        if (files.find(aside)) files.renameIfAbsent(aside, path);
      }
      if (before.links > 1) this.#ownChanges.set(asRead.inode, file.stat().ctime);
      else this.#ownChanges.delete(asRead.inode);
      return undefined;
    } finally {
      file.close();
    }
  }
}
