import { FirnError, UsageError } from "../../../errors.ts";
import { shortId } from "../../../format/ids.ts";
import { forget, type ForgetResult, forgottenIds } from "../../../maintain/forget/forget.ts";
import { checkPolicy, hasRules, type RetentionPolicy } from "../../../maintain/forget/policy.ts";
import { sqliteCode } from "../../../repository/sqlite.ts";
import { isStoreError } from "../../../store/store.ts";
import { filterOf } from "../../access/snapshot_choice.ts";
import { withRepository } from "../../access/with_repository.ts";
import { EXIT } from "../../exit_codes.ts";
import { type Failure, failureOf } from "../../failure.ts";
import type { SelectionFlags } from "../../options.ts";
import type { Report } from "../../report.ts";
import type { Session } from "../../session.ts";
import { type PruneFlags, withCheckedFolder } from "../prune/flags.ts";
import { pruneIn } from "../prune/job.ts";
import { forgetJson, forgetLines } from "./report.ts";

export interface ForgetFlags extends RetentionPolicy, PruneFlags, Omit<SelectionFlags, "snapshot"> {
  force?: boolean;
  prune?: boolean;
}

interface ForgetReport extends Report {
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

/** Forgets the snapshots named, or else by the policy in the flags. The summary is left to the caller. */
export async function forgetAndReport(
  session: Session,
  flags: ForgetFlags,
  snapshots: readonly string[] = [],
): Promise<ForgetReport> {
  checkRequest(flags, snapshots);
  if (flags.prune) flags = withCheckedFolder(flags);
  const { force, dryRun } = flags;
  const filter = filterOf(flags);
  let result: ForgetResult | undefined;
  return await withRepository(session, flags, async (repository) => {
    // The job may be started again, and by then `latest` would be another snapshot.
    result ??= await forget(repository, {
      ...snapshots.length > 0 ? { snapshots } : { policy: flags },
      filter,
      force,
      dryRun,
    });
    if (result.fates.length + result.unreadable.length === 0 && flags.name !== undefined && !flags.tag) {
      throw new FirnError(
        "no-snapshot",
        `No snapshot is named "${flags.name}". \`firn snapshots\` lists them.`,
      );
    }
    const unjudged = result.unreadable.filter(({ keep }) => keep);
    for (const { id, reason } of unjudged) {
      session.output.warn(`Snapshot ${shortId(id)} cannot be read, and is left as it is: ${reason}`);
    }
    const exitCode = unjudged.length > 0 ? EXIT.partial : EXIT.ok;
    const [json, lines] = [forgetJson(result, flags), forgetLines(result, flags)];
    if (!flags.prune) return { exitCode, json, lines };
    try {
      const pruned = await pruneIn(session, repository, flags, dryRun ? forgottenIds(result) : []);
      return {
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
      return { exitCode, json: { ...json, status, error }, lines, error };
    }
  });
}
