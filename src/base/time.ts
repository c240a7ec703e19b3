// Units of time, and this machine's local clock. Use the clock here, not `Date`'s local fields: the runtime
// takes `TZ=CET-1CEST,M3.5.0,M10.5.0/3` for UTC, and `TZ=:/etc/localtime` for a zone with no summer time.
//
// The web page uses the units too, so this file imports nothing.

// In milliseconds.
export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** Such as `UTC` or `Europe/Berlin`. The runtime knows these even where the system has no zone files. */
const ZONE_NAME = /^:?[a-z]+(\/|$)/i;

const TIME_CALLS = {
  tzset: { parameters: [], result: "void" },
  localtime_r: { parameters: ["buffer", "buffer"], result: "pointer" },
} as const;
/** `struct tm` as 64-bit words, and the one that is `tm_gmtoff`. Linux and macOS agree on it. */
const TM = { words: 7, offset: 5 };

let libc: Deno.DynamicLibrary<typeof TIME_CALLS>["symbols"] | undefined;

function openLibc(): NonNullable<typeof libc> {
  const { existsSync } = process.getBuiltinModule("node:fs");
  // Some NAS systems keep their zone only in /etc/TZ, which their own C library reads and glibc does not.
  if (!Deno.env.has("TZ") && !existsSync("/etc/localtime") && existsSync("/etc/TZ")) {
    Deno.env.set("TZ", Deno.readTextFileSync("/etc/TZ").trim());
  }
  const name = Deno.build.os === "darwin" ? "/usr/lib/libSystem.B.dylib" : "libc.so.6";
  const { symbols } = Deno.dlopen(name, TIME_CALLS);
  symbols.tzset();
  return symbols;
}

/** How far the local clock is ahead of UTC at `time`. */
function offsetAt(time: number): number {
  if (Deno.build.os === "windows" || ZONE_NAME.test(Deno.env.get("TZ") ?? "") || Number.isNaN(time)) {
    return -new Date(time).getTimezoneOffset() * MINUTE;
  }
  const tm = new BigInt64Array(TM.words);
  (libc ??= openLibc()).localtime_r(BigInt64Array.of(BigInt(Math.floor(time / SECOND))), tm);
  return Number(tm[TM.offset]) * SECOND;
}

/** The date whose UTC fields are what this machine's clock showed at `time`. */
export function onLocalClock(time: string | number | Date): Date {
  const moment = new Date(time).getTime();
  return new Date(moment + offsetAt(moment));
}

/**
 * The first moment after `after` at which this machine's clock shows the UTC fields of `shown`. A time that
 * summer time skips comes as much later as the clock jumps.
 */
export function whenClockShows(shown: Date, after: number): number {
  const wanted = shown.getTime();
  const moments = [wanted - DAY, wanted + DAY].map((near) => wanted - offsetAt(near));
  return moments.find((moment) => moment > after && moment + offsetAt(moment) === wanted) ?? moments[0];
}

/** A time as JSON output shows it. */
export function isoTime(time: number | null | undefined): string | null {
  return typeof time === "number" ? new Date(time).toISOString() : null;
}
