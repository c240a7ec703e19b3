import type { Entry } from "../../format/entry.ts";
import { rootVisit, type TreeReader, type Visit } from "../../repository/tree/tree_reader.ts";
import { KiB, MiB } from "../../base/buffers.ts";

const SAMPLE_SIZE = 200;
const SIZE_CLASSES = [4 * KiB, 1 * MiB, 100 * MiB, Infinity];

/** Files from all over the tree, with a fair share for each size class. */
export async function sampleOf(trees: TreeReader, root: Entry): Promise<Visit[]> {
  const classes = SIZE_CLASSES.map(() => ({ visits: [] as Visit[], seen: 0, stride: 1 }));
  for await (const visits of trees.walk(rootVisit(root))) {
    for (const visit of visits) {
      if (visit.entry.kind === "directory" || visit.unreadableSince) continue;
      const group = classes[SIZE_CLASSES.findIndex((limit) => visit.entry.size < limit)];
      if (group.seen++ % group.stride === 0) group.visits.push(visit);
      if (group.visits.length < 2 * SAMPLE_SIZE) continue;
      // The number of files is not known yet, so a full class is thinned out.
      group.visits = group.visits.filter((_, at) => at % 2 === 0);
      group.stride *= 2;
    }
  }
  let room = SAMPLE_SIZE;
  return classes.map(({ visits }) => visits).sort((a, b) => a.length - b.length).flatMap((visits, at) => {
    const share = Math.min(visits.length, Math.floor(room / (classes.length - at)));
    room -= share;
    return Array.from({ length: share }, (_, pick) => visits[Math.floor(pick * visits.length / share)]);
  });
}
