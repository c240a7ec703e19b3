// What each folder came to, with all below it. A subtree in which no name or stat has changed is taken whole.
import { crc32 } from "node:zlib";
import type { Database } from "../../base/sqlite.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { FolderRecord } from "../../format/file_stats.ts";
import { randomId } from "../../format/ids.ts";
import { decodeSubtree, encodeSubtree, type FolderEvidence, type Subtree } from "../../format/subtree.ts";
import { SeenOwners } from "../owners.ts";
import { type CachedFile, NOTHING_SAVED, sameCtimeAndInode } from "./hashcache.ts";

const UNSAVED_RECORDS = 1000;
const RECORDS_PER_QUERY = 256;
const RECORDS_AHEAD = 64;
const STAMP_DIGITS = 16;

interface SubtreeRow {
  record: string;
  /** As in the hashcache. */
  round: number;
}

interface StoredRow {
  folder: string;
  checksum: number;
  record: string;
}

function isSound({ checksum, record }: Omit<StoredRow, "folder">): boolean {
  return typeof record === "string" && crc32(record) === checksum;
}

export class SubtreeCache {
  readonly #unsaved = new Map<RelativePath, SubtreeRow | undefined>();
  /** As of the first look-up. A first archive would otherwise ask twice for each folder. */
  #hadRecords?: boolean;

  constructor(
    private readonly database: Database,
    private readonly backup: string,
    private readonly readOnly: boolean,
  ) {}

  read(folder: RelativePath): Subtree | undefined {
    const row = this.row(folder);
    return row && decodeSubtree(row.record);
  }

  /**
   * Returns a `read` for a caller that visits the folders in roughly sorted order. It fetches many rows with each
   * query, which takes a third of the time.
   */
  readAhead(): SubtreeCache["read"] {
    let page = new Map<string, StoredRow>();
    return (folder) => {
      const key = JSON.stringify(folder);
      if (!page.has(key)) {
        const sql = `SELECT folder, checksum, record FROM subtrees WHERE backup = ? AND folder >= ?
          ORDER BY folder LIMIT ${RECORDS_AHEAD}`;
        page = new Map(this.database.all<StoredRow>(sql, this.backup, key).map((row) => [row.folder, row]));
      }
      const row = page.get(key);
      return row && isSound(row) ? decodeSubtree(row.record) : undefined;
    };
  }

  row(folder: RelativePath): SubtreeRow | undefined {
    if (!(this.#hadRecords ??= this.hasRecordsAfter(NOTHING_SAVED))) return undefined;
    const row = this.database.get<SubtreeRow & { checksum: number }>(
      "SELECT round, checksum, record FROM subtrees WHERE backup = ? AND folder = ?",
      this.backup,
      JSON.stringify(folder),
    );
    return row && isSound(row) ? row : undefined;
  }

  put(folder: RelativePath, row: SubtreeRow | undefined): void {
    if (!this.readOnly && this.#unsaved.set(folder, row).size >= UNSAVED_RECORDS) this.save();
  }

  forget(folder: RelativePath): void {
    this.put(folder, undefined);
  }

  hasRecordsAfter(round: number): boolean {
    return !!this.database.get("SELECT 1 FROM subtrees WHERE backup = ? AND round > ?", this.backup, round);
  }

  *recordsAfter(round: number): Generator<FolderRecord[]> {
    type Stored = SubtreeRow & StoredRow;
    const page = (after: Pick<Stored, "round" | "folder">): Stored[] =>
      this.database.all(
        `SELECT * FROM subtrees WHERE backup = ? AND (round, folder) > (?, ?)
         ORDER BY round, folder LIMIT ${RECORDS_PER_QUERY}`,
        this.backup,
        after.round,
        after.folder,
      );
    for (let rows = page({ round: round + 1, folder: "" }); rows.length > 0; rows = page(rows.at(-1)!)) {
      yield rows.filter(isSound).map(({ folder, record }) => [folderIn(folder), record]);
    }
  }

  /** Those that have a record. They may be forgotten meanwhile. */
  *folders(): Generator<RelativePath> {
    const sql = "SELECT folder FROM subtrees WHERE backup = ? AND folder > ? ORDER BY folder LIMIT 1";
    for (let row = { folder: "" }; (row = this.database.get(sql, this.backup, row.folder)!);) {
      yield folderIn(row.folder);
    }
  }

  save(): void {
    if (this.#unsaved.size === 0) return;
    this.database.transaction(() => {
      for (const [folder, row] of this.#unsaved) {
        const key = [this.backup, JSON.stringify(folder)];
        if (!row) {
          this.database.run("DELETE FROM subtrees WHERE backup = ? AND folder = ?", ...key);
        } else {
          this.database.run(
            "INSERT OR REPLACE INTO subtrees VALUES (?, ?, ?, ?, ?)",
            ...key,
            row.round,
            crc32(row.record),
            row.record,
          );
        }
      }
    });
    this.#unsaved.clear();
  }
}

/** A scan holds what it learns of each, so a folder with more is walked. Its subfolders still need not be. */
const MAX_SUBFOLDERS = 10_000;

/** Gathers one folder's record. It writes one only if every name in the folder was sound and came through. */
export class SubtreeRecorder {
  readonly #totals = { files: 0, regularFiles: 0, directories: 0, bytes: 0 };
  readonly #subfolders: Subtree["subfolders"] = [];
  readonly #owners = new SeenOwners();
  readonly #before?: SubtreeRow;
  #sound = 0;

  constructor(private readonly cache: SubtreeCache, private readonly folder: RelativePath) {
    this.#before = cache.row(folder);
    // This walk may learn better, and be cut short before the folder ends.
    cache.forget(folder);
  }

  addFile(item: CachedFile): void {
    if (!item.record || !sameCtimeAndInode(item.record, item)) return;
    this.#totals.regularFiles++;
    this.addEntry(item.entry);
  }

  addEntry(entry: Entry): void {
    const { size, unreadableSince, cloudOnly } = entry;
    this.#owners.add(entry);
    if (!unreadableSince && !cloudOnly) this.#sound++;
    this.#totals.files++;
    this.#totals.bytes += size;
  }

  addSubtree(subtree: Subtree): void {
    const { entry, stamp, files, regularFiles, directories, bytes } = subtree;
    if (this.#subfolders.length === MAX_SUBFOLDERS) return;
    this.#owners.addAll(subtree);
    this.#sound++;
    this.#subfolders.push([entry.name, stamp]);
    this.#totals.files += files;
    this.#totals.regularFiles += regularFiles;
    this.#totals.directories += directories + 1;
    this.#totals.bytes += bytes;
  }

  finish(
    entry: Entry,
    evidence: FolderEvidence | undefined,
    items: number | undefined,
    round: number,
  ): Subtree | undefined {
    if (!evidence || items !== this.#sound) return undefined;
    this.#owners.add(entry);
    const before = this.#before;
    const subtree = {
      ...evidence,
      ...this.#totals,
      ...this.#owners.ids(),
      entry,
      stamp: before ? decodeSubtree(before.record).stamp : "",
      subfolders: this.#subfolders,
    };
    // A walk that finds all as it was gives the repository nothing new to save.
    const isSame = before !== undefined && encodeSubtree(subtree) === before.record;
    if (!isSame) subtree.stamp = randomId().slice(0, STAMP_DIGITS);
    this.cache.put(this.folder, isSame ? before : { record: encodeSubtree(subtree), round });
    return subtree;
  }
}

/** A key that has gone bad on this disk stays as it is. No folder has that name. */
function folderIn(key: string): RelativePath {
  try {
    return String(JSON.parse(key)) as RelativePath;
  } catch {
    return String(key) as RelativePath;
  }
}
