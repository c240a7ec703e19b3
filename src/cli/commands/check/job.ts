import { UPKEEP_MEMORY } from "../../../api/job.ts";
import { EXIT } from "../../../api/outcome.ts";
import type { Progress } from "../../../base/context.ts";
import { UsageError } from "../../../base/errors.ts";
import type { Workers } from "../../../base/workers.ts";
import { check } from "../../../maintain/check/check.ts";
import { PackHealth } from "../../../maintain/check/pack_health.ts";
import type { DataRead } from "../../../maintain/check/read_data.ts";
import type { Source } from "../../../maintain/check/source.ts";
import type { MaintenanceProgress } from "../../../maintain/check/survey.ts";
import { withFreshRepository } from "../../../maintain/fresh_repository.ts";
import { verifyTasks } from "../../../repository/read/verify_pack.ts";
import { isOffline } from "../../../repository/index/chunk_index.ts";
import type { Repository } from "../../../repository/repository.ts";
import type { Retrieval } from "../../../retrieval/retrieval.ts";
import type { Report } from "../../report.ts";
import { retrievalSummary, withRetrieval } from "../../retrieval/retrieval.ts";
import type { Session } from "../../session.ts";
import { withRepositoryAndWorkers } from "../../workers.ts";
import { type CheckFlags, percentToRead } from "./flags.ts";
import { compareAndReport, localSource, snapshotToCompare } from "./local.ts";
import { type CheckFindings, reportFindings } from "./report.ts";
import { sourceFrom } from "./source.ts";

/** From worst to best. */
const STATUSES = new Map<number, string>([
  [EXIT.failed, "damaged"],
  [EXIT.partial, "partial"],
  [EXIT.skipped, "skipped"],
  [EXIT.offline, "offline"],
  [EXIT.ok, "ok"],
]);

export function surveyProgress(progress: MaintenanceProgress, health: PackHealth): Progress {
  return { ...progress, bytes: progress.totalBytes === undefined ? undefined : health.verifier.bytes };
}

/** Leaving archived packs alone is a choice, not an unfinished job, unless the user has asked for them. */
function awaitsData({ pending }: Retrieval, { notChecked }: DataRead, flags: CheckFlags): boolean {
  if (!pending) return false;
  const asked = flags.yes || flags.wait || flags.maxCost !== undefined || flags.priority !== undefined;
  return asked || pending.readyAt !== undefined || !notChecked.every(isOffline);
}

async function checkStore(
  session: Session,
  fresh: Repository,
  workers: Workers,
  source: Source | undefined,
  flags: CheckFlags,
  warnOnce: Repository["warn"],
): Promise<CheckFindings & { awaits?: boolean }> {
  const { output, signal } = session;
  const health = new PackHealth(fresh, workers, true);
  const progress = { phase: "Reading metadata" };
  const percent = percentToRead(flags);
  const run = async (retrieval?: Retrieval): Promise<CheckFindings & { awaits?: boolean }> => {
    const reading = retrieval && { percent, retrieval };
    const result = await output.withProgress(
      () => surveyProgress(progress, health),
      () => check(fresh, { health, reading, source, signal, progress }),
    );
    const findings = reportFindings(output, fresh, health, result, source !== undefined, warnOnce);
    if (!retrieval) return findings;
    const { json, lines } = retrievalSummary(retrieval);
    const awaits = awaitsData(retrieval, result.read!, flags);
    return { ...findings, awaits, json: { ...findings.json, ...json }, lines: [...findings.lines, ...lines] };
  };
  return await (percent > 0 ? withRetrieval(session, fresh, flags, ["check", String(percent)], run) : run());
}

/** Checks the whole repository. It prints progress and warnings, but not its summary. */
export async function checkAndReport(session: Session, flags: CheckFlags): Promise<Report> {
  if (flags.local === undefined && (flags.compare ?? flags.snapshot) !== undefined) {
    throw new UsageError("usage", '--compare and --snapshot need --local.\nSee "firn check --help".');
  }
  const local = flags.local === undefined ? undefined : await localSource(session, flags.local, flags);
  const [request, skipped] = local && "folder" in local ? [local] : [undefined, local];
  const setup = { needed: [verifyTasks], baseMemory: UPKEEP_MEMORY };
  return await withRepositoryAndWorkers(session, flags, setup, async (repository, workers) => {
    const snapshot = request && await snapshotToCompare(repository, request, flags);
    return await withFreshRepository(repository, async (fresh) => {
      const name = snapshot && "id" in snapshot ? snapshot.name : request?.name;
      const source = request && sourceFrom(session, fresh, workers, { ...request, name: name! });
      const { isDamaged, awaits, json, lines } = await checkStore(
        session,
        fresh,
        workers,
        source,
        flags,
        repository.warn,
      );
      const compared = source ? await compareAndReport(session, fresh, source, snapshot!, flags) : skipped;
      const codes = [isDamaged && EXIT.failed, compared?.exitCode, awaits && EXIT.offline, EXIT.ok];
      const [exitCode, status] = STATUSES.entries().find(([code]) => codes.includes(code))!;
      return {
        exitCode,
        json: { status, ...json, local: compared?.json },
        lines: [...lines, ...compared?.lines ?? []],
      };
    });
  });
}
