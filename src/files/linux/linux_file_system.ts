// The `FileSystem` of Linux, which calls libc itself (libc.ts). linux_file.ts has open files, directory_names.ts
// lists folders, and linux_metadata.ts and attributes.ts deal with owners, modes, times and extended attributes.
import { renameByLink } from "../file_operations.ts";
import {
  type Attributes,
  type DeviceNumber,
  type FileStat,
  type FileSystem,
  type FolderSignature,
  type HeldFile,
  isFileError,
  type MetadataTarget,
  type OpenFolder,
  type OpenVolume,
  packLinuxDevice,
  type ReadableFile,
  TYPE_BITS,
  type UnnamedFile,
  type WritableFile,
} from "../file_system.ts";
import { foldersUpFrom, nameFromBytes } from "../names.ts";
import { REMOTE_TYPES } from "../volume_types.ts";
import { readAttributes } from "./attributes.ts";
import { type Anchor, folderAnchor, openDescriptor, WHOLE_PATHS } from "./descriptors.ts";
import { directoryNames, directoryPages, folderSignature } from "./directory_names.ts";
import {
  AT_EMPTY_PATH,
  AT_REMOVEDIR,
  AT_SYMLINK_NOFOLLOW,
  EINVAL,
  ENOENT,
  ENOSYS,
  ENOTDIR,
  ENOTSUP,
  EPERM,
  errno,
  failUnlessInterrupted,
  firstString,
  libc,
  loadLibc,
  nameAt,
  O_CREAT,
  O_DIRECTORY,
  O_EXCL,
  O_NOATIME,
  O_NOFOLLOW,
  O_NONBLOCK,
  O_PATH,
  O_TMPFILE,
  O_WRONLY,
  PATH_MAX,
  secondString,
  SYS_MKNODAT,
  systemError,
} from "./libc.ts";
import { LinuxFile } from "./linux_file.ts";
import { DESCRIPTORS, LinuxMetadata, statx } from "./linux_metadata.ts";

const RENAME_NOREPLACE = 1;
/** How a file system, an old kernel or a container's filter says that it lacks `RENAME_NOREPLACE`. */
const NOREPLACE_REFUSALS = [EINVAL, ENOSYS, ENOTSUP, EPERM];

const answer = new Uint8Array(PATH_MAX);

/** Reaches what Deno's own calls cannot: names as bytes, nanoseconds, attributes, holes and devices. */
export class LinuxFileSystem implements FileSystem {
  readonly timeStep = 1;

  /** With an `anchor` of its own, it is the `files` of an open folder. */
  constructor(private readonly anchor: Anchor = WHOLE_PATHS) {}

  /** Undefined where libc is too old, or a container's filter blocks `statx`. */
  static load(): LinuxFileSystem | undefined {
    try {
      loadLibc();
      const files = new LinuxFileSystem();
      files.stat("/");
      return files;
    } catch {
      return undefined;
    }
  }

  stat(path: string): FileStat {
    const stat = this.#statx(path);
    if (typeof stat === "number") throw systemError(stat, "examine", path);
    return stat;
  }

  find(path: string): FileStat | undefined {
    const stat = this.#statx(path);
    if (typeof stat !== "number") return stat;
    if (stat === ENOENT || stat === ENOTDIR) return undefined;
    throw systemError(stat, "examine", path);
  }

  names(path: string, limit: number): string[] {
    return directoryNames(path, limit, this.anchor);
  }

  namesInPages(path: string): Iterable<string[]> {
    return directoryPages(path, this.anchor);
  }

  signature(path: string, withStats: boolean): FolderSignature | undefined {
    return folderSignature(path, withStats);
  }

  readLink(path: string): string {
    while (true) {
      const length = libc.readlinkat(this.#at, this.#name(path, "read the link"), answer, BigInt(PATH_MAX));
      if (length >= 0) return nameFromBytes(answer.subarray(0, length));
      failUnlessInterrupted(errno[0], "read the link", path);
    }
  }

  attributes(path: string): Attributes {
    return readAttributes(firstString.of(path, "examine"), path);
  }

  realPath(path: string): string {
    while (libc.realpath(firstString.of(path, "find"), answer) === null) {
      failUnlessInterrupted(errno[0], "find", path);
    }
    return nameAt(answer, 0);
  }

  isRemote(path: string): boolean {
    while (libc.statfs(firstString.of(path, "examine"), answer) < 0) {
      failUnlessInterrupted(errno[0], "examine", path);
    }
    return REMOTE_TYPES.has(new DataView(answer.buffer).getUint32(0, true));
  }

  open(path: string): ReadableFile {
    return this.#open(path, O_NOFOLLOW | O_NONBLOCK | O_NOATIME, 0, "open");
  }

  openFolder(path: string): OpenFolder {
    if (this.anchor !== WHOLE_PATHS || path === "/") return this.#openFolder(path);
    let folder = this.#openFolder("/");
    for (const next of foldersUpFrom(path).reverse().slice(1)) {
      using above = folder;
      folder = (above.files as LinuxFileSystem).#openFolder(next);
    }
    return folder;
  }

  hold(path: string): HeldFile {
    const { kind } = this.stat(path);
    try {
      if (kind === "file" || kind === "directory") {
        return this.#open(path, O_NOFOLLOW | O_NONBLOCK, 0, "open");
      }
    } catch (error) {
      if (!isFileError(error, "EACCES", "EPERM")) throw error;
    }
    // What cannot be opened for reading takes its metadata only through /proc, which a chroot may lack.
    const hasProc = new LinuxFileSystem().find(DESCRIPTORS) !== undefined;
    const isAnchor = this.anchor.rest(path) === ".";
    const descriptor = isAnchor
      ? this.#at
      : openDescriptor(path, O_PATH | O_NOFOLLOW, 0, "open", this.anchor);
    const file = new LinuxFile(descriptor, path);
    return Object.assign(new LinuxMetadata(this, path, hasProc ? descriptor : undefined), {
      stat: () => file.stat(),
      [Symbol.dispose]: () => isAnchor ? undefined : file.close(),
    });
  }

  create(path: string, mode: number): WritableFile {
    return this.#open(path, O_WRONLY | O_CREAT | O_EXCL, mode, "create");
  }

  createUnnamed(directory: string, mode: number): UnnamedFile {
    return this.#open(directory, O_WRONLY | O_TMPFILE, mode, "create a file in");
  }

  reopen(path: string): WritableFile {
    return this.#open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK, 0, "open");
  }

  makeDirectory(path: string, mode: number): void {
    while (libc.mkdirat(this.#at, this.#name(path, "create"), mode) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  makeSymlink(path: string, target: string): void {
    while (
      libc.symlinkat(secondString.of(target, "create", path), this.#at, this.#name(path, "create")) < 0
    ) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  makeHardLink(path: string, existing: string, from?: OpenFolder): void {
    const { anchor } = (from?.files ?? this) as LinuxFileSystem;
    const cExisting = secondString.of(anchor.rest(existing), "link to", existing);
    while (libc.linkat(anchor.descriptor, cExisting, this.#at, this.#name(path, "create"), 0) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  makeSpecial(path: string, kind: "fifo" | "block" | "character", mode: number, device?: DeviceNumber): void {
    const [major, minor] = device ?? [0, 0];
    // Cut to fit, a larger number would name some other device.
    if (major >= 2 ** 12 || minor >= 2 ** 20) throw systemError(EINVAL, "create", path);
    const packed = packLinuxDevice([major, minor]);
    const cPath = this.#name(path, "create");
    while (libc.syscall(SYS_MKNODAT, this.#at, cPath, TYPE_BITS[kind] | mode, packed) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  metadata(path: string): MetadataTarget {
    return new LinuxMetadata(this, path);
  }

  rename(from: string, to: string): void {
    const cTo = secondString.of(this.anchor.rest(to), "create", to);
    while (libc.renameat(this.#at, this.#name(from, "rename"), this.#at, cTo) < 0) {
      failUnlessInterrupted(errno[0], `rename ${from} to`, to);
    }
  }

  renameIfAbsent(from: string, to: string): void {
    const cFrom = this.#name(from, "rename");
    const cTo = secondString.of(this.anchor.rest(to), "create", to);
    while (libc.renameat2(this.#at, cFrom, this.#at, cTo, RENAME_NOREPLACE) < 0) {
      const code = errno[0];
      if (NOREPLACE_REFUSALS.includes(code)) return renameByLink(this, from, to);
      failUnlessInterrupted(code, `rename ${from} to`, to);
    }
  }

  remove(path: string): void {
    while (libc.unlinkat(this.#at, this.#name(path, "remove"), 0) < 0) {
      failUnlessInterrupted(errno[0], "remove", path);
    }
  }

  removeDirectory(path: string): void {
    while (libc.unlinkat(this.#at, this.#name(path, "remove"), AT_REMOVEDIR) < 0) {
      failUnlessInterrupted(errno[0], "remove", path);
    }
  }

  openVolume(path: string): OpenVolume {
    const descriptor = openDescriptor(path, O_NOFOLLOW | O_NONBLOCK, 0, "open", this.anchor);
    return {
      sync(): void {
        while (libc.syncfs(descriptor) < 0) failUnlessInterrupted(errno[0], "sync the disk of", path);
      },
      close: () => void libc.close(descriptor),
    };
  }

  syncDirectory(path: string): void {
    using directory = this.#open(path, O_DIRECTORY, 0, "sync");
    directory.sync();
  }

  get #at(): number {
    return this.anchor.descriptor;
  }

  #name(path: string, action: string): Uint8Array {
    return firstString.of(this.anchor.rest(path), action, path);
  }

  /** An open folder is examined by its descriptor, as to look up "." takes the right to enter it. */
  #statx(path: string): FileStat | number {
    const rest = this.anchor.rest(path);
    return rest === "."
      ? statx(this.#at, firstString.of("", "examine"), AT_EMPTY_PATH)
      : statx(this.#at, firstString.of(rest, "examine", path), AT_SYMLINK_NOFOLLOW);
  }

  #open(path: string, flags: number, mode: number, action: string): LinuxFile {
    return new LinuxFile(openDescriptor(path, flags, mode, action, this.anchor), path, this.anchor);
  }

  #openFolder(path: string): OpenFolder {
    const descriptor = openDescriptor(path, O_PATH | O_DIRECTORY | O_NOFOLLOW, 0, "open", this.anchor);
    const anchor = folderAnchor(descriptor, path);
    const files = new LinuxFileSystem(anchor);
    const close = (): void => {
      if (anchor.descriptor >= 0) libc.close(descriptor);
      // The number may at once belong to another folder, so later calls must fail.
      anchor.descriptor = -1;
    };
    try {
      return { path, stat: files.stat(path), files, [Symbol.dispose]: close };
    } catch (error) {
      close();
      throw error;
    }
  }
}
