import { viewOf } from "../../base/buffers.ts";
import { tooManyNames } from "../limits.ts";
import { nameAt } from "./c_string.ts";
import { type Anchor, openDescriptor } from "./descriptors.ts";
import {
  errno,
  failUnlessInterrupted,
  libc,
  O_DIRECTORY,
  O_NOATIME,
  O_NOFOLLOW,
  SYS_GETDENTS64,
} from "./libc.ts";

/** Places in `struct linux_dirent64`. */
const RECORD_LENGTH = 16, NAME = 19;
const DOT_NAMES = 2;

const [visited, counted] = [new Uint8Array(32768), new Uint8Array(32768)];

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
export function eachName(path: string, limit: number, visit: Visitor, anchor?: Anchor): void {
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
