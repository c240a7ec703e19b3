// Sets, maps and lists for what grows with the number of files or chunks. They live on disk, in one private
// database that goes when the job is done with it.
import { tmpdir } from "node:os";
import { type Database, privateDatabase } from "./sqlite.ts";

const ITEMS_PER_ROW = 256;

/** A key may be any text, also a file name that is not UTF-8, which SQLite would mangle. */
function storedKey(key: string): string {
  return key.isWellFormed() && !key.startsWith('"') && !key.includes("\0") ? key : JSON.stringify(key);
}

function keyFrom(stored: string): string {
  return stored.startsWith('"') ? JSON.parse(stored) : stored;
}

/** Values go through JSON. */
export class DiskMap<Value> {
  #size = 0;

  constructor(private readonly database: Database, private readonly table: string) {
    database.exec(`CREATE TABLE ${table} (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID`);
  }

  get size(): number {
    return this.#size;
  }

  get(key: string): Value | undefined {
    if (this.#size === 0) return undefined;
    const sql = `SELECT value FROM ${this.table} WHERE key = ?`;
    const row = this.database.get<{ value: string }>(sql, storedKey(key));
    return row && JSON.parse(row.value);
  }

  has(key: string): boolean {
    if (this.#size === 0) return false;
    return this.database.get(`SELECT 1 FROM ${this.table} WHERE key = ?`, storedKey(key)) !== undefined;
  }

  /** Keeps the value that the key has, if any. Returns whether the key is new. */
  add(key: string, value: Value): boolean {
    const sql = `INSERT OR IGNORE INTO ${this.table} VALUES (?, ?)`;
    const added = this.database.run(sql, storedKey(key), JSON.stringify(value));
    this.#size += added;
    return added > 0;
  }

  set(key: string, value: Value): void {
    if (this.add(key, value)) return;
    this.database.run(
      `UPDATE ${this.table} SET value = ? WHERE key = ?`,
      JSON.stringify(value),
      storedKey(key),
    );
  }

  /** Returns whether the key was there. */
  delete(key: string): boolean {
    const deleted = this.database.run(`DELETE FROM ${this.table} WHERE key = ?`, storedKey(key));
    this.#size -= deleted;
    return deleted > 0;
  }

  clear(): void {
    this.database.run(`DELETE FROM ${this.table}`);
    this.#size = 0;
  }

  /** Sorted, for plain keys. The map may be changed meanwhile. */
  *[Symbol.iterator](): Generator<[string, Value]> {
    type Row = { key: string; value: string };
    const page = (condition: string, after: string): Row[] =>
      this.database.all(
        `SELECT * FROM ${this.table} WHERE key ${condition} ? ORDER BY key LIMIT ${ITEMS_PER_ROW}`,
        after,
      );
    for (let rows = page(">=", ""); rows.length > 0; rows = page(">", rows.at(-1)!.key)) {
      for (const { key, value } of rows) yield [keyFrom(key), JSON.parse(value)];
    }
  }

  *values(): Generator<Value> {
    for (const [, value] of this) yield value;
  }
}

export class DiskSet<Key extends string = string> {
  constructor(private readonly map: DiskMap<0>) {}

  get size(): number {
    return this.map.size;
  }

  has(key: Key): boolean {
    return this.map.has(key);
  }

  /** Returns whether the key is new. */
  add(key: Key): boolean {
    return this.map.add(key, 0);
  }

  addAll(keys: Iterable<Key>): this {
    for (const key of keys) this.add(key);
    return this;
  }

  delete(key: Key): boolean {
    return this.map.delete(key);
  }

  clear(): void {
    this.map.clear();
  }

  *values(): Generator<Key> {
    for (const [key] of this.map) yield key as Key;
  }

  [Symbol.iterator](): Generator<Key> {
    return this.values();
  }
}

/** A list on disk, written and read in batches. */
export class DiskList<Item> {
  #unwritten: Item[] = [];
  #length = 0;

  constructor(private readonly database: Database, private readonly table: string) {
    database.exec(`CREATE TABLE ${table} (items TEXT)`);
  }

  get length(): number {
    return this.#length;
  }

  add(item: Item): void {
    this.#length++;
    if (this.#unwritten.push(item) === ITEMS_PER_ROW) this.#write();
  }

  addAll(items: Iterable<Item>): this {
    for (const item of items) this.add(item);
    return this;
  }

  /** All the items, which stay. */
  *batches(order: "forward" | "backward" = "forward"): Generator<Item[]> {
    this.#write();
    const last = this.#lastRow();
    for (let step = 1; step <= last; step++) {
      const items = this.#read(order === "forward" ? step : last + 1 - step);
      yield order === "forward" ? items : items.reverse();
    }
  }

  *values(): Generator<Item> {
    for (const items of this.batches()) yield* items;
  }

  [Symbol.iterator](): Generator<Item> {
    return this.values();
  }

  /** Takes out the items that it has now. Those added meanwhile stay. */
  *drain(): Generator<Item[]> {
    this.#write();
    const last = this.#lastRow();
    const { first } = this.database.get<{ first: number | null }>(
      `SELECT min(rowid) AS first FROM ${this.table}`,
    )!;
    for (let row = first ?? Infinity; row <= last; row++) {
      const items = this.#read(row);
      const { length } = items;
      yield items;
      this.database.run(`DELETE FROM ${this.table} WHERE rowid = ?`, row);
      this.#length -= length;
    }
  }

  get isEmpty(): boolean {
    return this.#length === 0;
  }

  #lastRow(): number {
    return this.database.get<{ last: number | null }>(`SELECT max(rowid) AS last FROM ${this.table}`)!.last ??
      0;
  }

  #read(row: number): Item[] {
    return JSON.parse(
      this.database.get<{ items: string }>(`SELECT items FROM ${this.table} WHERE rowid = ?`, row)!.items,
    );
  }

  #write(): void {
    if (this.#unwritten.length === 0) return;
    this.database.run(`INSERT INTO ${this.table} VALUES (?)`, JSON.stringify(this.#unwritten));
    this.#unwritten = [];
  }
}

/** One private database. It opens when it is first used. */
export class Scratch implements Disposable {
  #database?: Database;
  #tables = 0;

  constructor(private readonly open: () => Database) {}

  set<Key extends string = string>(): DiskSet<Key> {
    return new DiskSet(this.map());
  }

  map<Value>(): DiskMap<Value> {
    return new DiskMap(this.sql(""), `map${++this.#tables}`);
  }

  list<Item>(): DiskList<Item> {
    return new DiskList(this.sql(""), `list${++this.#tables}`);
  }

  /** For what needs queries of its own. `schema` creates the tables. */
  sql(schema: string): Database {
    this.#database ??= this.open();
    if (schema) this.#database.exec(schema);
    return this.#database;
  }

  [Symbol.dispose](): void {
    this.#database?.close();
  }
}

/** For work that has no repository open, and so no cache folder. */
export function temporaryScratch(): Scratch {
  return new Scratch(() => privateDatabase([tmpdir()], "", "OFF"));
}
