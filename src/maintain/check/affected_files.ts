// From harmed chunks to the files and snapshots that need them.
import { DamageError } from "../../base/errors.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { LocalState } from "../../repository/local_state.ts";
import type { Database } from "../../base/sqlite.ts";
import {
  checkDepth,
  childVisit,
  rootVisit,
  type TreeReader,
  type Visit,
} from "../../repository/tree/tree_reader.ts";
import { pauser } from "../../base/concurrency.ts";
import { type FileHarm, FileHarms } from "./file_harms.ts";
import { type Harm, type HarmedChunks, HARMS } from "./harmed_chunks.ts";

// A folder is one version of a listing at one path. Snapshots that share it share all that is below it.
const SCHEMA = `
  CREATE TABLE soundFolders (content TEXT PRIMARY KEY) WITHOUT ROWID;
  CREATE TABLE folders (number INTEGER PRIMARY KEY, path TEXT, content TEXT, counts TEXT, UNIQUE (path, content));
  CREATE TABLE parents (folder INTEGER, parent INTEGER, PRIMARY KEY (folder, parent)) WITHOUT ROWID;
  CREATE TABLE roots (folder INTEGER, snapshot INTEGER, PRIMARY KEY (folder, snapshot)) WITHOUT ROWID;
  CREATE TABLE files (path TEXT, content TEXT, folder INTEGER, kind TEXT, harm TEXT, repairable INTEGER,
    PRIMARY KEY (path, content, folder)) WITHOUT ROWID`;

const SNAPSHOTS_ABOVE = `
  WITH RECURSIVE above (folder) AS (SELECT value FROM json_each(?) UNION SELECT parent FROM parents JOIN above USING (folder))
  SELECT DISTINCT snapshot FROM roots JOIN above USING (folder) ORDER BY snapshot`;

/** One version of a file, or a folder whose own listing is harmed. */
export interface AffectedFile extends FileHarm {
  path: RelativePath;
  kind: "file" | "directory";
  snapshots: readonly Snapshot[];
}

type HarmCounts = Record<Harm | "repairable", number>;

interface Folder {
  number: number;
  counts: HarmCounts;
}

function noHarm(): HarmCounts {
  return { lost: 0, "at-risk": 0, accepted: 0, repairable: 0 };
}

export class AffectedFiles {
  /** The snapshots that hold any, with how many. */
  readonly snapshots: { snapshot: Snapshot; counts: HarmCounts }[] = [];
  readonly #database: Database;
  readonly #files: FileHarms;
  readonly #pause: () => Promise<void>;
  #folders = 0;

  private constructor(
    local: LocalState,
    private readonly trees: TreeReader,
    harmed: HarmedChunks,
    signal?: AbortSignal,
  ) {
    this.#database = local.scratch(SCHEMA);
    this.#files = new FileHarms(this.#database, trees, harmed);
    this.#pause = pauser(signal);
  }

  static async trace(
    local: LocalState,
    trees: TreeReader,
    { harmed, snapshots }: { harmed: HarmedChunks; snapshots: readonly Snapshot[] },
    signal?: AbortSignal,
  ): Promise<AffectedFiles> {
    const affected = new AffectedFiles(local, trees, harmed, signal);
    if (harmed.size === 0) return affected;
    for (const snapshot of snapshots) await affected.#add(snapshot);
    return affected;
  }

  /** By path. */
  *[Symbol.iterator](): Generator<AffectedFile> {
    type Row = Pick<AffectedFile, "kind" | "harm"> & { path: string; repairable: number; folders: string };
    const rows = this.#database.iterate<Row>(
      "SELECT path, kind, harm, repairable, json_group_array(folder) AS folders FROM files GROUP BY path, content",
    );
    let last: { folders: string; snapshots: Snapshot[] } | undefined;
    for (const { path, kind, harm, repairable, folders } of rows) {
      if (folders !== last?.folders) {
        const above = this.#database.all<{ snapshot: number }>(SNAPSHOTS_ABOVE, folders);
        last = { folders, snapshots: above.map(({ snapshot }) => this.snapshots[snapshot].snapshot) };
      }
      yield { path: JSON.parse(path), kind, harm, repairable: repairable === 1, snapshots: last.snapshots };
    }
  }

  async #add(snapshot: Snapshot): Promise<void> {
    const folder = await this.#folder(rootVisit(snapshot.root), 0);
    if (!folder) return;
    this.#database.run("INSERT INTO roots VALUES (?, ?)", folder.number, this.snapshots.length);
    this.snapshots.push({ snapshot, counts: folder.counts });
  }

  /** Undefined if nothing in it is harmed. Paths go in as JSON, which keeps names that are not UTF-8. */
  async #folder(visit: Visit, depth: number): Promise<Folder | undefined> {
    const content = visit.entry.content?.id;
    if (!content || this.#database.get("SELECT 1 FROM soundFolders WHERE content = ?", content)) {
      return undefined;
    }
    const path = JSON.stringify(visit.path);
    const sql = "SELECT number, counts FROM folders WHERE path = ? AND content = ?";
    const known = this.#database.get<{ number: number; counts: string }>(sql, path, content);
    if (known) return { number: known.number, counts: JSON.parse(known.counts) };
    const folder = { number: ++this.#folders, counts: noHarm() };
    await this.#note(visit, folder);
    try {
      checkDepth(depth);
      for await (const entries of this.trees.listing(visit.entry)) {
        for (const entry of entries) {
          if (entry.kind === "file") await this.#note(childVisit(visit, entry), folder);
          const child = entry.kind === "directory" && await this.#folder(childVisit(visit, entry), depth + 1);
          if (!child) continue;
          this.#database.run("INSERT INTO parents VALUES (?, ?)", child.number, folder.number);
          for (const key of [...HARMS, "repairable"] as const) folder.counts[key] += child.counts[key];
        }
        await this.#pause();
      }
    } catch (error) {
      // The listing is among the harmed chunks, and has been noted.
      if (!(error instanceof DamageError)) throw error;
    }
    if (HARMS.every((harm) => folder.counts[harm] === 0)) {
      this.#database.run("INSERT OR IGNORE INTO soundFolders VALUES (?)", content);
      return undefined;
    }
    const counts = JSON.stringify(folder.counts);
    this.#database.run("INSERT INTO folders VALUES (?, ?, ?, ?)", folder.number, path, content, counts);
    return folder;
  }

  async #note({ path, entry }: Visit, { number, counts }: Folder): Promise<void> {
    const found = await this.#files.harmTo(entry);
    if (!found) return;
    const [harm, repairable] = [found.harm, Number(found.repairable)];
    counts[harm]++;
    counts.repairable += repairable;
    const sql = "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)";
    this.#database.run(sql, JSON.stringify(path), entry.content!.id, number, entry.kind, harm, repairable);
  }
}
