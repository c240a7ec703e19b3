// The `FileSystem` for macOS and Windows, and for a Linux whose libc does not load. portable_file.ts has open
// files, portable_metadata.ts their metadata, and windows.ts what only Windows needs.
import { Buffer } from "node:buffer";
import fs from "node:fs";
import { dirname, isAbsolute, resolve } from "node:path";
import { renameByLink, tooManyNames } from "../file_operations.ts";
import {
  type Attributes,
  FileError,
  type FileStat,
  type FileSystem,
  type HeldFile,
  isFileError,
  type MetadataTarget,
  type OpenFolder,
  type OpenVolume,
  type ReadableFile,
  type WritableFile,
} from "../file_system.ts";
import { REMOTE_TYPES } from "../volume_types.ts";
import { PortableFile } from "./portable_file.ts";
import {
  asFileError,
  attempt,
  checkPath,
  checkText,
  isLink,
  PortableMetadata,
  toFileStat,
  unsupported,
} from "./portable_metadata.ts";
import { isPlaceholder, whileWritable, WINDOWS, withSlashes } from "./windows.ts";

const { O_CREAT, O_EXCL, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_WRONLY } = fs.constants;

/** What Deno puts in a name for bytes that are not Unicode. */
const REPLACEMENT = "\ufffd";
/** A byte that is never UTF-8, so every call refuses a name that holds it. */
const UNSPELLABLE = "\udcff";

/** Built on the runtime's own calls. They give ctime in whole seconds, and see no extended attributes. */
export class PortableFileSystem implements FileSystem {
  readonly timeStep = 1e6;
  readonly lacksAttributes = true;
  readonly openVolume = Deno.build.os === "darwin" ? openMacVolume : undefined;

  stat(path: string): FileStat {
    const stats = attempt("examine", path, () => fs.lstatSync(path, { bigint: true }));
    const stat = toFileStat(stats);
    const mayBeElsewhere = stat.kind === "file" && Number(stats.blocks) * 512 < stat.size;
    if (mayBeElsewhere && isPlaceholder(path)) stat.placeholder = true;
    return stat;
  }

  find(path: string): FileStat | undefined {
    try {
      return this.stat(path);
    } catch (error) {
      if (isFileError(error, "ENOENT", "ENOTDIR")) return undefined;
      throw error;
    }
  }

  names(path: string, limit: number): string[] {
    return attempt("list", path, () => {
      if (isLink(fs.lstatSync(path))) {
        throw new FileError("ENOTDIR", "Not a directory", "list", path);
      }
      const names = new Set<string>();
      for (let { name } of Deno.readDirSync(path)) {
        // A mangled name would pass for a file that has vanished, or for its neighbour.
        if (name.includes(REPLACEMENT) && (names.has(name) || !this.find(`${path}/${name}`))) {
          name = name.replaceAll(REPLACEMENT, UNSPELLABLE);
          if (names.has(name)) name += ` (${names.size})`;
        }
        if (names.add(name).size > limit) throw tooManyNames(path, limit);
      }
      return [...names];
    });
  }

  /** Deno's blocking call reads a whole directory into memory first. */
  async *namesInPages(path: string): AsyncGenerator<string[]> {
    try {
      for await (const { name } of Deno.readDir(path)) yield [name];
    } catch (error) {
      throw asFileError(error, "list", path);
    }
  }

  signature(): undefined {
    return undefined;
  }

  readLink(path: string): string {
    return withSlashes(attempt("read the link", path, () => Deno.readLinkSync(path)));
  }

  attributes(): Attributes {
    return [];
  }

  realPath(path: string): string {
    return withSlashes(attempt("find", path, () => Deno.realPathSync(path)));
  }

  isRemote(path: string): boolean {
    // A mapped drive resolves to its share.
    if (WINDOWS) return this.realPath(path).startsWith("//");
    const { type } = attempt("examine", path, () => fs.statfsSync(path));
    // macOS has no fixed numbers for types, so only that of the system's own disk is trusted.
    return Deno.build.os === "linux" ? REMOTE_TYPES.has(type) : type !== fs.statfsSync("/").type;
  }

  open(path: string): ReadableFile {
    return openExisting(path, O_RDONLY);
  }

  openFolder(path: string): OpenFolder {
    const stat = this.stat(path);
    if (stat.kind !== "directory") throw new FileError("ENOTDIR", "Not a directory", "open", path);
    return { path, stat, files: this, [Symbol.dispose](): void {} };
  }

  hold(path: string): HeldFile {
    return Object.assign(this.metadata(path), { stat: () => this.stat(path), [Symbol.dispose](): void {} });
  }

  create(path: string, mode: number): WritableFile {
    const descriptor = attempt("create", path, () => fs.openSync(path, O_WRONLY | O_CREAT | O_EXCL, mode));
    return new PortableFile(descriptor, path);
  }

  createUnnamed(directory: string): never {
    throw new FileError("ENOTSUP", "This system has no unnamed files", "create a file in", directory);
  }

  reopen(path: string): WritableFile {
    return openExisting(path, O_WRONLY);
  }

  makeDirectory(path: string, mode: number): void {
    attempt("create", path, () => fs.mkdirSync(path, mode));
  }

  makeSymlink(path: string, target: string): void {
    checkText(target, "create", path);
    attempt("create", path, () => {
      if (!WINDOWS) return Deno.symlinkSync(target, path);
      // Windows must be told what the link leads to, and follows only backslashes.
      const toDirectory = fs.statSync(resolve(dirname(path), target), { throwIfNoEntry: false })
        ?.isDirectory();
      const spelled = target.replaceAll("/", "\\");
      try {
        Deno.symlinkSync(spelled, path, { type: toDirectory ? "dir" : "file" });
      } catch (error) {
        // A symlink takes a privilege that most users lack. A junction does not, but needs a folder's full path.
        if (!toDirectory || !isAbsolute(target)) throw error;
        Deno.symlinkSync(spelled, path, { type: "junction" });
      }
    });
  }

  makeHardLink(path: string, existing: string): void {
    checkPath(existing, "link to");
    attempt("create", path, () => fs.linkSync(existing, path));
  }

  makeSpecial(path: string): void {
    throw unsupported("create the FIFO or device", path);
  }

  metadata(path: string): MetadataTarget {
    return new PortableMetadata(path);
  }

  rename(from: string, to: string): void {
    checkPath(from, "rename");
    attempt(`rename ${from} to`, to, () => {
      // Windows renames nothing over a link to a folder.
      const old = WINDOWS ? fs.lstatSync(to, { throwIfNoEntry: false }) : undefined;
      if (old && isLink(old)) fs.unlinkSync(to);
      dropName(to, old, () => fs.renameSync(from, to));
    });
  }

  renameIfAbsent(from: string, to: string): void {
    attempt(`rename ${from} to`, to, () => whileWritable(from, () => renameByLink(this, from, to), to));
  }

  remove(path: string): void {
    attempt("remove", path, () => {
      const stats = fs.lstatSync(path);
      // Deno's unlink would remove an empty directory too.
      if (stats.isDirectory()) throw new FileError("EISDIR", "Is a directory", "remove", path);
      dropName(path, stats, () => fs.unlinkSync(path));
    });
  }

  removeDirectory(path: string): void {
    attempt("remove", path, () => fs.rmdirSync(path));
  }

  syncDirectory(path: string): void {
    // Windows has no such call: NTFS makes names durable through its own journal.
    if (WINDOWS) return;
    attempt("sync", path, () => {
      using directory = Deno.openSync(path);
      directory.syncSync();
    });
  }
}

const SYNC_VOLUME_FULLSYNC = 1, SYNC_VOLUME_WAIT = 2;

/** On macOS each sync of a file empties the drive's whole cache, which is far too slow for many files. */
function openMacVolume(path: string): OpenVolume {
  const { sync_volume_np, strerror } = Deno.dlopen("/usr/lib/libSystem.B.dylib", {
    sync_volume_np: { parameters: ["buffer", "i32"], result: "i32" },
    strerror: { parameters: ["i32"], result: "pointer" },
  }).symbols;
  return {
    sync(): void {
      const code = sync_volume_np(Buffer.from(`${path}\0`), SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT);
      if (code === 0) return;
      throw new FileError(
        `E${code}`,
        Deno.UnsafePointerView.getCString(strerror(code)!),
        "sync the disk of",
        path,
      );
    },
    close(): void {},
  };
}

function openExisting(path: string, access: number): PortableFile {
  return attempt("open", path, () => {
    // Windows lacks both of the flags below.
    if (WINDOWS && isLink(fs.lstatSync(path))) {
      throw new FileError("ELOOP", "It is a symbolic link", "open", path);
    }
    return new PortableFile(fs.openSync(path, WINDOWS ? access : access | O_NOFOLLOW | O_NONBLOCK), path);
  });
}

/** Lets `drop` delete or replace a read-only file, unless lifting the flag would lift it for other names too. */
function dropName(path: string, stats: fs.Stats | undefined, drop: () => void): void {
  if (stats?.isFile() && stats.nlink === 1) whileWritable(path, drop, null);
  else drop();
}
