// What restic's files and trees have become in firn. With it, a snapshot costs only what differs from those before.
import { hash } from "node:crypto";
import type { DiskMap, Scratch } from "../../../base/scratch.ts";
import type { OwnerNames } from "../../../format/backup_rules.ts";
import type { Entry } from "../../../format/entry.ts";
import { nodesOf, type ResticNode } from "../../../format/restic.ts";
import type { View } from "../../../repository/repository.ts";
import { contentIsStored } from "../../../repository/tree/needed_chunks.ts";
import type { TreeReader } from "../../../repository/tree/tree_reader.ts";
import type { SubtreeTotals } from "../../hashcache/subtree_cache.ts";
import type { CompleteBatch } from "../../items.ts";
import type { ResticBlobs } from "./restic_repository.ts";

type Stored = Pick<Entry, "size" | "content">;
type TreeTotals = SubtreeTotals & { owners: OwnerNames };

/** Stands for a file's content. */
export function contentKey({ content }: ResticNode): string {
  return content?.length === 1 ? content[0] : hash("sha256", `pieces ${content ?? []}`, "hex");
}

export class KnownContent {
  readonly #files: DiskMap<Stored & { round: number }>;
  readonly #trees: DiskMap<Stored & { round: number; totals: TreeTotals }>;
  /** The entries that are on their way down the chain, with restic's key for each. */
  readonly #awaited = new WeakMap<Entry, { key: string; totals?: TreeTotals }>();
  /** Each attempt at a snapshot is a round. A round that fails may never have stored its chunks. */
  #round = 0;
  readonly #committed = new Set<number>();

  constructor(scratch: Scratch) {
    this.#files = scratch.map();
    this.#trees = scratch.map();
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

  async file(view: View, key: string): Promise<Stored & { justRead?: true } | undefined> {
    const known = this.#files.get(key);
    if (known?.round === this.#round) return { ...known, justRead: true };
    return known && await contentIsStored(view, known) ? known : undefined;
  }

  tree(id: string): Stored & { totals: TreeTotals } | undefined {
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
  async learn(blobs: ResticBlobs, trees: TreeReader, tree: string, folder: Entry): Promise<void> {
    const cursor = trees.cursor(folder);
    for (const node of nodesOf(await blobs.readTree(tree))) {
      const entry = await cursor.seek(node.name);
      if (!entry?.content || entry.unreadableSince || entry.lost) continue;
      if (entry.kind === "directory" && node.subtree) await this.learn(blobs, trees, node.subtree, entry);
      else if (entry.kind === "file" && node.type === "file") {
        this.#files.add(contentKey(node), { size: entry.size, content: entry.content, round: -1 });
      }
    }
  }
}
