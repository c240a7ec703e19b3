import { EXIT } from "../../../api/outcome.ts";
import { changingWarning } from "../../../api/snapshots.ts";
import {
  formatBytes,
  formatCount,
  formatDuration,
  formatTime,
  plural,
  printablePath,
} from "../../../base/text.ts";
import { shortId } from "../../../format/ids.ts";
import type { Snapshot } from "../../../format/snapshot.ts";
import { CANNOT_HOLD } from "../../../restore/placement.ts";
import type { RestoreCounts, RestoreEvent } from "../../../restore/restore_options.ts";
import type { Report } from "../../command.ts";
import type { Output } from "../../terminal/output.ts";

interface Facts {
  snapshot: Snapshot;
  target: string;
  counts: RestoreCounts;
  isRefused: boolean;
  dryRun?: boolean;
  substitute?: boolean;
  milliseconds: number;
}

const PATHS_SHOWN = 3;
const MAX_CAUSES = 1000;

/** A target such as exFAT says the same of every file, so each cause gets one line, at the end. */
export class Causes {
  readonly #causes = new Map<string, { count: number; paths: string[]; opening: string }>();

  constructor(private readonly output: Output) {}

  add(path: string, message: string, opening = ""): void {
    let cause = this.#causes.get(message);
    if (this.output.flags.verbose || !cause && this.#causes.size === MAX_CAUSES) {
      return this.output.warn(`${opening}${path}: ${message}.`);
    }
    if (!cause) this.#causes.set(message, cause = { count: 0, paths: [], opening });
    if (cause.count++ < PATHS_SHOWN) cause.paths.push(path);
  }

  print(): void {
    for (const [message, { count, paths, opening }] of this.#causes) {
      const more = count > paths.length
        ? ` and ${formatCount(count - paths.length)} more (-v names them)`
        : "";
      this.output.warn(`${opening}${paths.join(", ")}${more}: ${message}.`);
    }
  }
}

export function eventPrinter(
  output: Output,
  causes: Causes,
  dryRun: boolean | undefined,
): (event: RestoreEvent) => void {
  return (event) => {
    const path = printablePath(event.path);
    switch (event.kind) {
      case "kept":
        return output.warn(`Left ${path} as it is. ${event.message}.`);
      case "failed":
        if (Object.values(CANNOT_HOLD).includes(event.message)) {
          return causes.add(path, event.message, "Cannot restore ");
        }
        return output.warn(`Cannot restore ${path}: ${event.message.replace(/\.$/, "")}.`);
      case "incomplete":
      case "notice":
        return causes.add(path, event.message);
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
      case "changing":
        return output.warn(changingWarning(path));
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
    ...line(counts.changing, "changed while being archived, and may be inconsistent"),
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
