import { formatCount, plural } from "../../../counting.ts";
import { shortId } from "../../../format/ids.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import type { RestoreCounts, RestoreEvent } from "../../../restore/restore_options.ts";
import { EXIT } from "../../exit_codes.ts";
import type { Report } from "../../report.ts";
import type { Output } from "../../terminal/output.ts";
import { formatBytes, formatDuration, formatTime, printablePath } from "../../text.ts";

interface Facts {
  snapshot: Snapshot;
  target: string;
  counts: RestoreCounts;
  isRefused: boolean;
  dryRun?: boolean;
  substitute?: boolean;
  milliseconds: number;
}

/** A target without attributes says the same of every file. */
const SAME_REMARKS_SHOWN = 10;
const KINDS_OF_REMARK = 1000;

export function eventPrinter(output: Output, dryRun: boolean | undefined): (event: RestoreEvent) => void {
  const repeats = new Map<string, number>();
  const remark = (path: string, message: string): void => {
    const count = (repeats.get(message) ?? 0) + 1;
    if (count > 1 || repeats.size < KINDS_OF_REMARK) repeats.set(message, count);
    if (count <= SAME_REMARKS_SHOWN || output.flags.verbose) output.warn(`${path}: ${message}.`);
    else if (count === SAME_REMARKS_SHOWN + 1) output.warn(`More paths, which -v names: ${message}.`);
  };
  return (event) => {
    const path = printablePath(event.path);
    switch (event.kind) {
      case "kept":
        return output.warn(`Left ${path} as it is. ${event.message}.`);
      case "failed":
        return output.warn(`Cannot restore ${path}: ${event.message.replace(/\.$/, "")}.`);
      case "incomplete":
      case "notice":
        return remark(path, event.message);
      case "substituted":
        return output.warn(
          `${path} is lost. In its place ${dryRun ? "would be" : "is"} its version in snapshot ${
            shortId(event.snapshot)
          }, of ${formatTime(event.time)}.`,
        );
      case "unreadable":
        return output.warn(
          `${path} has been unreadable since ${
            formatTime(event.since)
          }. The snapshot holds it as it was before that.`,
        );
      case "restored":
        return output.detail(`${dryRun ? "would restore" : "restored"} ${path}`);
    }
  };
}

function summaryLines(facts: Facts): string[] {
  const { snapshot, target, counts, isRefused, dryRun, substitute, milliseconds } = facts;
  const { restored, identical, metadataOnly, kept, failed, lost, pending, incomplete, substituted } = counts;
  const line = (count: number, text: string): string[] =>
    count > 0 ? [`  ${formatCount(count)} ${text}`] : [];
  const took = dryRun ? "" : ` in ${formatDuration(milliseconds)}`;
  const heading = `Snapshot ${shortId(snapshot.id)} of ${snapshot.name}, taken ${formatTime(snapshot.time)}`;
  if (isRefused) return [heading, `Nothing has been restored yet: ${plural(pending, "file")} to come.`];
  return [
    heading,
    `${dryRun ? "Would restore" : "Restored"} ${plural(restored, "file")} (${
      formatBytes(counts.bytes)
    }) into ${printablePath(target)}${took}.`,
    ...line(identical, "identical already"),
    ...line(metadataOnly, "of those given the snapshot's mode, owner, time or attributes"),
    ...line(counts.unreadable, "from before they became unreadable"),
    ...line(substituted, "taken from another snapshot"),
    ...line(incomplete, "without some of their metadata"),
    ...line(kept, "not replaced; --conflict overwrite or keep-both would restore them"),
    ...line(failed, "failed"),
    ...line(lost, `of those damaged or lost; see \`firn check\`${substitute ? "" : ", or try --substitute"}`),
    ...line(pending, "still to come"),
  ];
}

export function summarize(
  facts: Facts,
  retrieval: { offline: boolean; json: object; lines: string[] },
): Report {
  const { snapshot, target, counts, isRefused, dryRun = false } = facts;
  const isPartial = counts.kept + counts.failed + counts.incomplete + counts.substituted > 0;
  const isOffline = retrieval.offline || counts.pending > 0;
  const status = isOffline ? "offline" : isPartial ? "partial" : "restored";
  return {
    exitCode: isPartial && !isRefused ? EXIT.partial : isOffline ? EXIT.offline : EXIT.ok,
    json: {
      status,
      dryRun,
      snapshot: snapshot.id,
      name: snapshot.name,
      target,
      ...counts,
      ...retrieval.json,
    },
    lines: [...summaryLines(facts), ...retrieval.lines],
  };
}
