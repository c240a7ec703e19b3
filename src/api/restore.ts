// The restore job: it checks the target's name, takes the locks, keeps to the snapshot of an unfinished restore,
// and words what became of each path. The guards that look into the target are in restore/target.ts.
import type { Notice } from "../base/context.ts";
import { FirnError, UsageError } from "../base/errors.ts";
import { formatCount, formatTime, printablePath } from "../base/text.ts";
import { RandomAccessReader } from "../browse/snapshot_files.ts";
import { parseRule, type Rule } from "../files/ignore_rules.ts";
import { openFileSystem } from "../files/open_file_system.ts";
import { realTarget } from "../files/real_path.ts";
import { shortId } from "../format/ids.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { MARKER_NAME, pinningRestore } from "../local/restore_marker.ts";
import type { Repository, View } from "../repository/repository.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { DeletionTerms } from "../restore/deletion.ts";
import { CANNOT_HOLD } from "../restore/planned_file.ts";
import type { RestoreEvent } from "../restore/report.ts";
import { restoreInto, type RestoreOutcome } from "../restore/restore.ts";
import { Selection } from "../restore/selection.ts";
import { restoreTasks } from "../restore/write_tasks.ts";
import type { PackStates } from "../retrieval/pack_states.ts";
import { configPath, platformDirectory, stateDirectory } from "../settings/directories.ts";
import { ruleInSource } from "../settings/selection.ts";
import type { Values } from "../settings/setting.ts";
import type { RESTORING } from "../settings/table.ts";
import {
  type CommonEvent,
  countDownload,
  type JobContext,
  type JobTerms,
  type RetrievalRequest,
} from "./job.ts";
import type { Connection } from "./open.ts";
import { retrievalJson, type RetrievalState, retrievalState, retrieving } from "./retrieval.ts";
import type { Run } from "./runs/history.ts";
import { recorded, type RunPlan } from "./runs/runs.ts";
import { changingWarning, type SnapshotRequest, viewSnapshot } from "./snapshots.ts";

export type RestoreRequest = SnapshotRequest & RetrievalRequest & Values<typeof RESTORING> & {
  /** The folder to restore into, as it was typed. */
  target: string;
  /** Names each restored file, and warns of each path by itself. */
  listPaths?: boolean;
};

export type RestoreMilestone =
  | { kind: "snapshot-chosen"; snapshot: Snapshot }
  /** The restore has waited for the Archive tier, and has now ended in whatever way. */
  | { kind: "ended-after-waiting"; run: Run };

export interface RestoreResult extends RestoreOutcome {
  outcome: "success" | "partial" | "offline";
  status: "restored" | "partial" | "offline";
  snapshot: Snapshot;
  /** Absolute, with no symlink in it. */
  target: string;
  dryRun: boolean;
  retrieval: RetrievalState;
}

interface ChosenRestore {
  snapshot: Snapshot;
  view: View;
  /** Stands for the flags that chose the snapshot. */
  chosenBy?: string;
  /** The target's full path when the restore began. It tells this restore's rehydrated copies from another's. */
  folder?: string;
}

const PATHS_SHOWN = 3;
const MAX_CAUSES = 1000;

/** Returns the fields that the history keeps, and that `--json` prints. */
export function restoreJson({ status, dryRun, snapshot, target, counts, retrieval }: RestoreResult): object {
  return {
    status,
    dryRun,
    snapshot: snapshot.id,
    name: snapshot.name,
    target,
    ...counts,
    ...retrievalJson(retrieval),
  };
}

/** Words the events. A target such as exFAT says the same of every file, so each cause gets one line, at the end. */
class RestoreWarnings implements Disposable {
  readonly #causes = new Map<string, { count: number; paths: string[]; opening: string }>();

  constructor(private readonly emit: JobContext["emit"], private readonly request: RestoreRequest) {}

  add(event: RestoreEvent | Notice): void {
    if (!("path" in event)) return this.emit(event);
    const { dryRun } = this.request;
    const path = printablePath(event.path);
    switch (event.kind) {
      case "kept":
        return this.#warn(`Left ${path} as it is. ${event.message}.`);
      case "failed":
        if (Object.values(CANNOT_HOLD).includes(event.message)) {
          return this.#addCause(path, event.message, "Cannot restore ");
        }
        return this.#warn(`Cannot restore ${path}: ${event.message.replace(/\.$/, "")}.`);
      case "incomplete":
      case "notice":
        return this.#addCause(path, event.message);
      case "substituted":
        return this.#warn(
          `${path} is lost. Instead, firn ${
            dryRun ? "would restore" : "restored"
          } its version from snapshot ${shortId(event.snapshot)}, of ${formatTime(event.time)}.`,
        );
      case "unreadable":
        return this.#warn(
          `${path} has been unreadable since ${
            formatTime(event.since)
          }. The snapshot holds it as it was before that.`,
        );
      case "changing":
        return this.#warn(changingWarning(path));
      case "to-delete": {
        const what = !event.isFolder
          ? path
          : event.files > 1
          ? `${path}/ (${formatCount(event.files)} files)`
          : `${path}/`;
        const isAgreed = this.request.yes && !dryRun;
        // Whoever has to decide must see the list, even with --quiet.
        return this.emit(
          isAgreed
            ? { kind: "note", message: `deleting ${what}` }
            : { kind: "announcement", message: `would delete ${what}` },
        );
      }
      case "restored":
        return this.emit({ kind: "detail", message: `${dryRun ? "would restore" : "restored"} ${path}` });
    }
  }

  [Symbol.dispose](): void {
    for (const [message, { count, paths, opening }] of this.#causes) {
      const more = count > paths.length
        ? ` and ${formatCount(count - paths.length)} more (-v names them)`
        : "";
      this.#warn(`${opening}${paths.join(", ")}${more}: ${message}.`);
    }
  }

  #addCause(path: string, message: string, opening = ""): void {
    let cause = this.#causes.get(message);
    if (this.request.listPaths || !cause && this.#causes.size === MAX_CAUSES) {
      return this.#warn(`${opening}${path}: ${message}.`);
    }
    if (!cause) this.#causes.set(message, cause = { count: 0, paths: [], opening });
    if (cause.count++ < PATHS_SHOWN) cause.paths.push(path);
  }

  #warn(message: string): void {
    this.emit({ kind: "warning", message });
  }
}

function selector({ snapshot, tag, host }: SnapshotRequest): string | undefined {
  if (host !== undefined) return JSON.stringify([snapshot, tag, host]);
  return snapshot === undefined && tag === undefined ? undefined : JSON.stringify([snapshot, tag]);
}

async function namesSnapshot(repository: Repository, text: string): Promise<boolean> {
  // An id as firn prints it counts even if it is mistyped or forgotten. Digits alone may be a date.
  if (/^latest(~\d+)?$|^(?!\d+$)([0-9a-f]{8}|[0-9a-f]{32})$/.test(text)) return true;
  if (!/^[0-9a-f]{4,32}$/.test(text)) return false;
  const { snapshots, unreadable } = await listSnapshots(repository);
  return [...snapshots, ...unreadable].some(({ id }) => id.startsWith(text));
}

/** Other backup tools take the snapshot where firn takes the folder. */
async function refuseSnapshotAsFolder(
  repository: Repository,
  { snapshot, target: typed }: RestoreRequest,
): Promise<void> {
  if (snapshot !== undefined || !await namesSnapshot(repository, typed.toLowerCase())) return;
  // A folder that is called `latest` may be meant. With an id, it would be filled from another snapshot.
  if (typed === "latest" && openFileSystem().find(typed)) return;
  throw new UsageError(
    "bad-target",
    `"${typed}" looks like a snapshot, but restore takes the folder to restore into. ` +
      `Run \`firn restore FOLDER --snapshot ${typed}\`. If you do mean a folder, write ./${typed}.`,
  );
}

/** A rerun keeps to the snapshot that it began with, though "latest" may have moved on. */
async function chooseSnapshot(
  { emit }: JobContext,
  connection: Connection,
  repository: Repository,
  request: RestoreRequest,
  target: string,
): Promise<ChosenRestore> {
  const isWhole = !(request.path ?? request.subfolder ?? request.include ?? request.exclude);
  const asked = { name: request.name, chosenBy: selector(request), isWhole };
  const unfinished = pinningRestore(target, repository.config.id, asked);
  if (!unfinished) {
    return {
      ...await viewSnapshot(connection, repository, request),
      chosenBy: asked.chosenBy,
      folder: target,
    };
  }
  const { snapshot: pinned, chosenBy, folder } = unfinished;
  try {
    const chosen = await viewSnapshot(connection, repository, { snapshot: pinned });
    emit({
      kind: "note",
      message: `Carrying on with the unfinished restore of snapshot ${shortId(pinned)}.`,
    });
    return { ...chosen, chosenBy, folder };
  } catch (error) {
    if (!(error instanceof FirnError) || error.code !== "no-snapshot") throw error;
    throw new FirnError(
      "no-snapshot",
      `The unfinished restore into ${target} is of snapshot ${shortId(pinned)}, which has been forgotten. ` +
        `Give another's id with --snapshot, or delete ${MARKER_NAME} there.`,
    );
  }
}

function select(
  { caller }: Connection,
  request: RestoreRequest,
  { snapshot, view }: ChosenRestore,
): Promise<Selection> {
  const rules = (flag: "include" | "exclude"): Rule[] | undefined =>
    request[flag]?.map((pattern) =>
      ruleInSource(parseRule(pattern, false, `--${flag}`), [snapshot.source], caller.env)
    );
  const { path: paths, subfolder } = request;
  return Selection.of(view.trees, snapshot, {
    paths,
    subfolder,
    include: rules("include"),
    exclude: rules("exclude"),
  });
}

function deletionTerms(
  { caller: { ask } }: Connection,
  { yes, conflict }: RestoreRequest,
  view: View,
  states: PackStates,
): DeletionTerms {
  return {
    yes,
    confirm: ask && ((question) => ask.confirm(question)),
    impliesOverwrite: conflict === undefined,
    async readStored(file): Promise<Uint8Array> {
      await using files = new RandomAccessReader(view, states);
      return await files.openEntry(file).readAt(0, file.entry.size);
    },
  };
}

/** What `--delete` must leave, or firn could not open the repository again. */
function ownFiles(
  { settings, caller: { env } }: Connection,
): { stateFolder: string; settingsFiles: string[] } {
  const { config, passphraseFile, envFile, caFile } = settings;
  const files = [platformDirectory("config", env), configPath(config, env), passphraseFile, envFile, caFile];
  return { stateFolder: stateDirectory(env), settingsFiles: files.filter((path) => path !== undefined) };
}

async function restoreChosen(
  context: JobContext,
  connection: Connection,
  terms: JobTerms,
  request: RestoreRequest,
  chosen: ChosenRestore,
  target: string,
): Promise<RestoreResult> {
  const { snapshot, view, chosenBy, folder } = chosen;
  const selection = await select(connection, request, chosen);
  const { owners, substitute, dryRun = false, listPaths: listFiles } = request;
  const conflict = request.conflict ?? (request.delete ? "overwrite" : "skip");
  // However a rerun spells it, the job must know its own copies, or they would stay for its earlier self.
  const purpose = [
    folder === undefined ? "restore" : `restore into ${folder}`,
    snapshot.name,
    chosenBy ?? selector({ snapshot: "latest" }),
    ...selection.paths,
    ...selection.narrowedBy ? [selection.narrowedBy] : [],
  ];
  if (snapshot.partial) {
    context.emit({
      kind: "warning",
      message: "This snapshot is partial: it holds only what its run had finished.",
    });
  }
  // One yes must not stand for two things: whoever gives it for the deleting may never have seen the price.
  const priceTerms = request.delete ? { ...terms, yes: false } : terms;
  return await retrieving(view, priceTerms, purpose, async (retrieval) => {
    using warnings = new RestoreWarnings(context.emit, request);
    using _download = countDownload(context.progress, view.store, () => retrieval.quote.bytes);
    const { counts, isRefused, keptExtras } = await restoreInto(
      { ...context, emit: (event) => warnings.add(event) },
      view,
      retrieval,
      {
        ...{ selection, chosenBy, folder, target },
        ...{ conflict, owners, substitute, dryRun, listFiles },
        ...ownFiles(connection),
        deletion: request.delete ? deletionTerms(connection, request, view, retrieval.states) : undefined,
      },
    );
    const state = retrievalState(retrieval);
    const isOffline = state.pending !== undefined || counts.pending > 0;
    const isPartial = counts.kept + counts.failed + counts.incomplete + counts.substituted > 0 ||
      (keptExtras && !isOffline);
    return {
      outcome: isPartial && !isRefused ? "partial" : isOffline ? "offline" : "success",
      status: isOffline ? "offline" : isPartial ? "partial" : "restored",
      ...{ snapshot, target, dryRun, counts, isRefused, retrieval: state },
    };
  });
}

/** Brings a snapshot back into a folder. */
export async function restoreSnapshot(
  context: JobContext<RestoreMilestone>,
  connection: Connection,
  request: RestoreRequest,
): Promise<RestoreResult> {
  if (request.target === "") {
    throw new UsageError("bad-target", 'The folder\'s name is empty. Use "." for this one.');
  }
  if (request.delete && request.conflict === "keep-both") {
    throw new UsageError(
      "usage",
      "--delete makes the folder match the snapshot, so it cannot keep both versions.",
    );
  }
  const target = realTarget(request.target);
  let hasWaited = false;
  const emit = (event: RestoreMilestone | CommonEvent | Notice): void => {
    hasWaited ||= event.kind === "retrieval" && event.event.kind === "waiting";
    context.emit(event);
  };
  const plan: RunPlan<RestoreResult> = {
    ...{ command: "restore", name: request.name, folder: target, dryRun: request.dryRun },
    account: (result) => ({
      outcome: result.outcome,
      summary: restoreJson(result),
      onlyPriced: result.isRefused,
    }),
    onFinished: ({ run }) => hasWaited && emit({ kind: "ended-after-waiting", run }),
  };
  const options = { retrieval: request, warmUp: request.dryRun ? [] : [restoreTasks] };
  return await recorded({ ...context, emit }, connection, plan, (context, record) => {
    return connection.withRepository(context, options, async (repository, terms) => {
      repository.keys.requireFullKey("restore");
      await refuseSnapshotAsFolder(repository, request);
      const chosen = await chooseSnapshot(context, connection, repository, request, target);
      record.restoring(chosen.snapshot.name);
      context.emit({ kind: "snapshot-chosen", snapshot: chosen.snapshot });
      return await restoreChosen(context, connection, terms, request, chosen, target);
    });
  });
}
