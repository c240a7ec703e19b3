// A run that finds nothing changed makes no snapshot, so an idle host would look like a dead one. It leaves a
// small record in `unchanged/` instead. The record's name holds the day, so there is at most one a day.
import { utf8 } from "../base/buffers.ts";
import { DAY, HOUR } from "../base/time.ts";
import { isSameRecord, type RecordedSettings } from "../format/backup_rules.ts";
import {
  decodeUnchangedRun,
  encodeUnchangedRun,
  MAX_UNCHANGED_RUN_BYTES,
  type UnchangedRun,
} from "../format/records.ts";
import { machineOf, originalId, type Snapshot } from "../format/snapshot.ts";
import { type BlobInfo, StoreError } from "../store/store.ts";
import { blobName, listFolder } from "./layout.ts";
import type { Repository } from "./repository.ts";
import { deleteIfAllowed } from "./sealed_blobs.ts";
import { historiesOf } from "./select_snapshot.ts";

/** A snapshot that is younger than this is sign enough of life. */
const FRESH = 12 * HOUR;
/** Of a record's id. The other eight are the day. */
const BACKUP_DIGITS = 24;

/** The same for all records of one name and machine. It is keyed, so it does not give either away. */
function prefixOf({ keys }: Repository, snapshot: Snapshot): string {
  const backup = JSON.stringify(["unchanged", snapshot.name, machineOf(snapshot)]);
  return keys.chunkId("meta", utf8(backup)).slice(0, BACKUP_DIGITS);
}

function dayOf(id: string): number {
  return parseInt(id.slice(BACKUP_DIGITS), 16);
}

/** The records that a store holds, as one listing showed them. */
export class UnchangedRuns {
  private constructor(
    private readonly repository: Repository,
    private readonly blobs: Map<string, BlobInfo>,
    private readonly now: number,
  ) {}

  static async list(repository: Repository, now: number): Promise<UnchangedRuns> {
    return new UnchangedRuns(repository, await listFolder(repository.store, "unchanged"), now);
  }

  /** The newest record of a run that found `snapshot` to hold still. One that cannot be read is passed over. */
  async lastOf(snapshot: Snapshot): Promise<UnchangedRun | undefined> {
    const blob = this.#newest(snapshot);
    if (blob?.access !== "online") return undefined;
    const record = await this.repository.blobs.decode(blob.name, MAX_UNCHANGED_RUN_BYTES, decodeUnchangedRun);
    return typeof record === "object" && record.snapshot === originalId(snapshot) ? record : undefined;
  }

  /** All but the newest record of each backup that one of `snapshots` belongs to. */
  outdated(snapshots: readonly Snapshot[]): BlobInfo[] {
    const newest = new Set(historiesOf(snapshots).map(([snapshot]) => this.#newest(snapshot)));
    return [...this.blobs.values().filter((blob) => !newest.has(blob))];
  }

  /** Writes the record of its day, unless there is one, and deletes the backup's others where it may. */
  async add(snapshot: Snapshot, run: UnchangedRun): Promise<void> {
    const { repository: { blobs, store } } = this;
    const prefix = prefixOf(this.repository, snapshot);
    const id = prefix + Math.floor(run.time / DAY).toString(16).padStart(8, "0");
    if (this.blobs.has(id)) return;
    await blobs.create(blobName("unchanged", id), encodeUnchangedRun(run));
    for (const [other, { name }] of this.blobs) {
      if (other.startsWith(prefix) && !await deleteIfAllowed(store, name)) break;
    }
  }

  /** A record from a clock that ran ahead would vouch for the backup until then, so it does not count. */
  #newest(snapshot: Snapshot): BlobInfo | undefined {
    const prefix = prefixOf(this.repository, snapshot);
    const ids = this.blobs.keys().filter((id) => id.startsWith(prefix) && dayOf(id) <= this.now / DAY + 1);
    return this.blobs.get([...ids].sort().at(-1) ?? "");
  }
}

/** Until when more unchanged runs may have followed the last trace of a backup without leaving one. */
export function tracelessUntil(snapshot: Snapshot, record: UnchangedRun | undefined): number {
  const finished = Date.parse(snapshot.finished);
  return Math.max((Math.floor((record?.time ?? finished) / DAY) + 1) * DAY, finished + FRESH);
}

/**
 * Records that a run found `snapshot` to hold still. The run succeeds even where it may not write. A change of
 * `settings` alone is not worth a snapshot, so the record holds it. A run that knows no settings hands on those of the last record.
 */
export async function recordUnchangedRun(
  repository: Repository,
  snapshot: Snapshot,
  now = Date.now(),
  settings?: RecordedSettings,
): Promise<void> {
  const finished = Date.parse(snapshot.finished);
  const isNew = settings !== undefined && !isSameRecord(settings, snapshot.settings);
  if (!isNew && Math.abs(now - finished) < FRESH) return;
  try {
    const runs = await UnchangedRuns.list(repository, now);
    const last = await runs.lastOf(snapshot);
    await runs.add(snapshot, {
      snapshot: originalId(snapshot),
      time: now,
      previous: Math.max(0, last?.time ?? finished),
      settings: isNew ? settings : settings ? undefined : last?.settings,
    });
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
  }
}

/** Brings the records for these snapshots to a copy, where an idle backup would otherwise look overdue. */
export async function copyUnchangedRuns(
  from: Repository,
  to: Repository,
  snapshots: readonly Snapshot[],
): Promise<void> {
  try {
    const source = await UnchangedRuns.list(from, Date.now());
    let destination: UnchangedRuns | undefined;
    for (const latest of historiesOf(snapshots).map((history) => history.at(-1)!)) {
      const run = await source.lastOf(latest);
      if (run) await (destination ??= await UnchangedRuns.list(to, Date.now())).add(latest, run);
    }
  } catch (error) {
    if (!(error instanceof StoreError)) throw error;
  }
}
