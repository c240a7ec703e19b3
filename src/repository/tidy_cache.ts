// Keeps the cache from growing with what is gone. The hashcache drops deleted files as it goes, and the index drops
// packs. What is left for this file is whole backups, snapshots, facts, stray files and unused cache folders.
import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { DAY } from "../base/time.ts";
import type { PackName } from "../format/ids.ts";
import { listFolder } from "./layout.ts";
import { CARRIED_OVER, isCacheFolder } from "./local_state.ts";
import type { Repository, View } from "./repository.ts";
import type { SnapshotList } from "./snapshots.ts";

/** For what may be in use after all, such as the records of a first run that was interrupted. */
const KEEP_DOUBTFUL = 30 * DAY;
/** A disk that is kept elsewhere may come back only twice a year. */
const KEEP_UNUSED = 200 * DAY;
const REPOSITORY_FOLDER = /^[0-9a-f]{32}-[0-9a-f]{16}$/;

/** Runs `work`, and leaves for a later run whatever the file system refuses. */
function ifPossible(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!(error instanceof Error && "code" in error)) throw error;
  }
}

function namesIn(folder: string): string[] {
  let names: string[] = [];
  ifPossible(() => names = readdirSync(folder));
  return names;
}

/** Each job makes and removes SQLite's log in its folder, so the folder's mtime is its last use. */
function removeIfUnused(path: string, since: number): void {
  ifPossible(() => {
    const paths = [path, ...namesIn(path).map((name) => join(path, name))];
    if (paths.every((one) => statSync(one).mtimeMs < since)) rmSync(path, { recursive: true });
  });
}

function dropUnusedFolders({ local }: Repository, now: number): void {
  if (local.recall(CARRIED_OVER)) removeIfUnused(local.releasedDirectory, now - KEEP_DOUBTFUL);
  for (const schema of namesIn(local.cacheDirectory).filter(isCacheFolder)) {
    for (const name of namesIn(join(local.cacheDirectory, schema))) {
      const path = join(local.cacheDirectory, schema, name);
      if (REPOSITORY_FOLDER.test(name) && path !== local.directory) removeIfUnused(path, now - KEEP_UNUSED);
    }
  }
}

/** Copies of packs that a replaced database knew, and what a killed download has left. */
function dropStrayMetaPacks({ local, index }: View, now: number): void {
  const key = (name: string): string => `stray ${name}`;
  const folder = join(local.directory, "meta");
  for (const name of namesIn(folder)) {
    // Repair may want the copy of a pack that was lost, so the days count from when it was first missed.
    if (index.packs.has(name as PackName) || !local.hasWaited(key(name), KEEP_DOUBTFUL, now)) continue;
    ifPossible(() => rmSync(join(folder, name)));
    local.forget(key(name));
  }
}

function orphanKey(backup: string): string {
  return `orphan ${backup}`;
}

/** Drops what the cache has of backups and snapshots that are forgotten. `gone` have been since `list` was made. */
export async function dropForgotten(
  { local, store }: Repository,
  list: SnapshotList,
  gone: ReadonlySet<string> = new Set(),
): Promise<void> {
  const names = new Set(list.snapshots.filter(({ id }) => !gone.has(id)).map(({ name }) => name));
  const justGone = new Set(list.snapshots.map(({ name }) => name)).difference(names);
  // A snapshot that cannot be read may be of any backup.
  const isSure = list.unreadable.every(({ id }) => gone.has(id));
  for (const name of local.backups()) {
    const key = orphanKey(name);
    if (names.has(name)) local.forget(key);
    else if (isSure && (justGone.has(name) || local.hasWaited(key, KEEP_DOUBTFUL, Date.now()))) {
      local.forgetBackup(name);
      local.forget(key);
    }
  }
  // Without a receipt it may be lost, and repair can put it back from here.
  const absent = new Set(local.snapshotIds().filter((id) => !list.blobs.has(id)));
  const receipts = absent.size > 0 ? await listFolder(store, "forgotten", (id) => absent.has(id)) : new Map();
  local.forgetSnapshots([...gone, ...receipts.keys()]);
}

/** Does its work once a day, however often it is called. The backup `running` may have no snapshot yet. */
export async function tidyCache(view: View, list: SnapshotList, running?: string): Promise<void> {
  const { local, index } = view;
  const now = Date.now();
  const today = String(Math.floor(now / DAY));
  if (local.isPrivate || local.recall("tidied") === today) return;
  local.remember("tidied", today);
  if (running !== undefined) local.forget(orphanKey(running));
  await dropForgotten(view, list);
  dropStrayMetaPacks(view, now);
  dropUnusedFolders(view, now);
  local.expireFacts(now - KEEP_UNUSED);
  local.checkFacts(now - KEEP_DOUBTFUL, (ids) => index.haveGoodCopies(ids));
}
