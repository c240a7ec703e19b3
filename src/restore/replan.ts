import type { FramePlace } from "../format/frame.ts";
import type { ChunkCopy, Pack } from "../repository/index/chunk_index.ts";
import { encodeFrame } from "./chunk_plan.ts";
import type { Job } from "./job.ts";
import { fileFailed } from "./outcomes.ts";
import { giveUpLargeFile } from "./partial_files.ts";
import type { ChunkWrite } from "./placement.ts";
import type { Setback } from "./plan.ts";
import { planSubstitutes } from "./substitute.ts";

/** Only a store that lists packs which it cannot give gets this far. */
const MOST_ATTEMPTS = 20;

/** With its place, as a bad cache can make a sound copy look damaged. */
function copyKey({ pack, frame, offset, length }: Omit<ChunkCopy, "id">): string {
  return `${pack.name} ${encodeFrame(frame)} ${offset} ${length}`;
}

/** Notes that a chunk has to come from elsewhere. `damaged` is the copy that is not to be tried again. */
export function setBack(
  { plan }: Job,
  { chunk, ...use }: ChunkWrite,
  reason: string,
  damaged?: { pack: Pack; frame: FramePlace },
): void {
  if (damaged) use.damaged = [...use.damaged ?? [], copyKey({ ...damaged, ...chunk })];
  use.attempts = (use.attempts ?? 0) + 1;
  plan.setbacks.add({ id: chunk.id, use, reason });
}

/** Looks for other copies of the chunks that were set back, and settles the files for which there are none. */
export async function replan(job: Job): Promise<void> {
  const { plan, repository: { index }, options } = job;
  while (!plan.setbacks.isEmpty || !plan.lost.isEmpty) {
    // A prune may have moved the chunks, even while the store was being listed; and the cache may be bad.
    for (const look of [() => index.refresh(), () => index.reloadOnce(), () => index.refresh()]) {
      if (plan.setbacks.isEmpty) break;
      await look();
      for (const setbacks of plan.setbacks.drain()) {
        for (const setback of setbacks) if (!planOtherCopy(job, setback)) plan.setbacks.add(setback);
      }
    }
    for (const setbacks of plan.setbacks.drain()) {
      for (const { use, reason } of setbacks) {
        const file = "whole" in use ? use.whole : giveUpLargeFile(job, use.part.file);
        if (file) plan.lost.add({ file, reason });
      }
    }
    for (const lost of plan.lost.drain()) {
      const substituted = options.substitute
        ? await planSubstitutes(job, lost.map(({ file }) => file))
        : undefined;
      for (const { file, reason } of lost.filter(({ file }) => !substituted?.has(file))) {
        job.report.counts.lost++;
        fileFailed(job, file, file.entry.lost ? "The snapshot marks its content as lost" : reason);
      }
    }
  }
}

function planOtherCopy({ plan, retrieval }: Job, { id, use }: Setback): boolean {
  if ("part" in use && !plan.largeFiles.get(use.part.file)) return true;
  const copy = retrieval.states.copiesOf(id).find((copy) => !use.damaged?.includes(copyKey(copy)));
  if (!copy || (use.attempts ?? 0) >= MOST_ATTEMPTS) return false;
  plan.chunks.add(copy, use);
  return true;
}
