import type { Job } from "./job.ts";
import type { Outcome, Placement } from "./placement.ts";

export function fileFailed({ plan, report }: Job, file: Placement, reason: string): void {
  if (file.linkGroup && plan.links.firstName(file)?.state === "planned") {
    plan.links.setFirstName(file, "failed");
  }
  report.plannedFileFailed(file.path, reason);
}

/** Takes in what a task did. */
export function record(job: Job, { placed, bytes, notUpdated, notable, failed, remarks }: Outcome): void {
  const { plan, report, options } = job;
  report.restored(placed, bytes);
  report.counts.metadataOnly -= notUpdated;
  for (const file of notable) {
    const { path, linkGroup, substitute } = file;
    if (linkGroup && plan.links.firstName(file)?.state === "planned") {
      plan.links.setFirstName(file, "restored");
    }
    if (substitute) report.substituted(path, substitute.snapshot, substitute.time);
    if (options.listFiles) report.tell({ kind: "restored", path });
  }
  for (const { file, reason } of failed) fileFailed(job, file, reason);
  for (const about of remarks) report.remarks(about.path, about.remarks);
}
