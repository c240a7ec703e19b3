// The mount job. It serves a repository, or one snapshot, as a read-only folder until it is cancelled.
import { resolve } from "node:path";
import { messageOf, UsageError } from "../base/errors.ts";
import { printablePath } from "../base/text.ts";
import { MINUTE, SECOND } from "../base/time.ts";
import { Catalog } from "../browse/mount/catalog.ts";
import { FuseDevice } from "../browse/mount/device.ts";
import { MountedTree } from "../browse/mount/mounted_tree.ts";
import { Recent } from "../browse/mount/recent.ts";
import { FuseServer } from "../browse/mount/serve.ts";
import { RandomAccessReader } from "../browse/snapshot_files.ts";
import { systemReason } from "../files/file_system.ts";
import { requireUtf8 } from "../files/names.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { Repository } from "../repository/repository.ts";
import { filterSnapshots, selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots, type SnapshotList } from "../repository/snapshots.ts";
import { PackStates } from "../retrieval/pack_states.ts";
import type { Values } from "../settings/setting.ts";
import type { MOUNTING } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import { Connection } from "./open.ts";
import { changingWarning, snapshotFilter, type SnapshotRequest } from "./snapshots.ts";

export type MountRequest = SnapshotRequest & Values<typeof MOUNTING> & { folder: string };

export interface Mounted {
  kind: "mounted";
  /** Absolute. */
  folder: string;
  /** Set if only this one is mounted. */
  snapshot?: Snapshot;
}

/** A program that reads waits this long for the store, and then gets an error. The mount stays. */
const RETRY_FOR = 10 * SECOND;
const WARNINGS_REMEMBERED = 1000;

/** A mount would hide what the folder holds, and that could be the repository or the cache. */
function prepareFolder(folder: string): void {
  let problem: string | undefined;
  try {
    Deno.mkdirSync(folder, { recursive: true });
    if (Deno.readDirSync(folder).some(() => true)) problem = "It is not empty";
  } catch (error) {
    problem = systemReason(error);
  }
  if (problem) {
    throw new UsageError("bad-target", `Cannot mount on ${folder}: ${problem}. Choose another folder.`);
  }
}

/** The kernel tries a failed read several times, and so do programs. */
function atMostOnceAMinute({ emit, signal }: JobContext): (message: string) => void {
  const said = new Recent<string, { at: number }>(WARNINGS_REMEMBERED);
  return (message) => {
    const last = said.get(message, () => ({ at: -Infinity }));
    if (signal.aborted || performance.now() - last.at < MINUTE) return;
    last.at = performance.now();
    emit({ kind: "warning", message });
  };
}

async function serve(
  context: JobContext<Mounted>,
  connection: Connection,
  repository: Repository,
  request: MountRequest,
): Promise<void> {
  const { folder, allowOther = false } = request;
  const warn = atMostOnceAMinute(context);
  const filter = snapshotFilter(connection, request);
  let listed = await listSnapshots(repository);
  const isFiltered = (filter.name ?? filter.host ?? filter.tags) !== undefined;
  // A filter that matches nothing is a slip, and choosing the latest says what there is.
  const mustChoose = request.snapshot !== undefined ||
    (isFiltered && filterSnapshots(listed.snapshots, filter).length === 0);
  const snapshot = mustChoose ? selectSnapshot(listed, filter, request.snapshot) : undefined;
  const view = await repository.view();
  const states = await PackStates.list(view);
  const list = async (): Promise<SnapshotList> => {
    const known = new Set(listed.snapshots.map(({ id }) => id));
    const now = await listSnapshots(repository);
    if (now.snapshots.some(({ id }) => !known.has(id))) await repository.view().then(() => states.refresh());
    return listed = now;
  };
  const catalog = snapshot
    ? Catalog.ofSnapshot(snapshot)
    : Catalog.ofRepository(listed, { filter, list, warn });

  using scratch = view.local.newScratch();
  await using files = new RandomAccessReader(view, states);
  const tree = new MountedTree(view.trees, files, catalog, scratch, ({ path, entry }) => {
    if (entry.changingSince) warn(changingWarning(printablePath(path)));
  });
  const onFailure = (node: number, error: unknown): void => {
    const [path, message] = [tree.pathOf(node) || ".", messageOf(error)];
    warn(
      message.startsWith(`Cannot read ${path}:`) ? message : `Cannot read ${printablePath(path)}: ${message}`,
    );
  };
  prepareFolder(folder);
  let server: FuseServer | undefined;
  try {
    await using device = await FuseDevice.mount(folder, { env: connection.caller.env, allowOther });
    server = new FuseServer(device, tree, { signal: context.signal, checksAcls: allowOther, onFailure });
    context.emit({ kind: "mounted", folder, snapshot });
    await server.run();
  } finally {
    await server?.settled();
    await catalog.settled();
  }
}

/** Returns once the folder is unmounted, by the context's signal or from outside. It never starts a rehydration. */
export async function mount(
  context: JobContext<Mounted>,
  { settings, caller }: Connection,
  request: MountRequest,
): Promise<void> {
  if (Deno.build.os !== "linux") {
    throw new UsageError("no-mount", "firn can mount only on Linux. Browse your backups with `firn ui`.");
  }
  if (request.folder === "") throw new UsageError("bad-target", "The folder's name is empty.");
  const folder = requireUtf8(resolve(request.folder), "the mount point");
  const connection = new Connection({ ...settings, retryFor: settings.retryFor ?? RETRY_FOR }, caller);
  await connection.withRepository(context, {}, (repository) => {
    repository.keys.requireFullKey("read file content");
    return serve(context, connection, repository, { ...request, folder });
  });
}
