// The calls into glibc, their constants and errors, and the buffers that carry their arguments.
import { constants } from "node:os";
import { FileError, type Timestamp } from "../file_system.ts";
import { nameFromBytes, nameToBytes } from "../names.ts";

const LIBRARY = "libc.so.6";

// Results of type ssize_t are declared i32, which spares a BigInt: Linux moves under 2 GiB in one call.
const SYMBOLS = {
  __errno_location: { parameters: [], result: "pointer" },
  strerror: { parameters: ["i32"], result: "pointer" },
  statx: { parameters: ["i32", "buffer", "i32", "u32", "buffer"], result: "i32" },
  statfs: { parameters: ["buffer", "buffer"], result: "i32" },
  readlinkat: { parameters: ["i32", "buffer", "buffer", "usize"], result: "i32" },
  realpath: { parameters: ["buffer", "buffer"], result: "pointer" },
  openat: { parameters: ["i32", "buffer", "i32", "u32"], result: "i32" },
  close: { parameters: ["i32"], result: "i32" },
  pread: { parameters: ["i32", "buffer", "usize", "i64"], result: "i32" },
  pwrite: { parameters: ["i32", "buffer", "usize", "i64"], result: "i32" },
  lseek: { parameters: ["i32", "i64", "i32"], result: "i64" },
  ftruncate: { parameters: ["i32", "i64"], result: "i32" },
  fcntl: { parameters: ["i32", "i32", "i32"], result: "i32" },
  fsync: { parameters: ["i32"], result: "i32" },
  sync_file_range: { parameters: ["i32", "i64", "i64", "u32"], result: "i32" },
  syncfs: { parameters: ["i32"], result: "i32" },
  flistxattr: { parameters: ["i32", "buffer", "usize"], result: "i32" },
  llistxattr: { parameters: ["buffer", "buffer", "usize"], result: "i32" },
  fgetxattr: { parameters: ["i32", "buffer", "buffer", "usize"], result: "i32" },
  lgetxattr: { parameters: ["buffer", "buffer", "buffer", "usize"], result: "i32" },
  fsetxattr: { parameters: ["i32", "buffer", "buffer", "usize", "i32"], result: "i32" },
  lsetxattr: { parameters: ["buffer", "buffer", "buffer", "usize", "i32"], result: "i32" },
  setxattr: { parameters: ["buffer", "buffer", "buffer", "usize", "i32"], result: "i32" },
  removexattr: { parameters: ["buffer", "buffer"], result: "i32" },
  fremovexattr: { parameters: ["i32", "buffer"], result: "i32" },
  lremovexattr: { parameters: ["buffer", "buffer"], result: "i32" },
  fchown: { parameters: ["i32", "u32", "u32"], result: "i32" },
  fchownat: { parameters: ["i32", "buffer", "u32", "u32", "i32"], result: "i32" },
  fchmod: { parameters: ["i32", "u32"], result: "i32" },
  fchmodat: { parameters: ["i32", "buffer", "u32", "i32"], result: "i32" },
  futimens: { parameters: ["i32", "buffer"], result: "i32" },
  utimensat: { parameters: ["i32", "buffer", "buffer", "i32"], result: "i32" },
  mkdirat: { parameters: ["i32", "buffer", "u32"], result: "i32" },
  symlinkat: { parameters: ["buffer", "i32", "buffer"], result: "i32" },
  linkat: { parameters: ["i32", "buffer", "i32", "buffer", "i32"], result: "i32" },
  renameat: { parameters: ["i32", "buffer", "i32", "buffer"], result: "i32" },
  renameat2: { parameters: ["i32", "buffer", "i32", "buffer", "u32"], result: "i32" },
  unlinkat: { parameters: ["i32", "buffer", "i32"], result: "i32" },
  // For getdents64 and mknodat, which glibc exports only from 2.30 and 2.33. All the above need 2.28.
  syscall: { parameters: ["i64", "i32", "buffer", "u32", "u32"], result: "i32" },
} as const;

const ARM = Deno.build.arch === "aarch64";

export const SYS_GETDENTS64 = ARM ? 61n : 217n;
export const SYS_MKNODAT = ARM ? 33n : 259n;

export const AT_FDCWD = -100;
export const AT_SYMLINK_NOFOLLOW = 0x100;
export const AT_REMOVEDIR = 0x200;
export const AT_EMPTY_PATH = 0x1000;

export const O_WRONLY = 0o1;
export const O_CREAT = 0o100;
export const O_EXCL = 0o200;
export const O_NOCTTY = 0o400;
export const O_NONBLOCK = 0o4000;
export const O_DIRECTORY = ARM ? 0o40000 : 0o200000;
export const O_NOFOLLOW = ARM ? 0o100000 : 0o400000;
export const O_NOATIME = 0o1000000;
export const O_CLOEXEC = 0o2000000;
export const O_PATH = 0o10000000;
export const O_TMPFILE = 0o20000000 | O_DIRECTORY;

export const { EAGAIN, EINTR, EINVAL, ENODATA, ENOENT, ENOSYS, ENOTDIR, ENOTSUP, ENXIO, EPERM } =
  constants.errno;

export let libc: Deno.DynamicLibrary<typeof SYMBOLS>["symbols"];

/**
 * A view of this thread's errno. Read `errno[0]` straight after the call that failed: entering any
 * function first lets the engine compile or collect garbage, which may overwrite it.
 */
export let errno: Int32Array;

/** Throws where there is no glibc, or one that lacks a symbol. */
export function loadLibc(): void {
  const names = Object.keys(SYMBOLS) as (keyof typeof SYMBOLS)[];
  Deno.dlopen(LIBRARY, Object.fromEntries(names.map((name) => [name, { type: "pointer" }] as const)));
  // Binding a function takes 0.3 ms, on each thread, and a job calls few of them.
  const getters = names.map((name) => {
    let bound: unknown;
    return [name, {
      get: (): unknown => bound ??= Deno.dlopen(LIBRARY, { [name]: SYMBOLS[name] }).symbols[name],
    }];
  });
  libc = Object.create(Object.create(null, Object.fromEntries(getters)));
  errno = new Int32Array(Deno.UnsafePointerView.getArrayBuffer(libc.__errno_location()!, 4));
}

export function systemError(code: number, action: string, path: string): FileError {
  // The first name wins, so that 95 is ENOTSUP and not its twin EOPNOTSUPP.
  const name = Object.entries(constants.errno).find(([, value]) => value === code)?.[0] ?? `E${code}`;
  return new FileError(name, Deno.UnsafePointerView.getCString(libc.strerror(code)!), action, path);
}

/** The body of `while (libc.call() < 0)`: the call is made again only if a signal interrupted it. */
export function failUnlessInterrupted(code: number, action: string, path: string): void {
  if (code !== EINTR) throw systemError(code, action, path);
}

export const PATH_MAX = 4096;

const encoder = new TextEncoder();

/** A reusable buffer that hands one string at a time to libc. */
class CString {
  readonly #bytes = new Uint8Array(PATH_MAX);
  readonly #beforeTerminator = this.#bytes.subarray(0, PATH_MAX - 1);

  /** The bytes of `text` and a NUL, good until the next call. `action` and `path` word the error. */
  of(text: string, action: string, path: string = text): Uint8Array {
    if (text.includes("\0")) throw new FileError("EINVAL", "A name cannot hold a NUL byte", action, path);
    const length = text.isWellFormed() ? this.#putText(text) : this.#putEscaped(text, action, path);
    if (length >= PATH_MAX) throw new FileError("ENAMETOOLONG", "File name too long", action, path);
    this.#bytes[length] = 0;
    return this.#bytes;
  }

  #putText(text: string): number {
    const { read, written } = encoder.encodeInto(text, this.#beforeTerminator);
    return read < text.length ? PATH_MAX : written;
  }

  #putEscaped(text: string, action: string, path: string): number {
    const bytes = nameToBytes(text);
    // Other surrogates could spell "/", ".." or NUL, or give one file a second name.
    if (nameFromBytes(bytes) !== text) {
      throw new FileError("EILSEQ", "The name holds a character that stands for no byte", action, path);
    }
    if (bytes.length < PATH_MAX) this.#bytes.set(bytes);
    return bytes.length;
  }
}

/** Calls block, so these two serve the whole thread. */
export const firstString = new CString();
export const secondString = new CString();

/** The NUL-terminated name that starts at `start`. */
export function nameAt(bytes: Uint8Array, start: number): string {
  return nameFromBytes(bytes.subarray(start, bytes.indexOf(0, start)));
}

const UTIME_OMIT: Timestamp = [0, 2 ** 30 - 2];

/** Two `struct timespec`, for atime and mtime, in 32-bit words. */
const times = new Uint32Array(8);

function put(at: number, time: Timestamp): void {
  times[at] = time[0];
  times[at + 1] = Math.floor(time[0] / 2 ** 32);
  times[at + 2] = time[1];
}

/** The argument of `utimensat`. Without `atime`, it leaves that time alone. Good until the next call. */
export function timespecs(mtime: Timestamp, atime = UTIME_OMIT): Uint32Array {
  put(0, atime);
  put(4, mtime);
  return times;
}
