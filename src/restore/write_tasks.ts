// The workers' side of a restore: they open the downloaded frames, and write files of every kind.
import { DamageError } from "../base/errors.ts";
import type { TaskSet } from "../base/workers.ts";
import {
  FileError,
  type FileStat,
  type FolderFiles,
  isFileError,
  type ReadableFile,
  unlessFileError,
  type WritableFile,
} from "../files/file_system.ts";
import { parentPath, type RelativePath, ROOT } from "../files/names.ts";
import { type ChunkId, randomId } from "../format/ids.ts";
import { Keyring } from "../format/keyring.ts";
import type { Secrets } from "../format/secrets.ts";
import { MARKER_NAME } from "../local/restore_marker.ts";
import { type BadChunk, type SealedRun, visitChunks } from "../repository/read/frame_runs.ts";
import { FolderCursor, pathIn, replaceWith } from "./folder_cursor.ts";
import {
  copyContent,
  type Fill,
  FolderWriter,
  inOrder,
  PRIVATE,
  type VolumeTraits,
} from "./folder_writer.ts";
import { partialPlace } from "./large_files.ts";
import { changedMeanwhile, requireOnlyName, silentLosses, updateMetadata, USER } from "./metadata.ts";
import {
  CANNOT_HOLD,
  type ChunkUse,
  destination,
  failureReason,
  type FilePart,
  type LocalWork,
  type PartialFile,
  type PlannedFile,
  type Remark,
  tryOnPath,
  unpackFile,
  type WriteOutcome,
} from "./planned_file.ts";
import { temporaryName } from "./side_names.ts";
import { Volumes } from "./syncing.ts";

export interface WriteSetup {
  secrets: Secrets;
  root: string;
  token: string;
  snapshotId: string;
  overwrite: boolean;
  /** A folder that gives way to a file is only renamed, so that the guards of `--delete` hold for what is in it. */
  deletes?: boolean;
  listFiles?: boolean;
  /** See `Target.blocked`. */
  blocked: Map<string, string>;
  /** See `Target.staging`. */
  staging?: string;
  /** Shared by all threads: 1 while one of them gives a file its name. */
  namingLock: Int32Array<SharedArrayBuffer>;
}

export interface RestoreTasks {
  /** `partials` lacks the large files that have been given up. */
  writeRun(
    input: { run: SealedRun<ChunkUse>; partials: Map<number, PartialFile> },
  ): Promise<{ outcome: WriteOutcome; bad: BadChunk<ChunkUse>[] }>;
  writeLocal(work: LocalWork[]): WriteOutcome;
  /** Syncs the target's disk, if that is synced whole. */
  sync(input: undefined): void;
}

export const restoreTasks: TaskSet<WriteSetup, RestoreTasks> = {
  name: "restore",
  create(setup): RestoreTasks {
    const keys = new Keyring(setup.secrets);
    const temporary = temporaryName(setup.token, randomId());
    return {
      async writeRun({ run, partials }) {
        using writer = new TaskWriter(setup, temporary);
        const bad = await visitChunks(
          keys,
          run,
          (use, bytes, id) => writer.writeChunk(use, bytes, id, partials),
        );
        writer.closePartial();
        return { outcome: writer.outcome, bad };
      },

      writeLocal(work) {
        using writer = new TaskWriter(setup, temporary);
        for (const item of work) {
          if (item.action === "finish") writer.finishParts(item.file, item.partial);
          else if (item.action === "link") writer.link(item.file, item.existing);
          else if (item.action === "update") writer.updateMetadata(item.file);
          else if (item.file.entry.kind === "file") writer.writeWhole(item.file);
          else writer.makeSpecial(item.file);
        }
        return writer.outcome;
      },

      sync() {
        using cursor = new FolderCursor(setup.root, setup.blocked);
        using volumes = new Volumes();
        // The sync at the end has the disk open already.
        unlessFileError(() => {
          const root = cursor.enter(ROOT);
          volumes.add(root, pathIn(root, MARKER_NAME));
        });
        volumes.syncAll(setup.root);
      },
    };
  },
};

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

function symlinkLosses(stat: FileStat, { entry }: PlannedFile): Remark[] {
  return silentLosses(stat, { owner: entry, mtime: entry.mtime });
}

/** Opens a partial file, unless something else has been put under its name. */
function reopenPartial(files: FolderFiles, path: string, { uid }: PartialFile): WritableFile {
  const out = files.reopen(path);
  try {
    const stat = out.stat();
    if (stat.kind !== "file" || stat.uid !== uid) throw changedMeanwhile(path);
    requireOnlyName(files, path, stat);
    return out;
  } catch (error) {
    out.close();
    throw error;
  }
}

/** Writes the files of one task. Each takes its name only when it is whole. */
class TaskWriter implements Disposable {
  readonly outcome: WriteOutcome = {
    placed: 0,
    bytes: 0,
    notUpdated: 0,
    notable: [],
    failed: [],
    remarks: [],
    parts: [],
  };
  readonly #cursor: FolderCursor;
  /** For a second folder, while the one that is written into stays open. */
  readonly #sideCursor: FolderCursor;
  readonly #volumes = new Map<number, VolumeTraits>();
  #writer?: FolderWriter;
  /** The large file that took the last part, and will most likely take the next. */
  #partial?: { largeFile: number; out: WritableFile };

  /** No other thread may use the same `temporaryName`. */
  constructor(private readonly setup: WriteSetup, private readonly temporaryName: string) {
    this.#cursor = new FolderCursor(setup.root, setup.blocked);
    this.#sideCursor = new FolderCursor(setup.root, setup.blocked);
  }

  writeChunk(use: ChunkUse, bytes: Uint8Array, id: ChunkId, partials: Map<number, PartialFile>): void {
    const place = "largeFile" in use ? use : unpackFile(use, id);
    if (bytes.length !== ("entry" in place ? place.entry.size : place.length)) {
      throw new DamageError("A chunk is not as long as its file says.");
    }
    if ("entry" in place) return this.writeWhole(place, bytes);
    const partial = partials.get(place.largeFile);
    if (partial) this.#writePart(place, partial, bytes);
  }

  /** Writes a file of one chunk, or of none: empty, or all hole. */
  writeWhole(file: PlannedFile, bytes?: Uint8Array): void {
    const fill: Fill = (out) => bytes ? out.write(bytes, 0) : out.setSize(file.entry.size);
    this.#place(file, (writer) => this.#create(writer, file, fill), { fill });
  }

  /** Names a file whose parts are all written. */
  finishParts(file: PlannedFile, partial: PartialFile): void {
    const { staging } = this.setup;
    if (staging) {
      let discard = (): void => {};
      const isPlaced = this.#place(file, (writer) => {
        const { files, path } = partialPlace(writer.folder, staging, partial.temporary);
        discard = () => unlessFileError(() => files.remove(path));
        return this.#copy(writer, file, files.open(path));
      });
      if (isPlaced) discard();
      return;
    }
    this.#place(file, (writer) => {
      const path = pathIn(writer.folder, partial.temporary);
      const out = reopenPartial(writer.folder.files, path, partial);
      return writer.complete(file, path, out, (out) => out.setSize(file.entry.size));
    }, { partial });
  }

  /** Makes a symlink, FIFO or device. */
  makeSpecial(file: PlannedFile): void {
    const { kind, target, device } = file.entry;
    this.#place(file, (writer) => {
      const { temporary, folder: { files } } = writer;
      let isOutOfReach = false;
      try {
        if (kind === "symlink") {
          isOutOfReach = writer.followsSymlinks();
          files.makeSymlink(temporary, target!);
        } else files.makeSpecial(temporary, kind as "fifo" | "block" | "character", PRIVATE, device);
      } catch (error) {
        // EPERM for a device, or for a symlink on Windows, is about this user's rights.
        const isOurRights = (device !== undefined || Deno.build.os === "windows") &&
          isFileError(error, "EPERM");
        if (isOurRights || !isFileError(error, ...REFUSALS)) throw error;
        throw new FileError("ENOTSUP", CANNOT_HOLD[kind], "create", temporary);
      }
      const stat = files.stat(temporary);
      if (stat.kind !== kind) throw changedMeanwhile(temporary);
      return isOutOfReach
        ? symlinkLosses(stat, file)
        : updateMetadata(files, temporary, stat, file.entry, false);
    });
  }

  /** Gives a restored file one more name or, where the target cannot, a copy. */
  link(file: PlannedFile, existing: RelativePath): void {
    this.#place(file, (writer) => {
      const from = this.#sideCursor.enter(parentPath(existing));
      const path = pathIn(from, existing);
      try {
        writer.folder.files.makeHardLink(writer.temporary, path, from);
        return [];
      } catch (error) {
        if (file.entry.kind !== "file" || !isFileError(error, "EXDEV", "EMLINK", ...REFUSALS)) throw error;
        const remarks = this.#copy(writer, file, from.files.open(path), (stat) => {
          // A link to someone else's file may have been planted there, and the copy would give its content away.
          if (USER === 0 && stat.links > 1 && stat.uid !== file.entry.uid) throw changedMeanwhile(path);
        });
        return [...remarks, { kind: "incomplete", message: `a copy, not a hard link (${error.reason})` }];
      }
    });
  }

  /** For something whose content is right already. */
  updateMetadata(file: PlannedFile): void {
    const path = destination(file);
    let remarks: Remark[];
    try {
      const writer = this.#enter(parentPath(path));
      const { files } = writer.folder;
      const local = pathIn(writer.folder, path);
      const stat = files.stat(local);
      if (stat.kind !== file.entry.kind || stat.links > 1) throw changedMeanwhile(local);
      remarks = stat.kind === "symlink" && writer.followsSymlinks()
        ? symlinkLosses(stat, file)
        : updateMetadata(files, local, stat, file.entry, this.setup.overwrite);
    } catch (error) {
      remarks = [{ kind: "incomplete", message: `cannot set its metadata (${failureReason(error)})` }];
    }
    if (remarks.some(({ kind }) => kind === "incomplete")) this.outcome.notUpdated++;
    this.#remark(path, remarks);
  }

  /** The `outcome` of parts counts only after this: a network file system may tell of a failed write on closing. */
  closePartial(): void {
    if (!this.#partial) return;
    const { largeFile, out } = this.#partial;
    this.#partial = undefined;
    out.startWriteBack?.();
    const reason = tryOnPath(() => out.close());
    if (!reason) return;
    for (const part of this.outcome.parts) if (part.largeFile === largeFile) part.reason ??= reason;
  }

  [Symbol.dispose](): void {
    unlessFileError(() => this.#partial?.out.close());
    this.#cursor[Symbol.dispose]();
    this.#sideCursor[Symbol.dispose]();
  }

  #writePart({ largeFile, at, length }: FilePart, partial: PartialFile, bytes: Uint8Array): void {
    if (this.#partial?.largeFile !== largeFile) this.closePartial();
    const reason = tryOnPath(() => {
      if (!this.#partial) {
        const folder = this.#sideCursor.enter(parentPath(partial.temporary));
        const { files, path } = partialPlace(folder, this.setup.staging, partial.temporary);
        this.#partial = { largeFile, out: reopenPartial(files, path, partial) };
      }
      this.#partial.out.write(bytes, at);
    });
    this.outcome.parts.push({ largeFile, length, reason });
  }

  #create(writer: FolderWriter, file: PlannedFile, fill: Fill): Remark[] {
    return writer.create(file, this.setup.staging ? (out) => fill(inOrder(out)) : fill);
  }

  /** Copies and closes `source`, unless `check` throws. */
  #copy(
    writer: FolderWriter,
    file: PlannedFile,
    source: ReadableFile,
    check?: (stat: FileStat) => void,
  ): Remark[] {
    try {
      check?.(source.stat());
      return this.#create(writer, file, (out) => copyContent(source, out, file.entry.size));
    } finally {
      source.close();
    }
  }

  /** Renames a whole file to `path`, which is in the same folder. */
  #name({ folder, isSyncedWhole }: FolderWriter, temporary: string, file: PlannedFile): Remark[] {
    const path = destination(file);
    const { snapshotId, namingLock, deletes } = this.setup;
    if (file.replace) {
      return replaceWith(folder, temporary, path, {
        snapshotId,
        cursor: deletes ? undefined : this.#sideCursor,
      });
    }
    const rename = (): void => folder.files.renameIfAbsent(temporary, pathIn(folder, path));
    // Off a local disk, the name may be looked at first and taken later. Two threads could then merge two files.
    if (isSyncedWhole) rename();
    else withLock(namingLock, rename);
    return [];
  }

  /**
   * Returns whether the file is in place. `make` works under a temporary name, or under that of `partial`. A file
   * that `fill` can write alone may do without one.
   */
  #place(
    file: PlannedFile,
    make: (writer: FolderWriter) => Remark[],
    { fill, partial }: { fill?: Fill; partial?: PartialFile } = {},
  ): boolean {
    const path = destination(file);
    let temporary: string | undefined;
    try {
      const writer = this.#enter(parentPath(path));
      let remarks = fill && writer.createUnnamed(file, pathIn(writer.folder, path), fill);
      if (!remarks) {
        temporary = partial ? pathIn(writer.folder, partial.temporary) : writer.temporary;
        remarks = [...make(writer), ...this.#name(writer, temporary, file)];
      }
      this.#remark(path, remarks);
      this.outcome.placed++;
      this.outcome.bytes += file.entry.size;
      if (this.setup.listFiles || file.linkGroup || file.substitute) this.outcome.notable.push(file);
      return true;
    } catch (error) {
      // A large file stays for the rerun after a full disk, as its packs may have cost money.
      if (temporary && !(partial && isFileError(error, "ENOSPC", "EDQUOT"))) {
        unlessFileError(() => this.#writer!.folder.files.remove(temporary!));
      }
      this.outcome.failed.push({ file, reason: failureReason(error) });
      return false;
    }
  }

  #enter(path: RelativePath): FolderWriter {
    const folder = this.#cursor.enter(path);
    if (this.#writer?.folder === folder) return this.#writer;
    const volume = this.#volumes.getOrInsert(folder.stat.volume, {});
    return this.#writer = new FolderWriter(folder, this.temporaryName, volume);
  }

  #remark(path: RelativePath, remarks: Remark[]): void {
    if (remarks.length > 0) this.outcome.remarks.push({ path, remarks });
  }
}
