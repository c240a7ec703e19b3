import { FileError, type FileStat, isFileError } from "../files/file_system.ts";
import { localPath, parentPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { copyContent, inOrder } from "./copy_content.ts";
import { failureReason } from "./file_failure.ts";
import { FolderGuard } from "./folder_guard.ts";
import { type Fill, FolderWriter, PRIVATE, type Volume } from "./folder_writer.ts";
import { silentLosses, updateMetadata } from "./metadata.ts";
import {
  CANNOT_HOLD,
  destination,
  emptyOutcome,
  type Part,
  type Placement,
  type Remark,
} from "./placement.ts";
import { replaceWith } from "./replace.ts";
import { partialLocation } from "./side_names.ts";

export interface WriteSetup {
  root: string;
  token: string;
  snapshotId: string;
  overwrite: boolean;
  listFiles: boolean;
  /** The folders that could not be made, with the reason. */
  blocked: Map<string, string>;
  /** See `Target.staging`. */
  staging?: string;
  /** Shared by all threads: 1 while one of them gives a file its name. */
  namingLock: Int32Array<SharedArrayBuffer>;
}

/** How file systems say that they lack a kind of file, or hard links. rclone's mount says EIO. */
const REFUSALS = ["EPERM", "ENOTSUP", "ENOSYS", "EIO"];

function withLock(lock: Int32Array<SharedArrayBuffer>, work: () => void): void {
  while (Atomics.compareExchange(lock, 0, 0, 1) !== 0) Atomics.wait(lock, 0, 1);
  try {
    work();
  } finally {
    Atomics.store(lock, 0, 0);
    Atomics.notify(lock, 0, 1);
  }
}

function symlinkLosses(stat: FileStat, { entry }: Placement): Remark[] {
  return silentLosses(stat, { owner: entry, mtime: entry.mtime });
}

/** Writes the files of one task. Each takes its name only when it is whole. */
export class TargetWriter {
  readonly outcome = emptyOutcome();
  readonly #files = openFileSystem();
  readonly #guard: FolderGuard;
  readonly #volumes = new Map<number, Volume>();
  #folder?: FolderWriter;

  /** No other thread may use the same `temporaryName`. */
  constructor(private readonly setup: WriteSetup, private readonly temporaryName: string) {
    this.#guard = new FolderGuard(setup.root, setup.blocked);
  }

  /** A file of one chunk, or of none: empty, or all hole. */
  writeWhole(file: Placement, bytes?: Uint8Array): void {
    const fill: Fill = (out) => bytes ? out.write(bytes, 0) : out.setSize(file.entry.size);
    this.#place(file, undefined, (folder) => this.#create(folder, file, fill), fill);
  }

  /** Throws a `FileError`. */
  writePart({ temporary, at }: Part, bytes: Uint8Array): void {
    this.#guard.enter(parentPath(temporary));
    const out = this.#files.reopen(partialLocation(this.setup.root, this.setup.staging, temporary));
    try {
      out.write(bytes, at);
    } finally {
      out.close();
    }
  }

  /** Names a file whose parts are all written. */
  finishParts(file: Placement, temporary: RelativePath): void {
    const path = partialLocation(this.setup.root, this.setup.staging, temporary);
    if (this.setup.staging) {
      const failures = this.outcome.failed.length;
      this.#place(file, undefined, (folder) => this.#copy(folder, file, path));
      if (this.outcome.failed.length === failures) this.#discard(path);
      return;
    }
    const fill: Fill = (out) => out.setSize(file.entry.size);
    this.#place(file, path, (folder) => folder.complete(file, path, this.#files.reopen(path), fill));
  }

  /** A symlink, FIFO or device. */
  makeSpecial(file: Placement): void {
    const { kind, target, device } = file.entry;
    this.#place(file, undefined, (folder) => {
      const { temporary } = folder;
      let isOutOfReach = false;
      try {
        if (kind === "symlink") {
          isOutOfReach = folder.followsSymlinks();
          this.#files.makeSymlink(temporary, target!);
        } else this.#files.makeSpecial(temporary, kind as "fifo" | "block" | "character", PRIVATE, device);
      } catch (error) {
        // EPERM for a device, or for a symlink on Windows, is about this user's rights.
        const isOurRights = (device !== undefined || Deno.build.os === "windows") &&
          isFileError(error, "EPERM");
        if (isOurRights || !isFileError(error, ...REFUSALS)) throw error;
        throw new FileError("ENOTSUP", CANNOT_HOLD[kind], "create", temporary);
      }
      const stat = this.#files.stat(temporary);
      return isOutOfReach ? symlinkLosses(stat, file) : updateMetadata(temporary, stat, file.entry, false);
    });
  }

  /** Gives a restored file one more name or, where the target cannot, a copy. */
  link(file: Placement, existing: RelativePath): void {
    this.#place(file, undefined, (folder) => {
      this.#guard.enter(parentPath(existing));
      try {
        this.#files.makeHardLink(folder.temporary, this.#local(existing));
        return [];
      } catch (error) {
        if (file.entry.kind !== "file" || !isFileError(error, "EXDEV", "EMLINK", ...REFUSALS)) {
          throw error;
        }
        const remarks = this.#copy(folder, file, this.#local(existing));
        return [...remarks, { kind: "incomplete", message: `a copy, not a hard link (${error.reason})` }];
      }
    });
  }

  /** For something whose content is right already. */
  updateMetadata(file: Placement): void {
    const path = destination(file);
    let remarks: Remark[];
    try {
      const folder = this.#enter(parentPath(path));
      const stat = this.#files.stat(this.#local(path));
      if (stat.kind !== file.entry.kind || stat.links > 1) {
        throw new FileError("EAGAIN", "It changed during the restore", "update", path);
      }
      remarks = stat.kind === "symlink" && folder.followsSymlinks()
        ? symlinkLosses(stat, file)
        : updateMetadata(this.#local(path), stat, file.entry, this.setup.overwrite);
    } catch (error) {
      remarks = [{ kind: "incomplete", message: `cannot set its metadata (${failureReason(error)})` }];
    }
    if (remarks.some(({ kind }) => kind === "incomplete")) this.outcome.notUpdated++;
    this.#remark(path, remarks);
  }

  #create(folder: FolderWriter, file: Placement, fill: Fill): Remark[] {
    return folder.create(file, this.setup.staging ? (out) => fill(inOrder(out)) : fill);
  }

  #copy(folder: FolderWriter, file: Placement, from: string): Remark[] {
    return this.#create(folder, file, (out) => copyContent(from, out, file.entry.size));
  }

  /** Off a local disk, the name may be looked at first and taken later. Two threads could then merge two files. */
  #name(folder: FolderWriter, temporary: string, path: RelativePath): void {
    const rename = (): void => this.#files.renameIfAbsent(temporary, this.#local(path));
    if (folder.isSyncedWhole) rename();
    else withLock(this.setup.namingLock, rename);
  }

  /** `make` works under a temporary name. A file that `fill` can write alone may do without one. */
  #place(
    file: Placement,
    given: string | undefined,
    make: (folder: FolderWriter) => Remark[],
    fill?: Fill,
  ): void {
    const path = destination(file);
    let temporary: string | undefined;
    try {
      const folder = this.#enter(parentPath(path));
      let remarks = fill && folder.createUnnamed(file, this.#local(path), fill);
      if (!remarks) {
        temporary = given ?? folder.temporary;
        remarks = make(folder);
        if (file.replace) {
          remarks.push(...replaceWith(temporary, this.setup.root, path, this.setup.snapshotId));
        } else this.#name(folder, temporary, path);
      }
      this.#remark(path, remarks);
      this.outcome.placed++;
      this.outcome.bytes += file.entry.size;
      if (this.setup.listFiles || file.linkGroup || file.substitute) this.outcome.notable.push(file);
    } catch (error) {
      // A large file stays for the rerun after a full disk, as its packs may have been dear.
      if (temporary && !(given && isFileError(error, "ENOSPC", "EDQUOT"))) this.#discard(temporary);
      this.outcome.failed.push({ file, reason: failureReason(error) });
    }
  }

  #enter(path: RelativePath): FolderWriter {
    if (this.#folder?.path === path) return this.#folder;
    const entered = this.#guard.enter(path);
    const volume = this.#volumes.getOrInsert(entered.stat.volume, {});
    return this.#folder = new FolderWriter(this.setup.root, entered, this.temporaryName, volume);
  }

  #discard(temporary: string): void {
    try {
      this.#files.remove(temporary);
    } catch (error) {
      // It may never have been made.
      if (!isFileError(error)) throw error;
    }
  }

  #remark(path: RelativePath, remarks: Remark[]): void {
    if (remarks.length > 0) this.outcome.remarks.push({ path, remarks });
  }

  #local(path: RelativePath): string {
    return localPath(this.setup.root, path);
  }
}
