import type { RestoreResult } from "../../api/restore.ts";
import {
  formatBytes,
  formatCount,
  formatDuration,
  formatTime,
  plural,
  printablePath,
} from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import { offerLines, pendingLines } from "../../retrieval/price_text.ts";

interface RestoreFacts {
  substitute?: boolean;
  delete?: boolean;
  milliseconds: number;
}

function countLines(
  result: RestoreResult,
  { substitute, milliseconds, delete: deletes }: RestoreFacts,
): string[] {
  const { snapshot, target, counts, isRefused, dryRun } = result;
  const { restored, identical, metadataOnly, kept, failed, lost, pending, incomplete, substituted } = counts;
  const line = (count: number, text: string): string[] =>
    count > 0 ? [`  ${formatCount(count)} ${text}`] : [];
  const took = dryRun ? "" : ` in ${formatDuration(milliseconds)}`;
  const heading = `Snapshot ${shortId(snapshot.id)} of ${snapshot.name}, taken ${formatTime(snapshot.time)}`;
  if (isRefused) {
    return [heading, `Nothing has been restored yet. ${plural(pending, "file is", "files are")} waiting.`];
  }
  return [
    heading,
    `${dryRun ? "Would restore" : "Restored"} ${plural(restored, "file")} (${
      formatBytes(counts.bytes)
    }) into ${printablePath(target)}${took}.`,
    ...line(identical, "identical already"),
    ...line(metadataOnly, "of those given the snapshot's mode, owner, time or attributes"),
    ...line(counts.unreadable, "from before they became unreadable"),
    ...line(counts.changing, "changed while being archived, and may be inconsistent"),
    ...line(substituted, "taken from another snapshot"),
    ...line(incomplete, "without some of their metadata"),
    ...line(kept, "not replaced; --conflict overwrite or keep-both would restore them"),
    ...line(failed, "failed"),
    ...line(lost, `of those damaged or lost; see \`firn check\`${substitute ? "" : ", or try --substitute"}`),
    ...line(pending, "still to come"),
    ...line(counts.deleted, `extra, and ${dryRun ? "would be deleted" : "deleted"}`),
    ...line(
      counts.extra - counts.deleted,
      deletes ? "extra, and not deleted" : "extra: in the folder, but not in the snapshot; see --delete",
    ),
    ...line(counts.spared, "left alone by --delete; -v says why"),
  ];
}

export function restoreLines(result: RestoreResult, facts: RestoreFacts): string[] {
  const { quote, pending } = result.retrieval;
  return [
    ...countLines(result, facts),
    ...result.dryRun ? offerLines(quote) : pendingLines(pending, !facts.delete),
  ];
}
