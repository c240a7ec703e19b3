import { createCipheriv, createHash, type Hash, randomBytes } from "node:crypto";
import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { MiB } from "../../src/base/buffers.ts";

const buffer = new Uint8Array(4 * MiB);

function* walk(root: string, folder = ""): Generator<string> {
  const entries = readdirSync(join(root, folder), { withFileTypes: true });
  for (const entry of entries.sort((a, b) => a.name < b.name ? -1 : 1)) {
    const path = join(folder, entry.name);
    yield path;
    if (entry.isDirectory()) yield* walk(root, path);
  }
}

function hashContent(path: string, hash: Hash): void {
  using file = Deno.openSync(path);
  for (let length; (length = file.readSync(buffer));) hash.update(buffer.subarray(0, length));
}

/** Stands for the names, modes, times, link targets and content below a folder. It reads every byte. */
export function fingerprint(root: string): string {
  const hash = createHash("sha256");
  for (const path of walk(root)) {
    const whole = join(root, path);
    const stat = lstatSync(whole);
    const what = stat.isSymbolicLink() ? readlinkSync(whole) : stat.isFile() ? stat.size : "";
    hash.update(JSON.stringify([path, stat.mode, stat.mtimeMs, what]));
    if (stat.isFile()) hashContent(whole, hash);
  }
  return hash.digest("hex");
}

export function expectRestored(target: string, sourceFingerprint: string): void {
  if (fingerprint(target) !== sourceFingerprint) throw new Error(`${target} differs from its source.`);
}

/** The paths of the files below a folder, in a fixed order. */
export function filesOf(root: string): string[] {
  return [...walk(root)].filter((path) => lstatSync(join(root, path)).isFile());
}

/** The number of files below a folder, and the sum of their lengths. */
export function sizeOf(root: string): { files: number; bytes: number } {
  const size = { files: 0, bytes: 0 };
  for (const path of walk(root)) {
    const stat = lstatSync(join(root, path));
    if (!stat.isFile()) continue;
    size.files++;
    size.bytes += stat.size;
  }
  return size;
}

/** Writes bytes that neither compress nor repeat, from the file's current position. */
export function writeRandom(file: Deno.FsFile, length: number): void {
  const cipher = createCipheriv("chacha20-poly1305", randomBytes(32), randomBytes(12));
  for (let left = length; left > 0;) left -= file.writeSync(cipher.update(buffer.subarray(0, left)));
}
