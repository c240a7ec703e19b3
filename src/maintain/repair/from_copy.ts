// Mends a repository from a copy of it, by copying the other way: what has no good copy here is stored again.
import type { Context } from "../../base/context.ts";
import { DamageError } from "../../base/errors.ts";
import type { ChunkId } from "../../format/ids.ts";
import { originalId, type Snapshot } from "../../format/snapshot.ts";
import type { View } from "../../repository/repository.ts";
import { TreeReader } from "../../repository/tree/tree_reader.ts";
import type { Retrieval } from "../../retrieval/retrieval.ts";
import { copyTrees, type TreeCopyOptions } from "../copy/copy.ts";
import { TreesWithoutPurged } from "./without_purged.ts";

/** An open copy of the repository. */
export interface SecondCopy {
  view: View;
  /** Listed before the view was taken. */
  snapshots: readonly Snapshot[];
  retrieval: Retrieval;
  smallFileSize?: number;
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
  const trees = await TreesWithoutPurged.of(view, repository.trees, pairs, scratch);
  await copyTrees(context, view, repository, theirs, { ...options, pairs, trees });
}
