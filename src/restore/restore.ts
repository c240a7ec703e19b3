import { withUsableMode } from "../format/snapshot.ts";
import type { Repository } from "../repository/repository.ts";
import type { Visit } from "../repository/tree/tree_reader.ts";
import { Retrieval } from "../retrieval/retrieval.ts";
import { compareWithTarget } from "./compare.ts";
import { fetchPacks } from "./fetch_packs.ts";
import { finishFolders, makeFolders } from "./folders.ts";
import type { Job } from "./job.ts";
import { lookAtTarget } from "./look_at_target.ts";
import { Plan } from "./plan.ts";
import { planFiles } from "./plan_files.ts";
import { replan } from "./replan.ts";
import { Report } from "./report.ts";
import type { RestoreOptions, RestoreResult } from "./restore_options.ts";
import { restoreTasks } from "./restore_tasks.ts";
import { sweepTemporaries } from "./sweep.ts";
import { Target } from "./target.ts";
import { chosenPaths, walkSelection } from "./walk_selection.ts";
import { writeLocal } from "./write_local.ts";

/** Brings a snapshot into a folder. Call `index.refresh()` first, after picking the snapshot. */
export async function restore(repository: Repository, options: RestoreOptions): Promise<RestoreResult> {
  if (!options.retrieval) {
    const retrieval = await Retrieval.open(repository, { signal: options.signal });
    return await restore(repository, { ...options, retrieval }).finally(() => retrieval.close(false));
  }
  repository.keys.requireFullKey("restore");
  const chosen = await chosenPaths(repository.trees, options.snapshot, options.paths);
  using target = new Target(options.target, repository.store.directory, repository.local.directory);
  if (!target.resumed) options.retrieval.spareEarlier();
  using plan = new Plan(repository.local);
  const blocked = new Map<string, string>();
  const report = new Report(options);
  const job = { repository, options, retrieval: options.retrieval, target, plan, report, blocked };
  await run(job, chosen);
  return { counts: report.counts, isRefused: !options.dryRun && !target.isBegun };
}

async function run(shared: Omit<Job, "tasks">, chosen: Visit[]): Promise<void> {
  const { repository, options, retrieval, target, plan, report } = shared;
  const { snapshot, chosenBy, folder, signal } = options;
  let job = withTasks(shared);

  await ReadableStream.from(walkSelection(job, chosen))
    .pipeThrough(lookAtTarget(job))
    .pipeThrough(compareWithTarget(job))
    .pipeTo(planFiles(job), { signal });
  await replan(job);
  const packs = await retrieval.plan(plan.chunks.needs());
  if (options.dryRun) return report.restored(report.counts.pending, 0);
  report.startWriting();

  // A refused restore leaves no marker, which would keep the folder from being archived.
  if (!await retrieval.agree() && !target.resumed) return;

  const paths = chosen.map(({ path }) => path);
  const root = withUsableMode(snapshot, snapshot.root);
  target.begin(
    { repository: repository.config.id, snapshot: snapshot.id, name: snapshot.name, chosenBy, folder, paths },
    root,
    report,
  );
  await makeFolders(job);
  job = withTasks(job);
  await fetchPacks(job, packs);
  while (!plan.setbacks.isEmpty) {
    await replan(job);
    await fetchPacks(job, await retrieval.plan(plan.chunks.needs()));
  }
  await writeLocal(job);

  const ended = report.counts.pending === 0;
  if (ended && target.resumed) await sweepTemporaries(job, paths);
  await finishFolders(job);
  target.finish(root, ended, report);
}

/** The workers get a copy of `blocked` as it is when they first use the result. */
function withTasks(job: Omit<Job, "tasks">): Job {
  const { repository, options, target, blocked } = job;
  const tasks = options.workers.use(restoreTasks, {
    secrets: repository.keys.secrets,
    root: target.path,
    token: target.token,
    snapshotId: options.snapshot.id,
    overwrite: options.conflict === "overwrite",
    listFiles: options.listFiles ?? false,
    blocked,
    staging: target.staging,
    namingLock: new Int32Array(new SharedArrayBuffer(4)),
  });
  return { ...job, tasks };
}
