import { FirnError, UsageError } from "../../../errors.ts";
import { shortId } from "../../../format/ids.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import type { Repository } from "../../../repository/repository.ts";
import { MARKER_NAME, pinningRestore } from "../../../restore/marker.ts";
import { restore } from "../../../restore/restore.ts";
import { CONFLICT_POLICIES, type ConflictPolicy } from "../../../restore/restore_options.ts";
import { restoreTasks } from "../../../restore/restore_tasks.ts";
import { resolveTarget } from "../../../restore/target.ts";
import { chosenPaths } from "../../../restore/walk_selection.ts";
import type { Workers } from "../../../streams/worker_pool.ts";
import { chosenSnapshot, withRepository } from "../../access/repository_access.ts";
import { type Define, setAction } from "../../define.ts";
import {
  addRepositoryOptions,
  addSelectionOptions,
  addWorkerOption,
  oneOf,
  repeated,
  type RepositoryFlags,
  type SelectionFlags,
  type WorkerFlags,
} from "../../options.ts";
import { recordedRun } from "../../recording/recorded_run.ts";
import { addRetrievalOptions, type RetrievalFlags } from "../../retrieval/flags.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import { offerLines } from "../../retrieval/text.ts";
import { type Session, withWorkers } from "../../session.ts";
import { eventPrinter, type RestoreSummary, summarize } from "./report.ts";

interface RestoreFlags extends RepositoryFlags, SelectionFlags, RetrievalFlags, WorkerFlags {
  path?: string[];
  conflict?: ConflictPolicy;
  substitute?: boolean;
  dryRun?: boolean;
}

interface Choice {
  snapshot: Snapshot;
  /** Stands for the flags that chose it. */
  chosenBy?: string;
}

function selector({ snapshot, tag }: SelectionFlags): string | undefined {
  return snapshot === undefined && tag === undefined ? undefined : JSON.stringify([snapshot, tag]);
}

/** A rerun keeps to the snapshot that it began with, though "latest" may have moved on. */
async function snapshotFor(
  { output }: Session,
  repository: Repository,
  flags: RestoreFlags,
  target: string,
): Promise<Choice> {
  const asked = { name: flags.name, chosenBy: selector(flags), isWhole: !flags.path };
  const unfinished = pinningRestore(target, repository.config.id, asked);
  if (!unfinished) return { snapshot: await chosenSnapshot(repository, flags), chosenBy: asked.chosenBy };
  const { snapshot: pinned, chosenBy } = unfinished;
  try {
    const snapshot = await chosenSnapshot(repository, { snapshot: pinned });
    output.note(`Carrying on with the unfinished restore of snapshot ${shortId(pinned)}.`);
    return { snapshot, chosenBy };
  } catch (error) {
    if (!(error instanceof FirnError) || error.code !== "no-snapshot") throw error;
    throw new FirnError(
      "no-snapshot",
      `The unfinished restore into ${target} is of snapshot ${shortId(pinned)}, which has been forgotten. ` +
        `Give another's id with --snapshot, or delete ${MARKER_NAME} there.`,
    );
  }
}

async function restoreSnapshot(
  session: Session,
  repository: Repository,
  flags: RestoreFlags,
  { snapshot, chosenBy, target, workers }: Choice & { target: string; workers: Workers },
): Promise<RestoreSummary> {
  const { output, signal } = session;
  const { path: paths = [], conflict, substitute, dryRun } = flags;
  // However a rerun spells it, the job must know its own copies, or they would stay for its earlier self.
  const job = [
    "restore",
    snapshot.name,
    chosenBy ?? selector({ snapshot: "latest" }),
    ...(await chosenPaths(repository.trees, snapshot, paths)).map(({ path }) => path),
  ];
  const started = output.clock();
  if (snapshot.partial) output.warn("This snapshot is partial: it holds only what its run had finished.");
  return await withRetrieval(
    session,
    repository,
    flags,
    job,
    async (retrieval) => {
      const progress = { phase: "Comparing" };
      const { counts, isRefused } = await output.withProgress(() => progress, () =>
        restore(repository, {
          ...{
            snapshot,
            target,
            paths,
            conflict,
            substitute,
            dryRun,
            workers,
            retrieval,
            progress,
            signal,
          },
          chosenBy,
          listFiles: output.flags.verbose,
          onEvent: eventPrinter(output, dryRun),
        }));
      const milliseconds = output.clock() - started;
      const { lines, ...state } = retrievalSummary(retrieval);
      return summarize(
        { snapshot, target, counts, isRefused, dryRun, substitute, milliseconds },
        { ...state, lines: dryRun ? offerLines(retrieval.quote) : lines },
      );
    },
  );
}

async function restoreCommand(outer: Session, flags: RestoreFlags, typed: string): Promise<number> {
  if (typed === "") throw new UsageError("bad-target", 'The folder\'s name is empty. Use "." for this one.');
  const target = resolveTarget(typed);
  const { json, lines, exitCode } = await recordedRun(
    outer,
    { command: "restore", flags, folder: target },
    (session, run) =>
      withWorkers(session, flags.workers, (workers) => {
        if (!flags.dryRun) workers.warmUp(restoreTasks);
        return withRepository(session, flags, async (repository) => {
          repository.keys.requireFullKey("restore");
          const choice = await snapshotFor(session, repository, flags, target);
          run.restoring(choice.snapshot.name);
          return await restoreSnapshot(session, repository, flags, { ...choice, target, workers });
        });
      }),
  );
  outer.output.summary(json, lines);
  return exitCode;
}

export const define: Define = (command, session) => {
  addSelectionOptions(command)
    .description("Bring a snapshot back into a folder. Files that are there already are not fetched again.")
    .argument("<dir>", "where the snapshot's contents go; made if need be")
    .option("--path <path>", "only this file or folder of the snapshot; may be repeated", repeated)
    .option(
      "--conflict <policy>",
      "for a file that is there and differs: skip (the default), overwrite or keep-both",
      oneOf(CONFLICT_POLICIES),
    )
    .option("--substitute", "for a lost file, take its nearest intact version from another snapshot")
    .option("--dry-run", "show what would be restored and at what price, and change nothing");
  addRepositoryOptions(addRetrievalOptions(addWorkerOption(command)));
  setAction<RestoreFlags>(command, session, [
    "firn restore ~/restored --repo /mnt/backup/firn",
    "firn restore . --name photos --snapshot 2026-06 --path 2019/italy",
    "# Put back the snapshot's version of every file that has changed:",
    "firn restore /srv --conflict overwrite",
    "# From the Archive tier: see the price, then agree to it:",
    "firn restore /srv --dry-run",
    "firn restore /srv --max-cost 20 --wait",
  ], (flags, [dir]) => restoreCommand(session, flags, dir));
};
