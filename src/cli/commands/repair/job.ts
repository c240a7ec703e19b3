import type { Workers } from "../../../base/workers.ts";
import { PackHealth } from "../../../maintain/check/pack_health.ts";
import { withFreshRepository } from "../../../maintain/fresh_repository.ts";
import { repair } from "../../../maintain/repair/repair.ts";
import type { Repository } from "../../../repository/repository.ts";
import type { Retrieval } from "../../../retrieval/retrieval.ts";
import type { Tier } from "../../../store/tariff.ts";
import { withRepository } from "../../access/with_repository.ts";
import { existingFolder } from "../../existing_folder.ts";
import type { Report } from "../../report.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import type { Session } from "../../session.ts";
import { withWorkers } from "../../workers.ts";
import { percentToRead, type SurveyFlags } from "../check/flags.ts";
import { surveyProgress } from "../check/job.ts";
import { sourceFrom, type SourceRequest, sourceRequest } from "../check/source.ts";
import { reportRepair } from "./report.ts";

export interface RepairFlags extends SurveyFlags {
  from?: string;
  tier?: Tier;
  acceptLoss?: boolean;
  dryRun?: boolean;
}

/** What a repair works with. */
interface Workplace {
  /** The repository with its usual cache. */
  lasting: Repository;
  /** The same, read afresh from the store. */
  fresh: Repository;
  retrieval: Retrieval;
  workers: Workers;
  request?: SourceRequest;
}

async function repairIn(session: Session, place: Workplace, flags: RepairFlags): Promise<Report> {
  const { output, signal } = session;
  const { lasting, fresh, retrieval, workers, request } = place;
  const { tier, acceptLoss, dryRun = false } = flags;
  const percent = percentToRead(flags);
  const health = new PackHealth(fresh, workers, !dryRun);
  const source = request && sourceFrom(session, fresh, workers, request);
  const reading = percent > 0 ? { percent, retrieval, dryRun } : undefined;
  const progress = { phase: "Reading metadata" };
  const options = { health, workers, retrieval, reading, source, tier, acceptLoss, dryRun, signal, progress };
  const result = await output.withProgress(
    () => surveyProgress(progress, health),
    () => repair(fresh, lasting, options),
  );
  const offline = retrievalSummary(retrieval);
  const outcome = { dryRun, hasSource: !!source, pending: retrieval.pending };
  const { exitCode, json, lines } = reportRepair(output, result, outcome);
  return { exitCode, json: { ...json, ...offline.json }, lines: [...lines, ...offline.lines] };
}

/** The summary is left to the caller. */
export async function repairAndReport(session: Session, flags: RepairFlags): Promise<Report> {
  const request = flags.from === undefined
    ? undefined
    : await sourceRequest(session, existingFolder("--from", flags.from), flags, true);
  const run = (lasting: Repository, fresh: Repository, retrieval: Retrieval): Promise<Report> =>
    withWorkers(
      session,
      flags.workers,
      (workers) => repairIn(session, { lasting, fresh, retrieval, workers, request }, flags),
    );
  const afresh = (lasting: Repository, fresh: Repository): Promise<Report> =>
    withRetrieval(session, fresh, flags, ["repair"], (retrieval) => run(lasting, fresh, retrieval));
  return await withRepository(
    session,
    flags,
    (lasting) => withFreshRepository(lasting, (fresh) => afresh(lasting, fresh)),
  );
}
