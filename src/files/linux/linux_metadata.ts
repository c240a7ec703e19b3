import type { FileSystem, MetadataTarget, Timestamp } from "../file_system.ts";
import { firstString, secondString } from "./c_string.ts";
import { AT_FDCWD, AT_SYMLINK_NOFOLLOW, ENOTSUP, errno, failUnlessInterrupted, libc } from "./libc.ts";
import { timespecs } from "./timespec.ts";

export const DESCRIPTORS = "/proc/self/fd";

/**
 * Sets metadata by path, on a symlink itself and never on its target. With `held`, an `O_PATH` descriptor, it
 * goes through that descriptor's entry in /proc, which leads to the very file and no further.
 */
export class LinuxMetadata implements MetadataTarget {
  readonly #way: string;
  readonly #flags: number;

  constructor(private readonly files: FileSystem, private readonly path: string, held?: number) {
    this.#way = held === undefined ? path : `${DESCRIPTORS}/${held}`;
    this.#flags = held === undefined ? AT_SYMLINK_NOFOLLOW : 0;
  }

  setOwner(uid: number, gid: number): void {
    const action = "set the owner of";
    while (libc.fchownat(AT_FDCWD, firstString.of(this.#way, action, this.path), uid, gid, this.#flags) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  setAttribute(name: string, value: Uint8Array): void {
    const action = `set the attribute ${name} of`;
    const cName = secondString.of(name, action, this.path);
    const set = this.#flags ? libc.lsetxattr : libc.setxattr;
    while (set(firstString.of(this.#way, action, this.path), cName, value, BigInt(value.length), 0) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  removeAttribute(name: string): void {
    const action = `remove the attribute ${name} of`;
    const cName = secondString.of(name, action, this.path);
    const remove = this.#flags ? libc.lremovexattr : libc.removexattr;
    while (remove(firstString.of(this.#way, action, this.path), cName) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  setMode(mode: number): void {
    const action = "set the mode of";
    let flags = this.#flags;
    while (libc.fchmodat(AT_FDCWD, firstString.of(this.#way, action, this.path), mode, flags) < 0) {
      const code = errno[0];
      // glibc refuses the flag for a symlink, and for everything before 2.32 or without /proc.
      if (code !== ENOTSUP || flags === 0) failUnlessInterrupted(code, action, this.path);
      else if (this.files.stat(this.path).kind === "symlink") return;
      else flags = 0;
    }
  }

  setMtime(mtime: Timestamp, atime?: Timestamp): void {
    const action = "set the time of";
    const cPath = firstString.of(this.#way, action, this.path);
    while (libc.utimensat(AT_FDCWD, cPath, timespecs(mtime, atime), this.#flags) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }
}
