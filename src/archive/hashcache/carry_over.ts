// Release 0.1.0 saved no stats in the repository. Its hashcache is taken over, so that an upgrade reads no file again.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { crc32 } from "node:zlib";
import { pauser } from "../../base/concurrency.ts";
import { Database, sqliteCode } from "../../base/sqlite.ts";
import type { RelativePath } from "../../files/names.ts";
import { CARRIED_OVER, type LocalState } from "../../repository/local_state.ts";
import { type CacheRecord, Hashcache, nameIn, NOTHING_SAVED } from "./hashcache.ts";

interface ReleasedRow {
  backup: string;
  folder: Uint8Array;
  first: Uint8Array;
  checksum: number;
  /** JSON. The records have no round. */
  records: string;
}

/** It ends early where the file is damaged. */
function* releasedRows(path: string): Generator<ReleasedRow> {
  let database: Database | undefined;
  try {
    database = new Database(path, "PRAGMA query_only = ON");
    yield* database.iterate<ReleasedRow>("SELECT * FROM hashcache ORDER BY backup, folder, first");
  } catch (error) {
    if (sqliteCode(error) === undefined) throw error;
  } finally {
    database?.close();
  }
}

/** Takes the records of each backup that has saved none yet. */
export async function carryOver(local: LocalState, signal: AbortSignal): Promise<void> {
  const path = join(local.releasedDirectory, "state.db");
  if (local.recall(CARRIED_OVER) || !existsSync(path)) return;
  const pause = pauser(signal);
  const caches = new Map<string, Hashcache>();
  for (const { backup, folder, first, checksum, records } of releasedRows(path)) {
    if (typeof records !== "string" || crc32(records) !== checksum) continue;
    caches.getOrInsertComputed(backup, () => {
      const hasSaved = new Hashcache(local, backup, true).savedRound !== NOTHING_SAVED;
      return new Hashcache(local, backup, hasSaved);
    }).write({
      folder: nameIn(folder) as RelativePath,
      first: nameIn(first),
      records: JSON.parse(records).map((record: unknown[]) => record.toSpliced(11, 0, 0) as CacheRecord),
    });
    await pause();
  }
  for (const cache of caches.values()) cache.save();
  local.remember(CARRIED_OVER, "yes");
}
