// What Windows does differently: its names, its paths, and its read-only flag.
import { Buffer } from "node:buffer";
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
function longPath(path: string): string {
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

// Placeholders: files whose content OneDrive, iCloud or the like keeps only in the cloud, and fetches on a read.
// Deno shows no sign of that, so the system is asked. Compressed and deduplicated files look the same to `stat`.

/** FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS, and the answer for a file that cannot be examined. */
const RECALL_ON_DATA_ACCESS = 0x400000, INVALID_ATTRIBUTES = 0xffffffff;
const SF_DATALESS = 0x40000000, ATTR_CMN_FLAGS = 0x40000, ATTR_BIT_MAP_COUNT = 5, FSOPT_NOFOLLOW = 1;

type Test = (path: string) => boolean;

function windowsTest(): Test {
  const { GetFileAttributesW } = Deno.dlopen("kernel32.dll", {
    GetFileAttributesW: { parameters: ["buffer"], result: "u32" },
  }).symbols;
  return (path) => {
    const attributes = GetFileAttributesW(Buffer.from(`${longPath(path)}\0`, "utf16le"));
    return attributes !== INVALID_ATTRIBUTES && (attributes & RECALL_ON_DATA_ACCESS) !== 0;
  };
}

function macTest(): Test {
  const { getattrlist } = Deno.dlopen("/usr/lib/libSystem.B.dylib", {
    getattrlist: { parameters: ["buffer", "buffer", "buffer", "usize", "u32"], result: "i32" },
  }).symbols;
  const wanted = Uint32Array.of(ATTR_BIT_MAP_COUNT, ATTR_CMN_FLAGS, 0, 0, 0, 0);
  // The answer is its own length, and then the flags.
  const answer = new Uint32Array(2);
  return (path) =>
    getattrlist(Buffer.from(`${path}\0`), wanted, answer, BigInt(answer.byteLength), FSOPT_NOFOLLOW) === 0 &&
    (answer[1] & SF_DATALESS) !== 0;
}

let test: Test | undefined;

export function isPlaceholder(path: string): boolean {
  test ??= Deno.build.os === "windows" ? windowsTest() : Deno.build.os === "darwin" ? macTest() : () => false;
  return test(path);
}
