import { rmSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { DatabaseSync, type SQLInputValue, type StatementSync } from "node:sqlite";
import { MiB } from "./buffers.ts";

const BUSY = 5, CORRUPT = 11;
const WAIT_MS = 120_000;
const IN_MEMORY = ":memory:";
/** More than a database writes between two looks at its disk. */
const RESERVE = 16 * MiB;
const LOOK_EVERY_MS = 20;
const SMALL_CACHE = "PRAGMA cache_size = -2000";

/** False where the folder's disk is nearly full, or the folder is missing. */
export function hasRoom(folder: string): boolean {
  try {
    const { blocks, bsize, bfree, bavail } = statfsSync(folder);
    // Some FUSE file systems give no sizes at all.
    return blocks === 0 || (Deno.uid() === 0 ? bfree : bavail) * bsize >= RESERVE;
  } catch {
    return false;
  }
}

/** SQLite's primary result code, or undefined for any other error. */
export function sqliteCode(error: unknown): number | undefined {
  const { code, errcode, message = "" } = (error ?? {}) as {
    code?: string;
    errcode?: number;
    message?: string;
  };
  // firn stores no integer that is too large to read back.
  if (code === "ERR_OUT_OF_RANGE" && message.includes("represented as a JavaScript number")) return CORRUPT;
  return code === "ERR_SQLITE_ERROR" ? (errcode ?? 1) & 0xff : undefined;
}

/** For damage that SQLite itself has not noticed. */
export function corruptionError(reason: string): Error {
  const error = new Error(`The database is malformed: ${reason}.`);
  return Object.assign(error, { code: "ERR_SQLITE_ERROR", errcode: CORRUPT });
}

/**
 * A SQLite file that prepares each statement once. Where its content is `disposable`, a disk that fills up does
 * not fail the job: changes then wait in memory, in a transaction that stays open until there is room again.
 */
export class Database {
  readonly #connection: DatabaseSync;
  readonly #statements = new Map<string, StatementSync>();
  readonly #scratches = new Set<Database>();
  #lookedAt = 0;
  #isFull = false;
  /** Whether the open transaction is the one that waits for room. */
  #isWaiting = false;
  #depth = 0;

  /** `setup` is SQL that is safe to run again: pragmas and `CREATE … IF NOT EXISTS`. */
  constructor(protected readonly path: string, setup: string, private readonly disposable = false) {
    this.#connection = new DatabaseSync(path, { timeout: WAIT_MS });
    for (const deadline = Date.now() + WAIT_MS;;) {
      try {
        this.#connection.exec(setup);
        return;
      } catch (error) {
        // Two processes that switch a new file to WAL mode at once are told "busy" without a wait.
        if (sqliteCode(error) === BUSY && Date.now() < deadline) continue;
        this.#connection.close();
        throw error;
      }
    }
  }

  exec(sql: string): void {
    this.#watchDisk();
    this.#connection.exec(sql);
  }

  /** Gives the number of rows changed. */
  run(sql: string, ...values: SQLInputValue[]): number {
    this.#watchDisk();
    return Number(this.#prepare(sql).run(...values).changes);
  }

  get<Row>(sql: string, ...values: SQLInputValue[]): Row | undefined {
    return this.#prepare(sql).get(...values) as Row | undefined;
  }

  all<Row>(sql: string, ...values: SQLInputValue[]): Row[] {
    return this.#prepare(sql).all(...values) as Row[];
  }

  /** The same SQL must not be run again before this ends. */
  iterate<Row>(sql: string, ...values: SQLInputValue[]): Iterable<Row> {
    return this.#prepare(sql).iterate(...values) as Iterable<Row>;
  }

  transaction<Result>(work: () => Result): Result {
    this.#watchDisk();
    const connection = this.#connection;
    const isInner = connection.isTransaction;
    connection.exec(isInner ? "SAVEPOINT work" : "BEGIN IMMEDIATE");
    this.#depth++;
    try {
      const result = work();
      if (isInner) connection.exec("RELEASE work");
      else if (this.#isFull) this.#isWaiting = true;
      else connection.exec("COMMIT");
      return result;
    } catch (error) {
      if (connection.isTransaction) connection.exec(isInner ? "ROLLBACK TO work; RELEASE work" : "ROLLBACK");
      throw error;
    } finally {
      this.#depth--;
    }
  }

  /** For a job that has many databases open. The system's own cache makes up for what this one loses. */
  shrinkCache(): void {
    this.exec(SMALL_CACHE);
  }

  /** A private database, in the same folder if that has room. It goes when it is closed, or this one is. */
  scratch(schema: string): Database {
    const scratch = privateDatabase(
      this.path === IN_MEMORY ? [] : [dirname(this.path), tmpdir()],
      schema,
      "OFF",
    );
    for (const other of this.#scratches) if (!other.#connection.isOpen) this.#scratches.delete(other);
    this.#scratches.add(scratch);
    return scratch;
  }

  close(): void {
    for (const scratch of this.#scratches) scratch.close();
    if (this.#connection.isOpen) this.#connection.close();
  }

  #watchDisk(): void {
    if (!this.disposable || this.path === IN_MEMORY || performance.now() - this.#lookedAt < LOOK_EVERY_MS) {
      return;
    }
    this.#lookedAt = performance.now();
    const isFull = !hasRoom(dirname(this.path));
    if (isFull !== this.#isFull) {
      // SQLite writes an open transaction's pages only once it holds more than this many.
      this.#connection.exec(`PRAGMA cache_spill = ${isFull ? 2 ** 31 - 1 : 1}`);
      this.#isFull = isFull;
    }
    if (isFull && !this.#connection.isTransaction) {
      this.#connection.exec("PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE");
      this.#isWaiting = true;
    } else if (!isFull && this.#isWaiting && this.#depth === 0) {
      this.#isWaiting = false;
      this.#connection.exec("COMMIT");
    }
  }

  #prepare(sql: string): StatementSync {
    return this.#statements.get(sql) ?? this.#statements.getOrInsert(sql, this.#connection.prepare(sql));
  }
}

/**
 * It is always in a transaction, so writes are cheap. Its cache is small, because SQLite pools the caches of all
 * open databases: one that is nearly empty lends its room to the busiest.
 */
class PrivateDatabase extends Database {
  constructor(path: string, schema: string, journal: string) {
    const temporaries = path === IN_MEMORY || !hasRoom(tmpdir()) ? "MEMORY" : "DEFAULT";
    super(
      path,
      `PRAGMA journal_mode = ${journal}; PRAGMA synchronous = OFF; ${SMALL_CACHE};
       PRAGMA temp_store = ${temporaries}; BEGIN; PRAGMA user_version = 1; ${schema}`,
      true,
    );
    // With no name it cannot outlive even a kill -9. Windows does not allow that.
    // SQLite refuses its first write to a file with no name, which is why the setup always writes.
    if (path !== IN_MEMORY && Deno.build.os !== "windows") Deno.removeSync(path);
  }

  override close(): void {
    super.close();
    if (this.path !== IN_MEMORY) rmSync(this.path, { force: true });
  }
}

function newFileIn(folders: readonly string[]): string | undefined {
  for (const dir of folders.values().filter(hasRoom)) {
    try {
      return Deno.makeTempFileSync({ dir, prefix: "firn-scratch-" });
    } catch {
      // It is read-only, or has no inode left.
    }
  }
  return undefined;
}

/**
 * A database that goes when it is closed, in the first of the folders that has room, or else in memory.
 * Without a journal, its `transaction` cannot undo a failure.
 */
export function privateDatabase(
  folders: readonly string[],
  schema: string,
  journal: "OFF" | "MEMORY",
): Database {
  return new PrivateDatabase(newFileIn(folders) ?? IN_MEMORY, schema, journal);
}
