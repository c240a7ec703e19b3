import { shortId } from "../format/ids.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { futureWarnings } from "../maintain/forget/timeline.ts";
import { digestOf } from "../repository/local_state.ts";
import type { Repository } from "../repository/repository.ts";
import { isDamage } from "../repository/sealed_blobs.ts";
import { listSnapshots, readSnapshot, type SnapshotList } from "../repository/snapshots.ts";
import type { Database } from "../repository/sqlite.ts";
import type { ArchiveOptions } from "./archive_options.ts";
import type { Run } from "./pass.ts";

/** The last one that the store itself can still give. Those that it cannot join `list.unreadable`. */
async function lastSnapshot(
  repository: Repository,
  list: SnapshotList,
  name: string,
): Promise<Snapshot | undefined> {
  for (const { id } of list.snapshots.filter((other) => other.name === name && !other.partial).reverse()) {
    try {
      const snapshot = await readSnapshot(repository, id);
      if (typeof snapshot === "object") return snapshot;
    } catch (error) {
      if (!isDamage(error)) throw error;
      list.unreadable.push({ id, reason: error.message });
    }
  }
  return undefined;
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
  const list = await listSnapshots(repository);
  const parent = await lastSnapshot(repository, list, options.name);
  await repository.index.refresh();
  const own = list.snapshots.filter(({ name }) => name === options.name);
  const partials = own.filter(({ partial }) => partial);
  const unfinished = partials.filter(({ sequence }) => sequence > (parent?.sequence ?? 0)).reverse();
  const warn = warnOnce(repository, options);
  for (const warning of futureWarnings(own, Date.now())) warn(warning);
  // One that a later snapshot names as its parent is not the last of any name.
  const unreadable = list.unreadable.find(({ id }) => !list.snapshots.some((other) => other.parent === id));
  const unreadableLast = unreadable &&
    `Snapshot ${shortId(unreadable.id)} cannot be read: ${unreadable.reason}`;
  return {
    repository,
    options,
    parent,
    earlier: parent ? [...unfinished, parent] : unfinished,
    partials: partials.map(({ id }) => id),
    unreadableLast,
    soundPacks: new Set(),
    started,
    warn,
  };
}
