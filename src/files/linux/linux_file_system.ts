import { packLinuxDevice, TYPE_BITS } from "../file_mode.ts";
import type {
  Attributes,
  DeviceNumber,
  FileStat,
  FileSystem,
  FolderSignature,
  MetadataTarget,
  OpenVolume,
  ReadableFile,
  UnnamedFile,
  WritableFile,
} from "../file_system.ts";
import { nameFromBytes } from "../names.ts";
import { REMOTE_TYPES } from "../remote_types.ts";
import { renameByLink } from "../rename_by_link.ts";
import { readAttributes } from "./attributes.ts";
import { firstString, nameAt, PATH_MAX, secondString } from "./c_string.ts";
import { openDescriptor } from "./descriptors.ts";
import { directoryNames } from "./directory_names.ts";
import { folderSignature } from "./folder_signature.ts";
import {
  AT_FDCWD,
  AT_SYMLINK_NOFOLLOW,
  EINVAL,
  ENOENT,
  ENOSYS,
  ENOTDIR,
  ENOTSUP,
  EPERM,
  errno,
  failUnlessInterrupted,
  libc,
  loadLibc,
  O_CREAT,
  O_DIRECTORY,
  O_EXCL,
  O_NOATIME,
  O_NOFOLLOW,
  O_NONBLOCK,
  O_TMPFILE,
  O_WRONLY,
  SYS_MKNODAT,
  systemError,
} from "./libc.ts";
import { LinuxFile } from "./linux_file.ts";
import { LinuxMetadata } from "./linux_metadata.ts";
import { statx } from "./statx.ts";

const RENAME_NOREPLACE = 1;
/** How a file system, an old kernel or a container's filter says that it lacks `RENAME_NOREPLACE`. */
const NOREPLACE_REFUSALS = [EINVAL, ENOSYS, ENOTSUP, EPERM];

const answer = new Uint8Array(PATH_MAX);

/** Reaches what Deno's own calls cannot: names as bytes, nanoseconds, attributes, holes and devices. */
export class LinuxFileSystem implements FileSystem {
  readonly timeStep = 1;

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
    const stat = statx(AT_FDCWD, firstString.of(path, "examine"), AT_SYMLINK_NOFOLLOW);
    if (typeof stat === "number") throw systemError(stat, "examine", path);
    return stat;
  }

  find(path: string): FileStat | undefined {
    const stat = statx(AT_FDCWD, firstString.of(path, "examine"), AT_SYMLINK_NOFOLLOW);
    if (typeof stat !== "number") return stat;
    if (stat === ENOENT || stat === ENOTDIR) return undefined;
    throw systemError(stat, "examine", path);
  }

  names(path: string, limit: number): string[] {
    return directoryNames(path, limit);
  }

  signature(path: string, withStats: boolean): FolderSignature | undefined {
    return folderSignature(path, withStats);
  }

  readLink(path: string): string {
    while (true) {
      const length = libc.readlink(firstString.of(path, "read the link"), answer, BigInt(PATH_MAX));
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
    return new LinuxFile(openDescriptor(path, O_NOFOLLOW | O_NONBLOCK | O_NOATIME, 0, "open"), path);
  }

  create(path: string, mode: number): WritableFile {
    return new LinuxFile(openDescriptor(path, O_WRONLY | O_CREAT | O_EXCL, mode, "create"), path);
  }

  createUnnamed(directory: string, mode: number): UnnamedFile {
    return new LinuxFile(
      openDescriptor(directory, O_WRONLY | O_TMPFILE, mode, "create a file in"),
      directory,
    );
  }

  reopen(path: string): WritableFile {
    return new LinuxFile(openDescriptor(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK, 0, "open"), path);
  }

  makeDirectory(path: string, mode: number): void {
    while (libc.mkdir(firstString.of(path, "create"), mode) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  makeSymlink(path: string, target: string): void {
    while (libc.symlink(secondString.of(target, "create", path), firstString.of(path, "create")) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  makeHardLink(path: string, existing: string): void {
    while (libc.link(secondString.of(existing, "link to"), firstString.of(path, "create")) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  makeSpecial(path: string, kind: "fifo" | "block" | "character", mode: number, device?: DeviceNumber): void {
    const [major, minor] = device ?? [0, 0];
    // Cut to fit, a larger number would name some other device.
    if (major >= 2 ** 12 || minor >= 2 ** 20) throw systemError(EINVAL, "create", path);
    const packed = packLinuxDevice([major, minor]);
    const cPath = firstString.of(path, "create");
    while (libc.syscall(SYS_MKNODAT, AT_FDCWD, cPath, TYPE_BITS[kind] | mode, packed) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  metadata(path: string): MetadataTarget {
    return new LinuxMetadata(this, path);
  }

  rename(from: string, to: string): void {
    while (libc.rename(firstString.of(from, "rename"), secondString.of(to, "create")) < 0) {
      failUnlessInterrupted(errno[0], `rename ${from} to`, to);
    }
  }

  renameIfAbsent(from: string, to: string): void {
    const cFrom = firstString.of(from, "rename");
    const cTo = secondString.of(to, "create");
    while (libc.renameat2(AT_FDCWD, cFrom, AT_FDCWD, cTo, RENAME_NOREPLACE) < 0) {
      const code = errno[0];
      if (NOREPLACE_REFUSALS.includes(code)) return renameByLink(this, from, to);
      failUnlessInterrupted(code, `rename ${from} to`, to);
    }
  }

  remove(path: string): void {
    while (libc.unlink(firstString.of(path, "remove")) < 0) failUnlessInterrupted(errno[0], "remove", path);
  }

  removeDirectory(path: string): void {
    while (libc.rmdir(firstString.of(path, "remove")) < 0) failUnlessInterrupted(errno[0], "remove", path);
  }

  openVolume(path: string): OpenVolume {
    const descriptor = openDescriptor(path, O_NOFOLLOW | O_NONBLOCK, 0, "open");
    return {
      sync(): void {
        while (libc.syncfs(descriptor) < 0) failUnlessInterrupted(errno[0], "sync the disk of", path);
      },
      close: () => void libc.close(descriptor),
    };
  }

  syncDirectory(path: string): void {
    const directory = new LinuxFile(openDescriptor(path, O_DIRECTORY, 0, "sync"), path);
    try {
      directory.sync();
    } finally {
      directory.close();
    }
  }
}
