// Are my backups all right? This file gathers what the config file, this machine's history and the repositories
// say about each backup. status_verdict.ts judges it.
import { hostname } from "node:os";
import { interruptible } from "../base/concurrency.ts";
import { startPhase } from "../base/context.ts";
import { FirnError } from "../base/errors.ts";
import { mapEach } from "../base/stages.ts";
import { SECOND } from "../base/time.ts";
import { measureStore, type StoreUsage, type Usage } from "../browse/stats.ts";
import type { UnchangedRun } from "../format/records.ts";
import { answersTo, isFromHost, machineOf, type Snapshot } from "../format/snapshot.ts";
import { readLastCheck } from "../maintain/check/check_record.ts";
import { filterSnapshots, historiesOf, selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../repository/snapshots.ts";
import { UnchangedRuns } from "../repository/unchanged_runs.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { type Backup, backupNamed, type Config } from "../settings/config/config.ts";
import { canonicalLocation } from "../settings/directories.ts";
import { PASSPHRASE_KEYS } from "../settings/table.ts";
import { tariffOf } from "../store/open_store.ts";
import type { Tier } from "../store/tariff.ts";
import { connectWith } from "./config.ts";
import { readRuns } from "./history.ts";
import type { JobContext } from "./job.ts";
import { BRIEF_RETRY_MS, type Caller, Connection } from "./open.ts";
import { failureOf } from "./outcome.ts";
import { runsOfBackup } from "./runs/history.ts";
import { type BackupFacts, type BackupStatus, judgeBackup, type RepositoryStatus } from "./status_verdict.ts";

export type StatusRequest = Omit<SettingsOf<"status">, "config"> & {
  now?: number;
  /** For a program that keeps its connections, so that each key is derived once. */
  connect?(backup: Backup): Connection;
};

export interface Status {
  needsAttention: boolean;
  backups: BackupStatus[];
  repositories: RepositoryStatus[];
}

/** What one repository says. */
interface RepositoryFacts {
  repository: RepositoryStatus;
  list?: SnapshotList;
  /** Each backup as one machine has made it, oldest first, with the cost that falls to it. */
  histories: { snapshots: Snapshot[]; unchanged?: UnchangedRun; monthlyCost?: number }[];
}

/** For a repository to open. A large one may then take longer to list. */
const GIVE_UP_AFTER = 45 * SECOND;
const REPOSITORIES_AT_ONCE = 4;
const RECENT_RUNS = 30;

function lastFinished(snapshots: readonly Snapshot[]): Snapshot | undefined {
  return snapshots.findLast(({ partial }) => !partial);
}

/**
 * Backups share packs, so their costs are estimates that add up to the bill. Each tier's cost is split by size
 * among the backups that write to it, or else among all.
 */
function splitCost(histories: readonly Snapshot[][], { tiers }: StoreUsage, usualTier: Tier): number[] {
  const latest = histories.map((history) => lastFinished(history) ?? history.at(-1)!);
  const costs = latest.map(() => 0);
  for (const [tier, { monthlyCost }] of Object.entries<Usage>(tiers)) {
    const users = latest.filter((snapshot) => (snapshot.tier ?? usualTier) === tier);
    const payers = new Set(users.length > 0 ? users : latest);
    const total = payers.values().reduce((sum, { counts }) => sum + counts.bytes + 1, 0);
    for (const [at, snapshot] of latest.entries()) {
      if (payers.has(snapshot)) costs[at] += monthlyCost * (snapshot.counts.bytes + 1) / total;
    }
  }
  return costs;
}

async function readRepository(
  context: JobContext,
  connection: Connection,
  { region, now = Date.now() }: StatusRequest,
  onOpen: () => void,
): Promise<RepositoryFacts> {
  // A dry run never pays to bring metadata back from the Archive tier.
  return await connection.withRepository(context, { retrieval: { dryRun: true } }, async (repository) => {
    onOpen();
    const { store, config } = repository;
    const prices = tariffOf(store, region ?? config.region);
    const list = await listSnapshots(repository);
    const lastCheck = await readLastCheck(repository);
    const usage = await measureStore(store, prices);
    const unchangedRuns = await UnchangedRuns.list(repository, now);
    const all = historiesOf(list.snapshots);
    const costs = store.tiers && splitCost(all, usage, config.dataTier);
    const histories = await Array.fromAsync(
      mapEach([...all.entries()], store.connections, async ([at, snapshots]) => {
        const latest = lastFinished(snapshots);
        return {
          snapshots,
          unchanged: latest && await unchangedRuns.lastOf(latest),
          monthlyCost: costs?.[at],
        };
      }),
    );
    const status: RepositoryStatus = {
      location: connection.canonicalLocation,
      storedBytes: usage.total.bytes,
      tiers: usage.tiers,
      monthlyCost: store.tiers && usage.total.monthlyCost + usage.rehydrated.monthlyCost,
      prices: store.tiers && prices,
      lastCheck,
      damagedSnapshots: list.unreadable.length + list.fromSpare.length,
    };
    return { repository: status, list, histories };
  });
}

/** Never fails but for an interrupt: one repository that cannot be read must not hide the others. */
async function inspectRepository(
  context: JobContext,
  caller: Caller,
  connect: () => Connection,
  request: StatusRequest,
): Promise<RepositoryFacts> {
  const silence = new AbortController();
  const signal = AbortSignal.any([context.signal, silence.signal]);
  const giveUp = (): void => silence.abort(new FirnError("unreachable", "It did not answer in time."));
  // Somebody may be typing a passphrase.
  const timer = caller.ask
    ? undefined
    : setTimeout(giveUp, Math.max(GIVE_UP_AFTER, 2 * (request.retryFor ?? 0)));
  let location = "";
  try {
    const connection = connect();
    location = connection.canonicalLocation;
    // Notes of retries would bury the status, which tells of an outage itself.
    const emit: JobContext["emit"] = (event) => event.kind === "note" ? undefined : context.emit(event);
    const read = (): Promise<RepositoryFacts> =>
      readRepository({ ...context, signal, emit }, connection, request, () => clearTimeout(timer));
    return await interruptible(read, signal);
  } catch (thrown) {
    context.signal.throwIfAborted();
    const { error } = failureOf({ signal: context.signal, env: caller.env }, silence.signal.reason ?? thrown);
    return { repository: { location, error, tiers: {}, damagedSnapshots: 0 }, histories: [] };
  } finally {
    clearTimeout(timer);
  }
}

/** This machine's runs of a backup, and its checks and prunes of that repository. Trouble is only a warning. */
function localRuns(context: JobContext, caller: Caller, location: string, name: string): BackupFacts["runs"] {
  try {
    return readRuns(context, caller, (database) => runsOfBackup(database, location, name, RECENT_RUNS));
  } catch (error) {
    if (!(error instanceof FirnError)) throw error;
    context.emit({ kind: "warning", message: error.message });
    return [];
  }
}

function isMadeBy(runs: BackupFacts["runs"], snapshots: readonly Snapshot[]): boolean {
  const id = runs.findLast(({ command, committed }) => command === "archive" && committed)?.summary.snapshot;
  return typeof id === "string" && snapshots.some((snapshot) => answersTo(snapshot, id));
}

/** Whether the backup has moved to another machine, so that nobody expects more of this history. */
function hasMoved(snapshots: readonly Snapshot[], { histories }: RepositoryFacts): boolean {
  const last = snapshots.at(-1)!;
  return !last.perHost && histories.some(({ snapshots: others }) => {
    const other = lastFinished(others);
    return other?.name === last.name && !other.perHost && other.sequence > last.sequence;
  });
}

function statusOf(backups: BackupStatus[], inspected: readonly RepositoryFacts[]): Status {
  const repositories = [
    ...new Map(inspected.map(({ repository }) => [repository.location, repository])).values(),
  ];
  const needsAttention = backups.some(({ problems }) => problems.length > 0) ||
    repositories.some(({ error, damagedSnapshots, lastCheck }) =>
      error !== undefined || damagedSnapshots > 0 || lastCheck?.damaged === true
    );
  return { needsAttention, backups, repositories };
}

/** The status of every backup in one repository, from every host. It changes nothing and reads no file content. */
export async function repositoryStatus(
  context: JobContext,
  connection: Connection,
  request: StatusRequest,
): Promise<Status> {
  const { name, host, stale, now = Date.now() } = request;
  const { caller, settings } = connection;
  // Fails if no location was given, or one that is none.
  await connection.openStore(context);
  startPhase(context, "Reading the repository");
  const brief = (): Connection =>
    new Connection({ ...settings, retryFor: request.retryFor ?? BRIEF_RETRY_MS }, caller);
  const found = await inspectRepository(context, caller, brief, request);
  const { repository, list } = found;
  const histories = found.histories.filter(({ snapshots }) =>
    filterSnapshots(snapshots, { name, host }).length > 0 &&
    (host !== undefined || !hasMoved(snapshots, found))
  );
  // Selecting explains a name or a host that matches nothing.
  if (list && histories.length === 0 && (name ?? host) !== undefined) selectSnapshot(list, { name, host });
  const backups = histories.map((history) => {
    const { name, host } = history.snapshots.at(-1)!;
    const runs = localRuns(context, caller, repository.location, name);
    const own = isMadeBy(runs, history.snapshots) ? runs : [];
    return judgeBackup({ name, host, repository, ...history, runs: own }, { now, stale });
  });
  return statusOf(backups, [found]);
}

function connectionOf(caller: Caller, config: Config, backup: Backup, request: StatusRequest): Connection {
  const { name: _name, host: _host, now: _now, connect: _connect, ...given } = request;
  return connectWith(caller, { config, section: backup }, "status", { retryFor: BRIEF_RETRY_MS, ...given })
    .connection;
}

/** Backups that agree in these reach their repository in the same way, so it is read once for all of them. */
function accessOf({ settings }: Backup): string {
  const keys = ["repo", "env-file", ...PASSPHRASE_KEYS, "region"] as const;
  return JSON.stringify(keys.map((key) => settings[key]));
}

/** The status of the backups of a config file. It changes nothing and reads no file content. */
export async function status(
  context: JobContext,
  caller: Caller,
  request: StatusRequest & { config: Config },
): Promise<Status> {
  const { config, ...options } = request;
  const {
    name,
    stale,
    now = Date.now(),
    connect = (backup) => connectionOf(caller, config, backup, options),
  } = options;
  const backups = name === undefined ? [...config.backups.values()] : [backupNamed(config, name)];
  const groups = [...Map.groupBy(backups, accessOf)];
  startPhase(context, "Reading the repositories");
  const inspected = new Map(
    await Array.fromAsync(
      // Two questions for a passphrase must not be asked at once.
      mapEach(groups, caller.ask ? 1 : REPOSITORIES_AT_ONCE, async ([access, [first]]) => {
        const region = options.region ?? first.settings.region;
        const found = await inspectRepository(context, caller, () => connect(first), { ...options, region });
        found.repository.location ||= first.settings.repo
          ? canonicalLocation(first.settings.repo, caller.env)
          : "";
        return [access, found] as const;
      }),
    ),
  );
  const judged = backups.map((backup) => {
    const { name, settings } = backup;
    const { repository, histories } = inspected.get(accessOf(backup))!;
    const host = settings.host ?? hostname();
    const runs = localRuns(context, caller, repository.location, name);
    const named = histories.filter(({ snapshots }) => snapshots[0].name === name);
    // A container has a new host name at each start, so its runs tell best which history is its own.
    const history = named.find(({ snapshots }) => isMadeBy(runs, snapshots)) ??
      named.find(({ snapshots }) =>
        isFromHost(snapshots.at(-1)!, host) || machineOf(snapshots[0]) === host.toLowerCase()
      ) ?? named.findLast(({ snapshots }) => !settings["per-host"] && !snapshots.at(-1)!.perHost);
    const groupSchedules = config.groups.values().filter(({ backups }) => backups.includes(backup))
      .map(({ schedule }) => schedule);
    const schedules = [settings.schedule, ...groupSchedules].filter((schedule) => schedule !== undefined);
    const destinations = (settings["copy-to"] ?? []).map(({ repo }) => canonicalLocation(repo, caller.env));
    const facts = { name, repository, snapshots: [], ...history, runs, schedules, destinations };
    return judgeBackup({ ...facts, host: history?.snapshots.at(-1)?.host ?? host }, { now, stale });
  });
  return statusOf(judged, [...inspected.values()]);
}
