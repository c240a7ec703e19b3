// Adding tags to snapshots, and removing them.
import { startPhase } from "../base/context.ts";
import { UsageError } from "../base/errors.ts";
import { shortId } from "../format/ids.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { finishReplacing, replaceSnapshot } from "../repository/replace_snapshot.ts";
import { selectSnapshot } from "../repository/select_snapshot.ts";
import { listSnapshots } from "../repository/snapshots.ts";
import type { Values } from "../settings/setting.ts";
import type { DRY_RUN, TAGGING } from "../settings/table.ts";
import type { JobContext } from "./job.ts";
import type { Connection } from "./open.ts";
import { type FilterRequest, snapshotFilter } from "./snapshots.ts";

export type TagRequest = FilterRequest & Values<typeof TAGGING> & Values<typeof DRY_RUN> & {
  snapshots: readonly string[];
};

export interface Tagged {
  before: Snapshot;
  /** It has a new id, unless nothing changed or this is a dry run. */
  after: Snapshot;
  changed: boolean;
}

function checkTags({ add = [], remove = [] }: TagRequest): void {
  if (add.length + remove.length === 0) {
    throw new UsageError(
      "usage",
      "Say what to change, as in `firn tag latest --add keep`, or with --remove.",
    );
  }
  const both = add.find((tag) => remove.includes(tag));
  if (both !== undefined) {
    throw new UsageError("usage", `The tag "${both}" cannot be both added and removed.`);
  }
}

/** Picks all the snapshots before it changes any. It reads no file content. */
export function tag(context: JobContext, connection: Connection, request: TagRequest): Promise<Tagged[]> {
  checkTags(request);
  const { add = [], remove = [], dryRun } = request;
  return connection.withRepository(context, {}, async (repository) => {
    const list = await listSnapshots(repository, "store");
    const filter = snapshotFilter(connection, request);
    const chosen = [...new Set(request.snapshots.map((text) => selectSnapshot(list, filter, text)))];
    const partial = chosen.find(({ partial }) => partial);
    if (partial) {
      throw new UsageError(
        "partial-snapshot",
        `Snapshot ${
          shortId(partial.id)
        } is partial. firn removes it when its backup finishes. Tag a finished snapshot.`,
      );
    }
    // restic splits at commas. One tag "a,b" would pin nothing under `keep-tag = ["a"]`.
    const joined = add.find((tag) =>
      tag.includes(",") && !list.snapshots.some(({ tags }) => tags.includes(tag))
    );
    if (joined !== undefined) {
      throw new UsageError("usage", `"${joined}" has a comma. For several tags, write --add before each.`);
    }
    for (const unknown of remove.filter((tag) => !chosen.some(({ tags }) => tags.includes(tag)))) {
      context.emit({ kind: "note", message: `None of these snapshots has the tag "${unknown}".` });
    }
    const view = await repository.view();
    const results: Tagged[] = [];
    for (const before of chosen) {
      context.signal.throwIfAborted();
      startPhase(context, `Tagging snapshot ${results.length + 1} of ${chosen.length}`);
      const tags = [...new Set([...before.tags, ...add])].filter((tag) => !remove.includes(tag));
      const changed = new Set(tags).symmetricDifference(new Set(before.tags)).size > 0;
      if (!changed && !dryRun) await finishReplacing(view, list, before);
      const after = changed && !dryRun
        ? await replaceSnapshot(view, list, before, { tags })
        : { ...before, tags };
      results.push({ before, after, changed });
    }
    return results;
  });
}
