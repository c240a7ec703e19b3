// The files that firn reads and restores, behind one interface. linux/ implements it with system calls, and
// portable/ with what Deno offers everywhere; open_file_system.ts picks one. Every failure is a `FileError`.
//
// Beside it: names.ts for names that are not UTF-8, and ignore_rules.ts and scope.ts for what a backup leaves out.
import { FirnError, messageOf } from "../base/errors.ts";

/** Seconds since 1970, negative before it, and nanoseconds from 0 to 999,999,999. */
export type Timestamp = readonly [seconds: number, nanoseconds: number];

export type FileKind = "file" | "directory" | "symlink" | "fifo" | "block" | "character" | "socket";

/** Extended attributes as pairs of name and base64 value, sorted by name. */
export type Attributes = readonly (readonly [name: string, value: string])[];

export type DeviceNumber = readonly [major: number, minor: number];

export interface FileStat {
  kind: FileKind;
  /** Permission bits with setuid, setgid and sticky; no type bits. */
  mode: number;
  uid: number;
  gid: number;
  size: number;
  /** Bytes of disk in use. Less than `size` hints at holes. */
  allocated: number;
  mtime: Timestamp;
  ctime: Timestamp;
  /** Decimal, as it may not fit a number. */
  inode: string;
  /** Set where the runtime has rounded `inode`, so that other files may seem to have the same. */
  roundedInode?: true;
  /** The file system that holds it. Good for one run only. */
  volume: number;
  links: number;
  /** Set where the system says that something is mounted here, which covers bind mounts. */
  mountRoot: boolean;
  /** For block and character devices. */
  device?: DeviceNumber;
  /** Set for a file whose content a service such as OneDrive keeps in the cloud. Reading it downloads it. */
  placeholder?: true;
}

export interface FolderSignature {
  /** Covers the folder's own stat, its names, and the stat of each. */
  digest: string;
  /** The latest ctime among them. */
  newest: Timestamp;
  /** The folder itself, as it was signed. */
  folder: FileStat;
  /** Each name in it with its stat, if they were asked for and are not too many. */
  stats?: Map<string, FileStat>;
}

export interface ReadableFile {
  stat(): FileStat;
  /** Fills `into` from `offset`. Gives fewer bytes only at the end of the file. */
  read(into: Uint8Array, offset: number): number;
  /** The first run of data at or after `offset`, or undefined if only a hole or nothing is left. */
  nextData(offset: number): { start: number; end: number } | undefined;
  attributes(): Attributes;
  /** Whether some process has it open or mapped for writing. False where the system will not say. */
  hasWriter(): boolean;
  close(): void;
}

/** What can be set on a file. Setting the owner clears setuid bits and capabilities, so it goes first. */
export interface MetadataTarget {
  setOwner(uid: number, gid: number): void;
  setAttribute(name: string, value: Uint8Array): void;
  removeAttribute(name: string): void;
  /** Does nothing for a symlink. */
  setMode(mode: number): void;
  /** `atime` is for file systems that ignore one time without the other, as exFAT through FUSE does. */
  setMtime(mtime: Timestamp, atime?: Timestamp): void;
}

/** Something of any kind, held to change its metadata. On Linux it stays the same thing if its name is swapped. */
export interface HeldFile extends MetadataTarget, Disposable {
  stat(): FileStat;
}

export interface WritableFile extends MetadataTarget {
  stat(): FileStat;
  /** Writes all of `bytes`. What is skipped over stays a hole. */
  write(bytes: Uint8Array, offset: number): void;
  setSize(size: number): void;
  /** Has the disk start on what was written, without waiting for it. Only a later sync tells of a failure. */
  startWriteBack?(): void;
  sync(): void;
  close(): void;
}

/** A file that no other user can reach, and that leaves no trace unless it is linked before it is closed. */
export interface UnnamedFile extends WritableFile {
  /** Fails with `EEXIST` if anything has that name. Before Linux 6.10 it fails for all users but root. */
  link(path: string): void;
}

/** The calls that an `OpenFolder` offers. */
export type FolderFiles = Omit<FileSystem, "signature" | "realPath" | "metadata">;

/**
 * A folder in which to write. On Linux it is held by a descriptor, so nothing that is swapped for a symlink
 * later can lead a write elsewhere. Other systems only check it when it is opened.
 */
export interface OpenFolder extends Disposable {
  readonly path: string;
  /** As it was when it was opened. */
  readonly stat: FileStat;
  /** Takes only `path` itself and the paths directly in it. */
  readonly files: FolderFiles;
}

/** A whole file system. */
export interface OpenVolume {
  /** Makes all its files durable. Fails if any write to its disk has failed since it was opened. */
  sync(): void;
  close(): void;
}

/**
 * The files of this machine. Calls block, fail with a `FileError`, and never follow a symlink in the last
 * part of a path. Paths and names are strings in which a byte that is not UTF-8 is a lone surrogate
 * (see `names.ts`), and `/` separates their parts.
 */
export interface FileSystem {
  /** The finest step of the mtimes that `stat` gives and `setMtime` keeps, in nanoseconds. */
  readonly timeStep: number;
  /** Set where firn can neither read nor set ACLs and other extended attributes. */
  readonly lacksAttributes?: true;

  stat(path: string): FileStat;
  /** As `stat`, but undefined where nothing has that name. */
  find(path: string): FileStat | undefined;
  /** Every name in a directory, in any order. Fails with `EFBIG` as soon as there are more than `limit`. */
  names(path: string, limit: number): string[];
  /** As `names`, some at a time, for a directory of any size. It stays open until the last one, or `return`. */
  namesInPages(path: string): Iterable<string[]> | AsyncIterable<string[]>;
  /** Undefined where it would be no quicker than a `stat` of each name, or the folder does not list itself. */
  signature(path: string, withStats: boolean): FolderSignature | undefined;
  readLink(path: string): string;
  /** Empty where the file system has none. */
  attributes(path: string): Attributes;
  /** The absolute path with every symlink resolved, the last part included. */
  realPath(path: string): string;
  /** Whether the path is on a network or FUSE file system, whose inodes and ctimes prove less. */
  isRemote(path: string): boolean;
  /** Never waits, even on a FIFO, and leaves atime alone where it may. Check `stat().kind` before reading. */
  open(path: string): ReadableFile;

  /** Fails with `ENOTDIR` for a symlink. On Linux no part of the absolute path may be one. */
  openFolder(path: string): OpenFolder;
  hold(path: string): HeldFile;
  /** Makes a new file. Fails with `EEXIST` if anything has that name. */
  create(path: string, mode: number): WritableFile;
  /** Makes a file for this directory. Most systems cannot, and fail. */
  createUnnamed(directory: string, mode: number): UnnamedFile;
  /** Opens a file that exists, to write more of it. */
  reopen(path: string): WritableFile;
  makeDirectory(path: string, mode: number): void;
  makeSymlink(path: string, target: string): void;
  /** `from` is the open folder that holds `existing`, if that is another. */
  makeHardLink(path: string, existing: string, from?: OpenFolder): void;
  makeSpecial(path: string, kind: "fifo" | "block" | "character", mode: number, device?: DeviceNumber): void;
  metadata(path: string): MetadataTarget;
  /** Replaces whatever file has the new name. */
  rename(from: string, to: string): void;
  /** Fails with `EEXIST` if anything has the new name. */
  renameIfAbsent(from: string, to: string): void;
  /** Removes anything but a directory. */
  remove(path: string): void;
  /** Removes an empty directory. */
  removeDirectory(path: string): void;
  /** Makes the names in a directory durable. */
  syncDirectory(path: string): void;
  /** The file system that holds this readable file or folder. Absent where the system cannot sync a whole one. */
  openVolume?(path: string): OpenVolume;
}

/** Trouble with one local file. It costs that file, never the run. */
export class FileError extends FirnError {
  /**
   * @param errno such as `ENOENT`; `ENOTSUP` for what this system cannot do at all
   * @param reason the system's own words, such as "Permission denied"
   */
  constructor(readonly errno: string, readonly reason: string, action: string, readonly path: string) {
    super("file-failed", `Cannot ${action} ${path}: ${reason}.`);
  }
}

export function isFileError(error: unknown, ...errnos: string[]): error is FileError {
  return error instanceof FileError && (errnos.length === 0 || errnos.includes(error.errno));
}

/** What `action` gives, or undefined if it fails on a file. */
export function unlessFileError<Result>(
  action: () => Result,
  onError?: (error: FileError) => void,
): Result | undefined {
  try {
    return action();
  } catch (error) {
    if (!isFileError(error)) throw error;
    onError?.(error);
    return undefined;
  }
}

/** Inodes see through bind mounts. Some systems have none, and a rounded one may be a neighbour's too. */
export function identityOf({ volume, inode, roundedInode }: FileStat): string | undefined {
  return inode === "0" || roundedInode ? undefined : `${volume} ${inode}`;
}

export function sameTime(a: Timestamp, b: Timestamp): boolean {
  return a[0] === b[0] && a[1] === b[1];
}

export function toMilliseconds([seconds, nanoseconds]: Timestamp): number {
  return seconds * 1000 + nanoseconds / 1e6;
}

export const PERMISSION_BITS = 0o7777;

export const TYPE_BITS: Record<FileKind, number> = {
  fifo: 0o010000,
  character: 0o020000,
  directory: 0o040000,
  block: 0o060000,
  file: 0o100000,
  symlink: 0o120000,
  socket: 0o140000,
};

const KINDS: FileKind[] = [];
for (const [kind, bits] of Object.entries(TYPE_BITS)) KINDS[bits >> 12] = kind as FileKind;

export function kindOfMode(mode: number): FileKind {
  return KINDS[(mode >> 12) & 0xf] ?? "file";
}

/**
 * Windows has no modes. Deno makes up 0666, or 0444 for what is read-only, and does so for folders too.
 * Elsewhere, nobody could enter such a folder, and anyone could write such a file.
 */
export function modeFromWindows(kind: FileKind, mode: number): number {
  return kind === "symlink" ? 0o777 : kind === "directory" ? 0o755 : mode & 0o644;
}

export function isDevice(kind: FileKind): boolean {
  return kind === "block" || kind === "character";
}

/** Linux keeps the low 8 bits of the minor, then 12 of the major, then 12 more of the minor. */
export function packLinuxDevice([major, minor]: DeviceNumber): number {
  return ((minor & 0xff) | (major << 8) | ((minor >>> 8) << 20)) >>> 0;
}

export function unpackDevice(packed: number): DeviceNumber {
  return Deno.build.os === "darwin"
    ? [packed >>> 24, packed & 0xffffff]
    : [(packed >>> 8) & 0xfff, (packed & 0xff) | ((packed >>> 20) << 8)];
}

/** Windows translates its messages, so those that firn acts on are known by their numbers. */
const WINDOWS_REASONS: Record<string, string> = {
  1: "Incorrect function",
  5: "Access is denied",
  19: "The disk is write protected",
  23: "Data error (cyclic redundancy check)",
  39: "The disk is full",
  50: "Operation not supported",
  87: "Invalid argument",
  112: "The disk is full",
  483: "Input/output error",
  1117: "Input/output error",
  1295: "Disk quota exceeded",
  1392: "Input/output error: the file is corrupted",
};

/** The system's own words in an error from Deno or `node:fs`, without the code, call and path around them. */
export function systemReason(error: unknown): string {
  const message = messageOf(error);
  const number = Deno.build.os === "windows" ? /\(os error (\d+)\)/.exec(message)?.[1] : undefined;
  if (number && number in WINDOWS_REASONS) return WINDOWS_REASONS[number];
  const reason = /^E[A-Z0-9]+: ([^,]+)/.exec(message)?.[1] ?? message.split(/\.? \(os error /)[0];
  return reason.charAt(0).toUpperCase() + reason.slice(1);
}

/**
 * Whether a sync failed only because the file system has no such thing, as on some SMB and FUSE mounts. Deno
 * has no code for some of these errors, but it has their words.
 */
export function isSyncUnsupported(error: unknown): boolean {
  const reason = isFileError(error) ? error.reason : systemReason(error);
  return /invalid argument|incorrect function|not supported|not implemented|inappropriate ioctl/i.test(
    reason,
  );
}
