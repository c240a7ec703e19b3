import { ROOT } from "../files/names.ts";
import { encodeEntry, type Entry } from "../format/entry.ts";
import { machineOf, type Snapshot, type SnapshotDraft } from "../format/snapshot.ts";
import type { ArchiveCounts } from "./archive_options.ts";
import type { Pass } from "./pass.ts";

export function draftOf(pass: Pass, root: Entry, counts: ArchiveCounts): SnapshotDraft {
  const { run, options, mounts, verdict, wholeVersions } = pass;
  const { source } = options;
  const { files, directories, bytes, unreadable, cloudOnly, lost, deleted, changing } = counts;
  return {
    name: options.name,
    sequence: run.sequence,
    parent: run.parent?.id,
    parentHasSpare: run.parent && run.snapshots.spares.has(run.parent.id),
    ...run.origin,
    source: source.kind === "folder" ? source.path : source.fileName,
    command: source.kind === "command",
    time: run.started,
    finished: new Date().toISOString(),
    tags: [...new Set(options.tags)],
    partial: false,
    mounts: [...mounts.keys()].filter((path) => path !== ROOT).sort(),
    counts: { files, directories, bytes, unreadable, cloudOnly, lost, deleted, changing },
    massChange: verdict.massChange,
    largeChanges: verdict.largeChanges,
    wholeVersions: wholeVersions.size > 0
      ? Array.from(wholeVersions, ([sequence, replaced]) => ({ sequence, replaced }))
      : undefined,
    root,
  };
}

/** Whether the last snapshot says all that this one would. */
export function repeats(draft: SnapshotDraft, last: Snapshot): boolean {
  return encodeEntry(draft.root) === encodeEntry(last.root) && draft.source === last.source &&
    draft.command === last.command && machineOf(draft) === machineOf(last) &&
    draft.counts.unreadable === last.counts.unreadable &&
    draft.mounts.join("\0") === last.mounts.join("\0") &&
    draft.tags.every((tag) => last.tags.includes(tag));
}
