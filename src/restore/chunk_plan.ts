import type { FramePlace } from "../format/frame.ts";
import type { PackName } from "../format/ids.ts";
import type { ChunkCopy, Pack } from "../repository/index/chunk_index.ts";
import { type FrameRun, frameRuns } from "../repository/read/frame_runs.ts";
import type { Database } from "../base/sqlite.ts";
import type { Need } from "../retrieval/retrieval.ts";
import { MiB } from "../base/buffers.ts";
import { type PackedWrite, packWrite } from "./packed_writes.ts";
import type { ChunkUse } from "./placement.ts";
import type { FrameWrites } from "./restore_tasks.ts";

/** How many writes wait in memory to share a row with others of their frame. */
const UNSAVED_WRITES = 256;
/** A chunk may serve a million files, which must not all go into one task. */
const JSON_PER_TASK = MiB;

interface Row {
  rowid: number;
  frame: string;
  file: number | null;
  writes: string;
}

/** Which chunk of which frame goes where. A row holds whole files of one frame, or one part of a large file. */
export class ChunkPlan {
  /** In the order of first need. */
  readonly #packs = new Map<PackName, { pack: Pack; number: number }>();
  readonly #unsaved = new Map<string, { copy: ChunkCopy; writes: PackedWrite[] }>();
  #unsavedCount = 0;

  constructor(private readonly database: Database) {
    database.exec(`
      CREATE TABLE writes (pack INTEGER, offset INTEGER, frame TEXT, file INTEGER, writes TEXT);
      CREATE INDEX writesByFrame ON writes (pack, offset, frame);
      CREATE INDEX writesByFile ON writes (file) WHERE file IS NOT NULL`);
  }

  add(copy: ChunkCopy, use: ChunkUse): void {
    const write = packWrite(use, copy);
    if ("part" in use) return this.#insert(copy, use.part.file, [write]);
    this.#unsaved.getOrInsertComputed(copy.pack.name + copy.frame.offset, () => ({ copy, writes: [] }))
      .writes.push(write);
    if (++this.#unsavedCount === UNSAVED_WRITES) this.#save();
  }

  dropPartsOf(file: number): void {
    this.database.run("DELETE FROM writes WHERE file = ?", file);
  }

  /** What is left to download. */
  needs(): Need[] {
    this.#save();
    return [...this.#packs.values()].flatMap(({ pack }) => {
      const runs = this.runs(pack);
      const bytes = runs.reduce((sum, { range }) => sum + range.length, 0);
      return runs.length > 0 ? [{ pack, bytes, reads: runs.length }] : [];
    });
  }

  runs({ name }: Pack): FrameRun<FramePlace>[] {
    const rows = this.database.all<Row>(
      "SELECT DISTINCT offset, frame FROM writes WHERE pack = ? ORDER BY offset, frame",
      this.#packs.get(name)!.number,
    );
    return [...frameRuns(rows.map(({ frame }): FramePlace => JSON.parse(frame)))];
  }

  /** Removes and gives a task's worth of a run's writes, with the large files among them. */
  take(
    { name }: Pack,
    run: FrameRun<FramePlace>,
  ): { frames: FrameWrites[]; files: Set<number>; more: boolean } {
    const frames = new Map<string, FrameWrites>();
    const rows: Row[] = [];
    let size = 0;
    let more = false;
    const found = this.database.iterate<Row>(
      "SELECT rowid, frame, file, writes FROM writes WHERE pack = ? AND offset BETWEEN ? AND ? ORDER BY offset, frame",
      ...[this.#packs.get(name)!.number, run.range.offset, run.frames.at(-1)!.offset],
    );
    for (const row of found) {
      if ((more = size >= JSON_PER_TASK)) break;
      rows.push(row);
      size += row.writes.length;
    }
    for (const { rowid, frame, writes } of rows) {
      frames.getOrInsertComputed(frame, () => ({ frame: JSON.parse(frame), writes: [] })).writes.push(writes);
      this.database.run("DELETE FROM writes WHERE rowid = ?", rowid);
    }
    return { frames: [...frames.values()], files: new Set(rows.flatMap(({ file }) => file ?? [])), more };
  }

  #save(): void {
    for (const { copy, writes } of this.#unsaved.values()) this.#insert(copy, null, writes);
    this.#unsaved.clear();
    this.#unsavedCount = 0;
  }

  #insert({ pack, frame }: ChunkCopy, file: number | null, writes: PackedWrite[]): void {
    const known = this.#packs.getOrInsert(pack.name, { pack, number: this.#packs.size });
    known.pack = pack;
    this.database.run(
      "INSERT INTO writes VALUES (?, ?, ?, ?, ?)",
      ...[known.number, frame.offset, encodeFrame(frame), file, JSON.stringify(writes)],
    );
  }
}

export function encodeFrame({ offset, length, plainLength, codec, runKey }: FramePlace): string {
  return JSON.stringify({ offset, length, plainLength, codec, runKey });
}
