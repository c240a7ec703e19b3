// Which history a run continues, where several machines may use one name.
import { hostname } from "node:os";
import { SkippedError } from "../base/errors.ts";
import { randomId } from "../format/ids.ts";
import { CI_MACHINE, isFromHost, machineOf, type Snapshot } from "../format/snapshot.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import type { ArchiveOptions } from "./archive_options.ts";

export interface History {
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
export function newWriter(
  { memory }: Repository,
  { own }: History,
  { name, dryRun }: ArchiveOptions,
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
export function historyToContinue(
  repository: Repository,
  snapshots: readonly Snapshot[],
  options: ArchiveOptions,
): History {
  const { name, host = hostname(), force, inCi } = options;
  const named = snapshots.filter((snapshot) => snapshot.name === name);
  const finished = named.filter(({ partial }) => !partial);
  const isOfThisHost = (snapshot: Snapshot): boolean => isFromHost(snapshot, host);
  const wasMadeHere = ({ id, writer }: Snapshot): boolean =>
    writer === undefined
      ? options.isInHistory?.(id) === true
      : repository.memory.has(writersOf(name), writer);
  const continuing = (parent?: Snapshot, machine?: string, perHost?: true): History => {
    const origin = { host, machine, perHost };
    return { origin, parent, own: named.filter((snapshot) => machineOf(snapshot) === machineOf(origin)) };
  };
  const apart = (): History => continuing(finished.findLast(isOfThisHost), undefined, true);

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
