import type { FileSystem, MetadataTarget, Timestamp } from "../file_system.ts";
import { firstString, secondString } from "./c_string.ts";
import { AT_FDCWD, AT_SYMLINK_NOFOLLOW, ENOTSUP, errno, failUnlessInterrupted, libc } from "./libc.ts";
import { timespecs } from "./timespec.ts";

/** Sets metadata by path, on a symlink itself and never on its target. */
export class LinuxMetadata implements MetadataTarget {
  constructor(private readonly files: FileSystem, private readonly path: string) {}

  setOwner(uid: number, gid: number): void {
    const action = "set the owner of";
    while (libc.lchown(firstString.of(this.path, action), uid, gid) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  setAttribute(name: string, value: Uint8Array): void {
    const action = `set the attribute ${name} of`;
    const cName = secondString.of(name, action, this.path);
    while (libc.lsetxattr(firstString.of(this.path, action), cName, value, BigInt(value.length), 0) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  removeAttribute(name: string): void {
    const action = `remove the attribute ${name} of`;
    const cName = secondString.of(name, action, this.path);
    while (libc.lremovexattr(firstString.of(this.path, action), cName) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }

  setMode(mode: number): void {
    const action = "set the mode of";
    let flags = AT_SYMLINK_NOFOLLOW;
    while (libc.fchmodat(AT_FDCWD, firstString.of(this.path, action), mode, flags) < 0) {
      const code = errno[0];
      // glibc refuses the flag for a symlink, and for everything before 2.32 or without /proc.
      if (code !== ENOTSUP || flags === 0) failUnlessInterrupted(code, action, this.path);
      else if (this.files.stat(this.path).kind === "symlink") return;
      else flags = 0;
    }
  }

  setMtime(mtime: Timestamp, atime?: Timestamp): void {
    const action = "set the time of";
    const cPath = firstString.of(this.path, action);
    while (libc.utimensat(AT_FDCWD, cPath, timespecs(mtime, atime), AT_SYMLINK_NOFOLLOW) < 0) {
      failUnlessInterrupted(errno[0], action, this.path);
    }
  }
}
