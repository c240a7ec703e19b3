import { existsSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { randomId } from "../format/ids.ts";
import { Repository, type View } from "../repository/repository.ts";
import { MINUTE } from "../base/time.ts";

const PREFIX = "fresh-";
/** Time enough for a folder's maker to lock it. */
const SETTLED_MS = MINUTE;

function openLock(directory: string): Deno.FsFile {
  return Deno.openSync(join(directory, "lock"), { create: true, write: true });
}

function isUnlocked(directory: string): boolean {
  using lock = openLock(directory);
  return lock.tryLockSync(true);
}

/** Removes the folders of runs that were killed. A lock goes with its process. */
function sweep(parent: string): void {
  for (const { name } of Deno.readDirSync(parent)) {
    if (!name.startsWith(PREFIX)) continue;
    const directory = join(parent, name);
    try {
      if (Date.now() - Deno.statSync(directory).mtime!.getTime() < SETTLED_MS) continue;
      if (isUnlocked(directory)) rmSync(directory, { recursive: true });
    } catch {
      // Another run got there first, or the next one will.
    }
  }
}

/** Makes the folder and locks it. On a full disk there is no folder, and the job keeps its state elsewhere. */
async function claim(directory: string): Promise<Deno.FsFile | undefined> {
  try {
    sweep(dirname(directory));
    Deno.mkdirSync(directory, { mode: 0o700 });
    const lock = openLock(directory);
    // Where there are no locks, a sweep cannot take one either.
    await lock.lock(true).catch(() => {});
    return lock;
  } catch {
    return undefined;
  }
}

/**
 * Runs a job on the same repository with an empty cache, so that all it learns comes from the store. That
 * cache lies within the real one, where there is room for it, and goes when the job ends. Neither view has listed
 * the store yet: the job chooses the moment, and a listing makes the real cache forget packs that are long gone.
 */
export async function withFreshRepository<Result>(
  cached: Repository,
  job: (fresh: View, cached: View) => Promise<Result>,
): Promise<Result> {
  const { store, config, keys, keyId, local, memory } = cached;
  const directory = join(local.directory, PREFIX + randomId());
  let fresh: Repository | undefined;
  try {
    using _lock = await claim(directory);
    fresh = new Repository(store, config, keys, keyId, directory, memory, undefined, local.isPrivate);
    // No other process shares this database, and it goes with the job, failed or not.
    if (!fresh.local.isPrivate) {
      fresh.local.database.exec("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF");
      fresh.local.database.shrinkCache();
    }
    fresh.index.cache.deferDataChunks();
    return await job(fresh as View, cached as View);
  } finally {
    fresh?.close();
    if (existsSync(directory)) rmSync(directory, { recursive: true, force: true });
  }
}
