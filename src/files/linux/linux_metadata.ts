import {
  type FileStat,
  type FileSystem,
  isDevice,
  kindOfMode,
  type MetadataTarget,
  PERMISSION_BITS,
  type Timestamp,
} from "../file_system.ts";
import {
  AT_FDCWD,
  AT_SYMLINK_NOFOLLOW,
  EINTR,
  ENOTSUP,
  errno,
  failUnlessInterrupted,
  firstString,
  libc,
  secondString,
  timespecs,
} from "./libc.ts";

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

export const STATX_BASIC_STATS = 0x7ff;
const STATX_ATTR_MOUNT_ROOT = 0x2000;

/** Places in `struct statx`, which is the same on every processor, in 32-bit words. */
const ATTRIBUTES = 2, LINKS = 4, UID = 5, GID = 6, MODE = 7, INODE = 8, SIZE = 10, BLOCKS = 12;
export const CTIME = 24;
const MTIME = 28, DEVICE = 32, VOLUME = 34;

const answer = new Uint32Array(64);

/** Returns an errno on failure, so that a missing file need not cost an exception. */
export function statx(descriptor: number, path: Uint8Array, flags: number): FileStat | number {
  while (libc.statx(descriptor, path, flags, STATX_BASIC_STATS, answer) < 0) {
    const code = errno[0];
    if (code !== EINTR) return code;
  }
  return parseStatx(answer);
}

export function parseStatx(words: Uint32Array): FileStat {
  const kind = kindOfMode(words[MODE]);
  const stat: FileStat = {
    kind,
    mode: words[MODE] & PERMISSION_BITS,
    uid: words[UID],
    gid: words[GID],
    size: longAt(words, SIZE),
    allocated: longAt(words, BLOCKS) * 512,
    mtime: [longAt(words, MTIME), words[MTIME + 2]],
    ctime: [longAt(words, CTIME), words[CTIME + 2]],
    inode: String(
      words[INODE + 1] === 0 ? words[INODE] : BigInt(words[INODE + 1]) << 32n | BigInt(words[INODE]),
    ),
    volume: words[VOLUME] * 2 ** 20 + words[VOLUME + 1],
    links: words[LINKS],
    mountRoot: (words[ATTRIBUTES] & STATX_ATTR_MOUNT_ROOT) !== 0,
  };
  if (isDevice(kind)) stat.device = [words[DEVICE], words[DEVICE + 1]];
  return stat;
}

/** V8 keeps a product as a float, even if it is a small integer. Floats take more memory, and longer to write as JSON. */
function longAt(words: Uint32Array, place: number): number {
  const high = words[place + 1] | 0;
  return high === 0 ? words[place] : high * 2 ** 32 + words[place];
}
