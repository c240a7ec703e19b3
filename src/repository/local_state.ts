import { hash } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { Scratch } from "../base/scratch.ts";
import { Database, hasRoom, privateDatabase, sqliteCode } from "../base/sqlite.ts";
import { baseName, nameToBytes, parentPath, type RelativePath, ROOT } from "../files/names.ts";
import type { ChunkId } from "../format/ids.ts";

/** The one folder that firn makes in a cache directory. A new schema takes a new number. */
export const CACHE_FOLDER = "firn-2";
/** That of release 0.1.0. */
export const RELEASED_CACHE_FOLDER = "firn-1";
/** The fact that its hashcache has been taken over. */
export const CARRIED_OVER = "carried over";

/** Whether a name in a cache directory is firn's, of any version. */
export function isCacheFolder(name: string): boolean {
  return /^firn-\d+$/.test(name);
}

/** The file gives its free pages back. On a file that exists, this would wait for a write lock to change nothing. */
const SHRINKING = "PRAGMA auto_vacuum = FULL;";

const SHARING = `
  PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -8000;
  PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 33554432;
`;

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS packs (name TEXT PRIMARY KEY, number INTEGER NOT NULL, size INTEGER NOT NULL,
    checksum INTEGER, indexed INTEGER NOT NULL, goneSince INTEGER) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS unfinished (number INTEGER PRIMARY KEY AUTOINCREMENT);
  CREATE TABLE IF NOT EXISTS slices (id INTEGER PRIMARY KEY, start INTEGER, checksum INTEGER, bytes BLOB);
  CREATE TABLE IF NOT EXISTS chunks (key BLOB, slice INTEGER, PRIMARY KEY (key, slice)) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS indexBlobs (id TEXT PRIMARY KEY) WITHOUT ROWID;
  CREATE TABLE IF NOT EXISTS snapshots (id TEXT PRIMARY KEY, sealed BLOB);
  CREATE TABLE IF NOT EXISTS hashcache (backup TEXT, folder BLOB, first BLOB, round INTEGER, checksum INTEGER,
    records TEXT, ids BLOB, PRIMARY KEY (backup, folder, first));
  CREATE INDEX IF NOT EXISTS hashcacheRounds ON hashcache (backup, round);
  CREATE TABLE IF NOT EXISTS subtrees (backup TEXT, folder TEXT, round INTEGER, checksum INTEGER, record TEXT,
    PRIMARY KEY (backup, folder)) WITHOUT ROWID;
  CREATE INDEX IF NOT EXISTS subtreeRounds ON subtrees (backup, round);
  CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, checksum TEXT, value TEXT, time INTEGER,
    backup TEXT, chunk BLOB) WITHOUT ROWID;
`;

// ERROR (as for a missing table), CORRUPT, CONSTRAINT, MISMATCH, NOTADB.
const CORRUPTION_CODES = [1, 11, 19, 20, 26];

export function isCacheCorruption(error: unknown): boolean {
  return CORRUPTION_CODES.includes(sqliteCode(error) ?? 0);
}

export function digestOf(text: string): string {
  return hash("sha256", text, "hex").slice(0, 32);
}

/** What a fact is about. It is kept for as long as that exists. */
interface Subject {
  backup?: string;
  chunk?: ChunkId;
}

const FACTS_PER_QUERY = 1000;

/** The nearest first. */
function foldersAbove(path: RelativePath): RelativePath[] {
  return path === ROOT ? [] : [parentPath(path), ...foldersAbove(parentPath(path))];
}

/** What this machine keeps about one repository at one location. Losing it only costs time. */
export class LocalState {
  readonly directory: string;
  /** Where release 0.1.0 keeps the same. */
  readonly releasedDirectory: string;
  readonly database: Database;
  /** Whether the database is this job's own, because the cache is full or cannot be written. */
  readonly isPrivate: boolean;

  /** `avoidsCache` is for a job that runs again because the cache's disk failed it. */
  constructor(readonly cacheDirectory: string, repositoryId: string, location: string, avoidsCache = false) {
    this.directory = join(cacheDirectory, CACHE_FOLDER, `${repositoryId}-${digestOf(location).slice(0, 16)}`);
    this.releasedDirectory = join(cacheDirectory, RELEASED_CACHE_FOLDER, basename(this.directory));
    const shared = this.#openShared(avoidsCache);
    this.isPrivate = !shared;
    this.database = shared ?? privateDatabase([tmpdir()], SCHEMA, "MEMORY");
  }

  /** Room for what one job must not hold in memory. It goes when it is disposed of, or the repository closes. */
  newScratch(): Scratch {
    return new Scratch(() => this.database.scratch(""));
  }

  /** A result that was worth remembering. The key must hold all that the result depends on. */
  recall(key: string): string | undefined {
    const row = this.database.get<{ checksum: string; value: string }>(
      "SELECT * FROM facts WHERE key = ?",
      key,
    );
    return row?.checksum === digestOf(`${key} ${row?.value}`) ? row.value : undefined;
  }

  /** A fact with no subject goes after some months. */
  remember(key: string, value: string, { backup, chunk }: Subject = {}): void {
    if (this.recall(key) === value) return;
    this.database.run(
      "INSERT OR REPLACE INTO facts VALUES (?, ?, ?, ?, ?, unhex(?))",
      key,
      digestOf(`${key} ${value}`),
      value,
      Date.now(),
      backup ?? null,
      chunk ?? null,
    );
  }

  forget(key: string): void {
    if (this.database.get("SELECT 1 FROM facts WHERE key = ?", key)) {
      this.database.run("DELETE FROM facts WHERE key = ?", key);
    }
  }

  /** Whether this long has passed since it was first asked about `key`. */
  hasWaited(key: string, milliseconds: number, now: number): boolean {
    const since = this.recall(key);
    if (since === undefined) this.remember(key, String(now));
    return now - Number(since ?? now) >= milliseconds;
  }

  expireFacts(before: number): void {
    this.database.run("DELETE FROM facts WHERE backup IS NULL AND chunk IS NULL AND time < ?", before);
  }

  /** Drops the facts from `before` whose chunks are gone. A younger one's chunk may be on its way to the store. */
  checkFacts(before: number, areStored: (ids: ChunkId[]) => boolean[]): void {
    const sql =
      `SELECT key, lower(hex(chunk)) AS id FROM facts WHERE key > ? AND chunk IS NOT NULL AND time < ?
      ORDER BY key LIMIT ${FACTS_PER_QUERY}`;
    const after = (key: string): { key: string; id: ChunkId }[] => this.database.all(sql, key, before);
    for (let facts = after(""); facts.length > 0; facts = after(facts.at(-1)!.key)) {
      const stored = areStored(facts.map(({ id }) => id));
      this.#deleteAmong("facts", "key", facts.filter((_, at) => !stored[at]).map(({ key }) => key));
    }
  }

  /** The names of those that it has anything of. */
  backups(): string[] {
    return this.database.all<{ backup: string }>(
      `SELECT DISTINCT backup FROM hashcache UNION SELECT DISTINCT backup FROM subtrees
       UNION SELECT backup FROM facts WHERE backup IS NOT NULL`,
    ).map(({ backup }) => backup);
  }

  forgetBackup(name: string): void {
    this.database.transaction(() => {
      for (const table of ["hashcache", "subtrees", "facts"]) this.#deleteAmong(table, "backup", [name]);
    });
  }

  snapshotIds(): string[] {
    return this.database.all<{ id: string }>("SELECT id FROM snapshots").map(({ id }) => id);
  }

  forgetSnapshots(ids: readonly string[]): void {
    this.#deleteAmong("snapshots", "id", ids);
  }

  /** Drops the records that name these paths, in any backup. Their neighbours may have to be read again. */
  forgetPaths(paths: Iterable<RelativePath>): void {
    const { database } = this;
    const backups = this.backups();
    // Joined by OR, the two conditions would read all of a backup's rows for each path.
    const forget = (table: string, backup: string, [itself, from, to]: (string | Uint8Array)[]): void => {
      database.run(`DELETE FROM ${table} WHERE backup = ? AND folder = ?`, backup, itself);
      database.run(`DELETE FROM ${table} WHERE backup = ? AND folder >= ? AND folder < ?`, backup, from, to);
    };
    for (const path of paths) {
      // "0" follows "/".
      const range = [path, `${path}/`, `${path}0`];
      const [itself, from, to] = range.map((text) => JSON.stringify(text));
      const folders = foldersAbove(path);
      for (const backup of backups) {
        forget("hashcache", backup, range.map(nameToBytes));
        database.run(
          "DELETE FROM hashcache WHERE backup = ? AND folder = ? AND instr(records, ?)",
          backup,
          nameToBytes(folders[0]),
          `[${JSON.stringify(baseName(path))},`,
        );
        forget("subtrees", backup, [itself, from.slice(0, -1), to.slice(0, -1)]);
        for (const folder of folders) {
          database.run(
            "DELETE FROM subtrees WHERE backup = ? AND folder = ?",
            backup,
            JSON.stringify(folder),
          );
        }
      }
    }
  }

  /** Drops all snapshots but these, and then writes the file anew, as deleted rows can still be read in it. */
  scrub(snapshots: Iterable<string>): void {
    const kept = JSON.stringify([...snapshots]);
    this.database.run("DELETE FROM snapshots WHERE id NOT IN (SELECT value FROM json_each(?))", kept);
    if (!this.isPrivate) this.database.exec("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)");
    rmSync(this.releasedDirectory, { recursive: true, force: true });
  }

  close(): void {
    this.database.close();
  }

  /** Closes the database and removes it, so that the next open starts afresh. */
  discard(): void {
    this.close();
    this.#removeDatabase();
  }

  #deleteAmong(table: string, column: string, values: readonly string[]): void {
    if (values.length === 0) return;
    const sql = `DELETE FROM ${table} WHERE ${column} IN (SELECT value FROM json_each(?))`;
    this.database.run(sql, JSON.stringify(values));
  }

  #openShared(avoidsCache: boolean): Database | undefined {
    const open = (): Database => {
      const isNew = !existsSync(this.#databasePath);
      return new Database(this.#databasePath, (isNew ? SHRINKING : "") + SHARING + SCHEMA, true);
    };
    try {
      Deno.mkdirSync(join(this.directory, "meta"), { recursive: true, mode: 0o700 });
      if (avoidsCache || !hasRoom(this.directory)) return undefined;
      try {
        return open();
      } catch (error) {
        if (!isCacheCorruption(error)) throw error;
        this.#removeDatabase();
        return open();
      }
    } catch {
      return undefined;
    }
  }

  get #databasePath(): string {
    return join(this.directory, "state.db");
  }

  #removeDatabase(): void {
    for (const suffix of ["", "-wal", "-shm"]) rmSync(this.#databasePath + suffix, { force: true });
  }
}
