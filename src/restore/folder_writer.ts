import { type FileStat, isFileError, unlessFileError, type WritableFile } from "../files/file_system.ts";
import { childPath, localPath, type RelativePath } from "../files/names.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Content } from "./copy_content.ts";
import type { EnteredFolder } from "./folder_guard.ts";
import { ACCESS_ACL, type Attempted, confirmMetadata, DEFAULT_ACL, GROUP, setMetadata } from "./metadata.ts";
import type { Placement, Remark } from "./placement.ts";
import { isSyncedWhole, trySync } from "./syncing.ts";

export const PRIVATE = 0o600;

export type Fill = (out: Content) => void;

/** What has been learnt of one file system. */
export interface Volume {
  isSyncedWhole?: boolean;
  /** Unknown until a file there has kept its metadata. */
  takesUnnamed?: boolean;
  followsSymlinks?: boolean;
  /** A mode that the umask is known to leave alone. */
  unmasked?: number;
}

/** Makes files in one folder, and learns what the folder does to them. */
export class FolderWriter {
  readonly path: RelativePath;
  readonly temporary: string;
  /** If not, each file is synced before it takes its name. */
  readonly isSyncedWhole: boolean;
  readonly #files = openFileSystem();
  readonly #local: string;
  /** The group of a new file, where that is sure. */
  readonly #gid?: number;
  readonly #givesAcl: boolean;
  /** Whether a file here has come out with the mode and time that it was given. */
  #proven = false;
  readonly #volume: Volume;

  constructor(root: string, { path, stat }: EnteredFolder, temporaryName: string, volume: Volume) {
    this.path = path;
    this.#volume = volume;
    this.temporary = localPath(root, childPath(path, temporaryName));
    this.#local = localPath(root, path);
    this.isSyncedWhole = volume.isSyncedWhole ??= isSyncedWhole(this.#local);
    this.#gid = stat.gid === GROUP ? GROUP : undefined;
    this.#givesAcl = this.#hasAttribute(this.#local, DEFAULT_ACL);
  }

  /**
   * The quick way to a whole file at `local`, with no rename and mostly no chmod. Undefined if it does not
   * apply or has failed. It then leaves no trace, and `create` finds out what is wrong, if anything.
   */
  createUnnamed({ entry, replace }: Placement, local: string, fill: Fill): Remark[] | undefined {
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
  create(file: Placement, fill: Fill): Remark[] {
    return this.complete(file, this.temporary, this.#files.create(this.temporary, PRIVATE), fill);
  }

  /** Fills the file that is open at `path`, sets its metadata and closes it. */
  complete({ entry, replace }: Placement, path: string, out: WritableFile, fill: Fill): Remark[] {
    const examine = (): FileStat => this.#files.stat(path);
    let attempted: Attempted;
    try {
      fill(out);
      const unwanted = this.#givesAcl && this.#hasAttribute(path, ACCESS_ACL) ? [ACCESS_ACL] : [];
      attempted = setMetadata(out, entry, { kind: "file", gid: this.#gid, unwanted, examine });
      // After a power cut, the name must hold the old content or the new.
      if (replace || !this.isSyncedWhole) attempted.remarks.push(...trySync(() => out.sync()));
    } finally {
      out.close();
    }
    const remarks = confirmMetadata(this.#files.metadata(path), attempted, examine);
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
    unlessFileError(
      () => this.#files.metadata(this.temporary).setMtime([1e9, 0], [1e9, 0]),
      () => refuses = true,
    );
    this.#files.remove(this.temporary);
    return refuses;
  }

  #hasAttribute(path: string, name: string): boolean {
    return this.#files.attributes(path).some(([present]) => present === name);
  }
}
