// Which history a run continues: its last snapshot, its partial ones and its machine, where several machines may
// use one name.
import { hostname } from "node:os";
import { SkippedError } from "../base/errors.ts";
import type { RelativePath } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import { randomId, shortId } from "../format/ids.ts";
import { CI_MACHINE, isFromHost, machineOf, type Snapshot } from "../format/snapshot.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { listSnapshots, readSnapshot, type SnapshotList } from "../repository/snapshots.ts";
import { futureWarnings, placeByTime } from "../repository/timeline.ts";
import type { Reporter } from "./report.ts";

export interface BackupIdentity {
  name: string;
  /** This machine, unless given. */
  host?: string;
  /** Keeps a history for this host alone, beside those of other hosts under the same name. */
  perHost?: boolean;
  /** Dates the snapshot, in ISO form. It joins its history at that time, which may be before the latest one. */
  time?: string;
  inCi?: boolean;
  /** Whether this machine's record of runs shows that it made the snapshot. For those that name no writer. */
  isInHistory?(snapshotId: string): boolean;
  dryRun?: boolean;
  /** Overrides the guards. */
  force?: boolean;
}

export interface BackupHistory {
  /** Those of all backups. */
  snapshots: SnapshotList;
  origin: MachineHistory["origin"];
  /** The last snapshot of this name or, for a dated run, the last one up to its time. */
  parent?: Snapshot;
  /** Set where the source's root has moved `down` in the last snapshot's. `parent` then has only that part of `root`. */
  outside?: { root: Entry; down: RelativePath };
  /** That of the snapshots that this run makes. */
  sequence: number;
  /** Why a snapshot that may be later than `parent` cannot be read. */
  unreadableLast?: string;
  /** Where a path that cannot be read is taken from: the partial snapshots since `parent`, newest first, then that. */
  earlier: Snapshot[];
  /** The ids of the partial snapshots of this name. */
  partials: readonly string[];
  /** When this run began. */
  started: string;
  /** That of the snapshots that this run makes: when it began, unless it is dated. */
  time: string;
  isDated: boolean;
}

interface MachineHistory {
  /** The fields that say where the next snapshot comes from. */
  origin: Pick<Snapshot, "host" | "machine" | "perHost" | "writer">;
  /** The last finished snapshot, which after a move is the earlier machine's. */
  parent?: Snapshot;
  /** The snapshots of this name and machine, oldest first. */
  own: Snapshot[];
}

function otherHost(name: string, last: Snapshot, host: string): SkippedError {
  return new SkippedError(
    "other-host",
    `The last snapshot of "${name}" came from the host ${last.host}, and this is ${host}. ` +
      "To give each host its own history, set per-host = true, or pass --per-host. " +
      `If this is that machine under a new name, pass --host ${last.host}. ` +
      "If the backup has moved to this machine, pass --force once.",
  );
}

/** The set in the memory that holds the `writer` ids of this machine's runs. */
function writersOf(name: string): string {
  return `writers-${digestOf(name)}`;
}

/**
 * Returns a new id for this run's snapshots. It is saved first, so a run that is killed still knows its own.
 * Each run has its own, so that two clones of one machine do not take each other's snapshots for theirs.
 */
function newWriter(
  { memory }: Repository,
  { own }: MachineHistory,
  { name, dryRun }: BackupIdentity,
): string {
  const id = randomId();
  if (dryRun) return id;
  const set = writersOf(name);
  const needed = own.slice(Math.max(0, own.findLastIndex(({ partial }) => !partial) - 1));
  memory.remove(set, memory.all(set).difference(new Set(needed.map(({ writer }) => writer))));
  memory.add(set, [id]);
  return id;
}

/** Fails with a `SkippedError` if the name's last snapshot is another machine's. */
function historyToContinue(
  repository: Repository,
  snapshots: readonly Snapshot[],
  options: BackupIdentity,
): MachineHistory {
  const { name, host = hostname(), force, inCi } = options;
  const named = snapshots.filter((snapshot) => snapshot.name === name);
  const finished = named.filter(({ partial }) => !partial);
  const isOfThisHost = (snapshot: Snapshot): boolean => isFromHost(snapshot, host);
  const wasMadeHere = ({ id, writer }: Snapshot): boolean =>
    writer === undefined
      ? options.isInHistory?.(id) === true
      : repository.memory.has(writersOf(name), writer);
  const continuing = (parent?: Snapshot, machine?: string, perHost?: true): MachineHistory => {
    const origin = { host, machine, perHost };
    return { origin, parent, own: named.filter((snapshot) => machineOf(snapshot) === machineOf(origin)) };
  };
  const apart = (): MachineHistory => continuing(finished.findLast(isOfThisHost), undefined, true);

  // Once one host keeps apart, the others that have a history here do too.
  if (options.perHost || (named.some(({ perHost }) => perHost) && finished.some(isOfThisHost))) {
    return apart();
  }
  // Before any run has finished, a partial snapshot is all that there is to continue.
  const last = finished.at(-1) ?? named.findLast((one) => isOfThisHost(one) || wasMadeHere(one));
  const parent = finished.at(-1);
  const isRunner = inCi && options.host === undefined;
  if (!last) return continuing(undefined, isRunner ? CI_MACHINE : undefined);
  if (isOfThisHost(last)) return continuing(parent, last.machine);
  const isOurs = wasMadeHere(last);
  if (isOurs && options.host === undefined) return continuing(parent, machineOf(last));
  if (isRunner) return continuing(parent, CI_MACHINE);
  if (force) return continuing(parent, host);
  // A host that was given on purpose is another machine, as on a server that archives several.
  if (isOurs || inCi) return apart();
  throw otherHost(name, last, host);
}

/** A dated run is judged by the history as it stood at its time, or else as it began. */
function historyAt(
  repository: Repository,
  snapshots: readonly Snapshot[],
  options: BackupIdentity,
): MachineHistory & { sequence?: number } {
  const { name, time, host = hostname() } = options;
  if (time === undefined) return historyToContinue(repository, snapshots, options);
  const named = snapshots.filter((snapshot) => snapshot.name === name);
  const finished = named.filter(({ partial }) => !partial);
  const first = finished.find((snapshot) => isFromHost(snapshot, host)) ?? finished[0];
  const then = named.filter((snapshot) =>
    snapshot === first || Date.parse(snapshot.time) <= Date.parse(time)
  );
  const { origin } = historyToContinue(repository, then, options);
  const line = origin.perHost ? finished.filter((snapshot) => isFromHost(snapshot, host)) : finished;
  const own = named.filter((snapshot) => machineOf(snapshot) === machineOf(origin));
  return { origin, own, ...placeByTime(line, time) };
}

/** The last snapshot is read from the store itself, so that the cache cannot hide its damage. */
async function snapshotsToBuildOn(repository: Repository, options: BackupIdentity): Promise<SnapshotList> {
  const list = await listSnapshots(repository);
  const last = historyAt(repository, list.snapshots, options).parent;
  const isSound = !last || !list.sound.has(last.id) || (await readSnapshot(repository, last.id)).stored;
  return isSound ? list : await listSnapshots(repository, "store");
}

/** Fails with a `SkippedError` if the history is another machine's. */
export async function findHistory(
  repository: Repository,
  options: BackupIdentity,
  report: Reporter,
): Promise<BackupHistory> {
  const started = new Date().toISOString();
  const list = await snapshotsToBuildOn(repository, options);
  const history = historyAt(repository, list.snapshots, options);
  const { time = started } = options;
  const isDated = options.time !== undefined;
  const { parent, own } = history;
  const partials = own.filter((one) => one.partial && (!isDated || Date.parse(one.time) <= Date.parse(time)));
  const unfinished = partials.filter(({ sequence }) => sequence > (parent?.sequence ?? 0)).reverse();
  for (const warning of futureWarnings(own, Date.now())) report.warn(warning);
  // One that a later snapshot names as its parent is not the last of any name.
  const unreadable = list.unreadable.find(({ id }) => !list.snapshots.some((other) => other.parent === id));
  const unreadableLast = unreadable &&
    `Snapshot ${shortId(unreadable.id)} cannot be read: ${unreadable.reason}`;
  const lastSequence = Math.max(
    parent?.sequence ?? 0,
    own.findLast(({ partial }) => !partial)?.sequence ?? 0,
  );
  return {
    snapshots: list,
    origin: { ...history.origin, writer: newWriter(repository, history, options) },
    parent,
    // An unreadable snapshot may have any number, and a repair may bring it back. The clock is past them all.
    sequence: history.sequence ?? Math.max(lastSequence + 1, unreadable ? Date.now() : 0),
    earlier: parent ? [...unfinished, parent] : unfinished,
    partials: partials.map(({ id }) => id),
    unreadableLast,
    started,
    time,
    isDated,
  };
}
