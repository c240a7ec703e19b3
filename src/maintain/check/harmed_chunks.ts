import type { ChunkId, PackKind } from "../../format/ids.ts";
import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import { WantedChunks } from "../../local/find_chunks.ts";

/** From the mildest to the gravest. `at-risk` can still be read, but only from a damaged pack. */
export const HARMS = ["accepted", "at-risk", "lost"] as const;
export type Harm = typeof HARMS[number];

interface HarmedChunk {
  id: ChunkId;
  /** `unreadable` stands for a listing or chunk list that is there, and yet cannot be read to its end. */
  kind: PackKind | "unreadable";
  length: number;
  harm: Harm;
  /** Whether a replacement has been found. */
  found: boolean;
}

type Row = Omit<HarmedChunk, "found"> & { found: number };

const COLUMNS = "lower(hex(id)) AS id, kind, length, harm, found";

/** The needed chunks that have no good copy. */
export class HarmedChunks {
  size = 0;
  readonly #database: Database;

  constructor(private readonly local: LocalState) {
    this.#database = local.scratch(
      "CREATE TABLE harmed (id BLOB PRIMARY KEY, kind TEXT, length INTEGER, harm TEXT, found INTEGER) WITHOUT ROWID",
    );
  }

  add({ id, kind, length, harm }: Omit<HarmedChunk, "found">): void {
    const sql = "INSERT OR IGNORE INTO harmed VALUES (unhex(?), ?, ?, ?, 0)";
    this.size += this.#database.run(sql, id, kind, length, harm);
  }

  get(id: ChunkId): HarmedChunk | undefined {
    const row = this.#database.get<Row>(`SELECT ${COLUMNS} FROM harmed WHERE id = unhex(?)`, id);
    return row && { ...row, found: row.found === 1 };
  }

  markFound(id: ChunkId): void {
    this.#database.run("UPDATE harmed SET found = 1 WHERE id = unhex(?)", id);
  }

  /** For a chunk that was thought readable, and is not. */
  markLost(id: ChunkId): void {
    this.#database.run("UPDATE harmed SET harm = 'lost' WHERE id = unhex(?) AND harm = 'at-risk'", id);
  }

  /** Those for which no replacement has been found. They may be marked as found meanwhile. */
  *unfound(): Generator<HarmedChunk> {
    const query =
      `SELECT ${COLUMNS} FROM harmed WHERE harmed.id > unhex(?) AND NOT found ORDER BY harmed.id LIMIT 1024`;
    for (
      let after = "", rows;
      (rows = this.#database.all<Row>(query, after)).length > 0;
      after = rows.at(-1)!.id
    ) {
      for (const row of rows) yield { ...row, found: false };
    }
  }

  /** The data chunks that are still to be found. */
  wantedData(): WantedChunks {
    const wanted = new WantedChunks(this.local);
    for (const { id, kind, length } of this.unfound()) if (kind === "data") wanted.add(id, length);
    return wanted;
  }
}
