import { PackHealth } from "../../../maintain/check/pack_health.ts";
import { withFreshRepository } from "../../../maintain/fresh_repository.ts";
import { repair } from "../../../maintain/repair/repair.ts";
import type { Repository } from "../../../repository/repository.ts";
import type { Retrieval } from "../../../retrieval/retrieval.ts";
import { type Tier, TIERS } from "../../../store/store.ts";
import { withRepository } from "../../access/repository_access.ts";
import { type Define, setAction } from "../../define.ts";
import { existingFolder } from "../../existing_folder.ts";
import { addRepositoryOptions, addWorkerOption, oneOf } from "../../options.ts";
import { addRetrievalOptions } from "../../retrieval/flags.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import { type Session, withWorkers } from "../../session.ts";
import { addReadDataOption, addSourceOptions, percentToRead, type SurveyFlags } from "../check/flags.ts";
import { surveyProgress } from "../check/job.ts";
import { sourceFrom, sourceRequest } from "../check/source.ts";
import { reportRepair } from "./report.ts";

interface RepairFlags extends SurveyFlags {
  from?: string;
  tier?: Tier;
  acceptLoss?: boolean;
  dryRun?: boolean;
}

async function repairAndReport(session: Session, flags: RepairFlags): Promise<number> {
  const { output, signal } = session;
  const { from, tier, acceptLoss, dryRun = false } = flags;
  const request = from === undefined
    ? undefined
    : await sourceRequest(session, existingFolder("--from", from), flags, true);
  const percent = percentToRead(flags);
  const run = (lasting: Repository, fresh: Repository, retrieval: Retrieval): Promise<number> =>
    withWorkers(session, flags.workers, async (workers) => {
      const health = new PackHealth(fresh, workers, !dryRun);
      const source = request && sourceFrom(session, fresh, workers, request);
      const reading = percent > 0 ? { percent, retrieval, dryRun } : undefined;
      const progress = { phase: "Reading metadata" };
      const options = {
        health,
        workers,
        retrieval,
        reading,
        source,
        tier,
        acceptLoss,
        dryRun,
        signal,
        progress,
      };
      const result = await output.withProgress(
        () => surveyProgress(progress, health),
        () => repair(fresh, lasting, options),
      );
      const offline = retrievalSummary(retrieval);
      const { exitCode, json, lines } = reportRepair(output, result, {
        dryRun,
        hasSource: !!source,
        pending: retrieval.pending,
      });
      output.summary({ ...json, ...offline.json }, [...lines, ...offline.lines]);
      return exitCode;
    });
  return await withRepository(
    session,
    flags,
    (lasting) =>
      withFreshRepository(
        lasting,
        (fresh) =>
          withRetrieval(session, fresh, flags, ["repair"], (retrieval) => run(lasting, fresh, retrieval)),
      ),
  );
}

export const define: Define = (command, session) => {
  command
    .description(
      "Mend what check has found: rebuild toc/ and index/, save what damaged packs still hold, and store lost " +
        "listings and chunks again. It deletes no snapshot and no pack, and lists what stays lost.",
    )
    .option("--from <dir>", "look for lost chunks in this folder's files, whatever they are called")
    .option("--name <name>", "the backup that this folder is the source of")
    .option("--accept-loss", "give up what stays lost, so that check passes and prune may run")
    .option("--dry-run", "say what would be done, and change nothing")
    .option(
      "--tier <tier>",
      "for file content stored again (default: that of the damaged pack)",
      oneOf(TIERS),
    );
  addRepositoryOptions(addRetrievalOptions(addSourceOptions(addWorkerOption(addReadDataOption(command)))));
  setAction<RepairFlags>(command, session, [
    "firn repair --dry-run",
    "firn repair --from ~/photos",
    "# When no copy is left anywhere:",
    "firn repair --accept-loss",
  ], (flags) => repairAndReport(session, flags));
};
