// What takes the space in one snapshot.
import { startPhase } from "../base/context.ts";
import { inBatches } from "../base/sorting.ts";
import { printablePath } from "../base/text.ts";
import { type Size, sizeBelow } from "../browse/folder_sizes.ts";
import { type RelativePath, splitPath } from "../files/names.ts";
import type { EntryKind } from "../format/entry.ts";
import { locatePath } from "../repository/tree/locate_path.ts";
import type { Values } from "../settings/setting.ts";
import type { MEASURING } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { type LeftOut, type SnapshotRequest, viewSnapshot } from "./snapshots.ts";

export type DuRequest = SnapshotRequest & Values<typeof MEASURING> & { path?: string };

export interface DuRow extends Size {
  path: RelativePath;
  kind: EntryKind;
}

const ROWS_PER_BATCH = 512;

/** Yields the path itself and all that is within `depth` levels of it, largest first. It reads no file content. */
export function du(
  context: JobContext<LeftOut>,
  connection: Connection,
  request: DuRequest,
): AsyncGenerator<DuRow[]> {
  const { path, depth = 1 } = request;
  return connection.stream(context, {}, async function* (repository) {
    const { snapshot, view } = await viewSnapshot(connection, repository, request);
    using scratch = view.local.newScratch();
    const rows = scratch.sql("CREATE TABLE sizes (bytes REAL, level INTEGER, row TEXT)");
    startPhase(context, "Measuring");
    await sizeBelow(view, await locatePath(view.trees, snapshot, path), {
      signal: context.signal,
      depth,
      onSize({ path, entry: { kind } }, size): void {
        const row: DuRow = { path, kind, ...size };
        const level = splitPath(path).length;
        rows.run("INSERT INTO sizes VALUES (?, ?, ?)", size.bytes, level, JSON.stringify(row));
      },
      onDamage: ({ path }, { message }) =>
        context.emit({ kind: "left-out", message: `Cannot count all of ${printablePath(path)}: ${message}` }),
    });
    startPhase(context, "");
    const sorted = rows.iterate<{ row: string }>("SELECT row FROM sizes ORDER BY bytes DESC, level, rowid");
    for (const batch of inBatches(sorted, ROWS_PER_BATCH)) yield batch.map(({ row }) => JSON.parse(row));
  });
}
