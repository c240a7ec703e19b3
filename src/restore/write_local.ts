import { mapEach } from "../base/stages.ts";
import type { Job } from "./job.ts";
import { fileFailed, record } from "./outcomes.ts";
import type { LocalWork } from "./restore_tasks.ts";

async function runAll(job: Job, batches: Iterable<LocalWork[]>): Promise<void> {
  const outcomes = mapEach(batches, job.tasks.size * 2, (work) => job.tasks.run("writeLocal", work));
  for await (const outcome of outcomes) {
    job.options.signal?.throwIfAborted();
    record(job, outcome);
    job.report.advance(outcome.placed, outcome.bytes);
  }
}

/** The names of a file that is still pending stay pending with it. */
function* links(job: Job): Generator<LocalWork[]> {
  for (const members of job.plan.links.members.drain()) {
    yield members.flatMap((file): LocalWork[] => {
      const { state, path } = job.plan.links.firstName(file)!;
      if (state === "failed") fileFailed(job, file, `It is a hard link to ${path}, which was not restored`);
      return state === "restored" ? [{ action: "link", file, existing: path }] : [];
    });
  }
}

/** Makes all that needs no download: empty files, symlinks and devices, and then hard links. */
export async function writeLocal(job: Job): Promise<void> {
  await runAll(job, job.plan.local.drain());
  await runAll(job, links(job));
}
