import type { FileStat } from "../../files/file_system.ts";
import { nameToBytes, type RelativePath } from "../../files/names.ts";
import { digestOf, type LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import type { CacheRecord } from "../hashcache/cache_record.ts";

const SCHEMA = `
  CREATE TABLE groups (file TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID;
  CREATE TABLE contents (name TEXT PRIMARY KEY, record TEXT) WITHOUT ROWID;
`;

/** The files with several names that a pass has met. */
export class HardLinks {
  #database?: Database;

  constructor(private readonly local: LocalState) {}

  /** A group is named after its first path, so that equal trees have equal ids. */
  groupOf(path: RelativePath, { volume, inode }: FileStat): string {
    return (this.#database ??= this.local.scratch(SCHEMA)).get<{ name: string }>(
      "INSERT INTO groups VALUES (?, ?) ON CONFLICT DO UPDATE SET name = name RETURNING name",
      `${volume} ${inode}`,
      digestOf(nameToBytes(path).toHex()),
    )!.name;
  }

  /** Notes a read of one member, which spares reading the others. */
  remember(group: string, record: CacheRecord): void {
    this.#database!.run("INSERT OR REPLACE INTO contents VALUES (?, ?)", group, JSON.stringify(record));
  }

  recall(group: string): CacheRecord | undefined {
    const row = this.#database!.get<{ record: string }>("SELECT record FROM contents WHERE name = ?", group);
    return row && JSON.parse(row.record);
  }

  close(): void {
    this.#database?.close();
  }
}
