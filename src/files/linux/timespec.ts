import type { Timestamp } from "../file_system.ts";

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
