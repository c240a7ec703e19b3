// Mends what a check finds, and says what stays lost.
import { existingFolder } from "../files/real_path.ts";
import { readCheckHistory, recordCheck } from "../maintain/check/check_record.ts";
import { noDamage } from "../maintain/check/damage.ts";
import { PackHealth } from "../maintain/check/pack_health.ts";
import type { Problem } from "../maintain/check/problems.ts";
import { withFreshRepository } from "../maintain/fresh_repository.ts";
import type { SecondCopy } from "../maintain/repair/from_copy.ts";
import { repairDamage, type Repairs } from "../maintain/repair/repair.ts";
import type { View } from "../repository/repository.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import type { SettingsOf } from "../settings/commands.ts";
import {
  describeSource,
  type FileList,
  openSourceFolder,
  percentToRead,
  ShortList,
  type SourceSettings,
  warnOfProblems,
} from "./damage.ts";
import type { JobContext, JobTerms } from "./job.ts";
import type { Connection } from "./open.ts";
import { besideRepository, withOtherRepository } from "./other_repository.ts";
import type { Outcome } from "./outcome.ts";
import { type RetrievalState, retrievalState, retrieving } from "./retrieval.ts";

export interface RepairRequest extends SettingsOf<"repair">, SourceSettings {
  /** How many items of a long list are kept or warned of. The counts are always whole. */
  listLimit?: number;
}

export interface RepairResult extends Omit<Repairs, "affected"> {
  outcome: Outcome;
  status: "partial" | "offline" | "repaired" | "unchanged";
  dryRun: boolean;
  hadSource: boolean;
  repairedFiles: FileList;
  /** The files that are still damaged, which `counts` tells apart. */
  lostFiles: FileList;
  counts: { lost: number; atRisk: number; accepted: number };
  hasLostSnapshots: boolean;
  retrieval: RetrievalState;
}

function isLostSnapshot({ kind }: Problem): boolean {
  return kind === "damaged-snapshot" || kind === "no-snapshots";
}

function resultOf(
  { affected, ...repairs }: Repairs,
  retrieval: RetrievalState,
  request: RepairRequest,
): RepairResult {
  const { mends, replaced, remaining, accepted, mayYetFind } = repairs;
  const { dryRun = false, listLimit = Infinity } = request;
  const { pending } = retrieval;
  const [repairedFiles, lostFiles]: FileList[] = [new ShortList(listLimit), new ShortList(listLimit)];
  const left = noDamage();
  for (const file of affected) {
    (file.repairable ? repairedFiles : lostFiles).add(file);
    if (!file.repairable) left[file.damage]++;
  }
  const hasLostSnapshots = remaining.some(isLostSnapshot);
  const hasLoss = left.lost > 0 || hasLostSnapshots;
  // A download that was refused for its price leaves packs unread, so "nothing to repair" would be a guess.
  const unread = pending && pending.quote.states.online.count + pending.quote.states.rehydrated.count > 0;
  const waits = pending !== undefined &&
    (pending.readyAt !== undefined || unread || hasLoss || left["at-risk"] > 0);
  const isPartial = !remaining.every(isLostSnapshot) || (hasLoss && !accepted && !mayYetFind) ||
    (left["at-risk"] > 0 && !waits && !dryRun);
  const outcome = isPartial ? "partial" : waits ? "offline" : "success";
  const hasActed = accepted ||
    mends.length + replaced.salvaged + replaced.cache + replaced.source + replaced.copy > 0;
  return {
    ...{ ...repairs, outcome, dryRun, repairedFiles, lostFiles, hasLostSnapshots, retrieval },
    status: outcome !== "success" ? outcome : hasActed ? "repaired" : "unchanged",
    hadSource: request.from !== undefined,
    counts: { lost: left.lost, atRisk: left["at-risk"], accepted: left.accepted },
  };
}

/** Opens the copy that `--from-repo` names, if any. */
async function withCopy<Result>(
  context: JobContext,
  connection: Connection,
  request: RepairRequest & Pick<JobTerms, "purse">,
  job: (copy?: SecondCopy) => Promise<Result>,
): Promise<Result> {
  const { fromRepo: repo, fromPassphraseFile: passphraseFile, fromEnvFile: envFile, smallFileSize } = request;
  if (repo === undefined) return await job();
  const passphrase = !request.fromNoPassphrase;
  const other = besideRepository(connection, { repo, passphraseFile, envFile, passphrase });
  return await withOtherRepository(context, other, { retrieval: request }, async (repository, terms) => {
    repository.keys.requireFullKey("repair from this copy");
    const { snapshots } = await listSnapshots(repository);
    const view = await repository.view();
    return await retrieving(
      view,
      terms,
      ["repair-from"],
      (retrieval) => job({ view, snapshots, retrieval, smallFileSize }),
    );
  });
}

/** Mends a repository. It deletes no snapshot and no pack. */
export async function repair(
  context: JobContext,
  connection: Connection,
  request: RepairRequest,
): Promise<RepairResult> {
  const { readData = 0, from: folder, tier, acceptLoss, dryRun, listLimit = Infinity } = request;
  const from = folder === undefined ? undefined : await describeSource(context, connection, request, {
    folder: existingFolder("--from", folder),
    force: true,
  });
  const run = async (
    cached: View,
    fresh: View,
    retrieval: Retrieval,
    copy?: SecondCopy,
  ): Promise<RepairResult> => {
    using scratch = fresh.local.newScratch();
    const history = readData ? await readCheckHistory(fresh) : undefined;
    const repairs = await repairDamage(fresh, cached, {
      ...{ ...context, scratch, retrieval, copy, tier, acceptLoss, dryRun },
      health: new PackHealth(fresh, context.workers, !dryRun),
      source: from && openSourceFolder(context, fresh, from),
      reading: history && { share: percentToRead(readData), lastRead: history.lastRead, retrieval, dryRun },
    });
    if (history && !dryRun) await recordCheck(fresh, history);
    warnOfProblems((message) => context.emit({ kind: "warning", message }), repairs.remaining, listLimit);
    return resultOf(
      repairs,
      retrievalState(copy?.retrieval.quote.bytes && !retrieval.pending ? copy.retrieval : retrieval),
      request,
    );
  };
  // One cap holds for the repository and its copy together.
  const capped = { ...request, purse: { spent: 0 } };
  return await connection.withRepository(context, { retrieval: capped }, (repository, terms) => {
    repository.keys.requireFullKey("repair");
    return withCopy(context, connection, capped, (copy) =>
      withFreshRepository(
        repository,
        (fresh, cached) =>
          retrieving(fresh, terms, ["repair"], (retrieval) => run(cached, fresh, retrieval, copy)),
      ));
  });
}
