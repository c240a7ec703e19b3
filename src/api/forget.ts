// Removes the snapshots that are named, or that a policy does not keep, and may go on to prune.
import { FirnError, UsageError } from "../base/errors.ts";
import { sqliteCode } from "../base/sqlite.ts";
import { shortId } from "../format/ids.ts";
import { forgetSnapshots, type Forgotten, forgottenIds } from "../maintain/forget/forget.ts";
import { checkPolicy, hasRules } from "../maintain/forget/policy.ts";
import { type Fate, fatesAfterNextRun, type NextSnapshot } from "../maintain/forget/retention.ts";
import type { Repository } from "../repository/repository.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import { futureWarnings } from "../repository/timeline.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { isStoreError } from "../store/store.ts";
import type { JobContext, JobTerms } from "./job.ts";
import type { Connection } from "./open.ts";
import { type Failure, failureOf, type Outcome } from "./outcome.ts";
import { pruneJson, pruneOpened, type PruneResult, pruneWarmUp, withCheckedFolder } from "./prune.ts";
import { snapshotFilter } from "./snapshots.ts";

export interface ForgetRequest extends SettingsOf<"forget"> {
  /** Ids, `latest`, `latest~N` or dates. Without any, the policy decides. */
  snapshots?: readonly string[];
  /** The snapshot that a run has just made. A dry run has not, and takes it as made. */
  next?: NextSnapshot;
}

export interface ForgetResult extends Forgotten {
  outcome: Outcome;
  dryRun: boolean;
  kept: number;
  forgotten: number;
  prune?: PruneResult;
  /** Why the prune failed. What was forgotten stands all the same. */
  failure?: Failure;
}

export function forgetJson(result: ForgetResult): object {
  const { dryRun, kept, forgotten, prune, failure } = result;
  const fateOf = (keep: boolean): string => keep ? "keep" : "forget";
  return {
    status: forgotten > 0 ? "forgotten" : "unchanged",
    ...{ dryRun, kept, forgotten },
    snapshots: result.fates.map(({ snapshot: { id, name, host, time }, keep, reasons }) => (
      { id, name, host, time, fate: fateOf(keep), reasons }
    )),
    unreadable: result.unreadable.map(({ id, keep }) => ({ id, fate: fateOf(keep) })),
    prune: prune && pruneJson(prune),
    ...failure && { status: failure.status, error: failure.error },
  };
}

function checkRequest(request: ForgetRequest): void {
  if (request.snapshots?.length) {
    if (!hasRules(request)) return;
    throw new UsageError("bad-policy", "Give either snapshots to forget or a policy, not both.");
  }
  if (!hasRules(request)) {
    throw new UsageError(
      "no-policy",
      "Name the snapshots to forget, or give a policy such as --keep-last 10.",
    );
  }
  checkPolicy(request);
}

function withProviso(fate: Fate): Fate {
  const mayStay = !fate.keep && fate.snapshot.counts.cloudOnly > 0;
  return mayStay ? { ...fate, reasons: [...fate.reasons, "unless a cloud-only file needs it"] } : fate;
}

async function foresee(
  repository: Repository,
  request: ForgetRequest,
  next: NextSnapshot,
): Promise<Forgotten> {
  const list = await listSnapshots(repository, "store");
  return {
    fates: fatesAfterNextRun(list.snapshots, next, request, Date.now()).map(withProviso),
    unreadable: list.unreadable.map((snapshot) => ({ ...snapshot, keep: true })),
  };
}

async function forgetNow(
  connection: Connection,
  repository: Repository,
  request: ForgetRequest,
): Promise<Forgotten> {
  const { snapshots, force, dryRun, name, host, tag } = request;
  const wanted = snapshots?.length ? { snapshots } : { policy: request };
  const filter = snapshotFilter(connection, request);
  const done = await forgetSnapshots(repository, { ...wanted, filter, force, dryRun });
  if (done.fates.length + done.unreadable.length > 0 || name === undefined || tag) return done;
  throw new FirnError(
    "no-snapshot",
    `No snapshot${host ? ` from ${host}` : ""} is named "${name}". \`firn snapshots\` lists them.`,
  );
}

/** Deletes snapshots. Their data stays until a prune. */
export async function forget(
  context: JobContext,
  connection: Connection,
  given: ForgetRequest,
): Promise<ForgetResult> {
  checkRequest(given);
  const request = given.prune ? withCheckedFolder(given) : given;
  const { next, dryRun = false } = request;
  const warn = (message: string): void => context.emit({ kind: "warning", message });
  let done: Forgotten | undefined;

  const run = async (repository: Repository, terms: JobTerms): Promise<ForgetResult> => {
    // The job may be started again, and by then `latest` would be another snapshot.
    done ??=
      await (next && dryRun
        ? foresee(repository, request, next)
        : forgetNow(connection, repository, request));
    const unjudged = done.unreadable.filter(({ keep }) => keep);
    for (const { id, reason } of unjudged) {
      warn(`Snapshot ${shortId(id)} cannot be read, and is left as it is: ${reason}`);
    }
    const staying = done.fates.filter(({ keep }) => keep).map(({ snapshot }) => snapshot);
    // A run's archive has given this warning already.
    if (!next) futureWarnings(staying, Date.now()).forEach(warn);
    const gone = forgottenIds(done);
    const outcome = unjudged.length > 0 ? "partial" : "success";
    const result: ForgetResult = { ...done, outcome, dryRun, kept: staying.length, forgotten: gone.length };
    if (!request.prune) return result;
    // The latest stands in for the one that is only foreseen, which would need most of its data.
    const standIn = next && done.fates.at(-1)?.snapshot.id;
    try {
      const prune = await pruneOpened(
        context,
        repository,
        terms,
        request,
        gone.filter((id) => id !== standIn),
      );
      return { ...result, prune, outcome: outcome === "success" ? prune.outcome : outcome };
    } catch (thrown) {
      // The connection has a way out of these two.
      if (sqliteCode(thrown) !== undefined || isStoreError(thrown, "offline")) throw thrown;
      const failure = failureOf({ signal: context.signal, env: connection.caller.env }, thrown);
      return { ...result, outcome: "failure", failure };
    }
  };
  const warmUp = request.prune ? pruneWarmUp(request) : undefined;
  return await connection.withRepository(context, { retrieval: request, warmUp }, run);
}
