// Makes the files of one folder, on a worker, and learns what its file system does to them.
import { MiB } from "../base/buffers.ts";
import { ACCESS_ACL, DEFAULT_ACL } from "../files/acl.ts";
import {
  type FileStat,
  type FolderFiles,
  isFileError,
  type OpenFolder,
  type ReadableFile,
  type Timestamp,
  unlessFileError,
  type WritableFile,
} from "../files/file_system.ts";
import { pathIn } from "./folder_cursor.ts";
import { type Attempted, confirmMetadata, GROUP, holdAlone, setMetadata } from "./metadata.ts";
import type { PlannedFile, Remark } from "./planned_file.ts";
import { isSyncedWhole, trySync, writeBackEarly } from "./syncing.ts";

export const PRIVATE = 0o600;

/** The part of a new file that takes its content. */
type FileContent = Pick<WritableFile, "write" | "setSize">;

export type Fill = (out: FileContent) => void;

/** For a file that can only be written from start to end. Its holes are filled with zeros. */
export function inOrder(out: FileContent): FileContent {
  let end = 0;
  const fillTo = (offset: number): void => {
    const zeros = new Uint8Array(Math.min(offset - end, MiB));
    for (; end < offset; end = Math.min(offset, end + MiB)) out.write(zeros.subarray(0, offset - end), end);
  };
  return {
    write(bytes, offset): void {
      fillTo(offset);
      out.write(bytes, offset);
      end += bytes.length;
    },
    setSize: fillTo,
  };
}

/** Copies `size` bytes of a local file, keeping its holes. */
export function copyContent(source: ReadableFile, out: FileContent, size: number): void {
  const buffer = new Uint8Array(Math.min(size, MiB));
  for (let run, at = 0; at < size && (run = source.nextData(at));) {
    const count = source.read(buffer.subarray(0, run.end - run.start), run.start);
    out.write(buffer.subarray(0, count), run.start);
    at = run.start + Math.max(1, count);
  }
  out.setSize(size);
}

/** What has been learnt of one file system. */
export interface VolumeTraits {
  isSyncedWhole?: boolean;
  /** Unknown until a file there has kept its metadata. */
  takesUnnamed?: boolean;
  followsSymlinks?: boolean;
  /** A mode that the umask is known to leave alone. */
  unmasked?: number;
}

export class FolderWriter {
  readonly temporary: string;
  /** Where one sync at the end would not do, each file is synced before it takes its name. */
  readonly isSyncedWhole: boolean;
  readonly #files: FolderFiles;
  readonly #local: string;
  /** The group of a new file, where that is sure. */
  readonly #gid?: number;
  readonly #givesAcl: boolean;
  /** Whether a file here has come out with the mode and time that it was given. */
  #proven = false;
  readonly #volume: VolumeTraits;

  constructor(readonly folder: OpenFolder, temporaryName: string, volume: VolumeTraits) {
    this.#files = folder.files;
    this.#volume = volume;
    this.temporary = pathIn(folder, temporaryName);
    this.#local = folder.path;
    this.isSyncedWhole = volume.isSyncedWhole ??= isSyncedWhole(this.#local);
    this.#gid = folder.stat.gid === GROUP ? GROUP : undefined;
    this.#givesAcl = this.#hasAttribute(this.#local, DEFAULT_ACL);
  }

  /**
   * The quick way to a whole file at `local`, with no rename and mostly no chmod. Undefined if it does not
   * apply or has failed. It then leaves no trace, and `create` finds out what is wrong, if anything.
   */
  createUnnamed({ entry, replace }: PlannedFile, local: string, fill: Fill): Remark[] | undefined {
    const volume = this.#volume;
    if (this.#givesAcl || replace || entry.attributes) return;
    try {
      // A network file system may tell of a failed write only on closing, when the file would have its name.
      if (this.#proven) volume.takesUnnamed ??= this.isSyncedWhole;
      if (!volume.takesUnnamed) return;
      const out = this.#files.createUnnamed(this.#local, entry.mode & 0o777);
      try {
        if (volume.unmasked !== entry.mode) volume.unmasked = out.stat().mode;
        fill(out);
        const examine = (): FileStat => out.stat();
        const attempted = setMetadata(out, entry, {
          kind: "file",
          gid: this.#gid,
          mode: volume.unmasked,
          unwanted: [],
          examine,
        });
        const remarks = confirmMetadata(out, attempted, examine);
        out.link(local);
        writeBackEarly(out, entry.size);
        return remarks;
      } finally {
        out.close();
      }
    } catch (error) {
      if (!isFileError(error)) throw error;
      volume.takesUnnamed = false;
    }
  }

  /** Makes a whole file under the `temporary` name. */
  create(file: PlannedFile, fill: Fill): Remark[] {
    return this.complete(file, this.temporary, this.#files.create(this.temporary, PRIVATE), fill);
  }

  /** Fills the file that is open at `path`, sets its metadata and closes it. */
  complete({ entry, replace }: PlannedFile, path: string, out: WritableFile, fill: Fill): Remark[] {
    let attempted: Attempted;
    try {
      fill(out);
      const unwanted = this.#givesAcl && this.#hasAttribute(path, ACCESS_ACL) ? [ACCESS_ACL] : [];
      attempted = setMetadata(out, entry, {
        kind: "file",
        gid: this.#gid,
        unwanted,
        examine: () => out.stat(),
      });
      // After a power cut, the name must hold the old content or the new.
      if (replace || !this.isSyncedWhole) attempted.remarks.push(...trySync(() => out.sync()));
      else writeBackEarly(out, entry.size);
    } finally {
      out.close();
    }
    const setMtime = (mtime: Timestamp, atime?: Timestamp): void => {
      using held = holdAlone(this.#files, path, "file");
      held.setMtime(mtime, atime);
    };
    const remarks = confirmMetadata({ setMtime }, attempted, () => this.#files.stat(path));
    this.#proven ||= remarks.length === 0;
    return remarks;
  }

  /** Whether the owner and time that are meant for a symlink would go to its target, as they do on sshfs. */
  followsSymlinks(): boolean {
    return this.#volume.followsSymlinks ??= this.#files.isRemote(this.#local) && this.#refusesBrokenSymlink();
  }

  #refusesBrokenSymlink(): boolean {
    this.#files.makeSymlink(this.temporary, crypto.randomUUID());
    let refuses = false;
    unlessFileError(() => {
      using held = holdAlone(this.#files, this.temporary, "symlink");
      held.setMtime([1e9, 0], [1e9, 0]);
    }, () => refuses = true);
    this.#files.remove(this.temporary);
    return refuses;
  }

  #hasAttribute(path: string, name: string): boolean {
    return this.#files.attributes(path).some(([present]) => present === name);
  }
}
