// Turns rows of the hashcache into saved stats, on workers. Each file takes a hash, and a first archive has them all to do.
import type { Bytes } from "../../base/buffers.ts";
import type { TaskSet } from "../../base/workers.ts";
import { FILES_PER_BLOB, packStats, type StatsRecords } from "../../format/file_stats.ts";
import { Keyring } from "../../format/keyring.ts";
import type { Secrets } from "../../format/secrets.ts";
import { type FolderRow, recordsAfter, statsIn } from "./hashcache.ts";

/** Fewer go back as records, to share a blob with others. */
const MIN_FILES_PER_BLOB = FILES_PER_BLOB / 8;

export interface StatsTasks {
  /** Returns the records that are later than `round`. */
  stats(request: { rows: FolderRow[]; round: number }): (StatsRecords | Bytes)[];
}

export const statsTasks: TaskSet<Secrets, StatsTasks> = {
  name: "stats",
  create(secrets): StatsTasks {
    const { statsMac } = new Keyring(secrets);
    return {
      stats({ rows, round }) {
        const files = rows.flatMap((row) =>
          recordsAfter(round, row).map((record) => statsIn(record, row.folder, statsMac))
        );
        const parts = [];
        while (files.length > 0) {
          const records = { files: files.splice(0, FILES_PER_BLOB), folders: [] };
          parts.push(records.files.length < MIN_FILES_PER_BLOB ? records : packStats(records));
        }
        return parts;
      },
    };
  },
};
