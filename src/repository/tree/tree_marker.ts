import { DamageError } from "../../base/errors.ts";
import type { RelativePath } from "../../files/names.ts";
import type { Content, Piece } from "../../format/content.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId, PackKind } from "../../format/ids.ts";
import type { Database } from "../../base/sqlite.ts";
import { rootVisit, type TreeReader, type Visit } from "./tree_reader.ts";

const SCHEMA =
  "CREATE TABLE opened (id BLOB, role TEXT, pending INTEGER, PRIMARY KEY (id, role)) WITHOUT ROWID";

/** A listing or chunk list that cannot be read, so that what lies below it is unknown. */
export interface Gap {
  /** The chunk list that failed, or else the listing's content id. */
  id: ChunkId;
  path: RelativePath;
  entry: Entry;
  error: DamageError;
}

interface Marking {
  /** Whether the tree is that of a pending snapshot. */
  pending: boolean;
  /** May hear of a chunk many times. `length` is 0 for a chunk list. */
  onChunk(id: ChunkId, kind: PackKind, length: number): void;
  onGap(gap: Gap): void;
  /** Awaited after each batch of entries and each chunk list. */
  pause(): Promise<void>;
}

function packKindOf({ kind }: Entry): PackKind {
  return kind === "directory" ? "meta" : "data";
}

/** Names the chunks of trees. Over all of them, each distinct listing and chunk list is read once. */
export class TreeMarker {
  /** It keeps a table of its own in `database`. */
  constructor(private readonly database: Database, private readonly trees: TreeReader) {
    database.exec(SCHEMA);
  }

  async mark(root: Entry, marking: Marking): Promise<void> {
    const { pending, onChunk, onGap, pause } = marking;
    const walk = this.trees.walk(rootVisit(root), {
      enter: ({ entry: { content } }) =>
        !!content && this.#open(content.id, `listing ${content.depth}`, pending),
      onDamage: ({ path, entry }, error) => onGap({ id: entry.content!.id, path, entry, error }),
    });
    for await (const visits of walk) {
      for (const visit of visits) {
        const { content, size } = visit.entry;
        if (content?.depth) await this.#markList(visit, content, size, marking);
        else if (content) onChunk(content.id, packKindOf(visit.entry), size);
      }
      await pause();
    }
  }

  /** Forgets what has been read. */
  reopen(): void {
    this.database.exec("DELETE FROM opened");
  }

  /** Whether it is yet to be read. What only pending snapshots led to is read again for a real one. */
  #open(id: ChunkId, role: string, pending: boolean): boolean {
    const sql = `INSERT INTO opened VALUES (unhex(?), ?, ?)
      ON CONFLICT DO UPDATE SET pending = 0 WHERE pending > excluded.pending`;
    return this.database.run(sql, id, role, Number(pending)) > 0;
  }

  async #markList(visit: Visit, { id, depth }: Content, size: number, marking: Marking): Promise<void> {
    const { path, entry } = visit;
    const { pending, onChunk, onGap, pause } = marking;
    if (!this.#open(id, `${entry.kind} ${depth} ${size}`, pending)) return;
    onChunk(id, "meta", 0);
    let pieces: Piece[];
    try {
      // One level at a time, so that the lists which versions of a large file share are passed over.
      pieces = (await Array.fromAsync(this.trees.pieces({ content: { id, depth: 1 }, size }))).flat();
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      return onGap({ id, path, entry, error });
    }
    for (const piece of pieces) {
      if (!piece.id) continue;
      if (depth > 1) await this.#markList(visit, { id: piece.id, depth: depth - 1 }, piece.length, marking);
      else onChunk(piece.id, packKindOf(entry), piece.length);
    }
    await pause();
  }
}
