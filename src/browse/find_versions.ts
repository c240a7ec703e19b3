// Follows a backup from each snapshot to the next, so a listing is read only where it changed.
import { DamageError } from "../base/errors.ts";
import type { Database } from "../base/sqlite.ts";
import { yieldToEvents } from "../base/stages.ts";
import { nameFromBytes, nameToBytes, type RelativePath } from "../files/names.ts";
import { decodeEntry, encodeEntry, type Entry } from "../format/entry.ts";
import type { Snapshot } from "../format/snapshot.ts";
import type { View } from "../repository/repository.ts";
import { type Difference, diffTrees } from "../repository/tree/tree_diff.ts";
import { ListingCursor, TreeReader } from "../repository/tree/tree_reader.ts";
import type { PathPattern } from "./find_pattern.ts";

/** One content that a path has had. A change of metadata alone makes no new version. */
export interface Version {
  path: RelativePath;
  /** As `last` has it. */
  entry: Entry;
  first: Snapshot;
  last: Snapshot;
  /** How many snapshots hold it. */
  snapshots: number;
  /** Whether the backup's latest snapshot is one of them. */
  current: boolean;
}

interface FindOptions {
  signal: AbortSignal;
  /** Told of a listing that cannot be read to its end. The rest is still searched. */
  onDamage(snapshot: Snapshot, error: DamageError): void;
}

/** Snapshots go by their place in the history. `since` is set while the version is in the one at hand. */
const SCHEMA = `CREATE TABLE versions (path BLOB, content TEXT, entry TEXT, first INTEGER, last INTEGER,
  since INTEGER, snapshots INTEGER DEFAULT 0, current INTEGER DEFAULT 0, PRIMARY KEY (path, content))`;
const APPEAR = `INSERT INTO versions (path, content, entry, first, since) VALUES (?1, ?2, ?3, ?4, ?4)
  ON CONFLICT DO UPDATE SET entry = ?3, since = coalesce(since, ?4)`;
const DISAPPEAR = `UPDATE versions SET last = ?1 - 1, snapshots = snapshots + ?1 - since, since = NULL,
  current = current OR ?2 BETWEEN since AND ?1 - 1 WHERE since IS NOT NULL`;

interface VersionRow extends Record<"first" | "last" | "snapshots" | "current", number> {
  path: Uint8Array;
  entry: string;
}

const VERSIONS_PER_BATCH = 512;

/** Shows only folders and the names that could match, which spares comparing all the others. */
class NarrowedTrees extends TreeReader {
  constructor(
    { metadata }: View,
    private readonly pattern: PathPattern,
    private readonly signal: AbortSignal,
    private readonly onDamage: (directory: Entry, error: DamageError) => void,
  ) {
    super(metadata);
  }

  override async *listing(directory: Entry): AsyncGenerator<Entry[]> {
    try {
      for (const name of this.pattern.names ?? []) {
        this.signal.throwIfAborted();
        const entry = await new ListingCursor(super.listing(directory, name)).seek(name);
        if (entry) yield [entry];
      }
      if (this.pattern.names) return;
      for await (const entries of super.listing(directory)) {
        this.signal.throwIfAborted();
        yield entries.filter(({ kind, name }) => kind === "directory" || this.pattern.mayEndIn(name));
      }
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      this.onDamage(directory, error);
    }
  }
}

function versionKey({ kind, size, content, target, device }: Entry): string {
  return kind === "directory" ? kind : JSON.stringify([kind, size, content?.id, target, device]);
}

function record(
  versions: Database,
  { path, change, before, after }: Difference,
  at: number,
  latest: number,
): void {
  const key = nameToBytes(path);
  if (before && change !== "metadataOnly") {
    versions.run(`${DISAPPEAR} AND path = ?3 AND content = ?4`, at, latest, key, versionKey(before.entry));
  }
  if (after) versions.run(APPEAR, key, versionKey(after.entry), encodeEntry(after.entry), at);
}

/** The versions in one backup's snapshots, which are given oldest first. By path, then oldest first. */
export async function* findVersions(
  view: View,
  history: readonly Snapshot[],
  pattern: PathPattern,
  { signal, onDamage }: FindOptions,
): AsyncGenerator<Version[]> {
  const latest = history.findLastIndex((snapshot) => !snapshot.partial);
  const damaged = new Set<string | undefined>();
  using scratch = view.local.newScratch();
  const versions = scratch.sql(SCHEMA);
  let at = 0;
  const trees = new NarrowedTrees(view, pattern, signal, ({ content }, error) => {
    // The step to the next snapshot meets the same listing again.
    if (!damaged.has(content?.id)) onDamage(history[at], error);
    damaged.add(content?.id);
  });
  for (; at < history.length; at++) {
    for await (const differences of diffTrees(trees, history[at - 1]?.root, history[at].root)) {
      for (const difference of differences) {
        const { path, entry } = (difference.after ?? difference.before)!;
        if (pattern.matches(path, entry.kind === "directory")) record(versions, difference, at, latest);
      }
      await yieldToEvents();
    }
  }
  versions.run(DISAPPEAR, at, latest);
  let batch: Version[] = [];
  for (const row of versions.iterate<VersionRow>("SELECT * FROM versions ORDER BY path, last")) {
    batch.push({
      path: nameFromBytes(row.path) as RelativePath,
      entry: decodeEntry(row.entry),
      first: history[row.first],
      last: history[row.last],
      snapshots: row.snapshots,
      current: row.current === 1,
    });
    if (batch.length < VERSIONS_PER_BATCH) continue;
    yield batch;
    batch = [];
  }
  yield batch;
}
