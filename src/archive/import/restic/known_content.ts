// What restic's files and trees have become in firn. With it, a snapshot costs only what differs from those before.
import { hash } from "node:crypto";
import type { DiskMap, DiskSet, Scratch } from "../../../base/scratch.ts";
import type { OwnerNames } from "../../../format/backup_rules.ts";
import type { Piece } from "../../../format/content.ts";
import type { Entry } from "../../../format/entry.ts";
import type { ResticNode } from "../../../format/restic.ts";
import type { View } from "../../../repository/repository.ts";
import { contentIsStored } from "../../../repository/tree/needed_chunks.ts";
import type { TreeReader } from "../../../repository/tree/tree_reader.ts";
import type { SubtreeTotals } from "../../../format/subtree.ts";
import type { CompleteBatch } from "../../items.ts";
import { readNodes, type ResticRoot } from "./find_root.ts";
import { BlobCursor, type KnownChunks, LARGE_FILE_BYTES } from "./large_file.ts";
import type { ResticBlobs } from "./restic_repository.ts";

type StoredContent = Pick<Entry, "size" | "content">;
type TreeTotals = SubtreeTotals & { owners: OwnerNames };

const EARLIER_RUN = -1;

/** Stands for a file's content. */
export function contentKey({ content }: ResticNode): string {
  return content?.length === 1 ? content[0] : hash("sha256", `pieces ${content ?? []}`, "hex");
}

export class KnownContent {
  readonly #files: DiskMap<StoredContent & { round: number }>;
  readonly #trees: DiskMap<StoredContent & { round: number; totals: TreeTotals }>;
  /** The chunks of large files, by where they start. */
  readonly #chunks: DiskMap<{ piece: Piece; digest: string; round: number }>;
  readonly #chunked: DiskSet;
  /** The entries that are on their way down the chain, with restic's key for each. */
  readonly #awaited = new WeakMap<Entry, { key: string; totals?: TreeTotals }>();
  /** Each attempt at a snapshot is a round. A round that fails may never have stored its chunks. */
  #round = 0;
  readonly #committed = new Set<number>();

  constructor(scratch: Scratch) {
    this.#files = scratch.map();
    this.#trees = scratch.map();
    this.#chunks = scratch.map();
    this.#chunked = scratch.set();
  }

  startRound(): void {
    this.#round++;
  }

  /** Says that the last round has become a snapshot. */
  commitRound(): void {
    this.#committed.add(this.#round);
  }

  /** For when chunks have gone from the repository. Files are looked up one by one anyway. */
  forgetTrees(): void {
    this.#trees.clear();
  }

  /** Without a `view` to look the content up in, it is taken on trust. */
  async file(key: string, view?: View): Promise<StoredContent | undefined> {
    const known = this.#files.get(key);
    return known && (known.round === this.#round || !view || await contentIsStored(view, known))
      ? known
      : undefined;
  }

  /** Whether a blob has been part of a large file. It is then unlikely to be needed again. */
  hasChunked(id: string): boolean {
    return this.#chunked.has(id);
  }

  chunksIn({ index }: View): KnownChunks {
    return {
      find: (cursor) => {
        const known = this.#chunks.get(cursor.start);
        if (!known || known.digest !== cursor.span(known.piece.length).digest) return undefined;
        return known.round === this.#round || index.hasGoodCopy(known.piece.id!) ? known.piece : undefined;
      },
      note: (cursor, piece) => this.#noteChunk(cursor, piece, this.#round),
    };
  }

  #noteChunk(cursor: BlobCursor, piece: Piece, round: number): void {
    const { blobs, digest } = cursor.span(piece.length);
    this.#chunks.set(cursor.start, { piece, digest, round });
    for (const id of blobs) this.#chunked.add(id);
  }

  tree(id: string): StoredContent & { totals: TreeTotals } | undefined {
    const known = this.#trees.get(id);
    return known && this.#committed.has(known.round) ? known : undefined;
  }

  /** Notes the entry's content once it has one. `totals` is for a folder. */
  expect(entry: Entry, key: string, totals?: TreeTotals): void {
    this.#awaited.set(entry, { key, totals });
  }

  /** `isWhole` says that nothing has been unreadable so far. */
  record(items: CompleteBatch["items"], isWhole: boolean): void {
    for (const item of items) {
      const entry = item.type === "leave" ? item.listed : item.type === "entry" ? item.entry : undefined;
      const awaited = entry && this.#awaited.get(entry);
      if (!awaited) continue;
      const known = { size: entry.size, content: entry.content, round: this.#round };
      if (!awaited.totals) this.#files.set(awaited.key, known);
      else if (isWhole) this.#trees.set(awaited.key, { ...known, totals: awaited.totals });
    }
  }

  /** Learns the files of a restic tree from the folder that an earlier run has made of it. */
  async learn(
    blobs: ResticBlobs,
    trees: TreeReader,
    root: ResticRoot,
    folder: Entry,
    tree = root.tree,
  ): Promise<void> {
    const cursor = trees.cursor(folder);
    for (const node of await readNodes(blobs, root, tree)) {
      const entry = await cursor.seek(node.name);
      if (!entry?.content || entry.unreadableSince || entry.lost) continue;
      if (entry.kind === "directory" && node.subtree) {
        await this.learn(blobs, trees, root, entry, node.subtree);
      } else if (entry.kind === "file" && node.type === "file") {
        this.#files.add(contentKey(node), { size: entry.size, content: entry.content, round: EARLIER_RUN });
        if (entry.size < LARGE_FILE_BYTES) continue;
        const position = new BlobCursor(node.content!.map((id) => blobs.locate(id)[0]));
        for await (const pieces of trees.pieces(entry)) {
          for (const piece of pieces) {
            this.#noteChunk(position, piece, EARLIER_RUN);
            position.advance(piece.length);
          }
        }
      }
    }
  }
}
