import { hostname } from "node:os";
import { env } from "node:process";
import { shortId } from "../../format/ids.ts";
import type { Snapshot } from "../../format/snapshot.ts";
import type { Repository } from "../../repository/repository.ts";
import { selectSnapshot, type SnapshotFilter } from "../../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../../repository/snapshots.ts";
import { runsInCi } from "../../settings/environment.ts";
import type { SelectionFlags } from "../options.ts";
import type { Session } from "../command.ts";

export function filterOf({ name, host, ownHost = hostname(), tag }: SelectionFlags): SnapshotFilter {
  return { name, host, ownHost, inCi: runsInCi(env), tags: tag };
}

/** The snapshot that the flags mean, with the index refreshed so that its tree can be read. */
export async function chosenSnapshot(repository: Repository, flags: SelectionFlags): Promise<Snapshot> {
  const snapshot = selectSnapshot(await listSnapshots(repository), filterOf(flags), flags.snapshot);
  await repository.index.refresh();
  return snapshot;
}

export function warnOfUnreadable({ output }: Session, { unreadable }: SnapshotList): void {
  for (const { id, reason } of unreadable) output.warn(`Snapshot ${shortId(id)} cannot be read: ${reason}`);
}
