import type { ChunkBatch, Flush } from "../../repository/write/chunk_stream.ts";
import { saveIndex } from "../../repository/save_index.ts";
import { generatorStage, type Stage } from "../../base/stages.ts";
import { MINUTE } from "../../base/time.ts";
import { checkWalkedTree } from "../guards.ts";
import type { Batch } from "../items.ts";
import { publishPartial } from "../partial_snapshots.ts";
import type { Pass } from "../pass.ts";
import type { TreeBuilder } from "./tree_builder.ts";

const DEFAULT_PARTIAL_EVERY = 360 * MINUTE;
const LONGEST_BETWEEN_CHECKPOINTS = 30 * MINUTE;

/** Gives a function that says what is due now, if anything. Checkpoints end packs early, so they thin out. */
function checkpoints(pass: Pass, tree: TreeBuilder): () => Flush["onDurable"] | undefined {
  const { partialEvery = DEFAULT_PARTIAL_EVERY, dryRun, source } = pass.options;
  const start = performance.now();
  let nextSave = MINUTE, nextPartial = partialEvery;
  return () => {
    const elapsed = performance.now() - start;
    const partialIsDue = elapsed >= nextPartial && source.kind === "folder" && pass.counts.files > 0;
    if (dryRun || pass.root || (elapsed < nextSave && !partialIsDue)) return undefined;
    nextSave = elapsed + Math.min(Math.max(elapsed, MINUTE), LONGEST_BETWEEN_CHECKPOINTS);
    tree.saveHashcache();
    if (!partialIsDue) return () => saveIndex(pass.repository);
    nextPartial = elapsed + partialEvery;
    const root = tree.rootSoFar()!;
    const counts = { ...pass.counts };
    return () => publishPartial(pass, root, counts);
  };
}

/** Adds the listings to the chunks of the files. It sets `pass.root`, or fails if a guard refuses the tree. */
export function buildListings(pass: Pass, tree: TreeBuilder): Stage<Batch, ChunkBatch | Flush> {
  const due = checkpoints(pass, tree);
  return generatorStage(async function* (batches) {
    for await (const { items, spent } of batches) {
      for (const item of items) tree.add(item);
      const onDurable = due();
      yield { chunks: tree.chunks.splice(0), spent };
      if (onDurable) yield { onDurable };
    }
    await checkWalkedTree(pass);
  });
}
