// What each file held when it was last read. A row holds a stretch of one folder's files in walk order,
// because a query for each file would take longer than the walk.
import { crc32 } from "node:zlib";
import { compareNames, nameFromBytes, nameToBytes, type RelativePath } from "../../files/names.ts";
import type { Database } from "../../base/sqlite.ts";
import type { CacheRecord } from "./cache_record.ts";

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

  /** Gives a function that finds the records of a folder's files, to be asked in walk order. */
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
