import { FirnError, UsageError } from "../../../errors.ts";
import { shortId } from "../../../format/ids.ts";
import { parseCount, parseLongDuration } from "../../../jobs/quantities.ts";
import { forget, type ForgetResult, forgottenIds } from "../../../maintain/forget/forget.ts";
import { checkPolicy, hasRules, type RetentionPolicy } from "../../../maintain/forget/policy.ts";
import { sqliteCode } from "../../../repository/sqlite.ts";
import { isStoreError } from "../../../store/store.ts";
import { withRepository } from "../../access/repository_access.ts";
import { type Define, setAction } from "../../define.ts";
import { EXIT } from "../../exit_codes.ts";
import { failureOf } from "../../failure.ts";
import {
  addFilterOptions,
  addRepositoryOptions,
  parsedBy,
  repeated,
  type SelectionFlags,
} from "../../options.ts";
import type { Session } from "../../session.ts";
import type { Report } from "../check/damage.ts";
import { addPruneOptions, type PruneFlags, pruneIn, withCheckedFolder } from "../prune/prune.ts";
import { forgetJson, forgetLines } from "./report.ts";

export interface ForgetFlags extends RetentionPolicy, PruneFlags, Omit<SelectionFlags, "snapshot"> {
  force?: boolean;
  prune?: boolean;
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
): Promise<Report> {
  checkRequest(flags, snapshots);
  if (flags.prune) flags = withCheckedFolder(flags);
  const { force, dryRun } = flags;
  const filter = { name: flags.name, tags: flags.tag };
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
      return { exitCode, json: { ...json, status, error }, lines };
    }
  });
}

export const define: Define = (command, session) => {
  const count = parsedBy((text) => parseCount(text));
  command
    .description(
      "Remove the snapshots that you name, or those that a policy does not keep. " +
        "A policy applies to each backup apart, and a snapshot stays if any rule keeps it.",
    )
    .argument("[snapshots...]", "ids, latest, latest~N or dates")
    .optionsGroup("Policy:")
    .option("--keep-last <n>", "the newest snapshots", count)
    .option(
      "--keep-within <duration>",
      "all that are younger than this, such as 30d",
      parsedBy(parseLongDuration),
    )
    .option("--keep-daily <n>", "the last of each day, for the newest days that have one", count)
    .option("--keep-weekly <n>", "the same for weeks, from Monday", count)
    .option("--keep-monthly <n>", "the same for months", count)
    .option("--keep-yearly <n>", "the same for years", count)
    .option("--keep-tag <tag>", "all with this tag; may be repeated", repeated)
    .option("--require-all", "keep only what is within both --keep-last and --keep-within")
    .optionsGroup("Options:");
  addFilterOptions(command)
    .option("--force", "also forget the last copy of a cloud-only file")
    .option("--dry-run", "show what would happen, and change nothing")
    .option("--prune", "go on to prune")
    .optionsGroup("With --prune:");
  addRepositoryOptions(addPruneOptions(command));
  setAction<ForgetFlags>(command, session, [
    "firn forget --keep-daily 7 --keep-monthly 12 --dry-run",
    "firn forget --name photos --keep-last 10 --prune",
    "firn forget 3fa81c2e",
  ], async (flags, snapshots) => {
    const { exitCode, json, lines } = await forgetAndReport(session, flags, snapshots);
    session.output.summary(json, lines);
    return exitCode;
  });
};
