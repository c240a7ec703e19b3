// The stats of files and folders as last read, kept in `stats/` so that a machine with no cache need not read the files again.
//
// A record says that a file with these stats had this content. That stays true, so a stale record is harmless and a
// lost one costs a read. A backup's records are a set of blobs. A run adds a blob for the files that it has read, and
// now and then writes the whole set anew, as its next generation. Only the latest generation counts.
import { type Bytes, MiB, release, utf8 } from "../base/buffers.ts";
import { pauser, runForEach } from "../base/concurrency.ts";
import { FirnError } from "../base/errors.ts";
import type { Scratch } from "../base/scratch.ts";
import type { Database } from "../base/sqlite.ts";
import {
  decodeStats,
  encodeStats,
  FILES_PER_BLOB,
  type FileStats,
  type FolderRecord,
  MAX_STATS_BYTES,
  packStats,
  statsKey,
  type StatsRecords,
} from "../format/file_stats.ts";
import { randomId } from "../format/ids.ts";
import { machineOf, type Snapshot } from "../format/snapshot.ts";
import { type BlobInfo, isStoreError } from "../store/store.ts";
import { blobName, listFolder } from "./layout.ts";
import type { Repository, View } from "./repository.ts";
import { deleteAll, deleteIfAllowed, isDamage, readsAtOnce } from "./sealed_blobs.ts";
import { historiesOf } from "./select_snapshot.ts";
import { rootVisit, type Visit } from "./tree/tree_reader.ts";

// An id has 12 digits for the backup, 1 for the kind of key, 5 for the generation, 6 for its place in that, and 8 at random.
const [BACKUP_END, SET_END, GENERATION_END, SERIAL_END] = [12, 13, 18, 24];

/** A blob ends once it has this many characters of folders. A folder with more by itself is not saved. */
const FOLDER_CHARACTERS = 1_000_000;

const MERGED_BYTES = MiB;

/** Bytes are from `packStats`, and make a blob by themselves. */
type Batches = Iterable<StatsRecords> | AsyncIterable<StatsRecords | Bytes>;

/** A name and a machine, as a snapshot has them. */
export type BackupLine = Pick<Snapshot, "name" | "host" | "machine">;

/** It is keyed, so it gives neither the name nor the machine away. */
function backupDigits({ keys }: Repository, line: BackupLine): string {
  return keys.chunkId("meta", utf8(JSON.stringify(["stats", line.name, machineOf(line)]))).slice(
    0,
    BACKUP_END,
  );
}

/** It stays at the highest number, which only a planted blob can have. */
function nextNumber(digits: string): string {
  return Math.min(parseInt(digits, 16) + 1, 16 ** digits.length - 1).toString(16).padStart(
    digits.length,
    "0",
  );
}

function idOf({ name }: BlobInfo): string {
  return name.slice(name.lastIndexOf("/") + 1);
}

/** Takes the blobs of one set, and returns those that count, oldest first. */
function latestGeneration(set: readonly BlobInfo[]): BlobInfo[] {
  const sorted = set.toSorted((a, b) => a.name < b.name ? -1 : 1);
  const generationOf = (blob: BlobInfo): string => idOf(blob).slice(0, GENERATION_END);
  return sorted.filter((blob) => generationOf(blob) === generationOf(sorted.at(-1)!));
}

async function listStats({ store }: Repository, prefix = ""): Promise<BlobInfo[]> {
  return [...(await listFolder(store, "stats", (id) => id.startsWith(prefix))).values()];
}

/** An entry of a snapshot, and its record if it has one. */
export type VisitWithStats = Visit & { stats?: FileStats };

/** One backup's records under this kind of key, as one listing showed them. They are downloaded once, if at all. */
export class SavedStats implements Disposable {
  /** Those of the latest generation. */
  readonly blobs: BlobInfo[];
  readonly #scratch: Scratch;
  readonly #pause: () => Promise<void>;
  #downloaded?: Promise<Database>;
  #indexed?: Promise<Database>;

  private constructor(
    private readonly view: View,
    private readonly prefix: string,
    private readonly listed: readonly BlobInfo[],
    private readonly signal?: AbortSignal,
  ) {
    this.blobs = latestGeneration(listed);
    this.#scratch = view.local.newScratch();
    this.#pause = pauser(signal);
  }

  /** `among` saves listing the store again. */
  static async list(
    view: View,
    line: BackupLine,
    signal?: AbortSignal,
    among?: readonly BlobInfo[],
  ): Promise<SavedStats> {
    const prefix = backupDigits(view, line) + (view.keys.writeOnly ? "1" : "0");
    const listed = among?.filter((blob) => idOf(blob).startsWith(prefix)) ?? await listStats(view, prefix);
    return new SavedStats(view, prefix, listed, signal);
  }

  /** Oldest first. A later record of a folder replaces an earlier one. */
  folders(): AsyncGenerator<FolderRecord[]> {
    return this.#read((blob) => blob.folders());
  }

  /** Walks a snapshot's folder, and finds each file's record. Damage only leaves records out. */
  async *walk(start: Visit, isDeep = true): AsyncGenerator<VisitWithStats[]> {
    if (this.blobs.length === 0) return;
    const { trees, keys: { statsMac } } = this.view;
    for await (
      const visits of trees.walk(start, { enter: (one) => isDeep || one === start, onDamage() {} })
    ) {
      const files: VisitWithStats[] = visits.filter(({ entry }) => entry.kind === "file" && !entry.lost);
      if (files.length > 0) {
        const { found } = (await (this.#indexed ??= this.#indexFiles())).get<{ found: string }>(
          `SELECT '[' || group_concat(wanted.key || ',' || record) || ']' AS found
           FROM json_each(?) AS wanted CROSS JOIN stats ON stats.key = wanted.value`,
          JSON.stringify(files.map(({ path, entry }) => statsKey(statsMac, path, entry))),
        )!;
        const pairs = JSON.parse(found ?? "[]");
        for (let at = 0; at < pairs.length; at += 2) {
          const [key, seconds, nanoseconds, inode, fingerprint, readAt] = pairs[at + 1];
          files[pairs[at]].stats = {
            key,
            ctime: [seconds, nanoseconds],
            inode,
            fingerprint,
            readAt: readAt ?? undefined,
          };
        }
      }
      yield visits;
      await this.#pause();
    }
  }

  async *recordsOf({ root }: Snapshot): AsyncGenerator<StatsRecords> {
    for await (const visits of this.walk(rootVisit(root))) {
      yield { files: visits.flatMap(({ stats }) => stats ?? []), folders: [] };
    }
  }

  /** Whether each blob can be read, and has nothing but records of this snapshot's files. */
  async holdsOnly(snapshot: Snapshot): Promise<boolean> {
    let [unread, unmatched] = [this.blobs.length, 0];
    for await (const { files, folders } of this.#records()) {
      if (folders.length > 0) return false;
      unread--;
      unmatched += files.length;
    }
    for await (const { files } of this.recordsOf(snapshot)) unmatched -= files.length;
    return unread === 0 && unmatched === 0;
  }

  /** Adds records to the latest generation. */
  add(records: Batches): Promise<void> {
    return this.#write(this.#lastId, records);
  }

  /** Starts a generation with these records, and deletes the older ones where it may. */
  async replace(records: Batches): Promise<void> {
    const generation = nextNumber(this.#lastId.slice(SET_END, GENERATION_END));
    await this.#write((this.prefix + generation).padEnd(SERIAL_END, "0"), records);
    for (const { name } of this.listed) if (!await deleteIfAllowed(this.view.store, name)) break;
  }

  /** Joins the small blobs at the end into one, if there are that many. A machine with no cache reads each. */
  async merge(atLeast: number): Promise<void> {
    let room = MERGED_BYTES;
    const tail = this.blobs.slice(
      this.blobs.findLastIndex(({ size, access }) => access !== "online" || (room -= size) < 0) + 1,
    );
    if (tail.length < atLeast) return;
    using small = new SavedStats(this.view, this.prefix, tail, this.signal);
    const [files, folders] = [new Map<number, FileStats>(), new Map<string, string>()];
    for await (const records of small.#records()) {
      for (const file of records.files) files.set(file.key, file);
      for (const [path, record] of records.folders) folders.set(path, record);
    }
    await this.add([{ files: [...files.values()], folders: [...folders] }]);
    await deleteAll(this.view.store, tail.map(({ name }) => name));
  }

  [Symbol.dispose](): void {
    this.#scratch[Symbol.dispose]();
  }

  get #lastId(): string {
    return this.blobs.length > 0 ? idOf(this.blobs.at(-1)!) : this.prefix.padEnd(SERIAL_END, "0");
  }

  async #write(after: string, batches: Batches): Promise<void> {
    const { blobs, keys } = this.view;
    const { files, folders }: StatsRecords = { files: [], folders: [] };
    let [serial, characters] = [after.slice(GENERATION_END, SERIAL_END), 0];
    const create = async (body: Bytes): Promise<void> => {
      serial = nextNumber(serial);
      const name = blobName("stats", after.slice(0, GENERATION_END) + serial + randomId().slice(SERIAL_END));
      await blobs.create(name, encodeStats(keys.statsMac, name, body));
    };
    const writeBlob = (): Promise<void> => {
      characters = 0;
      return create(packStats({ files: files.splice(0), folders: folders.splice(0) }));
    };
    for await (const batch of batches) {
      if (batch instanceof Uint8Array) {
        await create(batch);
        continue;
      }
      for (const file of batch.files) if (files.push(file) === FILES_PER_BLOB) await writeBlob();
      for (const [path, record] of batch.folders) {
        if (path.length + record.length > FOLDER_CHARACTERS) continue;
        folders.push([path, record]);
        if ((characters += path.length + record.length) > FOLDER_CHARACTERS) await writeBlob();
      }
    }
    if (files.length + folders.length > 0) await writeBlob();
  }

  async #download(): Promise<Database> {
    const { blobs, store } = this.view;
    const database = this.#scratch.sql("CREATE TABLE blobs (name TEXT PRIMARY KEY, bytes BLOB)");
    const online = this.blobs.filter(({ access }) => access === "online");
    await runForEach(online, readsAtOnce(store, online), async ({ name }) => {
      const bytes = await blobs.read(name, MAX_STATS_BYTES).catch(unlessUnreadable);
      if (!bytes) return;
      database.run("INSERT INTO blobs VALUES (?, ?)", name, bytes);
      release(bytes);
    });
    return database;
  }

  async *#read<Part>(decode: (blob: ReturnType<typeof decodeStats>) => Part): AsyncGenerator<Part> {
    const database = await (this.#downloaded ??= this.#download());
    for (const { name } of this.blobs) {
      const row = database.get<{ bytes: Bytes }>("SELECT bytes FROM blobs WHERE name = ?", name);
      let part: Part | undefined;
      try {
        part = row?.bytes && decode(decodeStats(this.view.keys.statsMac, name, row.bytes));
      } catch (error) {
        unlessUnreadable(error);
      }
      if (part) yield part;
      await this.#pause();
    }
  }

  #records(): AsyncGenerator<StatsRecords> {
    return this.#read((blob) => ({ files: blob.files(), folders: blob.folders() }));
  }

  async #indexFiles(): Promise<Database> {
    const database = this.#scratch.sql("CREATE TABLE stats (key INTEGER PRIMARY KEY, record TEXT)");
    for await (const files of this.#read((blob) => blob.files())) {
      // In the order of their keys, they touch each page once.
      const rows = files.sort((a, b) => a.key - b.key)
        .map((
          { key, ctime, inode, fingerprint, readAt },
        ) => [key, ctime[0], ctime[1], inode, fingerprint, readAt]);
      database.run(
        "INSERT OR REPLACE INTO stats SELECT value ->> 0, value FROM json_each(?)",
        JSON.stringify(rows),
      );
    }
    return database;
  }
}

/** An outage of the store still fails the job. Otherwise it could cost days of reading. */
function unlessUnreadable(error: unknown): undefined {
  const isNewer = error instanceof FirnError && error.code === "newer-format";
  if (!isDamage(error) && !isNewer && !isStoreError(error, "offline", "denied")) throw error;
}

/** Merges each backup's small blobs, where this key can read them. */
export async function mergeStats(view: View, snapshots: readonly Snapshot[], atLeast: number): Promise<void> {
  const listed = await listStats(view);
  for (const [snapshot] of historiesOf(snapshots)) {
    using saved = await SavedStats.list(view, snapshot, undefined, listed);
    await saved.merge(atLeast);
  }
}

/** The blobs of earlier generations, and of backups that have none of these snapshots. */
export async function outdatedStats(
  repository: Repository,
  snapshots: readonly Snapshot[],
  now: number,
): Promise<BlobInfo[]> {
  const backups = new Set(historiesOf(snapshots).map(([snapshot]) => backupDigits(repository, snapshot)));
  const sets = Map.groupBy(await listStats(repository), (blob) => idOf(blob).slice(0, SET_END));
  return [...sets].flatMap(([prefix, set]) => {
    // A backup may have made its first snapshot since they were listed.
    const isWanted = backups.has(prefix.slice(0, BACKUP_END)) || set.some(({ created }) => created >= now);
    const latest = new Set(isWanted ? latestGeneration(set) : []);
    return set.filter((blob) => !latest.has(blob));
  });
}

/** Leaves only the records of the files in each backup's last snapshot. What this key cannot read goes too. */
export async function scrubStats(
  view: View,
  snapshots: readonly Snapshot[],
  signal: AbortSignal,
): Promise<void> {
  const listed = await listStats(view);
  const going = new Set(listed);
  for (const history of historiesOf(snapshots)) {
    const last = history.findLast(({ partial }) => !partial) ?? history.at(-1)!;
    using saved = await SavedStats.list(view, last, signal, listed);
    if (await saved.holdsOnly(last)) saved.blobs.forEach((blob) => going.delete(blob));
    else await saved.replace(saved.recordsOf(last));
  }
  await deleteAll(view.store, going.values().map(({ name }) => name));
}
