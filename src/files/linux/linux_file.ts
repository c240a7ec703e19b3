import type { Attributes, FileStat, HeldFile, ReadableFile, Timestamp, UnnamedFile } from "../file_system.ts";
import { readAttributes } from "./attributes.ts";
import { type Anchor, WHOLE_PATHS } from "./descriptors.ts";
import {
  AT_EMPTY_PATH,
  EAGAIN,
  EINTR,
  EINVAL,
  ENXIO,
  errno,
  failUnlessInterrupted,
  libc,
  secondString,
  systemError,
  timespecs,
} from "./libc.ts";
import { statx } from "./linux_metadata.ts";

const SEEK_DATA = 3;
const SEEK_HOLE = 4;
const SYNC_FILE_RANGE_WRITE = 2;
const F_SETSIG = 10, F_SETLEASE = 1024, F_RDLCK = 0, F_UNLCK = 2, SIGURG = 23;
const EMPTY_PATH = new Uint8Array(1);

/** An open file descriptor. */
export class LinuxFile implements ReadableFile, UnnamedFile, HeldFile {
  /** `link` names the file from `anchor`. */
  constructor(
    private descriptor: number,
    private readonly path: string,
    private readonly anchor: Anchor = WHOLE_PATHS,
  ) {}

  stat(): FileStat {
    const stat = statx(this.descriptor, EMPTY_PATH, AT_EMPTY_PATH);
    if (typeof stat === "number") throw systemError(stat, "examine", this.path);
    return stat;
  }

  read(into: Uint8Array, offset: number): number {
    let done = 0;
    while (done < into.length) {
      const rest = done === 0 ? into : into.subarray(done);
      const count = libc.pread(this.descriptor, rest, BigInt(rest.length), BigInt(offset + done));
      if (count < 0) failUnlessInterrupted(errno[0], "read", this.path);
      else if (count === 0) break;
      else done += count;
    }
    return done;
  }

  nextData(offset: number): { start: number; end: number } | undefined {
    const start = this.#seek(offset, SEEK_DATA);
    const end = start === undefined ? undefined : this.#seek(start, SEEK_HOLE);
    return start === undefined || end === undefined ? undefined : { start, end };
  }

  #seek(offset: number, whence: typeof SEEK_DATA | typeof SEEK_HOLE): number | undefined {
    while (true) {
      const found = libc.lseek(this.descriptor, BigInt(offset), whence);
      const code = errno[0];
      if (found >= 0n) return Number(found);
      if (code === ENXIO) return undefined;
      if (code === EINVAL) {
        // This file system cannot tell where the holes are, so all of the file counts as data.
        const { size } = this.stat();
        return offset >= size ? undefined : whence === SEEK_DATA ? offset : size;
      }
      failUnlessInterrupted(code, "find the holes in", this.path);
    }
  }

  attributes(): Attributes {
    return readAttributes(this.descriptor, this.path);
  }

  /** The kernel refuses a read lease on such a file. Network file systems refuse it for other reasons too. */
  hasWriter(): boolean {
    // A writer that comes while the lease is held signals us, and the usual signal would end the process.
    if (libc.fcntl(this.descriptor, F_SETSIG, SIGURG) < 0) return false;
    if (libc.fcntl(this.descriptor, F_SETLEASE, F_RDLCK) < 0) return errno[0] === EAGAIN;
    libc.fcntl(this.descriptor, F_SETLEASE, F_UNLCK);
    return false;
  }

  write(bytes: Uint8Array, offset: number): void {
    for (let done = 0; done < bytes.length;) {
      const rest = done === 0 ? bytes : bytes.subarray(done);
      const count = libc.pwrite(this.descriptor, rest, BigInt(rest.length), BigInt(offset + done));
      if (count < 0) failUnlessInterrupted(errno[0], "write", this.path);
      else done += count;
    }
  }

  setSize(size: number): void {
    while (libc.ftruncate(this.descriptor, BigInt(size)) < 0) {
      failUnlessInterrupted(errno[0], "set the size of", this.path);
    }
  }

  setOwner(uid: number, gid: number): void {
    while (libc.fchown(this.descriptor, uid, gid) < 0) {
      failUnlessInterrupted(errno[0], "set the owner of", this.path);
    }
  }

  setAttribute(name: string, value: Uint8Array): void {
    const action = `set the attribute ${name} of`;
    const cName = secondString.of(name, action, this.path);
    while (libc.fsetxattr(this.descriptor, cName, value, BigInt(value.length), 0) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  removeAttribute(name: string): void {
    const action = `remove the attribute ${name} of`;
    while (libc.fremovexattr(this.descriptor, secondString.of(name, action, this.path)) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  setMode(mode: number): void {
    while (libc.fchmod(this.descriptor, mode) < 0) {
      failUnlessInterrupted(errno[0], "set the mode of", this.path);
    }
  }

  setMtime(mtime: Timestamp, atime?: Timestamp): void {
    while (libc.futimens(this.descriptor, timespecs(mtime, atime)) < 0) {
      failUnlessInterrupted(errno[0], "set the time of", this.path);
    }
  }

  link(path: string): void {
    const cPath = secondString.of(this.anchor.rest(path), "create", path);
    while (libc.linkat(this.descriptor, EMPTY_PATH, this.anchor.descriptor, cPath, AT_EMPTY_PATH) < 0) {
      failUnlessInterrupted(errno[0], "create", path);
    }
  }

  startWriteBack(): void {
    libc.sync_file_range(this.descriptor, 0n, 0n, SYNC_FILE_RANGE_WRITE);
  }

  sync(): void {
    while (libc.fsync(this.descriptor) < 0) failUnlessInterrupted(errno[0], "sync", this.path);
  }

  close(): void {
    // The number is free even if this fails, and may at once belong to another thread's file.
    const descriptor = this.descriptor;
    this.descriptor = -1;
    if (descriptor < 0 || libc.close(descriptor) === 0) return;
    const code = errno[0];
    if (code !== EINTR) throw systemError(code, "close", this.path);
  }

  [Symbol.dispose](): void {
    this.close();
  }
}
