// Mends a repository from a copy of it, by copying the other way: what has no good copy here is stored again.
import type { Context } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import type { DiskMap, Scratch } from "../../base/scratch.ts";
import type { Entry } from "../../format/entry.ts";
import type { ChunkId } from "../../format/ids.ts";
import { originalId, type Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { pairEntries } from "../../repository/tree/tree_diff.ts";
import { contentKey, TreeReader } from "../../repository/tree/tree_reader.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { copyTrees, type TreeCopyOptions } from "../copy/copy.ts";

/** An open copy of the repository. */
export interface SecondCopy {
  view: View;
  /** Listed before the view was taken. */
  snapshots: readonly Snapshot[];
  retrieval: Retrieval;
  smallFileSize?: number;
}

/** Leaves out the entries that `isKept` denies, by their listing and their name. */
class FilteredTrees extends TreeReader {
  constructor({ metadata }: View, private readonly isKept: DiskMap<boolean>) {
    super(metadata);
  }

  /** It shares no lines between listings, because one may keep a line that another leaves out. */
  override async *listing(directory: Entry, from?: string): AsyncGenerator<Entry[]> {
    for await (const entries of super.listing(directory, from)) {
      yield entries.filter(({ name }) => this.isKept.get(`${contentKey(directory)} ${name}`) !== false);
    }
  }
}

/**
 * Returns the copy's trees without the files that were purged here, which a repair must not bring back. What cannot
 * be compared may be needed, and stays. Each pair is a snapshot of the copy, and ours for it.
 */
async function withoutPurged(
  copy: View,
  ours: TreeReader,
  pairs: readonly (readonly [Snapshot, Snapshot])[],
  scratch: Scratch,
): Promise<TreeReader> {
  if (!pairs.some(([, own]) => own.purged)) return copy.trees;
  const [isKept, seen] = [scratch.map<boolean>(), scratch.set()];
  for (const [theirs, own] of pairs) {
    await pairEntries([copy.trees, ours], [theirs.root, own.root], seen, (entries, folder) => {
      for (const [{ name }, same] of entries) {
        const key = `${contentKey(folder)} ${name}`;
        if (same) isKept.set(key, true);
        else isKept.add(key, false);
      }
    });
  }
  return new FilteredTrees(copy, isKept);
}

/**
 * With the same secrets, any chunk of the copy may serve. With other secrets, only the copies of these very
 * snapshots say which content is meant. A dry run stores nothing, and tells the price.
 */
export async function storeFromCopy(
  context: Context,
  repository: View,
  snapshots: readonly Snapshot[],
  { view, retrieval, smallFileSize, ...copy }: SecondCopy,
  writing: Pick<TreeCopyOptions, "tier" | "parity" | "dryRun" | "onPack">,
): Promise<void> {
  const options = { ...writing, retrieval, smallFileSize };
  await repository.index.refresh();
  if (view.config.id === repository.config.id) {
    const read = (id: ChunkId): ReturnType<View["metadata"]["read"]> =>
      repository.metadata.read(id)
        .catch((error) => error instanceof DamageError ? view.metadata.read(id) : Promise.reject(error));
    await copyTrees(context, view, repository, snapshots, { ...options, trees: new TreeReader({ read }) });
    return;
  }
  const own = new Map(snapshots.map((snapshot) => [originalId(snapshot), snapshot]));
  const theirs = copy.snapshots.filter((snapshot) => own.has(originalId(snapshot)));
  const pairs = theirs.map((snapshot) => [snapshot, own.get(originalId(snapshot))!] as const);
  using scratch = repository.local.newScratch();
  const trees = await withoutPurged(view, repository.trees, pairs, scratch);
  await copyTrees(context, view, repository, theirs, { ...options, pairs, trees });
}
