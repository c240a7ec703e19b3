// Tells a run that wiped, emptied or overwrote most of a backup from one that did what this backup always does.
import { KiB } from "../../base/buffers.ts";
import { formatCount, plural } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import type { Snapshot, SnapshotDraft } from "../../format/snapshot.ts";
import { PROTECTED_DAYS } from "../../repository/timeline.ts";
import type { Difference } from "../../repository/tree/tree_diff.ts";
import type { ArchiveCounts } from "../report.ts";

/** A kind of change is usual once it has happened this often in the last `REMEMBERED` snapshots. */
const USUAL_TIMES = 3;
const REMEMBERED = 10;
/** Editing a few files of a small folder is ordinary work, and so is shortening a note. */
const MIN_REWRITTEN = { most: 5, all: 3 };
const MIN_BYTES_LOST = 1 * KiB;

export interface ChangeVerdict extends Pick<SnapshotDraft, "massChange" | "largeChanges"> {
  /** Set for a mass change. */
  warning?: string;
}

/** Adds up what a run has done to the files of the last snapshot. */
export class Turnover {
  #rewritten = 0;
  #emptied = 0;
  #bytesRewritten = 0;
  #bytesLost = 0;

  /** Takes a difference in anything but a folder. */
  see({ change, before, after }: Difference): void {
    if (!before || change === "metadataOnly") return;
    const [was, is] = [before.entry.size, after?.entry.size ?? 0];
    this.#bytesLost += Math.max(0, was - is);
    if (!after || was === 0) return;
    this.#rewritten++;
    this.#bytesRewritten += was;
    if (is === 0) this.#emptied++;
  }

  /** Each snapshot hands on its backup's recent large changes, because retention may leave no other. */
  judge(parent: Snapshot, counts: ArchiveCounts): ChangeVerdict {
    const sequence = parent.sequence + 1;
    const earlier = (parent.largeChanges ?? []).filter((change) => change.sequence >= sequence - REMEMBERED);
    const found = Object.entries(this.#largeChanges(parent, counts)).filter(([, text]) => text);
    const unusual = found.find(([kind]) => {
      const times = earlier.filter((change) => change.kind === kind).length;
      const isEveryTime = times > 0 && times === parent.sequence - 1;
      return times < USUAL_TIMES && !isEveryTime;
    });
    const largeChanges = [...earlier, ...found.map(([kind]) => ({ sequence, kind }))];
    const id = shortId(parent.id);
    return {
      massChange: unusual?.[0],
      largeChanges: largeChanges.length > 0 ? largeChanges : undefined,
      warning: unusual &&
        `Mass change: ${
            unusual[1]
          }. That is unusual for this backup. Retention keeps the snapshot from before, ` +
          `${id}, for ${PROTECTED_DAYS} days. \`firn diff ${id}\` shows what changed.`,
    };
  }

  /** Describes each kind of change that has touched over half of the last snapshot. */
  #largeChanges(
    { counts: { files, bytes }, command }: Snapshot,
    now: ArchiveCounts,
  ): Record<string, string | false> {
    // The totals still tell something where the last snapshot's folders could not be read.
    const deleted = Math.max(now.deleted, files - now.files);
    const bytesLost = Math.max(this.#bytesLost, bytes - now.bytes);
    const replaced = deleted + this.#rewritten;
    const isRewritten = replaced * 2 > files
      ? replaced >= MIN_REWRITTEN[replaced < files ? "most" : "all"]
      : this.#bytesRewritten * 2 > bytes && this.#rewritten >= MIN_REWRITTEN.most;
    const share = (count: number, what: string): string =>
      `${formatCount(count)} of ${plural(files, "file")} ${count === 1 ? "was" : "were"} ${what}`;
    const percent = `${Math.floor(bytesLost / bytes * 100)}%`;
    return {
      deleted: deleted * 2 > files && share(deleted, "deleted or moved"),
      emptied: this.#emptied * 2 > files && share(this.#emptied, "emptied"),
      rewritten: isRewritten && this.#rewritten > 0 &&
        share(replaced, deleted > 0 ? "rewritten or deleted" : "rewritten"),
      shrunk: bytesLost * 2 > bytes && (command || bytesLost >= MIN_BYTES_LOST) &&
        (command
          ? `the command's output shrank by ${percent}`
          : `files lost ${percent} of the backup's bytes`),
    };
  }
}
