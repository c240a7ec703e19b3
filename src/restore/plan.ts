import type { RelativePath } from "../files/names.ts";
import type { ChunkId } from "../format/ids.ts";
import type { LocalState } from "../repository/local_state.ts";
import type { Database } from "../base/sqlite.ts";
import { ChunkPlan } from "./chunk_plan.ts";
import { LargeFiles } from "./large_files.ts";
import { LinkGroups } from "./link_groups.ts";
import type { ChunkUse, Placement } from "./placement.ts";
import type { LocalWork } from "./restore_tasks.ts";
import { DiskList } from "../base/scratch.ts";

export interface PlannedFolder extends Placement {
  exists: boolean;
  keepsMetadata: boolean;
}

/** A chunk that could not be had where it was first looked for. */
export interface Setback {
  id: ChunkId;
  use: ChunkUse;
  reason: string;
}

/** All that a restore has to do. It grows with the snapshot, so it lives in a scratch database. */
export class Plan {
  /** In walk order. */
  readonly folders: DiskList<PlannedFolder>;
  /** Folders that keep their own metadata, but had to be opened up; and files that gave way to a folder. */
  readonly borrowed: DiskList<{ path: RelativePath; mode: number }>;
  readonly displaced: DiskList<{ path: RelativePath; aside: RelativePath }>;
  readonly chunks: ChunkPlan;
  readonly largeFiles: LargeFiles;
  readonly links: LinkGroups;
  /** What needs no download. It is done last, so that no new symlink is there while files are written. */
  readonly local: DiskList<LocalWork>;
  readonly setbacks: DiskList<Setback>;
  /** Files whose content cannot be had. */
  readonly lost: DiskList<{ file: Placement; reason: string }>;
  readonly #database: Database;

  constructor(state: LocalState) {
    const database = this.#database = state.scratch(
      "CREATE TABLE claims (key TEXT PRIMARY KEY, name TEXT) WITHOUT ROWID",
    );
    this.folders = new DiskList(database, "folders");
    this.borrowed = new DiskList(database, "borrowed");
    this.displaced = new DiskList(database, "displaced");
    this.chunks = new ChunkPlan(database);
    this.largeFiles = new LargeFiles(database);
    this.links = new LinkGroups(database);
    this.local = new DiskList(database, "local");
    this.setbacks = new DiskList(database, "setbacks");
    this.lost = new DiskList(database, "lost");
  }

  /** Gives the name that claimed the key before, if any did. */
  claim(key: string, name: string): string | undefined {
    if (this.#database.run("INSERT OR IGNORE INTO claims VALUES (?, ?)", key, JSON.stringify(name)) > 0) {
      return;
    }
    return JSON.parse(
      this.#database.get<{ name: string }>("SELECT name FROM claims WHERE key = ?", key)!.name,
    );
  }

  [Symbol.dispose](): void {
    this.#database.close();
  }
}
