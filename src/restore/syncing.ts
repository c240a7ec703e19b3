// Makes what a restore wrote outlast a power cut. A local disk is synced whole, once, at the end. That does not
// reach the server behind a network or FUSE mount, so there each file and folder is synced by itself.
import { KiB } from "../base/buffers.ts";
import { FirnError } from "../base/errors.ts";
import {
  type FileError,
  isFileError,
  isSyncUnsupported,
  type OpenFolder,
  type OpenVolume,
  type WritableFile,
} from "../files/file_system.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import type { Remark } from "./planned_file.ts";

const CANNOT_SYNC: Remark = {
  kind: "notice",
  message: "this file system cannot sync, so unmount it before you switch it off",
};

/** Whether one sync at the end covers all that is written to this folder's file system. */
export function isSyncedWhole(folder: string): boolean {
  const files = openFileSystem();
  return files.openVolume !== undefined && !files.isRemote(folder);
}

/** A smaller file is better left to the system, which joins it with its neighbours in one write. */
const EARLY_BYTES = 32 * KiB;

/** Lets the disk work while the restore does, so that the sync at the end has less to wait for. */
export function writeBackEarly(file: WritableFile, size: number): void {
  if (size >= EARLY_BYTES) file.startWriteBack?.();
}

/** Runs a sync. A file system that has no such thing gets a remark, and any other failure is thrown. */
export function trySync(sync: () => void): Remark[] {
  try {
    sync();
    return [];
  } catch (error) {
    if (isFileError(error) && isSyncUnsupported(error)) return [CANNOT_SYNC];
    throw error;
  }
}

function syncFailed(path: string, { reason }: FileError): FirnError {
  return new FirnError(
    "sync-failed",
    `Cannot sync ${path}: ${reason}. The restored files may not be on the disk, though they look right for now. ` +
      "Check the disk, and mount it again. Then run the same command with --conflict overwrite.",
  );
}

/** The file systems that a restore writes to. */
export class Volumes implements Disposable {
  /** By `FileStat.volume`. Undefined for one that is not synced whole. */
  readonly #open = new Map<number, OpenVolume | undefined>();

  /** Call it before writing to the folder's file system: a sync tells only of the errors since then. */
  add({ files, path, stat: { volume } }: OpenFolder, readable: string = path): void {
    if (this.#open.has(volume)) return;
    this.#open.set(volume, isSyncedWhole(path) ? files.openVolume!(readable) : undefined);
  }

  /** Syncs a folder's names, unless `syncAll` will. */
  syncFolder({ files, path, stat: { volume } }: OpenFolder): void {
    if (this.#open.get(volume)) return;
    try {
      trySync(() => files.syncDirectory(path));
    } catch (error) {
      // A folder that may be written but not read cannot be opened to sync it.
      if (!isFileError(error, "EACCES")) throw isFileError(error) ? syncFailed(path, error) : error;
    }
  }

  syncAll(target: string): Remark[] {
    try {
      return [...this.#open.values()].flatMap((volume) => trySync(() => volume?.sync()));
    } catch (error) {
      throw isFileError(error) ? syncFailed(target, error) : error;
    }
  }

  [Symbol.dispose](): void {
    for (const volume of this.#open.values()) volume?.close();
  }
}
