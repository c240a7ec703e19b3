// The saved stats of a run that starts with an empty cache. They are made as the files are read, while the other
// threads have work too. Making them from the hashcache afterwards would take twice as long, on one core.
import type { Bytes } from "../../base/buffers.ts";
import type { Scratch } from "../../base/scratch.ts";
import type { Database } from "../../base/sqlite.ts";
import { FILES_PER_BLOB, type FileStats, packStats, type StatsRecords } from "../../format/file_stats.ts";

/** At most this many records wait in memory. Each part becomes a blob. */
const FILES_PER_PART = FILES_PER_BLOB / 2;

export class FirstStats implements Disposable {
  readonly #files: FileStats[] = [];
  #packed?: Database;

  /** It takes over `scratch`. */
  constructor(private readonly scratch: Scratch) {}

  add(stats: FileStats): void {
    if (this.#files.push(stats) < FILES_PER_PART) return;
    this.#packed ??= this.scratch.sql("CREATE TABLE parts (bytes BLOB)");
    this.#packed.run(
      "INSERT INTO parts VALUES (?)",
      packStats({ files: this.#files.splice(0), folders: [] }),
    );
  }

  /** The last ones come as records, to share a blob with others. */
  *parts(): Generator<StatsRecords | Bytes> {
    const sql = "SELECT bytes FROM parts ORDER BY rowid";
    for (const { bytes } of this.#packed?.iterate<{ bytes: Bytes }>(sql) ?? []) yield bytes;
    yield { files: this.#files, folders: [] };
  }

  [Symbol.dispose](): void {
    this.scratch[Symbol.dispose]();
  }
}
