// The messages of FUSE 7.31 that a read-only file system needs, as linux/fuse.h lays them out.
import { KiB, MiB, viewOf } from "../../base/buffers.ts";
import { packLinuxDevice, TYPE_BITS } from "../../files/file_system.ts";
import { nameToBytes } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";

export const OPERATION = {
  lookUp: 1,
  forget: 2,
  getAttributes: 3,
  readLink: 5,
  read: 15,
  describeVolume: 17,
  getExtended: 22,
  listExtended: 23,
  init: 26,
  openFolder: 27,
  releaseFolder: 29,
  interrupt: 36,
  forgetMany: 42,
  readFolder: 44,
} as const;

export const ROOT_NODE = 1;
export const REQUEST_HEADER_BYTES = 40;
export const MAX_REQUEST_BYTES = 64 * KiB;
/** A header, and the most that the kernel reads at once: 256 pages, of up to 64 KiB. */
const MAX_REPLY_BYTES = 16 + 16 * MiB;

const ASYNC_READ = 1 << 0;
const DO_READDIRPLUS = 1 << 13;
const PARALLEL_DIROPS = 1 << 18;
const POSIX_ACL = 1 << 20;
const MAX_PAGES = 1 << 22;
const CACHE_SYMLINKS = 1 << 23;
const KEEP_CACHE = 1 << 1;
const CACHE_DIR = 1 << 3;

const FOR_EVER_SECONDS = 365 * 24 * 3600;
const BLOCK_BYTES = 4096;

/** A file, folder or link, as the kernel is told of it. */
export interface FuseNode {
  id: number;
  /** The same for all names of one file. */
  inode: number;
  links: number;
  entry: Entry;
  /** Set if its name may soon lead elsewhere. */
  isPassing?: boolean;
}

/** A node in a folder. A listing that has ended with it goes on from `next`. */
export interface FolderItem {
  node: FuseNode;
  next: number;
}

export function getNumber(view: DataView, at: number): number {
  return view.getUint32(at, true) + view.getUint32(at + 4, true) * 2 ** 32;
}

/** One reply at a time, written field by field. */
export class Reply {
  /** The system gives it memory only as far as it is used. */
  readonly bytes = new Uint8Array(MAX_REPLY_BYTES);
  readonly #view = viewOf(this.bytes);
  #end = 0;

  begin(unique: bigint, errno = 0): this {
    this.#view.setInt32(4, -errno, true);
    this.#view.setBigUint64(8, unique, true);
    this.#end = 16;
    return this;
  }

  /** Returns the length. */
  end(): number {
    this.#view.setUint32(0, this.#end, true);
    return this.#end;
  }

  data(bytes: Uint8Array): void {
    this.bytes.set(bytes, this.#end);
    this.#end += bytes.length;
  }

  /** With `checksAcls`, the kernel applies the files' ACLs as well as their modes. */
  init(request: DataView, checksAcls: boolean): void {
    const wanted = ASYNC_READ | DO_READDIRPLUS | PARALLEL_DIROPS | MAX_PAGES | CACHE_SYMLINKS |
      (checksAcls ? POSIX_ACL : 0);
    const [readAhead, offered] = [request.getUint32(8, true), request.getUint32(12, true)];
    const [requestsAtOnce, largestWrite, timeStep, pages] = [64, 4 * KiB, 1, 256];
    this.#words(7, 31, readAhead, offered & wanted, requestsAtOnce | requestsAtOnce << 16);
    this.#words(largestWrite, timeStep, pages, 0, 0, 0, 0, 0, 0, 0, 0);
  }

  openedFolder(isFixed: boolean): void {
    this.#words(0, 0, isFixed ? KEEP_CACHE | CACHE_DIR : 0, 0);
  }

  /** A volume with no blocks, which `df` leaves out. */
  volume(): void {
    this.#longs(0, 0, 0, 0, 0);
    this.#words(BLOCK_BYTES, 255, BLOCK_BYTES, 0, 0, 0, 0, 0, 0, 0);
  }

  /** How much room an extended attribute, or their list, needs. */
  size(length: number): void {
    this.#words(length, 0);
  }

  attributes(node: FuseNode): void {
    this.#longs(FOR_EVER_SECONDS, 0);
    this.#stat(node);
  }

  entry(node: FuseNode): void {
    this.#longs(node.id, 0, node.isPassing ? 1 : FOR_EVER_SECONDS, FOR_EVER_SECONDS, 0);
    this.#stat(node);
  }

  /** As many of the items as fit into `room` bytes. */
  folderItems(items: readonly FolderItem[], room: number): void {
    const limit = this.#end + room;
    for (const { node, next } of items) {
      const name = nameToBytes(node.entry.name);
      const padding = -name.length & 7;
      if (this.#end + 152 + name.length + padding > limit) return;
      this.entry(node);
      this.#longs(node.inode, next);
      this.#words(name.length, TYPE_BITS[node.entry.kind] >> 12);
      this.data(name);
      this.bytes.fill(0, this.#end, this.#end += padding);
    }
  }

  #stat({ inode, links, entry }: FuseNode): void {
    const { kind, mode, uid, gid, target, device, mtime: [seconds, nanoseconds] } = entry;
    const size = target === undefined ? entry.size : nameToBytes(target).length;
    // A snapshot holds only the mtime, so that stands for all three times.
    this.#longs(inode, size, Math.ceil(size / 512), seconds, seconds, seconds);
    this.#words(nanoseconds, nanoseconds, nanoseconds, TYPE_BITS[kind] | mode, links, uid, gid);
    this.#words(device ? packLinuxDevice(device) : 0, 128 * KiB, 0);
  }

  #words(...values: number[]): void {
    for (const value of values) this.#view.setUint32((this.#end += 4) - 4, value, true);
  }

  #longs(...values: number[]): void {
    for (const value of values) {
      this.#view.setUint32(this.#end, value, true);
      this.#view.setInt32((this.#end += 8) - 4, Math.floor(value / 2 ** 32), true);
    }
  }
}
