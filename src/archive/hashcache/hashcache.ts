// What each file held when it was last read. A row holds a stretch of one folder's files in walk order,
// because a query for each file would take longer than the walk.
import { crc32 } from "node:zlib";
import type { Database } from "../../base/sqlite.ts";
import type { Attributes, Timestamp } from "../../files/file_system.ts";
import { compareNames, nameFromBytes, nameToBytes, type RelativePath, ROOT } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";

/** What one file held when it was last read. A tuple, because a run may parse millions. */
export type CacheRecord = [
  name: string,
  size: number,
  mtimeSeconds: number,
  mtimeNanoseconds: number,
  ctimeSeconds: number,
  ctimeNanoseconds: number,
  inode: string,
  id: ChunkId | "",
  depth: number,
  fingerprint: string,
  attributes: Attributes,
  /** Only for a file that has no ctime. */
  readAt?: number,
];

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
  readAt?: number,
): CacheRecord {
  const { name, size, mtime, content, attributes = [] } = entry;
  const record: CacheRecord = [
    name,
    size,
    ...mtime,
    ...ctime,
    inode,
    content?.id ?? "",
    content?.depth ?? 0,
    fingerprint,
    attributes,
  ];
  if (readAt !== undefined) record.push(readAt);
  return record;
}

export function contentIdIn(record: CacheRecord): ChunkId | undefined {
  return record[7] || undefined;
}

export function readAtIn(record: CacheRecord): number | undefined {
  return record[11];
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
  item.entry.content = record[7] === "" ? undefined : { id: record[7], depth: record[8] };
  item.entry.attributes = record[10];
}

const UNSAVED_CHARACTERS = 1_000_000;

interface Row {
  folder: RelativePath;
  /** It covers the names from `first` up to `next`, or to the end. */
  first: string;
  next?: string;
  records: string;
}

export class Hashcache {
  #unsaved: Row[] = [];
  #unsavedCharacters = 0;

  constructor(
    private readonly database: Database,
    private readonly backup: string,
    private readonly readOnly: boolean,
  ) {}

  /** Returns a function that finds the records of a folder's files, to be asked in walk order. */
  reader(folder: RelativePath): (name: string) => CacheRecord | undefined {
    const firsts = this.database.all<{ first: Uint8Array }>(
      "SELECT first FROM hashcache WHERE backup = ? AND folder = ? ORDER BY first DESC",
      this.backup,
      nameToBytes(folder),
    ).map(({ first }) => first instanceof Uint8Array ? nameFromBytes(first) : "");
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
    const row = this.database.get<{ checksum: number; records: string }>(
      "SELECT checksum, records FROM hashcache WHERE backup = ? AND folder = ? AND first = ?",
      this.backup,
      nameToBytes(folder),
      nameToBytes(first),
    );
    return typeof row?.records === "string" && crc32(row.records) === row.checksum
      ? JSON.parse(row.records)
      : [];
  }

  write(row: Row): void {
    if (this.readOnly) return;
    this.#unsaved.push(row);
    if ((this.#unsavedCharacters += row.records.length) > UNSAVED_CHARACTERS) this.save();
  }

  /** Starts from another backup's records. Each still counts only for a file whose stats all match. */
  copyFrom(other: string): void {
    if (this.readOnly) return;
    this.database.run(
      `INSERT INTO hashcache SELECT ?1, folder, first, checksum, records FROM hashcache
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
    });
  }

  forget(folder: RelativePath): void {
    this.write({ folder, first: "", records: "[]" });
  }

  save(): void {
    if (this.#unsaved.length === 0) return;
    this.#unsavedCharacters = 0;
    this.database.transaction(() => {
      for (const { folder, first, next, records } of this.#unsaved.splice(0)) {
        const key = [this.backup, nameToBytes(folder), nameToBytes(first)];
        this.database.run(
          "DELETE FROM hashcache WHERE backup = ? AND folder = ? AND first >= ? AND (?4 IS NULL OR first < ?4)",
          ...key,
          next === undefined ? null : nameToBytes(next),
        );
        if (records === "[]") continue;
        this.database.run("INSERT INTO hashcache VALUES (?, ?, ?, ?, ?)", ...key, crc32(records), records);
      }
    });
  }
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

  add({ entry: { name }, record }: CachedFile, wasRead: boolean): void {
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
    const records = JSON.stringify([...this.#records, ...later]);
    this.cache.write({ folder: this.folder, first: this.#first, next: `${last}\x01`, records });
  }

  finish(): void {
    this.#write(undefined);
  }

  #write(next: string | undefined): void {
    if (!this.#changed) return;
    this.cache.write({
      folder: this.folder,
      first: this.#first,
      next,
      records: JSON.stringify(this.#records),
    });
  }
}
