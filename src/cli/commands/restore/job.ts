import type { Workers } from "../../../base/workers.ts";
import type { Repository } from "../../../repository/repository.ts";
import { restore } from "../../../restore/restore.ts";
import type { ConflictPolicy } from "../../../restore/restore_options.ts";
import { restoreTasks } from "../../../restore/restore_tasks.ts";
import { chosenPaths } from "../../../restore/walk_selection.ts";
import { offerLines } from "../../../retrieval/price_text.ts";
import type { Report, Session } from "../../command.ts";
import type { RepositoryFlags, SelectionFlags, WorkerFlags } from "../../options.ts";
import type { RetrievalFlags } from "../../retrieval/flags.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import { downloadCounter } from "../../terminal/progress.ts";
import { withRepositoryAndWorkers } from "../../workers.ts";
import { Causes, eventPrinter, summarize } from "./report.ts";
import { type Choice, refuseSnapshotAsFolder, selector, snapshotFor } from "./snapshot.ts";

export interface RestoreFlags extends RepositoryFlags, SelectionFlags, RetrievalFlags, WorkerFlags {
  path?: string[];
  conflict?: ConflictPolicy;
  substitute?: boolean;
  dryRun?: boolean;
}

async function restoreSnapshot(
  session: Session,
  repository: Repository,
  flags: RestoreFlags,
  { snapshot, chosenBy, folder, target, workers }: Choice & { target: string; workers: Workers },
): Promise<Report> {
  const { output, signal } = session;
  const { path: paths = [], conflict, substitute, dryRun } = flags;
  // However a rerun spells it, the job must know its own copies, or they would stay for its earlier self.
  const job = [
    folder === undefined ? "restore" : `restore into ${folder}`,
    snapshot.name,
    chosenBy ?? selector({ snapshot: "latest" }),
    ...(await chosenPaths(repository.trees, snapshot, paths)).map(({ path }) => path),
  ];
  const started = output.clock();
  if (snapshot.partial) output.warn("This snapshot is partial: it holds only what its run had finished.");
  return await withRetrieval(session, repository, flags, job, async (retrieval) => {
    const progress = { phase: "Comparing" };
    const causes = new Causes(output);
    const withDownload = downloadCounter(repository.store.traffic);
    const options = {
      ...{ snapshot, chosenBy, folder, target, paths, conflict, substitute, dryRun },
      ...{ workers, retrieval, progress, signal },
      listFiles: output.flags.verbose,
      onEvent: eventPrinter(output, causes, dryRun),
    };
    const { counts, isRefused } = await output.withProgress(
      () => withDownload(progress, retrieval.quote.bytes),
      () => restore(repository, options),
    ).finally(() => causes.print());
    const milliseconds = output.clock() - started;
    const { lines, ...state } = retrievalSummary(retrieval);
    return summarize(
      { snapshot, target, counts, isRefused, dryRun, substitute, milliseconds },
      { ...state, lines: dryRun ? offerLines(retrieval.quote) : lines },
    );
  });
}

/** The summary is left to the caller. `onChosen` is told the backup's name, once that is known. */
export function restoreAndReport(
  session: Session,
  flags: RestoreFlags,
  { typed, target }: { typed: string; target: string },
  onChosen: (name: string) => void,
): Promise<Report> {
  const needed = flags.dryRun ? [] : [restoreTasks];
  return withRepositoryAndWorkers(session, flags, { needed }, async (repository, workers) => {
    repository.keys.requireFullKey("restore");
    await refuseSnapshotAsFolder(repository, flags, typed);
    const choice = await snapshotFor(session, repository, flags, target);
    onChosen(choice.snapshot.name);
    return await restoreSnapshot(session, repository, flags, { ...choice, target, workers });
  });
}
