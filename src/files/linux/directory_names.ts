import { tooManyNames } from "../limits.ts";
import { nameAt } from "./c_string.ts";
import { openDescriptor } from "./descriptors.ts";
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

const records = new Uint8Array(32768);
const view = new DataView(records.buffer);

/** Calls `visit` for each name, `.` and `..` too, with the folder's descriptor and where the name starts. */
export function eachName(
  path: string,
  visit: (descriptor: number, bytes: Uint8Array, start: number) => void,
): void {
  const descriptor = openDescriptor(path, O_DIRECTORY | O_NOFOLLOW | O_NOATIME, 0, "list");
  try {
    for (let end; (end = libc.syscall(SYS_GETDENTS64, descriptor, records, records.length, 0)) !== 0;) {
      if (end < 0) failUnlessInterrupted(errno[0], "list", path);
      for (let at = 0; at < end; at += view.getUint16(at + RECORD_LENGTH, true)) {
        visit(descriptor, records, at + NAME);
      }
    }
  } finally {
    libc.close(descriptor);
  }
}

export function directoryNames(path: string, limit: number): string[] {
  const names: string[] = [];
  eachName(path, (_, bytes, start) => {
    const name = nameAt(bytes, start);
    if (name !== "." && name !== ".." && names.push(name) > limit) throw tooManyNames(path, limit);
  });
  return names;
}
