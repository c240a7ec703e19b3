// File names are bytes. As strings, each byte that is not part of valid UTF-8 is a lone surrogate,
// U+DC80 to U+DCFF, so every name has exactly one spelling and survives JSON.
import { Buffer, isUtf8 } from "node:buffer";
import { dirname } from "node:path";
import { UsageError } from "../base/errors.ts";

/** A path below a source or snapshot root, with `/` between its names. The root itself is "". */
export type RelativePath = string & { readonly brand: "RelativePath" };

export const ROOT = "" as RelativePath;

const ESCAPE_BASE = 0xdc00;
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function nameFromBytes(bytes: Uint8Array): string {
  const text = decoder.decode(bytes);
  if (!text.includes("\ufffd")) return text;
  let name = "";
  for (let at = 0; at < bytes.length;) {
    const lead = bytes[at];
    const sequence = bytes.subarray(at, at + (lead < 0x80 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4));
    const valid = isUtf8(sequence);
    name += valid ? decoder.decode(sequence) : String.fromCharCode(ESCAPE_BASE + lead);
    at += valid ? sequence.length : 1;
  }
  return name;
}

export function nameToBytes(name: string): Uint8Array {
  if (name.isWellFormed()) return encoder.encode(name);
  return Uint8Array.from(
    [...name].flatMap((character) =>
      character.isWellFormed() ? [...encoder.encode(character)] : [character.charCodeAt(0) - ESCAPE_BASE]
    ),
  );
}

/** For a path that goes to Deno or SQLite, which would use another name in its place. `what` is such as "the cache". */
export function requireUtf8(path: string, what: string): string {
  if (path.isWellFormed()) return path;
  throw new UsageError(
    "not-utf8",
    `Cannot use ${path} as ${what}: the path is not UTF-8. Make a symlink with a UTF-8 path, and give that.`,
  );
}

/** Orders names by their bytes, which JavaScript's own order does only below the surrogates. */
export function compareNames(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  for (let at = 0; at < shared; at++) {
    const x = a.charCodeAt(at);
    const y = b.charCodeAt(at);
    if (x === y) continue;
    return x < 0xd800 && y < 0xd800 ? x - y : Buffer.compare(nameToBytes(a), nameToBytes(b));
  }
  return a.length - b.length;
}

export function childPath(parent: RelativePath, name: string): RelativePath {
  return (parent === ROOT ? name : `${parent}/${name}`) as RelativePath;
}

export function parentPath(path: RelativePath): RelativePath {
  return path.slice(0, Math.max(0, path.lastIndexOf("/"))) as RelativePath;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function splitPath(path: RelativePath): string[] {
  return path === ROOT ? [] : path.split("/");
}

/** Whether `path` is `ancestor` or lies below it. */
export function isWithin(path: RelativePath, ancestor: RelativePath): boolean {
  return ancestor === ROOT || (path.startsWith(ancestor) && (path[ancestor.length] ?? "/") === "/");
}

/** Where `path` is on this machine, given the absolute path of its root. */
export function localPath(root: string, path: RelativePath): string {
  return path === ROOT ? root : root.endsWith("/") ? root + path : `${root}/${path}`;
}

/** A path as a user typed it, without `./` and spare slashes. Undefined if it holds `..`. */
export function parseRelativePath(text: string): RelativePath | undefined {
  const names = text.split(Deno.build.os === "windows" ? /[\\/]/ : "/").filter((name) =>
    name && name !== "."
  );
  return names.includes("..") ? undefined : names.join("/") as RelativePath;
}

/** An absolute path, and each folder above it. */
export function foldersUpFrom(path: string): string[] {
  const above = dirname(path);
  return above === path ? [path] : [path, ...foldersUpFrom(above)];
}
