// Listing snapshots, and choosing the one that a request means.
import { hostname } from "node:os";
import { isAbsolute } from "node:path";
import { UsageError } from "../base/errors.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Repository, View } from "../repository/repository.ts";
import { filterSnapshots, selectSnapshot, type SnapshotFilter } from "../repository/select_snapshot.ts";
import { areTwins, listSnapshots, type SnapshotList } from "../repository/snapshots.ts";
import { runsInCi } from "../settings/environment.ts";
import type { Values } from "../settings/setting.ts";
import type { ONE_SNAPSHOT, SNAPSHOT_FILTER } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";

export type FilterRequest = Values<typeof SNAPSHOT_FILTER> & {
  /** The host that this machine archives as, if that is not its own name. */
  ownHost?: string;
};

export type SnapshotRequest = FilterRequest & Values<typeof ONE_SNAPSHOT>;

/** Part of what a job was asked for cannot be read. The job goes on, and what it gives is not complete. */
export interface LeftOut {
  kind: "left-out";
  message: string;
}

/** Returns the warning for whoever reads a file that was stored while it changed. `path` is fit to print. */
export function changingWarning(path: string): string {
  return `${path} changed while it was archived, so it may be inconsistent. \`firn find\` lists its other versions.`;
}

/** Returns the folder that was archived. Undefined for a command's output, and for a path that this system cannot have. */
export function originalFolder({ command, source }: Snapshot): string | undefined {
  return !command && isAbsolute(source) ? source : undefined;
}

/** Returns the target of a restore to where the files were. */
export function requireOriginalFolder(snapshot: Snapshot): string {
  const folder = originalFolder(snapshot);
  if (folder !== undefined) return folder;
  throw new UsageError(
    "bad-target",
    "These files have no place of their own on this machine. Choose a folder.",
  );
}

export function snapshotFilter({ caller }: Connection, request: FilterRequest): SnapshotFilter {
  const { name, host, ownHost = hostname(), tag } = request;
  return { name, host, ownHost, inCi: runsInCi(caller.env), tags: tag };
}

/** Returns the snapshot that the request means, and a view that covers it. */
export async function viewSnapshot(
  connection: Connection,
  repository: Repository,
  request: SnapshotRequest,
): Promise<{ snapshot: Snapshot; view: View }> {
  const snapshot = selectSnapshot(
    await listSnapshots(repository),
    snapshotFilter(connection, request),
    request.snapshot,
  );
  return { snapshot, view: await repository.view() };
}

export interface SnapshotsResult extends Pick<SnapshotList, "unreadable" | "replaced"> {
  /** Those that match, by name and oldest first. */
  snapshots: Snapshot[];
  /** How many the repository has. */
  total: number;
}

export async function snapshots(
  context: JobContext,
  connection: Connection,
  request: FilterRequest,
): Promise<SnapshotsResult> {
  const { snapshots: all, unreadable, replaced } = await connection.withRepository(
    context,
    {},
    (repository) => listSnapshots(repository),
  );
  return {
    snapshots: filterSnapshots(all, snapshotFilter(connection, request)),
    total: all.length,
    unreadable,
    // A twin is no sign of a change that was cut off, and takes no room.
    replaced: replaced.filter((hidden) => !all.some((one) => one.replaces && areTwins(one, hidden))),
  };
}
