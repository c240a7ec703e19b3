import { createHash } from "node:crypto";
import type { FileStat, FolderSignature } from "../file_system.ts";
import { MAX_NAMES } from "../limits.ts";
import { nameAt } from "./c_string.ts";
import { eachName } from "./directory_names.ts";
import { AT_SYMLINK_NOFOLLOW, errno, failUnlessInterrupted, libc } from "./libc.ts";
import { CTIME, parseStatx, STATX_BASIC_STATS } from "./statx.ts";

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
