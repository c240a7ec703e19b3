import type { Entry } from "../../format/entry.ts";
import { contentIsStored } from "../../repository/tree/needed_chunks.ts";
import type { Stage } from "../../base/stages.ts";
import type { Batch } from "../items.ts";
import type { Pass } from "../pass.ts";

/** Marks the entries whose content the repository lacks and the source cannot give again. */
export function markLost(pass: Pass): Stage<Batch, Batch> {
  const { repository } = pass;
  const isStored = async (entry: Entry): Promise<boolean> =>
    await contentIsStored(repository, entry) ||
    await repository.index.reloadOnce().then(() => contentIsStored(repository, entry));
  return new TransformStream({
    async transform(batch, output): Promise<void> {
      for (const item of batch.items) {
        if (item.type !== "entry" || !item.entry.content) continue;
        item.entry.lost = await isStored(item.entry) ? undefined : true;
        if (!item.entry.lost) continue;
        const only = item.entry.cloudOnly ? "only its pointer is here" : "it cannot be read here";
        pass.problem(
          item.path,
          `the repository has no good copy of its content, and ${only}. Run \`firn check\``,
        );
      }
      output.enqueue(batch);
    },
  });
}
