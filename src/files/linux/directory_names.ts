import { createHash } from "node:crypto";
import { viewOf } from "../../base/buffers.ts";
import { MAX_NAMES, tooManyNames } from "../file_operations.ts";
import type { FileStat, FolderSignature } from "../file_system.ts";
import { type Anchor, openDescriptor } from "./descriptors.ts";
import {
  AT_SYMLINK_NOFOLLOW,
  errno,
  failUnlessInterrupted,
  libc,
  nameAt,
  O_DIRECTORY,
  O_NOATIME,
  O_NOFOLLOW,
  SYS_GETDENTS64,
} from "./libc.ts";
import { CTIME, parseStatx, STATX_BASIC_STATS } from "./linux_metadata.ts";

/** Places in `struct linux_dirent64`. */
const RECORD_LENGTH = 16, NAME = 19;
const DOT_NAMES = 2;

const [visited, counted, paged] = Array.from({ length: 3 }, () => new Uint8Array(32768));

/** Is given the folder's descriptor, and where a name starts. */
type Visitor = (descriptor: number, bytes: Uint8Array, start: number) => void;

function readNames(path: string, limit: number, records: Uint8Array, visit: Visitor, anchor?: Anchor): void {
  const view = viewOf(records);
  const descriptor = openDescriptor(path, O_DIRECTORY | O_NOFOLLOW | O_NOATIME, 0, "list", anchor);
  let left = limit + DOT_NAMES;
  try {
    for (let end; (end = libc.syscall(SYS_GETDENTS64, descriptor, records, records.length, 0)) !== 0;) {
      if (end < 0) failUnlessInterrupted(errno[0], "list", path);
      for (let at = 0; at < end; at += view.getUint16(at + RECORD_LENGTH, true)) {
        if (left-- === 0) throw tooManyNames(path, limit);
        visit(descriptor, records, at + NAME);
      }
    }
  } finally {
    libc.close(descriptor);
  }
}

/** Calls `visit` for each name, `.` and `..` too. Fails if there are more than `limit` others. */
function eachName(path: string, limit: number, visit: Visitor, anchor?: Anchor): void {
  let untilCounted = Math.ceil(limit / 10);
  readNames(path, limit, visited, (descriptor, bytes, start) => {
    // Counting is far quicker than visiting, so a folder that may be too large is counted first.
    if (untilCounted-- === 0) readNames(path, limit, counted, () => {}, anchor);
    visit(descriptor, bytes, start);
  }, anchor);
}

export function directoryNames(path: string, limit: number, anchor: Anchor): string[] {
  const names: string[] = [];
  eachName(path, limit, (_, bytes, start) => {
    const name = nameAt(bytes, start);
    if (name !== "." && name !== "..") names.push(name);
  }, anchor);
  return names;
}

export function* directoryPages(path: string, anchor: Anchor): Generator<string[]> {
  const descriptor = openDescriptor(path, O_DIRECTORY | O_NOFOLLOW | O_NOATIME, 0, "list", anchor);
  const view = viewOf(paged);
  try {
    for (let end; (end = libc.syscall(SYS_GETDENTS64, descriptor, paged, paged.length, 0)) !== 0;) {
      if (end < 0) failUnlessInterrupted(errno[0], "list", path);
      const names: string[] = [];
      for (let at = 0; at < end; at += view.getUint16(at + RECORD_LENGTH, true)) {
        names.push(nameAt(paged, at + NAME));
      }
      yield names.filter((name) => name !== "." && name !== "..");
    }
  } finally {
    libc.close(descriptor);
  }
}

/** The words of `struct statx` that count: attributes, links, owner, mode, inode, size, ctime, mtime, devices. */
const SIGNED = [2, 4, 5, 6, 7, 8, 9, 10, 11, 24, 25, 26, 28, 29, 30, 32, 33, 34, 35];
const DOT = 0x2e;
const MAX_NAME_BYTES = 1024;
const MAX_STATS = 2048;

const stat = new Uint32Array(64);
const name = new Uint8Array(MAX_NAME_BYTES + 4);
const nameWords = new Uint32Array(name.buffer);
const pending = new Uint32Array(16384);

/** Unless `withStats`, no name becomes a string and no stat an object, which makes this as fast as `find`. */
export function folderSignature(path: string, withStats: boolean): FolderSignature | undefined {
  const hash = createHash("sha256");
  const newest: [number, number] = [0, 0];
  let folder: FileStat | undefined;
  let stats = withStats ? new Map<string, FileStat>() : undefined;
  let used = 0;
  eachName(path, MAX_NAMES, (descriptor, bytes, start) => {
    let length = 0;
    while (length < MAX_NAME_BYTES && (name[length] = bytes[start + length]) !== 0) length++;
    if (length === 2 && name[0] === DOT && name[1] === DOT) return;
    // The name is hashed in whole words, so nothing of a longer one may be left in its last.
    for (let at = length; at < length + 4; at++) name[at] = 0;
    while (libc.statx(descriptor, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, stat) < 0) {
      failUnlessInterrupted(errno[0], "examine", path);
    }
    if (length === 1 && name[0] === DOT) folder = parseStatx(stat);
    else if (stats) {
      const { size } = stats;
      // A map would hide that a name is listed twice.
      if (size === MAX_STATS || stats.set(nameAt(bytes, start), parseStatx(stat)).size === size) {
        stats = undefined;
      }
    }
    for (let at = 0; at <= length >> 2; at++) pending[used++] = nameWords[at];
    for (let at = 0; at < SIGNED.length; at++) pending[used++] = stat[SIGNED[at]];
    if (stat[CTIME] > newest[0] || (stat[CTIME] === newest[0] && stat[CTIME + 2] > newest[1])) {
      newest[0] = stat[CTIME];
      newest[1] = stat[CTIME + 2];
    }
    if (used < pending.length - MAX_NAME_BYTES) return;
    hash.update(new Uint8Array(pending.buffer, 0, used * 4));
    used = 0;
  });
  hash.update(new Uint8Array(pending.buffer, 0, used * 4));
  return folder && { digest: hash.digest("base64"), newest, folder, stats };
}
