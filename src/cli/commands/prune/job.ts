import { UPKEEP_MEMORY } from "../../../api/job.ts";
import { EXIT } from "../../../api/outcome.ts";
import { prune, type PruneOptions } from "../../../maintain/prune/prune.ts";
import type { Repository } from "../../../repository/repository.ts";
import { withRepository } from "../../access/with_repository.ts";
import type { Report, Session } from "../../command.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import { withWorkers } from "../../workers.ts";
import { type PruneFlags, withCheckedFolder } from "./flags.ts";
import { pruneJson, pruneLines } from "./report.ts";

/** Prunes an open repository. A dry run takes the snapshots in `without` as forgotten. */
export async function pruneIn(
  session: Session,
  repository: Repository,
  flags: PruneFlags,
  without: readonly string[] = [],
): Promise<Report> {
  const { output, signal } = session;
  const { grace, maxDead, from, rehydrate, dryRun = false } = flags;
  let phase = "Listing";
  // A prune that does not rehydrate must not give up the copies that another has paid for.
  const job = ["prune", rehydrate ? "rehydrate" : undefined];
  return await withRetrieval(session, repository, flags, job, async (retrieval) => {
    const options: Omit<PruneOptions, "workers"> = {
      ...{ retrieval, grace, maxDead, from, rehydrate, signal },
      dryRun: dryRun ? { without } : undefined,
      onPhase: (next) => phase = next,
      onWarning: (message) => output.warn(message),
    };
    const result = await withWorkers(
      session,
      flags.workers,
      (workers) => output.withProgress(() => ({ phase }), () => prune(repository, { ...options, workers })),
      UPKEEP_MEMORY,
    );
    const pending = retrievalSummary(retrieval);
    const prices = repository.store.hasTiers ? retrieval.prices : undefined;
    return {
      exitCode: pending.offline ? EXIT.offline : EXIT.ok,
      json: {
        ...pruneJson(result, prices),
        ...pending.json,
        dryRun,
        ...pending.offline && { status: "offline" },
      },
      lines: [...pruneLines(result, prices, dryRun), ...pending.lines],
    };
  });
}

/** The summary is left to the caller. */
export async function pruneAndReport(session: Session, flags: PruneFlags): Promise<Report> {
  const checked = withCheckedFolder(flags);
  return await withRepository(session, flags, (repository) => pruneIn(session, repository, checked));
}
