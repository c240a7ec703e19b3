// A restore is two chains with the price between them. The first reads metadata alone, and writes nothing:
//
//   selection.ts → look_at_target.ts → conflicts.ts → plan.ts
//
// The second downloads what the plan needs, pack by pack, and has the workers write it:
//
//   retrieval → the reader → write_files.ts → (on a worker) write_tasks.ts → folder_writer.ts
//
// Last, deletion.ts has extras.ts find what the snapshot lacks, and counts or deletes it.
//
// target.ts keeps the target folder and its marker, and folders.ts the folders below it. Every write goes
// through a folder that folder_cursor.ts has opened, so that no symlink can lead it out of the target.
import type { Context } from "../base/context.ts";
import { withUsableMode } from "../format/snapshot.ts";
import { ContentComparer } from "../local/compare.ts";
import { readRuns } from "../repository/read/fetch_plan.ts";
import type { View } from "../repository/repository.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import { type ConflictPolicy, settleConflicts } from "./conflicts.ts";
import { ExtraFiles, type ExtrasOptions } from "./deletion.ts";
import { TargetFolders } from "./folders.ts";
import { lookAtTarget } from "./look_at_target.ts";
import { replanFailed } from "./lost_files.ts";
import { refuseMisplaced } from "./misplaced.ts";
import { type OwnerPolicy, Owners } from "./owners.ts";
import { planFiles, RestorePlan } from "./plan.ts";
import { type RestoreCounts, type RestoreEvent, RestoreReport } from "./report.ts";
import type { Selection } from "./selection.ts";
import { Target } from "./target.ts";
import { countDownloads, FileWriter } from "./write_files.ts";

/** To give so many their metadata takes longer than a sync with little to write. */
const MANY_FOLDERS = 1000;

export interface RestoreOptions extends ExtrasOptions {
  selection: Selection;
  /** The folder to restore into. It is made if need be. */
  target: string;
  conflict?: ConflictPolicy;
  owners?: OwnerPolicy;
  /** Takes the nearest intact version of a lost file from another snapshot. */
  substitute?: boolean;
  /** Stands for the flags that chose the snapshot. A rerun with the same ones gets the same snapshot. */
  chosenBy?: string;
  /** Kept in the marker: the target's full path when the restore began. */
  folder?: string;
  listFiles?: boolean;
}

export interface RestoreOutcome {
  /** In a dry run, what a real one would do. */
  counts: RestoreCounts;
  /** The price was not agreed to, and nothing was written. */
  isRefused: boolean;
  /** `--delete` did not do all that it should. */
  keptExtras?: boolean;
}

/** Brings a snapshot into a folder. */
export async function restoreInto(
  context: Context<RestoreEvent>,
  view: View,
  retrieval: Retrieval,
  options: RestoreOptions,
): Promise<RestoreOutcome> {
  const { signal, workers } = context;
  const { selection, conflict = "skip", substitute, chosenBy, folder, dryRun, listFiles } = options;
  view.keys.requireFullKey("restore");
  const { snapshot, paths, narrowedBy } = selection;
  const deletes = options.deletion !== undefined;
  const policy = { conflict, snapshotId: snapshot.id, dryRun, deletes };
  const report = new RestoreReport(context, { dryRun, listFiles });
  const { counts } = report;
  const owners = new Owners(snapshot.owners, options.owners, report);
  const above = selection.way.slice(0, -1).map(({ entry }) => owners.apply(withUsableMode(snapshot, entry)));
  using target = new Target(options.target, { root: owners.apply(selection.top.entry), above }, {
    repository: view.store.directory,
    cache: view.local.directory,
  });
  if (!target.resumed) retrieval.spareEarlier();
  using scratch = view.local.newScratch();
  const comparer = new ContentComparer(view, workers, scratch);
  const folders = new TargetFolders(target, scratch, policy, report, signal);
  const plan = new RestorePlan(
    view,
    scratch,
    target,
    comparer,
    report,
    (id) => retrieval.states.copiesOf(id),
  );
  const replan = (): Promise<boolean> =>
    replanFailed(plan, view, { selection, owners, substitute, dryRun }, report);
  const extras = new ExtraFiles(context, { view, selection, target, comparer, scratch, report }, options);
  if (deletes && target.found) await refuseMisplaced(view.trees, selection, target.path);

  await selection.walk((entry) => owners.admit(entry), report)
    .pipeThrough(lookAtTarget(target, folders, scratch, policy, report))
    .pipeThrough(settleConflicts(target.path, comparer, policy, report))
    .pipeTo(planFiles(plan, conflict, report), { signal });
  await replan();
  view.metadata.closeFrames();

  if (dryRun) {
    await retrieval.plan(plan.fetches.needs());
    report.restored(counts.pending, 0);
    await extras.settle();
    return { counts, isRefused: false, keptExtras: extras.isUnfinished };
  }
  await extras.agreeToReplace();
  report.startWriting();
  // A refused restore leaves no marker, which would keep the folder from being archived.
  if (!await retrieval.agree(plan.fetches.needs()) && !target.resumed) return { counts, isRefused: true };

  target.begin(
    {
      ...{ repository: view.config.id, snapshot: snapshot.id, name: snapshot.name },
      ...{ chosenBy, folder, paths, narrowedBy },
    },
    report,
  );
  await folders.make();
  await using writer = new FileWriter(plan, workers, report, {
    ...{
      secrets: view.keys.secrets,
      snapshotId: snapshot.id,
      overwrite: conflict === "overwrite",
      deletes,
      listFiles,
    },
    ...{ root: target.path, token: target.token, staging: target.staging, blocked: target.blocked },
  });
  do {
    await retrieval.deliver(plan.fetches.needs())
      .pipeThrough(countDownloads(counts, signal))
      .pipeThrough(readRuns(plan.fetches, (run, from) => writer.openAndWrite(run, from), writer.threads))
      .pipeTo(retrieval.receipts((pack) => writer.tookAllOf(pack) ? retrieval.done(pack) : undefined), {
        signal,
      });
  } while (await replan());
  await writer.writeLocal(signal);

  const ended = counts.pending === 0;
  if (ended && target.resumed) await folders.sweepTemporaries(paths);
  await folders.removeDisplaced();
  await extras.settle();
  await (folders.planned.length < MANY_FOLDERS
    ? folders.finish()
    : writer.syncDuring(() => folders.finish()));
  target.finish(ended, report);
  return { counts, isRefused: false, keptExtras: extras.isUnfinished };
}
