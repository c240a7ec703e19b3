// Each check leaves a record in `checks/`: how it ended, and when each data pack was last read. A record takes
// over all that the earlier ones say, so those can go. Where firn may not write, it stays in the state folder.
import { hostname } from "node:os";
import { DamageError } from "../../base/errors.ts";
import { DAY } from "../../base/time.ts";
import { type PackName, randomId } from "../../format/ids.ts";
import {
  type CheckRecord,
  decodeCheckRecord,
  encodeCheckRecord,
  type LastCheck,
  MAX_CHECK_RECORD_BYTES,
} from "../../format/records.ts";
import type { Pack } from "../../repository/index/chunk_index.ts";
import { blobName, listFolder } from "../../repository/layout.ts";
import type { Repository, View } from "../../repository/repository.ts";
import { deleteIfAllowed } from "../../repository/sealed_blobs.ts";
import { StoreError } from "../../store/store.ts";

/** Records pile up where firn may not delete. Only checks that ran at the same time know more than the newest. */
const RECORDS_READ = 4;
const NOTE = "last-check.json";

/** When each data pack was last read whole. */
export type ReadTimes = Map<PackName, number>;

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

function localRecord({ memory }: Repository): CheckRecord | undefined {
  const bytes = memory.note(NOTE);
  try {
    return bytes && decodeCheckRecord(bytes, NOTE);
  } catch (error) {
    if (error instanceof DamageError) return undefined;
    throw error;
  }
}

/** A record that cannot be read is passed over, which only has some packs read again sooner. */
export async function readCheckHistory(repository: Repository): Promise<CheckHistory> {
  const listed = [...(await listFolder(repository.store, "checks")).values()].sort((a, b) =>
    b.created - a.created
  );
  const history: CheckHistory = { lastRead: new Map(), blobs: listed.map(({ name }) => name) };
  // A time from a clock that ran ahead would keep a pack from being read until then.
  const latest = Date.now() + DAY;
  const merge = ({ check, read }: CheckRecord): void => {
    if (check && check.time <= latest && check.time > (history.lastCheck?.time ?? 0)) {
      history.lastCheck = check;
    }
    for (const [name, time] of read) {
      if (time <= latest && time > (history.lastRead.get(name) ?? 0)) history.lastRead.set(name, time);
    }
  };
  const online = listed.filter(({ access }) => access === "online");
  for (const blob of online.slice(0, RECORDS_READ)) {
    const record = await repository.blobs.decode(blob.name, MAX_CHECK_RECORD_BYTES, decodeCheckRecord);
    if (record && record !== "damaged") merge(record);
  }
  const local = localRecord(repository);
  if (local) merge(local);
  return history;
}

/** Replaces the earlier records. `verdict` is left out by a repair, which only adds the packs that it has read. */
export async function recordCheck(
  { store, blobs, index, memory }: View,
  history: CheckHistory,
  verdict?: { damaged: boolean },
): Promise<void> {
  const check = verdict ? { time: Date.now(), host: hostname(), ...verdict } : history.lastCheck;
  const read = [...history.lastRead].filter(([name]) => index.packs.has(name));
  const bytes = encodeCheckRecord({ check, read });
  try {
    await blobs.create(blobName("checks", randomId()), bytes);
  } catch (error) {
    // The verdict of the check matters more than its record.
    if (!(error instanceof StoreError)) throw error;
    return memory.setNote(NOTE, bytes);
  }
  memory.setNote(NOTE, undefined);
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
