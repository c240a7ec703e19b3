import type { RelativePath } from "../files/names.ts";
import type { Database } from "../base/sqlite.ts";
import type { Placement } from "./placement.ts";

export interface LargeFile {
  id: number;
  file: Placement;
  temporary: RelativePath;
  /** What has the temporary name. */
  partial: "none" | "stale" | "usable";
}

/** The files of several chunks that are still to be finished, and how many parts each lacks. */
export class LargeFiles {
  constructor(private readonly database: Database) {
    database.exec(`CREATE TABLE largeFiles (id INTEGER PRIMARY KEY AUTOINCREMENT, record TEXT,
      lacking INTEGER NOT NULL DEFAULT 0, partial TEXT NOT NULL DEFAULT 'none')`);
  }

  add(file: Placement, temporary: RelativePath): number {
    const record = JSON.stringify({ file, temporary });
    return this.database.get<LargeFile>("INSERT INTO largeFiles (record) VALUES (?) RETURNING id", record)!
      .id;
  }

  /** Undefined once it has been removed. */
  get(id: number): LargeFile | undefined {
    const row = this.database.get<{ record: string; partial: string }>(
      "SELECT * FROM largeFiles WHERE id = ?",
      id,
    );
    return row && { id, partial: row.partial, ...JSON.parse(row.record) };
  }

  remove(id: number): LargeFile | undefined {
    const large = this.get(id);
    this.database.run("DELETE FROM largeFiles WHERE id = ?", id);
    return large;
  }

  /** Changes the number of parts that it lacks, and gives the new one. */
  lack(id: number, change: number): number | undefined {
    const sql = "UPDATE largeFiles SET lacking = lacking + ? WHERE id = ? RETURNING lacking";
    return this.database.get<{ lacking: number }>(sql, change, id)?.lacking;
  }

  setPartial(id: number, partial: LargeFile["partial"]): void {
    this.database.run("UPDATE largeFiles SET partial = ? WHERE id = ?", partial, id);
  }
}
