import { sleepSync } from "../../base/concurrency.ts";
import {
  AT_FDCWD,
  EAGAIN,
  EPERM,
  errno,
  failUnlessInterrupted,
  firstString,
  libc,
  O_CLOEXEC,
  O_NOATIME,
  O_NOCTTY,
} from "./libc.ts";

const LEASE_PAUSE_MILLISECONDS = 20;
const LEASE_PAUSES = 250;

/** Where the `…at` calls start from, and what is left of a path from there. */
export interface Anchor {
  descriptor: number;
  rest(path: string): string;
}

export const WHOLE_PATHS: Anchor = { descriptor: AT_FDCWD, rest: (path) => path };

/** Serves an open folder and the names directly in it, so that the kernel looks up one name at most. */
export function folderAnchor(descriptor: number, folder: string): Anchor {
  const prefix = folder.endsWith("/") ? folder : `${folder}/`;
  return {
    descriptor,
    rest(path): string {
      if (path === folder) return ".";
      const name = path.slice(prefix.length);
      if (path.slice(0, prefix.length) === prefix && !name.includes("/")) return name;
      throw new Error(`${path} is not directly in ${folder}.`);
    },
  };
}

/** Opens for reading unless `flags` say otherwise. The caller closes the descriptor. */
export function openDescriptor(
  path: string,
  flags: number,
  mode: number,
  action: string,
  anchor: Anchor = WHOLE_PATHS,
): number {
  const cPath = firstString.of(anchor.rest(path), action, path);
  for (let pauses = 0;;) {
    const descriptor = libc.openat(anchor.descriptor, cPath, flags | O_CLOEXEC | O_NOCTTY, mode);
    if (descriptor >= 0) return descriptor;
    const code = errno[0];
    if (code === EPERM && flags & O_NOATIME) {
      // Only a file's owner may leave its atime alone.
      flags &= ~O_NOATIME;
    } else if (code === EAGAIN && pauses++ < LEASE_PAUSES) {
      // Samba or an NFS server holds a lease on the file, and has just been asked to give it up.
      sleepSync(LEASE_PAUSE_MILLISECONDS);
    } else {
      failUnlessInterrupted(code, action, path);
    }
  }
}
