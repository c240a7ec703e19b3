import type { ChunkId } from "../format/ids.ts";
import { type Bytes, release } from "../base/buffers.ts";
import type { ArchiveResult } from "./archive_options.ts";
import { capture } from "./capture.ts";
import { draftOf, repeats } from "./draft.ts";
import { Pass, type Run } from "./pass.ts";
import { countRemoval } from "./pointers/leave_pointers.ts";
import { classifyChanges } from "./tree/changes.ts";

/** Reads what a run would read and stores nothing. New listings are kept aside, to be compared. */
export async function dryRun(run: Run): Promise<ArchiveResult> {
  const { repository: { index, local, metadata }, options, parent } = run;
  using pass = new Pass(run, true);
  const { counts, skippedMounts } = pass;
  const fresh = local.scratch("CREATE TABLE chunks (id TEXT PRIMARY KEY, bytes BLOB)");
  await capture(pass, (batches) =>
    batches.pipeTo(
      new WritableStream({
        write(input): void {
          if (!("chunks" in input)) return;
          const { chunks, spent } = input;
          for (const { id, bytes, lane: { kind } } of chunks) {
            if (index.hasGoodCopy(id)) continue;
            const isNew = fresh.run(
              "INSERT OR IGNORE INTO chunks VALUES (?, ?)",
              id,
              kind === "meta" ? bytes : null,
            );
            if (isNew && kind === "data") counts.bytesNew += bytes.length;
          }
          spent?.forEach(release);
        },
      }),
      { signal: options.signal },
    ));
  const read = async (id: ChunkId): Promise<Bytes> =>
    fresh.get<{ bytes: Bytes }>("SELECT bytes FROM chunks WHERE id = ?", id)?.bytes ??
      await metadata.read(id);
  await classifyChanges(pass, { read });
  for (const file of pass.pointers.files()) {
    counts.pointersWritten++;
    if (file.entry.cloudOnly) countRemoval(pass, file);
  }
  const draft = draftOf(pass, pass.root!, counts);
  if (parent && repeats(draft, parent)) {
    return { status: "unchanged", snapshot: parent, counts, skippedMounts };
  }
  if (pass.verdict.warning) run.warn(pass.verdict.warning);
  return {
    status: "created",
    counts,
    skippedMounts,
    massChange: draft.massChange,
    wholeVersions: draft.wholeVersions,
  };
}
