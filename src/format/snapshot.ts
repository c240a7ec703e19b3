import * as v from "valibot";
import { DamageError } from "../base/errors.ts";
import { modeFromWindows } from "../files/file_system.ts";
import { type Bytes, MiB, utf8 } from "../base/buffers.ts";
import { OwnerNames, RecordedRules, RecordedSettings } from "./backup_rules.ts";
import { type Entry, toEntry } from "./entry.ts";
import { BlobId, Count, IsoTime, parseJson } from "./json.ts";
import { PurgedNames } from "./purged_names.ts";

export const MAX_SNAPSHOT_BYTES = 32 * MiB;

/** "Files" are all entries but directories. `bytes` is the sum of their sizes. */
const SnapshotCounts = v.object({
  files: Count,
  directories: Count,
  /** Sparse files can take it past 2^53, where it is no longer exact. */
  bytes: v.pipe(v.number(), v.integer(), v.minValue(0)),
  /** Paths that could not be read: files kept from an earlier snapshot, and new paths left out. */
  unreadable: Count,
  cloudOnly: Count,
  lost: Count,
  /** Files of the parent that this snapshot lacks. */
  deleted: Count,
  /** Files that were stored while they changed. */
  changing: v.optional(Count),
  /** The bytes of file content that were new to the repository, before compression. */
  added: v.optional(Count),
});
type SnapshotCounts = v.InferOutput<typeof SnapshotCounts>;

const StoredSnapshot = v.object({
  requires: v.array(v.string()),
  name: v.string(),
  /**
   * Counts up within a name, and so orders snapshots whatever the clocks said. One that is put into the past shares
   * the number of the one before it, and `time` orders the two.
   */
  sequence: Count,
  parent: v.optional(BlobId),
  /** Whether the parent had a spare. Only then does its absence without a receipt prove a loss. */
  parentHasSpare: v.optional(v.boolean()),
  /** The id that it had first, if it was copied, imported or committed anew. See `originalId`. */
  original: v.optional(BlobId),
  /** The ids that it had before its tags or its files were changed, oldest first. */
  replaces: v.optional(v.array(BlobId)),
  purged: v.optional(PurgedNames),
  host: v.string(),
  /** Whose history this continues, where the host's name does not tell. See `machineOf`. */
  machine: v.optional(v.string()),
  /** Whether each host keeps its own history under this name. */
  perHost: v.optional(v.boolean()),
  /** A random id of the run, which its machine keeps in the state folder to know the snapshot again. */
  writer: v.optional(v.string()),
  /** The folder that was archived, or the one file's name if `command` is set. */
  source: v.string(),
  command: v.boolean(),
  /** When the run started. */
  time: IsoTime,
  finished: IsoTime,
  tags: v.array(v.string()),
  /** What a long run had finished so far. Never "latest". */
  partial: v.boolean(),
  /** The folders, relative to the source, on which something was mounted. */
  mounts: v.array(v.string()),
  counts: SnapshotCounts,
  /** The tier that its run was given for file content, in place of the repository's. */
  tier: v.optional(v.string()),
  /** The kind of large change that this snapshot brought, if that was unusual for the backup. */
  massChange: v.optional(v.string()),
  /** The changes to over half of the backup in its last few snapshots. They show what is usual. */
  largeChanges: v.optional(v.array(v.object({ sequence: Count, kind: v.string() }))),
  /** Whether most of its content looked neither encrypted nor compressed when it was last read. */
  looksPlain: v.optional(v.boolean()),
  /** The snapshots that have the last whole versions of the `changing` files, and when each was replaced. */
  wholeVersions: v.optional(v.array(v.object({ sequence: Count, replaced: IsoTime }))),
  /** The paths and rules that a folder was archived with. */
  rules: v.optional(RecordedRules),
  owners: v.optional(OwnerNames),
  settings: v.optional(RecordedSettings),
  root: v.unknown(),
});

/** A snapshot before it has an id. */
export interface SnapshotDraft extends Omit<v.InferOutput<typeof StoredSnapshot>, "requires" | "root"> {
  root: Entry;
}

export interface Snapshot extends SnapshotDraft {
  id: string;
}

const Tombstone = v.object({ tombstone: v.literal(true) });

/** Takes the name of a snapshot that must never be committed. */
export function encodeTombstone(): Bytes {
  return utf8(JSON.stringify({ tombstone: true }));
}

export function encodeSnapshot(draft: SnapshotDraft): Bytes {
  return utf8(JSON.stringify({ requires: [], ...draft }));
}

export function decodeSnapshot(bytes: Uint8Array, id: string): Snapshot | "tombstone" {
  const stored = parseJson(v.union([StoredSnapshot, Tombstone]), bytes, `Snapshot ${id}`);
  if ("tombstone" in stored) return "tombstone";
  const { requires: _, root: rootValue, ...fields } = stored;
  const root = toEntry(rootValue);
  if (root.kind !== "directory") throw new DamageError(`The root of snapshot ${id} is not a directory.`);
  return { id, ...fields, root };
}

/** The id by which a snapshot is known in every repository, however often it is copied or committed anew. */
export function originalId({ id, original }: Pick<Snapshot, "id" | "original">): string {
  return original ?? id;
}

/** Whether the snapshot's id, or one that it had before, starts with `prefix`. */
export function answersTo({ id, original = id, replaces = [] }: Snapshot, prefix: string): boolean {
  return [id, original, ...replaces].some((each) => each.startsWith(prefix));
}

/** Returns a draft that, under any new id, still counts as this snapshot. */
export function draftAnew({ id, ...draft }: Snapshot): SnapshotDraft {
  return { ...draft, original: draft.original ?? id };
}

/** Whether this snapshot deleted, emptied, rewrote or shrank most of its backup, and that was unusual for it. */
export function isMassChange(snapshot: Pick<Snapshot, "massChange">): boolean {
  return snapshot.massChange !== undefined;
}

/** An entry as it is to be restored. Snapshots that firn 0.1.0 took on Windows hold modes that Deno made up. */
export function withUsableMode({ source, command }: Snapshot, entry: Entry): Entry {
  const isFromWindows = !command && /^([a-z]:[\\/]|[\\/]{2})/i.test(source);
  return isFromWindows ? { ...entry, mode: modeFromWindows(entry.kind, entry.mode) } : entry;
}

/** CI runners come and go, so together they count as one machine. */
export const CI_MACHINE = "ci";

/**
 * The snapshots of one name and one machine form a history. A machine goes by its host name, or by the first
 * of them if that changes, as a container's does. Host names have no letter case.
 */
export function machineOf({ machine, host }: Pick<Snapshot, "machine" | "host">): string {
  return (machine ?? host).toLowerCase();
}

export function isFromHost(snapshot: Snapshot, host: string): boolean {
  return snapshot.host.toLowerCase() === host.toLowerCase();
}

/** Oldest first, within one name. A partial snapshot comes before the finished one of its number. */
export function compareSnapshots(a: Snapshot, b: Snapshot): number {
  return a.sequence - b.sequence || Number(b.partial) - Number(a.partial) ||
    Date.parse(a.time) - Date.parse(b.time) || Date.parse(a.finished) - Date.parse(b.finished) ||
    (a.id < b.id ? -1 : a.id > b.id ? 1 : 0);
}
