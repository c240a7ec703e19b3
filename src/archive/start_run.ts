import { shortId } from "../format/ids.ts";
import { futureWarnings } from "../repository/timeline.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { listSnapshots, readSnapshot, type SnapshotList } from "../repository/snapshots.ts";
import type { Database } from "../base/sqlite.ts";
import type { ArchiveOptions } from "./archive_options.ts";
import { historyToContinue, newWriter } from "./hosts.ts";
import type { Run } from "./pass.ts";

/** The last snapshot is read from the store itself, so that the cache cannot hide its damage. */
async function snapshotsToBuildOn(repository: Repository, options: ArchiveOptions): Promise<SnapshotList> {
  const list = await listSnapshots(repository);
  const last = historyToContinue(repository, list.snapshots, options).parent;
  const isSound = !last || !list.sound.has(last.id) || (await readSnapshot(repository, last.id)).stored;
  return isSound ? list : await listSnapshots(repository, "store");
}

function warnOnce({ local }: Repository, { onEvent }: ArchiveOptions): Run["warn"] {
  let said: Database | undefined;
  return (message, path) => {
    said ??= local.scratch("CREATE TABLE said (digest TEXT PRIMARY KEY) WITHOUT ROWID");
    if (said.run("INSERT OR IGNORE INTO said VALUES (?)", digestOf(JSON.stringify([path, message]))) === 0) {
      return;
    }
    onEvent?.(path === undefined ? { kind: "warning", message } : { kind: "problem", path, message });
  };
}

/** Finds the last snapshot, and brings the index up to date. */
export async function startRun(repository: Repository, options: ArchiveOptions): Promise<Run> {
  const started = new Date().toISOString();
  const list = await snapshotsToBuildOn(repository, options);
  const history = historyToContinue(repository, list.snapshots, options);
  const { parent, own } = history;
  await repository.index.refresh();
  const partials = own.filter(({ partial }) => partial);
  const unfinished = partials.filter(({ sequence }) => sequence > (parent?.sequence ?? 0)).reverse();
  const warn = warnOnce(repository, options);
  for (const warning of futureWarnings(own, Date.now())) warn(warning);
  // One that a later snapshot names as its parent is not the last of any name.
  const unreadable = list.unreadable.find(({ id }) => !list.snapshots.some((other) => other.parent === id));
  const unreadableLast = unreadable &&
    `Snapshot ${shortId(unreadable.id)} cannot be read: ${unreadable.reason}`;
  const lastSequence = Math.max(
    parent?.sequence ?? 0,
    own.findLast(({ partial }) => !partial)?.sequence ?? 0,
  );
  return {
    repository,
    options,
    snapshots: list,
    origin: { ...history.origin, writer: newWriter(repository, history, options) },
    parent,
    // An unreadable snapshot may have any number, and a repair may bring it back. The clock is past them all.
    sequence: Math.max(lastSequence + 1, unreadable ? Date.now() : 0),
    earlier: parent ? [...unfinished, parent] : unfinished,
    partials: partials.map(({ id }) => id),
    unreadableLast,
    soundPacks: new Set(),
    started,
    warn,
  };
}
