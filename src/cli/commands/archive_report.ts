// What `archive` and `run` print of an archive: a line for each path with -v, and the summary.
import type { ArchivedBackup } from "../../api/archive.ts";
import type { ArchiveRequest } from "../../api/archive_request.ts";
import type { ArchiveCounts, PathEvent, SkippedMount, TooLargeFiles } from "../../archive/report.ts";
import {
  formatBytes,
  formatCount,
  formatDuration,
  formatTally,
  formatTime,
  plural,
  printablePath,
  wrap,
} from "../../base/text.ts";
import { HOUR } from "../../base/time.ts";
import { shortId } from "../../format/ids.ts";

import { CHANGE_WORDS } from "../terminal/entries.ts";
import type { Output } from "../terminal/output.ts";

const MOUNTS_SHOWN = 20;
const SKIPPED_MOUNTS = {
  "one-file-system": "Skipped because of --one-file-system:",
  "kernel": "Skipped because they hold only the kernel's virtual files:",
  "firn": "Skipped because `firn mount` shows backups there:",
};

function heading({ name, dryRun, status, snapshot }: ArchivedBackup): string {
  if (status === "created") {
    return dryRun
      ? `Would create a snapshot of ${name}`
      : `Created snapshot ${shortId(snapshot!.id)} of ${name}`;
  }
  return `No change in ${name} since snapshot ${shortId(snapshot!.id)} (${formatTime(snapshot!.time)})`;
}

function rows(
  { writePointers, removeLocal, as }: ArchiveRequest,
  { dryRun, status, counts }: ArchivedBackup,
  elapsed: number,
): Record<string, string> {
  const { files, bytes, added, modified, metadataOnly, unchanged, deleted, unreadable, excluded } = counts;
  const marks = formatTally({
    "only in the repository": counts.cloudOnly,
    "changed while read": counts.changing,
    "lost": counts.lost,
  });
  const removed = `${plural(counts.removed, "file")} (${formatBytes(counts.bytesRemoved)})`;
  const [written, gone] = dryRun ? ["to write", "to delete"] : ["written", "deleted"];
  return {
    Holds: `${plural(files, "file")}, ${formatBytes(bytes)}${marks && ` (${marks})`}`,
    Files: formatTally({
      added,
      modified,
      "metadata only": metadataOnly,
      unchanged,
      deleted,
      unreadable,
      excluded,
    }),
    Read: `${plural(counts.rehashed, "file")} (${formatBytes(counts.bytesRead)})`,
    ...dryRun
      ? { New: `${formatBytes(counts.bytesNew)} to upload, before compression` }
      : { Uploaded: `${formatBytes(counts.bytesUploaded)} in ${formatDuration(elapsed)}` },
    Tier: status === "created" && counts.bytesOffline > 0
      ? `${counts.bytesOffline >= bytes ? "all" : formatBytes(counts.bytesOffline)} in the Archive tier`
      : "",
    Pointers: writePointers && as === undefined
      ? `${formatCount(counts.pointersWritten)} ${written}${removeLocal ? `; ${removed} ${gone} here` : ""}`
      : "",
  };
}

function remarks({ status, snapshot, counts, rehydrationWait }: ArchivedBackup): string[] {
  const { dropped, bytesOffline, bytes, problems } = counts;
  const wait = plural(Math.ceil(rehydrationWait / HOUR), "hour");
  const share = bytesOffline >= bytes ? "All" : formatBytes(bytesOffline);
  return [
    dropped > 0 &&
    `The rules have changed. They now leave out ${plural(dropped, "file")} that the last snapshot had.`,
    // Only a backup's first snapshot gets the explanation. Later ones have the row "Tier".
    status === "created" && !snapshot?.parent && bytesOffline > 0 &&
    `${share} of this snapshot's content is in the Archive tier. A restore from there costs money, and waits ` +
      `up to ${wait} before it starts. \`firn restore DIR --dry-run\` shows the price.`,
    problems > 0 && `${plural(problems, "path needs", "paths need")} attention: see the warnings.`,
  ].filter((remark) => remark !== false);
}

/** Explains a run that read most files though few have changed. */
function whyReread({ reread, files }: ArchiveCounts): string[] {
  return reread * 2 <= files ? [] : wrap(
    `${
      plural(reread, "file was", "files were")
    } read again, because firn could not be sure that nothing had changed. ` +
      "This is normal after a restore, a copy or a chown. If it happens on every run, as on exFAT or sshfs, " +
      "--fast-hash avoids it. That flag can miss an edit that keeps size and mtime.",
  );
}

function mountLines(skipped: readonly SkippedMount[]): string[] {
  return Object.entries(SKIPPED_MOUNTS).flatMap(([reason, title]) => {
    const lines = skipped.filter((mount) => mount.reason === reason).map(({ path }) =>
      `  ${printablePath(path)}`
    );
    const more = lines.splice(MOUNTS_SHOWN).length;
    if (more > 0) lines.push(`  and ${formatCount(more)} more (-v lists them)`);
    return lines.length > 0 ? [title, ...lines] : [];
  });
}

function largeFileLines({ excludeLargerThan }: ArchiveRequest, tooLarge?: TooLargeFiles): string[] {
  if (!tooLarge?.files) return [];
  const { files, bytes, largest } = tooLarge;
  const more = files - largest.length;
  return [
    `Left out ${plural(files, "file")} larger than ${formatBytes(excludeLargerThan!)} (${
      formatBytes(bytes)
    }):`,
    ...largest.map(({ path, size }) => `  ${formatBytes(size).padStart(9)}  ${printablePath(path)}`),
    ...more > 0 ? [`  and ${formatCount(more)} more (-v lists them)`] : [],
  ];
}

export function archiveLines(request: ArchiveRequest, result: ArchivedBackup, elapsed: number): string[] {
  return [
    heading(result),
    ...Object.entries(rows(request, result, elapsed)).filter(([, text]) => text !== "")
      .map(([label, text]) => `  ${label.padEnd(9)} ${text}`),
    ...mountLines(result.skippedMounts),
    ...largeFileLines(request, result.tooLarge),
    ...whyReread(result.counts),
    ...remarks(result).flatMap((remark) => wrap(remark)),
  ];
}

export function showArchivedPath(output: Output, event: PathEvent): void {
  if (!output.flags.verbose) return;
  const line = event.kind === "change"
    ? `${CHANGE_WORDS[event.change].padEnd(8)} ${printablePath(event.path)}`
    : `${event.kind.padEnd(8)} ${printablePath(event.path)}: ${event.reason}`;
  if (output.flags.json) output.detail(line);
  else output.line(line);
}

/** Returns the part of a request that depends on what the terminal shows. */
export function shownOn(output: Output): Pick<ArchiveRequest, "listPaths" | "totalsAfter"> {
  return { listPaths: output.flags.verbose, totalsAfter: output.progressInterval / 2 };
}
