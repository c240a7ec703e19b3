import { sleepSync } from "../../base/concurrency.ts";
import { firstString } from "./c_string.ts";
import { EAGAIN, EPERM, errno, failUnlessInterrupted, libc, O_CLOEXEC, O_NOATIME, O_NOCTTY } from "./libc.ts";

const LEASE_PAUSE_MILLISECONDS = 20;
const LEASE_PAUSES = 250;

/** Opens for reading unless `flags` say otherwise. The caller closes the descriptor. */
export function openDescriptor(path: string, flags: number, mode: number, action: string): number {
  const cPath = firstString.of(path, action);
  for (let pauses = 0;;) {
    const descriptor = libc.open(cPath, flags | O_CLOEXEC | O_NOCTTY, mode);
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
