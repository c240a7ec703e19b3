import { EXIT, type Failure, failureOf } from "../../../api/outcome.ts";
import { FirnError, UsageError } from "../../../base/errors.ts";
import { sqliteCode } from "../../../base/sqlite.ts";
import { shortId } from "../../../format/ids.ts";
import { forget, type ForgetResult, forgottenIds } from "../../../maintain/forget/forget.ts";
import { checkPolicy, hasRules, type RetentionPolicy } from "../../../maintain/forget/policy.ts";
import type { Fate } from "../../../maintain/forget/retention.ts";
import type { Repository } from "../../../repository/repository.ts";
import { listSnapshots } from "../../../repository/snapshots.ts";
import { fatesAfterNextRun, type NextSnapshot } from "../../../settings/config/next_retention.ts";
import { isStoreError } from "../../../store/store.ts";
import { filterOf } from "../../access/snapshot_choice.ts";
import { withRepository } from "../../access/with_repository.ts";
import type { Report, Session } from "../../command.ts";
import type { SelectionFlags } from "../../options.ts";
import { type PruneFlags, withCheckedFolder } from "../prune/flags.ts";
import { pruneIn } from "../prune/job.ts";
import { forgetJson, forgetLines } from "./report.ts";

export interface ForgetFlags extends RetentionPolicy, PruneFlags, Omit<SelectionFlags, "snapshot"> {
  force?: boolean;
  prune?: boolean;
}

interface ForgetReport extends Report {
  fates: Fate[];
  /** Why the prune that followed failed. */
  error?: Failure["error"];
}

function checkRequest(flags: ForgetFlags, snapshots: readonly string[]): void {
  if (snapshots.length > 0 && hasRules(flags)) {
    throw new UsageError("bad-policy", "Give either snapshots to forget or a policy, not both.");
  }
  if (snapshots.length > 0) return;
  if (!hasRules(flags)) {
    throw new UsageError(
      "no-policy",
      "Name the snapshots to forget, or give a policy such as --keep-last 10.",
    );
  }
  checkPolicy(flags);
}

/** Tells what was forgotten, and goes on to prune if the flags say so. A dry run takes `without` as gone. */
async function reportAndPrune(
  session: Session,
  repository: Repository,
  flags: ForgetFlags,
  result: ForgetResult,
  without: readonly string[],
): Promise<ForgetReport> {
  const { fates } = result;
  const unjudged = result.unreadable.filter(({ keep }) => keep);
  for (const { id, reason } of unjudged) {
    session.output.warn(`Snapshot ${shortId(id)} cannot be read, and is left as it is: ${reason}`);
  }
  const exitCode = unjudged.length > 0 ? EXIT.partial : EXIT.ok;
  const [json, lines] = [forgetJson(result, flags), forgetLines(result, flags)];
  if (!flags.prune) return { fates, exitCode, json, lines };
  try {
    const pruned = await pruneIn(session, repository, flags, without);
    return {
      fates,
      exitCode: exitCode || pruned.exitCode,
      json: { ...json, prune: pruned.json },
      lines: [...lines, "", ...pruned.lines],
    };
  } catch (thrown) {
    // `withRepository` has a way out of these two.
    if (sqliteCode(thrown) !== undefined || isStoreError(thrown, "offline")) throw thrown;
    // What has been forgotten must be told all the same.
    const { exitCode, status, error } = failureOf(session, thrown);
    session.output.error(error.message);
    return { fates, exitCode, json: { ...json, status, error }, lines, error };
  }
}

/** Forgets the snapshots named, or else by the policy in the flags. The summary is left to the caller. */
export async function forgetAndReport(
  session: Session,
  flags: ForgetFlags,
  snapshots: readonly string[] = [],
): Promise<ForgetReport> {
  checkRequest(flags, snapshots);
  if (flags.prune) flags = withCheckedFolder(flags);
  const { force, dryRun } = flags;
  const wanted = snapshots.length > 0 ? { snapshots } : { policy: flags };
  let result: ForgetResult | undefined;
  return await withRepository(session, flags, async (repository) => {
    // The job may be started again, and by then `latest` would be another snapshot.
    result ??= await forget(repository, { ...wanted, filter: filterOf(flags), force, dryRun });
    if (result.fates.length + result.unreadable.length === 0 && flags.name !== undefined && !flags.tag) {
      throw new FirnError(
        "no-snapshot",
        `No snapshot${
          flags.host ? ` from ${flags.host}` : ""
        } is named "${flags.name}". \`firn snapshots\` lists them.`,
      );
    }
    return await reportAndPrune(session, repository, flags, result, forgottenIds(result));
  });
}

function withProviso(fate: Fate): Fate {
  const mayStay = !fate.keep && fate.snapshot.counts.cloudOnly > 0;
  return mayStay ? { ...fate, reasons: [...fate.reasons, "unless a cloud-only file needs it"] } : fate;
}

/** A dry run of the policy in the flags, as if `next` had been made. */
export async function forecastAndReport(
  session: Session,
  flags: ForgetFlags,
  next: NextSnapshot,
): Promise<ForgetReport> {
  if (flags.prune) flags = withCheckedFolder(flags);
  return await withRepository(session, flags, async (repository) => {
    const list = await listSnapshots(repository, "store");
    const fates = fatesAfterNextRun(list.snapshots, next, flags, Date.now()).map(withProviso);
    const result = { fates, unreadable: list.unreadable.map((snapshot) => ({ ...snapshot, keep: true })) };
    // The latest stands in for the next, which would need most of its data.
    const without = forgottenIds(result).filter((id) => id !== fates.at(-1)?.snapshot.id);
    return await reportAndPrune(session, repository, { ...flags, dryRun: true }, result, without);
  });
}
