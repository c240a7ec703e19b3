// Copies the snapshots that another repository lacks.
import { FirnError, UsageError } from "../base/errors.ts";
import { printablePath } from "../base/text.ts";
import { existingFolder } from "../files/real_path.ts";
import { shortId } from "../format/ids.ts";
import { originalId, type Snapshot } from "../format/snapshot.ts";
import { readAcceptedLoss } from "../maintain/accepted_loss.ts";
import type { ContentCounts } from "../maintain/copy/content.ts";
import { copySnapshots, type SnapshotCopy } from "../maintain/copy/copy.ts";
import { copyTasks } from "../maintain/copy/frame_tasks.ts";
import type { Repository } from "../repository/repository.ts";
import { filterSnapshots, selectSnapshot, type SnapshotFilter } from "../repository/select_snapshot.ts";
import {
  findOriginals,
  listSnapshots,
  type SnapshotFault,
  type SnapshotList,
} from "../repository/snapshots.ts";
import { copyUnchangedRuns } from "../repository/unchanged_runs.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { countUpload, type JobContext, type JobTerms } from "./job.ts";
import type { Connection, JobAccess } from "./open.ts";
import { withOtherRepository } from "./other_repository.ts";
import type { Outcome } from "./outcome.ts";
import { retrievalJson, type RetrievalState, retrievalState, retrieving } from "./retrieval.ts";
import { recorded, type RunAccount } from "./runs/runs.ts";
import { snapshotFilter } from "./snapshots.ts";

export interface CopyRequest extends SettingsOf<"copy"> {
  /** False if an empty destination is a mistake. */
  create?: boolean;
  /** Nobody has just typed this copy. See `RunPlan`. */
  isConfigured?: boolean;
}

export interface CopyResult extends ContentCounts {
  outcome: Outcome;
  dryRun: boolean;
  destination: string;
  repositoryCreated: boolean;
  sharesSecrets: boolean;
  /** By name, and oldest first. */
  snapshots: (SnapshotCopy & { snapshot: Snapshot })[];
  /** Snapshots that the source cannot read, and the destination does not have. */
  unreadable: SnapshotFault[];
  bytesUploaded: number;
  retrieval: RetrievalState;
}

export function countOf({ snapshots, unreadable }: CopyResult, state: SnapshotCopy["state"]): number {
  return snapshots.filter((one) => one.state === state).length + (state === "failed" ? unreadable.length : 0);
}

/** Says what went wrong, if the outcome is "failure". */
export function copyProblem(result: CopyResult): { code: string; message: string } | undefined {
  const failed = countOf(result, "failed");
  if (failed === 0) return undefined;
  return {
    code: "damaged",
    message:
      `${failed === 1 ? "A snapshot was" : `${failed} snapshots were`} not copied, because the source is ` +
      "damaged. Run `firn check --read-data` and `firn repair` on the source, and then copy again. " +
      "After `firn repair --accept-loss`, firn copies what is left.",
  };
}

export function copyJson(result: CopyResult): object {
  const { outcome, dryRun, destination, repositoryCreated, sharesSecrets, chunks, bytes, localBytes } =
    result;
  const states = ["copied", "present", "forgotten", "lost", "waiting", "failed"] as const;
  const hasCopied = countOf(result, "copied") > 0;
  return {
    status: outcome === "failure"
      ? "failed"
      : outcome === "offline"
      ? outcome
      : hasCopied
      ? "copied"
      : "unchanged",
    ...{ dryRun, destination, repositoryCreated, sharesSecrets },
    ...Object.fromEntries(states.map((state) => [state, countOf(result, state)])),
    ...{ chunks, bytes, localBytes, bytesUploaded: result.bytesUploaded },
    snapshots: [
      ...result.snapshots.map(({ snapshot: { id, name, host, time }, ...fate }) => ({
        id,
        name,
        host,
        time,
        ...fate,
      })),
      ...result.unreadable.map((fault) => ({ ...fault, state: "failed" })),
    ],
    ...retrievalJson(result.retrieval),
    error: copyProblem(result),
  };
}

/** A partial snapshot soon gives way to a finished one, so it is copied only if it is named. */
function chooseSnapshots(list: SnapshotList, filter: SnapshotFilter, wanted?: string): Snapshot[] {
  if (wanted !== undefined) return [selectSnapshot(list, filter, wanted)];
  const matching = filterSnapshots(list.snapshots, filter);
  // A filter that matches nothing is a slip, and this explains it as every other command does.
  if (matching.length === 0 && list.snapshots.length > 0) selectSnapshot(list, filter);
  const byOriginal = new Map(matching.map((snapshot) => [originalId(snapshot), snapshot]));
  return [...byOriginal.values()].filter(({ partial }) => !partial);
}

/** A source with data but no snapshot to copy must not pass for one that is safe at the destination. */
async function requireEmpty(
  source: Repository,
  { snapshots, unreadable, isBlank }: SnapshotList,
): Promise<void> {
  const nothing = `Nothing was copied: ${source.store.location}`;
  if (snapshots.length > 0 && unreadable.length === 0) {
    throw new FirnError(
      "no-snapshot",
      `${nothing} has only partial snapshots of this backup. Finish the backup, or name one with --snapshot.`,
    );
  }
  if (!isBlank || (await source.view()).index.packs.size === 0) return;
  throw new FirnError(
    "no-snapshot",
    `${nothing} has packs but no snapshot, and none was forgotten. If its first backup has not finished, ` +
      "copy after that. Otherwise its snapshots are lost: run `firn check`.",
  );
}

/** Those that may be among the wanted ones, unless they are given up or were copied in time. */
async function unreadableToReport(
  source: Repository,
  destination: Repository,
  list: SnapshotList,
  { name, snapshot }: CopyRequest,
): Promise<SnapshotFault[]> {
  if (snapshot !== undefined || list.unreadable.length === 0) return [];
  const accepted = await readAcceptedLoss(source);
  const there = await findOriginals(
    destination,
    await listSnapshots(destination),
    list.unreadable.map(({ id }) => id),
  );
  const isOfOtherBackup = (id: string): boolean =>
    name !== undefined && list.snapshots.some((child) => child.parent === id && child.name !== name);
  return list.unreadable.filter(({ id }) =>
    !there.has(id) && !accepted.hasSnapshot(id) && !isOfOtherBackup(id)
  );
}

/** One copy, from an open source. */
class CopyJob {
  #repositoryCreated = false;

  constructor(
    private readonly context: JobContext,
    private readonly from: Connection,
    private readonly to: Connection,
    private readonly request: CopyRequest,
  ) {}

  async run(source: Repository, terms: JobTerms): Promise<CopyResult> {
    const { context, request } = this;
    source.keys.requireFullKey("copy");
    const list = await listSnapshots(source);
    const wanted = chooseSnapshots(list, snapshotFilter(this.from, request), request.snapshot);
    if (wanted.length === 0) await requireEmpty(source, list);
    const whenEmpty = (access: JobAccess): Promise<Repository> => this.#create(source, access);
    return await withOtherRepository(
      context,
      this.to,
      { whenEmpty, retrieval: { ...request, purse: terms.purse }, warmUp: [copyTasks] },
      (destination) => this.#copy(source, destination, { list, wanted, terms }),
    );
  }

  async #create({ keys, config }: Repository, access: JobAccess): Promise<Repository> {
    const { context, to, request: { create, dryRun, newSecrets, toNoPassphrase, tier = config.dataTier } } =
      this;
    const { location } = access.store;
    const secrets = newSecrets ? undefined : keys.secrets;
    if (create === false) {
      throw new FirnError(
        "no-repository",
        `There is no repository at ${location}. Check the location. ` +
          "If it is on a disk, check that the disk is mounted. " +
          "To create one, run `firn copy` by hand, or set `create` to true.",
      );
    }
    if (secrets && toNoPassphrase && this.from.passphrase !== undefined) {
      throw new UsageError(
        "usage",
        "A copy with the source's secrets and no passphrase would open the source too. Add --new-secrets.",
      );
    }
    if (dryRun) {
      context.emit({
        kind: "note",
        message: `There is no repository at ${location} yet. A real run would create it.`,
      });
      return await to.standIn(context, access, secrets);
    }
    const settings = { dataTier: tier, indexTier: config.indexTier };
    const { repository, note } = await to.create(access, access.passphrase !== undefined, settings, secrets);
    if (!note) return repository;
    this.#repositoryCreated = true;
    const hasSamePassphrase = access.passphrase !== undefined && access.passphrase === this.from.passphrase;
    const advice = hasSamePassphrase
      ? " It has the source's passphrase. If that has leaked, copy to an empty location with --to-passphrase-file."
      : "";
    const message = secrets
      ? `Created a repository at ${location}, with the source's secrets. One recovery sheet opens both.`
      : note + advice;
    context.emit({ kind: "announcement", message });
    return repository;
  }

  async #copy(
    source: Repository,
    destination: Repository,
    { list, wanted, terms }: { list: SnapshotList; wanted: Snapshot[]; terms: JobTerms },
  ): Promise<CopyResult> {
    const { context, request, request: { dryRun = false, tier = destination.config.dataTier } } = this;
    const { name, snapshot, force, from, parity, smallFileSize } = request;
    const location = this.to.canonicalLocation;
    const sharesSecrets = source.config.id === destination.config.id;
    if (request.newSecrets && sharesSecrets) {
      throw new UsageError(
        "same-secrets",
        `${location} already holds a repository with the source's secrets. --new-secrets needs an empty location.`,
      );
    }
    using _upload = countUpload(context.progress, destination.store);
    const view = await source.view();
    const { snapshots, counts, retrieval } = await retrieving(
      view,
      terms,
      ["copy", location, name],
      async (retrieval) => ({
        ...await copySnapshots(context, view, destination, wanted, {
          ...{ list, retrieval, from, dryRun, tier, parity, smallFileSize },
          revives: force && snapshot !== undefined,
        }),
        retrieval: retrievalState(retrieval),
      }),
    );
    const result: CopyResult = {
      ...{ ...counts, outcome: "success", dryRun, destination: location, sharesSecrets, retrieval },
      repositoryCreated: this.#repositoryCreated,
      snapshots: Array.from(snapshots, ([snapshot, fate]) => ({ ...fate, snapshot })),
      unreadable: await unreadableToReport(source, destination, list, request),
      bytesUploaded: destination.blobs.bytesUploaded,
    };
    if (!dryRun) await copyUnchangedRuns(source, destination, wanted);
    for (const message of warningsOf(result)) context.emit({ kind: "warning", message });
    if (countOf(result, "waiting") > 0) result.outcome = "offline";
    if (countOf(result, "failed") > 0) result.outcome = "failure";
    return result;
  }
}

function* warningsOf({ snapshots, unreadable }: CopyResult): Generator<string> {
  for (const { id, reason } of unreadable) {
    yield `Snapshot ${shortId(id)} cannot be read, and was not copied: ${reason}`;
  }
  for (const one of snapshots) {
    const subject = `Snapshot ${shortId(one.snapshot.id)} of ${one.snapshot.name}`;
    if (one.state === "failed") yield `${subject} was not copied. ${printablePath(one.path)}: ${one.reason}`;
    else if (one.state === "copied" && one.lost) {
      yield `${subject} lacks ${one.lost} of its files or folders, whose loss was accepted. The copy marks them as lost.`;
    }
  }
}

function accountOf(result: CopyResult): RunAccount {
  return { outcome: result.outcome, summary: copyJson(result), problem: copyProblem(result)?.message };
}

/** The run is recorded under the destination. `besideRepository` makes the connection to that. */
export async function copy(
  context: JobContext,
  from: Connection,
  to: Connection,
  given: CopyRequest,
): Promise<CopyResult> {
  const { name, dryRun, isConfigured } = given;
  const request = {
    ...given,
    from: given.from === undefined ? undefined : existingFolder("--from", given.from),
  };
  const plan = { command: "copy", name, dryRun, isConfigured, account: accountOf } as const;
  return await recorded(context, to, plan, (context) => {
    const job = new CopyJob(context, from, to, request);
    return from.withRepository(
      context,
      { retrieval: { ...request, purse: { spent: 0 } } },
      (source, terms) => {
        if (from.canonicalLocation === to.canonicalLocation) {
          throw new UsageError(
            "same-repository",
            `The destination is the source itself, ${source.store.location}.`,
          );
        }
        return job.run(source, terms);
      },
    );
  });
}
