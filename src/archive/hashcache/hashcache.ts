// What each file held when it was last read. A row holds a stretch of one folder's files in walk order,
// because a query for each file would take longer than the walk.
import { crc32 } from "node:zlib";
import type { Database } from "../../base/sqlite.ts";
import type { Timestamp } from "../../files/file_system.ts";
import {
  baseName,
  compareNames,
  nameFromBytes,
  nameToBytes,
  parentPath,
  type RelativePath,
  ROOT,
} from "../../files/names.ts";
import type { Content } from "../../format/content.ts";
import type { Entry } from "../../format/entry.ts";
import { type FileStats, statsKey, type StatsMac } from "../../format/file_stats.ts";
import type { ChunkId } from "../../format/ids.ts";
import type { LocalState } from "../../repository/local_state.ts";
import { type CacheRecord, decodeRow, type EncodedRow, encodeRow } from "./rows.ts";

export type { CacheRecord };

/** A file, as far as the hashcache cares. */
export interface CachedFile {
  entry: Entry;
  ctime: Timestamp;
  inode: string;
  /** What the hashcache says of it, or is to say. */
  record?: CacheRecord;
}

export function recordOf(
  { entry, ctime, inode }: CachedFile,
  fingerprint: string,
  round: number,
  readAt?: number,
): CacheRecord {
  const { name, size, mtime, content, attributes = [] } = entry;
  const record: CacheRecord = [
    name,
    size,
    mtime[0],
    mtime[1],
    ctime[0],
    ctime[1],
    inode,
    content?.id ?? "",
    content?.depth ?? 0,
    fingerprint,
    attributes,
    round,
  ];
  if (readAt !== undefined) record.push(readAt);
  return record;
}

/** Returns the record as the repository keeps it. */
export function statsIn(record: CacheRecord, path: RelativePath, mac: StatsMac): FileStats {
  const key = statsKey(mac, path, {
    size: record[1],
    mtime: [record[2], record[3]],
    content: contentIn(record),
    attributes: record[10],
  });
  return { key, ctime: [record[4], record[5]], inode: record[6], fingerprint: record[9], readAt: record[12] };
}

function contentIn(record: CacheRecord): Content | undefined {
  return record[7] === "" ? undefined : { id: record[7], depth: record[8] };
}

export function contentIdIn(record: CacheRecord): ChunkId | undefined {
  return record[7] || undefined;
}

export function readAtIn(record: CacheRecord): number | undefined {
  return record[12];
}

export function fingerprintIn(record: CacheRecord): string {
  return record[9];
}

export function sameSizeAndMtime(record: CacheRecord, { entry }: CachedFile): boolean {
  return record[1] === entry.size && record[2] === entry.mtime[0] && record[3] === entry.mtime[1];
}

export function sameCtimeAndInode(record: CacheRecord, { ctime, inode }: CachedFile): boolean {
  return record[4] === ctime[0] && record[5] === ctime[1] && record[6] === inode;
}

/** Gives the file the content and attributes of the record. */
export function adopt(record: CacheRecord, item: CachedFile): void {
  item.record = record;
  item.entry.content = contentIn(record);
  item.entry.attributes = record[10];
}

const UNSAVED_RECORDS = 8000;
const ROWS_PER_QUERY = 64;
/** The `savedRound` of a backup whose records all have yet to be saved. */
export const NOTHING_SAVED = -1;

interface Row {
  folder: RelativePath;
  /** It covers the names from `first` up to `next`, or to the end. */
  first: string;
  next?: string;
  records: readonly CacheRecord[];
}

/** SQLite may give a blob of no bytes as null. */
export function nameIn(bytes: unknown): string {
  return bytes instanceof Uint8Array ? nameFromBytes(bytes) : "";
}

export class Hashcache {
  private readonly database: Database;
  #unsaved: (Omit<Row, "records"> & { encoded?: EncodedRow; round: number })[] = [];
  #unsavedRecords = 0;
  #goneFiles: RelativePath[] = [];
  #round?: number;

  constructor(
    private readonly local: LocalState,
    private readonly backup: string,
    private readonly readOnly: boolean,
  ) {
    this.database = local.database;
  }

  /** That of the files that are read now. It is above all earlier ones, also those of a run that was killed. */
  get round(): number {
    const sql = "SELECT max(round) AS last FROM hashcache WHERE backup = ?";
    return this.#round ??= 1 +
      Math.max(0, this.savedRound, Number(this.database.get<{ last: number }>(sql, this.backup)!.last) || 0);
  }

  /** Returns the round that has ended. Call `save` first. */
  endRound(): number {
    const { round } = this;
    this.#round = round + 1;
    return round;
  }

  /** The repository has the records up to this round. */
  get savedRound(): number {
    return Number(this.local.recall(`saved ${this.backup}`) ?? NOTHING_SAVED);
  }

  set savedRound(round: number) {
    this.local.remember(`saved ${this.backup}`, String(round), { backup: this.backup });
  }

  get isEmpty(): boolean {
    return !this.hasRecordsAfter(NOTHING_SAVED);
  }

  knows(folder: RelativePath): boolean {
    return !!this.database.get(
      "SELECT 1 FROM hashcache WHERE backup = ? AND folder = ?",
      this.backup,
      nameToBytes(folder),
    );
  }

  hasRecordsAfter(round: number): boolean {
    return !!this.database.get("SELECT 1 FROM hashcache WHERE backup = ? AND round > ?", this.backup, round);
  }

  /** Those of later rounds, a row at a time. */
  *recordsAfter(round: number): Generator<Pick<Row, "folder" | "records">> {
    type Stored = EncodedRow & { rowid: number; round: number; folder: Uint8Array };
    const page = (condition: string, ...values: number[]): Stored[] =>
      this.database.all(
        `SELECT rowid, * FROM hashcache WHERE backup = ? AND ${condition}
         ORDER BY round, rowid LIMIT ${ROWS_PER_QUERY}`,
        this.backup,
        ...values,
      );
    for (let rows = page("round > ?", round); rows.length > 0;) {
      for (const row of rows) {
        const records = decodeRow(row).filter((record) => record[11] > round);
        yield { folder: nameIn(row.folder) as RelativePath, records };
      }
      const last = rows.at(-1)!;
      rows = page("round = ? AND rowid > ?", last.round, last.rowid);
      if (rows.length === 0) rows = page("round > ?", last.round);
    }
  }

  /** Those that have records. They may be forgotten meanwhile. */
  *folders(): Generator<RelativePath> {
    const next = (condition: string, after: string): { folder: unknown } | undefined =>
      this.database.get(
        `SELECT folder FROM hashcache WHERE backup = ? AND folder ${condition} ? ORDER BY folder LIMIT 1`,
        this.backup,
        nameToBytes(after),
      );
    for (let row = next(">=", ""); row; row = next(">", nameIn(row.folder))) {
      yield nameIn(row.folder) as RelativePath;
    }
  }

  /** Returns a function that finds the records of a folder's files, to be asked in walk order. */
  reader(folder: RelativePath): (name: string) => CacheRecord | undefined {
    const firsts = this.database.all<{ first: Uint8Array }>(
      "SELECT first FROM hashcache WHERE backup = ? AND folder = ? ORDER BY first DESC",
      this.backup,
      nameToBytes(folder),
    ).map(({ first }) => nameIn(first));
    let records: CacheRecord[] = [];
    let at = 0;
    return (name) => {
      let first: string | undefined;
      while (firsts.length > 0 && compareNames(firsts.at(-1)!, name) <= 0) first = firsts.pop();
      if (first !== undefined) [records, at] = [this.read(folder, first), 0];
      while (at < records.length && records[at][0] !== name && compareNames(records[at][0], name) < 0) at++;
      return records[at]?.[0] === name ? records[at++] : undefined;
    };
  }

  read(folder: RelativePath, first: string): CacheRecord[] {
    const row = this.database.get<EncodedRow>(
      "SELECT checksum, records, ids FROM hashcache WHERE backup = ? AND folder = ? AND first = ?",
      this.backup,
      nameToBytes(folder),
      nameToBytes(first),
    );
    return row ? decodeRow(row) : [];
  }

  write({ folder, first, next, records }: Row): void {
    if (this.readOnly) return;
    const encoded = records.length > 0 ? encodeRow(records) : undefined;
    this.#unsaved.push({ folder, first, next, encoded, round: lastRound(records) });
    if ((this.#unsavedRecords += records.length + 1) > UNSAVED_RECORDS) this.save();
  }

  /** Starts from another backup's records. Each still counts only for a file whose stats all match. */
  copyFrom(other: string): void {
    if (this.readOnly) return;
    this.database.run(
      `INSERT INTO hashcache SELECT ?1, folder, first, round, checksum, records, ids FROM hashcache
       WHERE backup = ?2 AND NOT EXISTS (SELECT 1 FROM hashcache WHERE backup = ?1)`,
      this.backup,
      other,
    );
  }

  /** Gives the records in and below one folder to another. Each still counts only where all stats match. */
  move(from: RelativePath, to: RelativePath): void {
    const below = (folder: RelativePath): Uint8Array => nameToBytes(folder === ROOT ? "" : `${folder}/`);
    // They go by way of another name, because a new place may be the old place of another record.
    const [{ database, backup }, aside] = [this, `\n${this.backup}`];
    database.transaction(() => {
      database.run(
        `UPDATE OR REPLACE hashcache SET backup = ?2, folder =
           CASE WHEN folder = ?3 THEN ?4 ELSE CAST(?6 || substr(folder, length(?5) + 1) AS BLOB) END
         WHERE backup = ?1 AND (folder = ?3 OR length(?5) = 0 OR substr(folder, 1, length(?5)) = ?5)`,
        backup,
        aside,
        ...[nameToBytes(from), nameToBytes(to), below(from), below(to)],
      );
      database.run("DELETE FROM hashcache WHERE backup = ?", backup);
      database.run("UPDATE hashcache SET backup = ? WHERE backup = ?", backup, aside);
      // The saved stats go by the old paths.
      this.savedRound = NOTHING_SAVED;
    });
  }

  forget(folder: RelativePath): void {
    this.write({ folder, first: "", records: [] });
  }

  forgetFile(path: RelativePath): void {
    if (!this.readOnly && this.#goneFiles.push(path) > UNSAVED_RECORDS) this.save();
  }

  save(): void {
    if (this.#unsaved.length + this.#goneFiles.length === 0) return;
    this.#unsavedRecords = 0;
    this.database.transaction(() => {
      for (const { folder, first, next, encoded, round } of this.#unsaved.splice(0)) {
        const key = [this.backup, nameToBytes(folder), nameToBytes(first)];
        this.database.run(
          "DELETE FROM hashcache WHERE backup = ? AND folder = ? AND first >= ? AND (?4 IS NULL OR first < ?4)",
          ...key,
          next === undefined ? null : nameToBytes(next),
        );
        if (!encoded) continue;
        const { checksum, records, ids } = encoded;
        this.database.run(
          "INSERT INTO hashcache VALUES (?, ?, ?, ?, ?, ?, ?)",
          ...key,
          round,
          checksum,
          records,
          ids,
        );
      }
      for (const [folder, paths] of Map.groupBy(this.#goneFiles.splice(0), parentPath)) {
        this.#dropRecords(folder, new Set(paths.map(baseName)));
      }
    });
    if (this.#unsaved.length > 0) this.save();
  }

  #dropRecords(folder: RelativePath, names: ReadonlySet<string>): void {
    const firsts = new Set<string>();
    for (const name of names) {
      const row = this.database.get<{ first: unknown }>(
        "SELECT first FROM hashcache WHERE backup = ? AND folder = ? AND first <= ? ORDER BY first DESC LIMIT 1",
        this.backup,
        nameToBytes(folder),
        nameToBytes(name),
      );
      if (row) firsts.add(nameIn(row.first));
    }
    for (const first of firsts) {
      const records = this.read(folder, first).filter(([name]) => !names.has(name));
      this.write({ folder, first, next: `${first}\x01`, records });
    }
  }
}

function lastRound(records: readonly CacheRecord[]): number {
  return records.reduce((last, record) => Math.max(last, record[11]), 0);
}

const MIN_ROW_RECORDS = 256;

/** Rows end where the names say so, so that a new file changes one row. */
function startsRow(name: string, recordsBefore: number): boolean {
  return recordsBefore >= MIN_ROW_RECORDS && crc32(name) % 512 === 0;
}

/** Takes one folder's files in walk order, and writes the rows in which one was read. */
export class FolderRecords {
  #first = "";
  #records: CacheRecord[] = [];
  #changed = false;

  constructor(private readonly cache: Hashcache, private readonly folder: RelativePath) {}

  add({ entry: { name }, record }: Pick<CachedFile, "entry" | "record">, wasRead: boolean): void {
    if (startsRow(name, this.#records.length)) {
      this.#write(name);
      this.#first = name;
      this.#records = [];
      // The row before may have held this one's records.
      this.#changed &&= !this.cache.read(this.folder, name).length;
    }
    if (record) this.#records.push(record);
    this.#changed ||= wasRead;
  }

  /** Writes what there is so far, with the old records of the files that are still to come. */
  checkpoint(): void {
    const last = this.#records.at(-1)?.[0];
    if (!this.#changed || last === undefined) return;
    const later = this.cache.read(this.folder, this.#first).filter(([name]) => compareNames(name, last) > 0);
    const records = [...this.#records, ...later];
    this.cache.write({ folder: this.folder, first: this.#first, next: `${last}\x01`, records });
  }

  finish(): void {
    this.#write(undefined);
  }

  #write(next: string | undefined): void {
    if (!this.#changed) return;
    this.cache.write({ folder: this.folder, first: this.#first, next, records: this.#records });
  }
}
