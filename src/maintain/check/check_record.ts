// Each check leaves a record in `checks/`: how it ended, and when each data pack was last read. A record takes
// over all that the earlier ones say, so those can go. Where firn may not write, it stays in the state folder.
import { hostname } from "node:os";
import type { Bytes } from "../../base/buffers.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap } from "../../base/scratch.ts";
import { DAY } from "../../base/time.ts";
import type { PackName } from "../../format/ids.ts";
import {
  type CheckRecord,
  decodeCheckRecord,
  encodeCheckRecord,
  inParts,
  type LastCheck,
  MAX_CHECK_RECORD_BYTES,
} from "../../format/records.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import type { Repository, View } from "../../repository/repository.ts";
import { deleteIfAllowed } from "../../repository/sealed_blobs.ts";
import { type BlobInfo, StoreError } from "../../store/store.ts";

/** Records pile up where firn may not delete. Only checks that ran at the same time know more than the newest. */
const RECORDS_READ = 4;

/** When each data pack was last read whole. */
export type ReadTimes = DiskMap<number>;

export interface CheckHistory {
  /** The last check that ran to its end, on any machine. */
  lastCheck?: LastCheck;
  lastRead: ReadTimes;
  /** The records that the next one replaces. */
  blobs: string[];
}

/** How much of the file content some check has read and found sound. */
export interface Verified {
  packs: number;
  bytes: number;
  totalPacks: number;
  totalBytes: number;
  /** The earliest and the latest of the times at which those packs were last read. */
  oldest?: number;
  newest?: number;
}

function noteName(part: number): string {
  return part === 0 ? "last-check.json" : `last-check-${part}.json`;
}

function* localParts({ memory }: Repository): Generator<CheckRecord> {
  for (let part = 0, bytes; (bytes = memory.note(noteName(part))); part++) {
    try {
      yield decodeCheckRecord(bytes, noteName(part));
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
  }
}

/** Yields the parts of the newest records. One that cannot be read only has some packs read again sooner. */
async function* readParts(
  repository: Repository,
  listed: ReadonlyMap<string, BlobInfo>,
  which: "all" | "one of each",
): AsyncGenerator<CheckRecord> {
  const newestFirst = [...listed].sort(([, a], [, b]) => b.created - a.created);
  const unread = new Set(newestFirst.filter(([, { access }]) => access === "online").map(([id]) => id));
  const read = async (id: string): Promise<CheckRecord[]> => {
    const part = await repository.blobs.decode(
      listed.get(id)!.name,
      MAX_CHECK_RECORD_BYTES,
      decodeCheckRecord,
    );
    return part && part !== "damaged" ? [part] : [];
  };
  for (const id of unread.values().take(RECORDS_READ)) {
    unread.delete(id);
    const found = await read(id);
    yield* found;
    for (const other of found[0]?.parts ?? []) {
      if (unread.delete(other) && which === "all") yield* await read(other);
    }
  }
  yield* localParts(repository);
}

/** A time from a clock that ran ahead would keep a pack from being read until then. */
function isNewer(time: number, known = 0): boolean {
  return time > known && time <= Date.now() + DAY;
}

/** Returns the last check that ran to its end, on any machine. */
export async function readLastCheck(repository: Repository): Promise<LastCheck | undefined> {
  const listed = await listFolder(repository.store, "checks");
  let last: LastCheck | undefined;
  for await (const { check } of readParts(repository, listed, "one of each")) {
    if (check && isNewer(check.time, last?.time)) last = check;
  }
  return last;
}

/** The history lasts until the repository is closed. */
export async function readCheckHistory(repository: Repository): Promise<CheckHistory> {
  const listed = await listFolder(repository.store, "checks");
  const lastRead: ReadTimes = repository.local.newScratch().map();
  const history: CheckHistory = { lastRead, blobs: Array.from(listed.values(), ({ name }) => name) };
  for await (const { check, read } of readParts(repository, listed, "all")) {
    if (check && isNewer(check.time, history.lastCheck?.time)) history.lastCheck = check;
    for (const [name, time] of read) if (isNewer(time, lastRead.get(name))) lastRead.set(name, time);
  }
  return history;
}

/** Replaces the earlier records. `verdict` is left out by a repair, which only adds the packs that it has read. */
export async function recordCheck(
  { store, blobs, index, memory, local }: View,
  history: CheckHistory,
  verdict?: { damaged: boolean },
  packsPerPart?: number,
): Promise<void> {
  const check = verdict ? { time: Date.now(), host: hostname(), ...verdict } : history.lastCheck;
  using scratch = local.newScratch();
  const times = scratch.list<[PackName, number]>();
  for (const [name, time] of history.lastRead) {
    if (index.packs.has(name as PackName)) times.add([name as PackName, time]);
  }
  const encoded = (): Iterable<[id: string, bytes: Bytes]> =>
    inParts(times, times.length, packsPerPart)
      .map(({ id, items, parts }) => [id, encodeCheckRecord({ check, read: items, parts })]);
  let notes = 0;
  try {
    for (const [id, bytes] of encoded()) await blobs.create(blobName("checks", id), bytes);
  } catch (error) {
    // The verdict of the check matters more than its record.
    if (!(error instanceof StoreError)) throw error;
    for (const [, bytes] of encoded()) memory.setNote(noteName(notes++), bytes);
  }
  for (let part = notes; memory.note(noteName(part)); part++) memory.setNote(noteName(part), undefined);
  if (notes > 0) return;
  for (const name of history.blobs) if (!await deleteIfAllowed(store, name)) break;
}

export function verifiedShare(
  packs: Iterable<Pack>,
  lastRead: ReadTimes,
  isSound: (pack: Pack) => boolean,
): Verified {
  const verified: Verified = { packs: 0, bytes: 0, totalPacks: 0, totalBytes: 0 };
  for (const pack of packs) {
    if (pack.kind !== "data") continue;
    verified.totalPacks++;
    verified.totalBytes += pack.blob.size;
    const time = lastRead.get(pack.name);
    if (time === undefined || !isSound(pack)) continue;
    verified.packs++;
    verified.bytes += pack.blob.size;
    verified.oldest = Math.min(time, verified.oldest ?? time);
    verified.newest = Math.max(time, verified.newest ?? time);
  }
  return verified;
}
