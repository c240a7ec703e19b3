// The chunks that have no good copy, and the files and snapshots that need them.
import { pauser } from "../../base/concurrency.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, DiskSet, Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId, PackKind } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import { WantedChunks } from "../../local/find_chunks.ts";
import type { LocalState } from "../../repository/local_state.ts";
import {
  checkDepth,
  childVisit,
  rootVisit,
  type TreeReader,
  type Visit,
} from "../../repository/tree/tree_reader.ts";

/** From the mildest to the gravest. `at-risk` can still be read, but only from a damaged pack. */
const DAMAGE_LEVELS = ["accepted", "at-risk", "lost"] as const;
export type Damage = typeof DAMAGE_LEVELS[number];

interface DamagedChunk {
  id: ChunkId;
  /** `unreadable` stands for a listing or chunk list that is there, and yet cannot be read to its end. */
  kind: PackKind | "unreadable";
  length: number;
  damage: Damage;
  /** Whether a replacement has been found. */
  found: boolean;
}

/** The needed chunks that have no good copy. */
export class DamagedChunks {
  readonly #chunks: DiskMap<Omit<DamagedChunk, "id">>;

  constructor(scratch: Scratch) {
    this.#chunks = scratch.map();
  }

  get size(): number {
    return this.#chunks.size;
  }

  add({ id, ...chunk }: Omit<DamagedChunk, "found">): void {
    this.#chunks.add(id, { ...chunk, found: false });
  }

  get(id: ChunkId): Omit<DamagedChunk, "id"> | undefined {
    return this.#chunks.get(id);
  }

  markFound(id: ChunkId): void {
    const chunk = this.get(id);
    if (chunk) this.#chunks.set(id, { ...chunk, found: true });
  }

  /** For a chunk that was thought readable, and is not. */
  markLost(id: ChunkId): void {
    const chunk = this.get(id);
    if (chunk?.damage === "at-risk") this.#chunks.set(id, { ...chunk, damage: "lost" });
  }

  /** Yields the chunks for which no replacement has been found. They may be marked as found meanwhile. */
  *unfound(): Generator<DamagedChunk> {
    for (const [id, chunk] of this.#chunks) if (!chunk.found) yield { id: id as ChunkId, ...chunk };
  }

  /** Returns the data chunks that are still to be found. */
  wantedData(local: LocalState): WantedChunks {
    const wanted = new WantedChunks(local.newScratch());
    for (const { id, kind, length } of this.unfound()) if (kind === "data") wanted.add(id, length);
    return wanted;
  }
}

interface FileDamage {
  /** The gravest among the chunks that have no replacement, or among all if each has one. */
  damage: Damage;
  /** Whether a replacement was found for each of its damaged chunks. */
  repairable: boolean;
}

function gravity({ damage, repairable }: FileDamage): number {
  return DAMAGE_LEVELS.indexOf(damage) + (repairable ? 0 : DAMAGE_LEVELS.length);
}

/** Tells what damaged chunks mean for one file or listing. Content with a chunk list that proves sound is read once. */
class FileDamages {
  constructor(
    private readonly soundContent: DiskSet,
    private readonly trees: TreeReader,
    private readonly damagedChunks: DamagedChunks,
  ) {}

  async damageTo(entry: Entry): Promise<FileDamage | undefined> {
    const { content } = entry;
    if (!content) return undefined;
    const hasList = content.depth > 0;
    if (hasList && this.soundContent.has(content.id)) return undefined;
    let worst: FileDamage | undefined;
    const weigh = (id: ChunkId | undefined): void => {
      const chunk = id && this.damagedChunks.get(id);
      const found = chunk && { damage: chunk.damage, repairable: chunk.found };
      if (found && (!worst || gravity(found) > gravity(worst))) worst = found;
    };
    try {
      for await (const pieces of this.trees.pieces(entry, weigh)) for (const { id } of pieces) weigh(id);
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
    }
    if (hasList && !worst) this.soundContent.add(content.id);
    return worst;
  }
}

// A folder is one version of a listing at one path. Snapshots that share it share all that is below it.
const SCHEMA = `
  CREATE TABLE folders (number INTEGER PRIMARY KEY, path TEXT, content TEXT, counts TEXT, UNIQUE (path, content));
  CREATE TABLE parents (folder INTEGER, parent INTEGER, PRIMARY KEY (folder, parent)) WITHOUT ROWID;
  CREATE TABLE roots (folder INTEGER, snapshot INTEGER, PRIMARY KEY (folder, snapshot)) WITHOUT ROWID;
  CREATE TABLE files (path TEXT, content TEXT, folder INTEGER, kind TEXT, damage TEXT, repairable INTEGER,
    PRIMARY KEY (path, content, folder)) WITHOUT ROWID`;

const SNAPSHOTS_ABOVE = `
  WITH RECURSIVE above (folder) AS (SELECT value FROM json_each(?) UNION SELECT parent FROM parents JOIN above USING (folder))
  SELECT DISTINCT snapshot FROM roots JOIN above USING (folder) ORDER BY snapshot`;

/** One version of a file, or a folder whose own listing is damaged. */
export interface AffectedFile extends FileDamage {
  path: RelativePath;
  kind: "file" | "directory";
  snapshots: readonly Snapshot[];
}

export type DamageCounts = Record<Damage | "repairable", number>;

interface DamagedFolder {
  number: number;
  counts: DamageCounts;
}

export function noDamage(): DamageCounts {
  return { lost: 0, "at-risk": 0, accepted: 0, repairable: 0 };
}

export class AffectedFiles {
  /** The snapshots that hold an affected file, with how many. */
  readonly snapshots: { snapshot: Snapshot; counts: DamageCounts }[] = [];
  readonly #database: Database;
  readonly #soundFolders: DiskSet;
  readonly #files: FileDamages;
  readonly #pause: () => Promise<void>;
  #folders = 0;

  private constructor(
    scratch: Scratch,
    private readonly trees: TreeReader,
    chunks: DamagedChunks,
    signal: AbortSignal,
  ) {
    this.#database = scratch.sql(SCHEMA);
    this.#soundFolders = scratch.set();
    this.#files = new FileDamages(scratch.set(), trees, chunks);
    this.#pause = pauser(signal);
  }

  /** A scratch has room for one trace. */
  static async trace(
    { scratch, trees, signal }: { scratch: Scratch; trees: TreeReader; signal: AbortSignal },
    { damagedChunks, snapshots }: { damagedChunks: DamagedChunks; snapshots: readonly Snapshot[] },
  ): Promise<AffectedFiles> {
    const affected = new AffectedFiles(scratch, trees, damagedChunks, signal);
    if (damagedChunks.size === 0) return affected;
    for (const snapshot of snapshots) await affected.#add(snapshot);
    return affected;
  }

  /** Yields the files in the order of their paths. */
  *[Symbol.iterator](): Generator<AffectedFile> {
    type Row = Pick<AffectedFile, "kind" | "damage"> & { path: string; repairable: number; folders: string };
    const rows = this.#database.iterate<Row>(
      "SELECT path, kind, damage, repairable, json_group_array(folder) AS folders FROM files GROUP BY path, content",
    );
    let last: { folders: string; snapshots: Snapshot[] } | undefined;
    for (const { path, kind, damage, repairable, folders } of rows) {
      if (folders !== last?.folders) {
        const above = this.#database.all<{ snapshot: number }>(SNAPSHOTS_ABOVE, folders);
        last = { folders, snapshots: above.map(({ snapshot }) => this.snapshots[snapshot].snapshot) };
      }
      yield { path: JSON.parse(path), kind, damage, repairable: repairable === 1, snapshots: last.snapshots };
    }
  }

  async #add(snapshot: Snapshot): Promise<void> {
    const folder = await this.#folder(rootVisit(snapshot.root), 0);
    if (!folder) return;
    this.#database.run("INSERT INTO roots VALUES (?, ?)", folder.number, this.snapshots.length);
    this.snapshots.push({ snapshot, counts: folder.counts });
  }

  /** Returns undefined if nothing in the folder is damaged. Paths go in as JSON, which keeps names that are not UTF-8. */
  async #folder(visit: Visit, depth: number): Promise<DamagedFolder | undefined> {
    const content = visit.entry.content?.id;
    if (!content || this.#soundFolders.has(content)) return undefined;
    const path = JSON.stringify(visit.path);
    const sql = "SELECT number, counts FROM folders WHERE path = ? AND content = ?";
    const known = this.#database.get<{ number: number; counts: string }>(sql, path, content);
    if (known) return { number: known.number, counts: JSON.parse(known.counts) };
    const folder = { number: ++this.#folders, counts: noDamage() };
    await this.#note(visit, folder);
    try {
      checkDepth(depth);
      for await (const entries of this.trees.listing(visit.entry)) {
        for (const entry of entries) {
          if (entry.kind === "file") await this.#note(childVisit(visit, entry), folder);
          const child = entry.kind === "directory" && await this.#folder(childVisit(visit, entry), depth + 1);
          if (!child) continue;
          this.#database.run("INSERT INTO parents VALUES (?, ?)", child.number, folder.number);
          for (const key of [...DAMAGE_LEVELS, "repairable"] as const) {
            folder.counts[key] += child.counts[key];
          }
        }
        await this.#pause();
      }
    } catch (error) {
      // The listing is among the damaged chunks, and has been noted.
      if (!(error instanceof DamageError)) throw error;
    }
    if (DAMAGE_LEVELS.every((damage) => folder.counts[damage] === 0)) {
      this.#soundFolders.add(content);
      return undefined;
    }
    const counts = JSON.stringify(folder.counts);
    this.#database.run("INSERT INTO folders VALUES (?, ?, ?, ?)", folder.number, path, content, counts);
    return folder;
  }

  async #note({ path, entry }: Visit, { number, counts }: DamagedFolder): Promise<void> {
    const found = await this.#files.damageTo(entry);
    if (!found) return;
    const [damage, repairable] = [found.damage, Number(found.repairable)];
    counts[damage]++;
    counts.repairable += repairable;
    const sql = "INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)";
    this.#database.run(sql, JSON.stringify(path), entry.content!.id, number, entry.kind, damage, repairable);
  }
}
