// What Windows does differently: its names, its paths, and its read-only flag.
import fs from "node:fs";
import { resolve } from "node:path";

export const WINDOWS = Deno.build.os === "windows";

// deno-lint-ignore no-control-regex
const ILLEGAL_CHARACTER = /[\x00-\x1f<>:"|?*\\]/;
/** Windows drops these, which would merge `a.` with `a`. */
const ILLEGAL_END = /[. ]$/;
const DEVICE = /^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)/i;

/** The first name in a path that Windows would refuse or take for another. The drive is not a name. */
export function illegalWindowsName(path: string): string | undefined {
  return path.split("/").slice(1).find((name) =>
    name !== "." && name !== ".." &&
    (ILLEGAL_CHARACTER.test(name) || ILLEGAL_END.test(name) || DEVICE.test(name))
  );
}

/** MAX_PATH, which counts the NUL at the end. */
const MAX_PLAIN_PATH = 260;

/** Spells a path for the calls that take a long one only with the prefix `\\?\`. */
export function longPath(path: string): string {
  const whole = resolve(path).replaceAll("/", "\\");
  if (whole.length < MAX_PLAIN_PATH) return path;
  return whole.startsWith("\\\\") ? `\\\\?\\UNC${whole.slice(1)}` : `\\\\?\\${whole}`;
}

/** A path from the system, as firn spells it. A volume with no drive letter has no spelling without the prefix. */
export function withSlashes(path: string): string {
  if (!WINDOWS) return path;
  return path.replace(/^\\\\\?\\UNC\\/, "//").replace(/^\\\\\?\\(?=[a-z]:)/i, "").replaceAll("\\", "/");
}

export function setReadOnly(path: string, readOnly: boolean): void {
  fs.chmodSync(longPath(path), readOnly ? 0o444 : 0o666);
}

/**
 * Windows lets nobody set the time of a read-only file, or delete one of its names. This lifts the flag
 * during `work`, and puts it back if the file is still there: at `path`, or after success at `pathAfter`.
 */
export function whileWritable(path: string, work: () => void, pathAfter: string | null = path): void {
  const stats = WINDOWS ? fs.lstatSync(path) : undefined;
  if (!stats?.isFile() || (stats.mode & 0o200) !== 0) return work();
  setReadOnly(path, false);
  try {
    work();
  } catch (error) {
    setReadOnly(path, true);
    throw error;
  }
  if (pathAfter !== null) setReadOnly(pathAfter, true);
}
