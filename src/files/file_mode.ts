import type { DeviceNumber, FileKind } from "./file_system.ts";

export const PERMISSION_BITS = 0o7777;

export const TYPE_BITS: Record<FileKind, number> = {
  fifo: 0o010000,
  character: 0o020000,
  directory: 0o040000,
  block: 0o060000,
  file: 0o100000,
  symlink: 0o120000,
  socket: 0o140000,
};

const KINDS: FileKind[] = [];
for (const [kind, bits] of Object.entries(TYPE_BITS)) KINDS[bits >> 12] = kind as FileKind;

export function kindOfMode(mode: number): FileKind {
  return KINDS[(mode >> 12) & 0xf] ?? "file";
}

/**
 * Windows has no modes. Deno makes up 0666, or 0444 for what is read-only, and does so for folders too.
 * Elsewhere, nobody could enter such a folder, and anyone could write such a file.
 */
export function modeFromWindows(kind: FileKind, mode: number): number {
  return kind === "symlink" ? 0o777 : kind === "directory" ? 0o755 : mode & 0o644;
}

export function isDevice(kind: FileKind): boolean {
  return kind === "block" || kind === "character";
}

/** Linux keeps the low 8 bits of the minor, then 12 of the major, then 12 more of the minor. */
export function packLinuxDevice([major, minor]: DeviceNumber): number {
  return ((minor & 0xff) | (major << 8) | ((minor >>> 8) << 20)) >>> 0;
}

export function unpackDevice(packed: number): DeviceNumber {
  return Deno.build.os === "darwin"
    ? [packed >>> 24, packed & 0xffffff]
    : [(packed >>> 8) & 0xfff, (packed & 0xff) | ((packed >>> 20) << 8)];
}
