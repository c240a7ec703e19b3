// Placeholders: files whose content OneDrive, iCloud or the like keeps only in the cloud, and fetches on a read.
// Deno shows no sign of that, so the system is asked. Compressed and deduplicated files look the same to `stat`.
import { Buffer } from "node:buffer";
import { longPath } from "./windows.ts";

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
