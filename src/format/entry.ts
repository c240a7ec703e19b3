import { hash } from "node:crypto";
import { DamageError } from "../base/errors.ts";
import type { Attributes, DeviceNumber, FileKind, Timestamp } from "../files/file_system.ts";
import { nameFromBytes, nameToBytes } from "../files/names.ts";
import { type Content, MAX_DEPTH } from "./content.ts";
import { isChunkId } from "./ids.ts";

export type EntryKind = Exclude<FileKind, "socket">;

/** One name in a listing. It holds no inode, ctime or atime, so that equal trees have equal ids. */
export interface Entry {
  /** Empty for a snapshot's root. */
  name: string;
  kind: EntryKind;
  mode: number;
  uid: number;
  gid: number;
  mtime: Timestamp;
  /** The length of the content: a file's bytes, or a directory's listing. */
  size: number;
  /** Absent when the size is 0. */
  content?: Content;
  target?: string;
  attributes?: Attributes;
  device?: DeviceNumber;
  /** The same for all names of one file. */
  hardLink?: string;
  /** When it first could not be read. The entry, with all below it, is from before that. */
  unreadableSince?: string;
  /** It changed while it was read, in every run since this time, so its content may be inconsistent. */
  changingSince?: string;
  /** With `changingSince`: the sequence number of the last snapshot that has the file whole. */
  lastWhole?: number;
  /** The source holds only a pointer to it. */
  cloudOnly?: true;
  /** The repository had no good copy of its content, and the source could not give it again. */
  lost?: true;
}

/** One line of JSON, without its line end. The order of fields is fixed. */
export function encodeEntry(entry: Entry): string {
  const { content } = entry;
  // One call gives a flat string. A line that is joined from parts takes three times the memory.
  return JSON.stringify({
    name: entry.name,
    kind: entry.kind,
    mode: entry.mode,
    uid: entry.uid,
    gid: entry.gid,
    mtime: entry.mtime,
    size: entry.size,
    content: content && { id: content.id, depth: content.depth },
    target: entry.target,
    attributes: entry.attributes?.length ? entry.attributes : undefined,
    device: entry.device,
    hardLink: entry.hardLink,
    unreadableSince: entry.unreadableSince,
    changingSince: entry.changingSince,
    lastWhole: entry.lastWhole,
    cloudOnly: entry.cloudOnly,
    lost: entry.lost,
  });
}

const KINDS: ReadonlySet<unknown> = new Set(["file", "directory", "symlink", "fifo", "block", "character"]);
const UINT32 = 2 ** 32 - 1;
const TIME = /^[\d-]{10}T[\d:.]{8,12}Z$/;

function isInteger(value: unknown, min: number, max: number): boolean {
  return Number.isInteger(value) && (value as number) >= min && (value as number) <= max;
}

function isPair(value: unknown): value is [unknown, unknown] {
  return Array.isArray(value) && value.length === 2;
}

function matches(value: unknown, pattern: RegExp): boolean {
  return typeof value === "string" && pattern.test(value);
}

/** Other spellings could hide a slash, or make two names one. */
function isByteString(value: unknown): value is string {
  return typeof value === "string" && value !== "" && !value.includes("\0") &&
    (value.isWellFormed() || nameFromBytes(nameToBytes(value)) === value);
}

export function isEntryName(name: unknown): boolean {
  return isByteString(name) && name !== "." && name !== ".." && !name.includes("/");
}

// Checked by hand: a schema library takes several times as long as parsing the line does.
function wrongField(entry: Entry): string | undefined {
  const { kind, mtime, size, content, attributes, device } = entry;
  if (typeof entry.name !== "string") return "name";
  if (!KINDS.has(kind)) return "kind";
  if (!isInteger(entry.mode, 0, 0o7777)) return "mode";
  if (!isInteger(entry.uid, 0, UINT32) || !isInteger(entry.gid, 0, UINT32)) return "owner";
  if (!isPair(mtime) || !Number.isInteger(mtime[0]) || !isInteger(mtime[1], 0, 999_999_999)) return "mtime";
  if (!isInteger(size, 0, kind === "file" || kind === "directory" ? Number.MAX_SAFE_INTEGER : 0)) {
    return "size";
  }
  if (
    size === 0 ? content !== undefined : !isChunkId(content?.id) || !isInteger(content!.depth, 0, MAX_DEPTH)
  ) return "content";
  if (kind === "symlink" ? !isByteString(entry.target) : entry.target !== undefined) return "target";
  if (
    attributes !== undefined && !(Array.isArray(attributes) &&
      attributes.every((pair) =>
        isPair(pair) && isByteString(pair[0]) && matches(pair[1], /^[A-Za-z0-9+/]*={0,2}$/) &&
        (pair[1] as string).length % 4 === 0
      ))
  ) return "attributes";
  if (
    kind === "block" || kind === "character"
      ? !(isPair(device) && device.every((part) => isInteger(part, 0, UINT32)))
      : device !== undefined
  ) return "device";
  if (entry.hardLink !== undefined && !matches(entry.hardLink, /^[0-9a-f]{32}$/)) return "hardLink";
  if (entry.unreadableSince !== undefined && !matches(entry.unreadableSince, TIME)) return "unreadableSince";
  if (entry.changingSince !== undefined && !matches(entry.changingSince, TIME)) return "changingSince";
  if (entry.lastWhole !== undefined && !isInteger(entry.lastWhole, 0, Number.MAX_SAFE_INTEGER)) {
    return "lastWhole";
  }
  if ((entry.cloudOnly ?? true) !== true || (entry.lost ?? true) !== true) return "mark";
  return undefined;
}

/** Checks every field but the name, whose rules depend on where the entry stands. */
export function toEntry(value: unknown): Entry {
  const wrong = typeof value === "object" && value !== null ? wrongField(value as Entry) : "form";
  if (wrong) throw new DamageError(`An entry has a wrong ${wrong}.`);
  return value as Entry;
}

export function decodeEntry(line: string): Entry {
  try {
    return toEntry(JSON.parse(line));
  } catch (error) {
    throw error instanceof SyntaxError ? new DamageError("An entry is not valid JSON.") : error;
  }
}

/** The same for the names that share a file. All must agree: one name may have been kept from an earlier snapshot. */
export function linkedFileKey(entry: Entry): string {
  const { hardLink, kind, mode, uid, gid, mtime, size, content, target, attributes, device } = entry;
  const shared = {
    name: "",
    hardLink,
    kind,
    mode,
    uid,
    gid,
    mtime,
    size,
    content,
    target,
    attributes,
    device,
  };
  return hash("sha256", encodeEntry(shared), "base64");
}

/** Whether two entries hold the same thing, whatever their metadata. */
export function sameContent(a: Entry, b: Entry): boolean {
  return a.kind === b.kind && a.size === b.size && a.content?.id === b.content?.id &&
    a.content?.depth === b.content?.depth && a.target === b.target &&
    a.device?.[0] === b.device?.[0] && a.device?.[1] === b.device?.[1];
}
