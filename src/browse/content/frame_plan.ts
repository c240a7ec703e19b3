import type { FramePlace } from "../../format/frame.ts";
import type { PackName } from "../../format/ids.ts";
import type { ChunkCopy, Pack } from "../../repository/chunk_index.ts";
import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import type { Need } from "../../retrieval/retrieval.ts";
import { type Bytes, GiB } from "../../base/buffers.ts";

const MAX_KEPT_BYTES = GiB;

const SCHEMA = `
  CREATE TABLE bundles (pack TEXT, offset INTEGER, lastWindow INTEGER, PRIMARY KEY (pack, offset)) WITHOUT ROWID;
  CREATE TABLE kept (pack TEXT, offset INTEGER, lastWindow INTEGER, sealed BLOB, PRIMARY KEY (pack, offset));
  CREATE INDEX keptUntil ON kept (lastWindow)`;

/** A frame, with the chunks that are wanted from it. */
export interface WantedFrame extends FramePlace {
  pack: Pack;
  chunks: ChunkCopy[];
}

export function framesOf(copies: readonly ChunkCopy[]): WantedFrame[] {
  const groups = Map.groupBy(copies, ({ pack, frame }) => `${pack.name} ${frame.offset}`);
  return Array.from(groups.values(), (chunks) => ({ ...chunks[0].frame, pack: chunks[0].pack, chunks }));
}

/**
 * Which frames a stream will need, and when. After many runs, neighbouring files lie in many bundles; a
 * bundle that a later window needs again waits on disk, still sealed, so that it is downloaded once.
 */
export class FramePlan {
  readonly needs = new Map<PackName, Need>();
  readonly #database: Database;
  #keptBytes = 0;

  constructor(local: LocalState) {
    this.#database = local.scratch(SCHEMA);
  }

  add({ pack, offset, length, plainLength, chunks }: WantedFrame, window: number): void {
    if (chunks[0].length < plainLength) {
      const again = this.#lastWindow(pack, offset) !== undefined;
      this.#database.run("INSERT OR REPLACE INTO bundles VALUES (?, ?, ?)", pack.name, offset, window);
      if (again) return;
    }
    const need = this.needs.getOrInsert(pack.name, { pack, bytes: 0, reads: 0 });
    need.bytes += length;
    need.reads++;
  }

  kept({ pack, offset }: WantedFrame): Bytes | undefined {
    const sql = "SELECT sealed FROM kept WHERE pack = ? AND offset = ?";
    return this.#database.get<{ sealed: Bytes }>(sql, pack.name, offset)?.sealed;
  }

  keepIfNeededAfter(window: number, { pack, offset }: WantedFrame, sealed: Bytes): void {
    const last = this.#lastWindow(pack, offset) ?? window;
    if (last <= window || this.#keptBytes + sealed.length > MAX_KEPT_BYTES) return;
    this.#database.run("INSERT OR REPLACE INTO kept VALUES (?, ?, ?, ?)", pack.name, offset, last, sealed);
    this.#keptBytes += sealed.length;
  }

  /** Drops the bundles that no later window needs. */
  pass(window: number): void {
    const sql = "DELETE FROM kept WHERE lastWindow <= ? RETURNING length(sealed) AS length";
    for (const { length } of this.#database.all<{ length: number }>(sql, window)) this.#keptBytes -= length;
  }

  #lastWindow(pack: Pack, offset: number): number | undefined {
    const sql = "SELECT lastWindow FROM bundles WHERE pack = ? AND offset = ?";
    return this.#database.get<{ lastWindow: number }>(sql, pack.name, offset)?.lastWindow;
  }
}
