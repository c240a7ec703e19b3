// Tells a run that wiped, emptied or overwrote most of a backup from one that did what this backup always does.
import { KiB, MiB } from "../../base/buffers.ts";
import { formatCount, plural } from "../../base/text.ts";
import { shortId } from "../../format/ids.ts";
import { looksRandom } from "../../format/randomness.ts";
import type { Snapshot, SnapshotDraft } from "../../format/snapshot.ts";
import { PROTECTED_DAYS } from "../../repository/timeline.ts";
import type { Difference } from "../../repository/tree/tree_diff.ts";
import type { NewChunk } from "../../repository/write/chunk_stream.ts";
import type { ArchiveCounts } from "../report.ts";

/** A kind of change is usual once it has happened this often in the last `REMEMBERED` snapshots. */
const USUAL_TIMES = 3;
const REMEMBERED = 10;
/** Editing a few files of a small folder is ordinary work, and so is shortening a note. */
const MIN_REWRITTEN = { most: 5, all: 3 };
const MIN_BYTES_LOST = 1 * KiB;
/** A smaller file has so few chunks that an ordinary edit makes most of them new. */
const MIN_BYTES_OVERWRITTEN = 16 * MiB;

export interface ChangeVerdict extends Pick<SnapshotDraft, "massChange" | "largeChanges" | "looksPlain"> {
  /** Set for a mass change. */
  warning?: string;
}

/** Adds up what a run has done to the files of the last snapshot. */
export class Turnover {
  #rewritten = 0;
  #emptied = 0;
  #bytesRewritten = 0;
  #bytesLost = 0;
  #bytesAdded = 0;
  #bytesRandom = 0;
  #bytesPlain = 0;

  /** Takes the chunks that the run has read. */
  sample(chunks: readonly NewChunk[]): void {
    for (const { bytes, lane } of chunks) {
      if (lane.kind !== "data") continue;
      // The middle decides, because even an encrypted file may have a plain header.
      if (looksRandom(bytes, 1)) this.#bytesRandom += bytes.length;
      else this.#bytesPlain += bytes.length;
    }
  }

  /** Takes a difference in anything but a folder. */
  see({ change, before, after }: Difference): void {
    if (change === "metadataOnly") return;
    const [was, is] = [before?.entry.size ?? 0, after?.entry.size ?? 0];
    this.#bytesAdded += Math.max(0, is - was);
    this.#bytesLost += Math.max(0, was - is);
    if (!after || was === 0) return;
    this.#rewritten++;
    this.#bytesRewritten += was;
    if (is === 0) this.#emptied++;
  }

  /** Each snapshot hands on its backup's recent large changes, because retention may leave no other. */
  judge(parent: Snapshot | undefined, counts: ArchiveCounts): ChangeVerdict {
    // A run that has read little knows no better than the one before.
    const isPlain = this.#bytesPlain * 2 > counts.bytes ||
      (parent?.looksPlain && this.#bytesRandom * 2 <= counts.bytes);
    const looksPlain = isPlain || undefined;
    if (!parent) return { looksPlain };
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
      looksPlain,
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
    { counts: { files, bytes }, command, looksPlain = false }: Snapshot,
    now: ArchiveCounts,
  ): Record<string, string | false> {
    // The totals still tell something where the last snapshot's folders could not be read.
    const deleted = Math.max(now.deleted, files - now.files);
    const bytesLost = Math.max(this.#bytesLost, bytes - now.bytes);
    const replaced = deleted + this.#rewritten;
    const mostFiles = replaced * 2 > files && replaced >= MIN_REWRITTEN[replaced < files ? "most" : "all"];
    // New content has taken the place of old, as far as new and longer files do not explain it.
    const overwritten = Math.min(this.#bytesRewritten, now.bytesNew - this.#bytesAdded);
    const mostBytes = this.#rewritten >= MIN_REWRITTEN.most
      ? this.#bytesRewritten * 2 > bytes
      : overwritten * 2 > bytes && overwritten >= MIN_BYTES_OVERWRITTEN;
    const scrambled = Math.min(overwritten, this.#bytesRandom - this.#bytesAdded);
    const share = (count: number, what: string): string =>
      `${formatCount(count)} of ${plural(files, "file")} ${count === 1 ? "was" : "were"} ${what}`;
    const percent = (part: number): string => `${Math.floor(part / bytes * 100)}%`;
    return {
      deleted: deleted * 2 > files && share(deleted, "deleted or moved"),
      emptied: this.#emptied * 2 > files && share(this.#emptied, "emptied"),
      rewritten: mostFiles && this.#rewritten > 0
        ? share(replaced, deleted > 0 ? "rewritten or deleted" : "rewritten")
        : mostBytes &&
          (command
            ? `${percent(overwritten)} of the command's output is new`
            : `${share(this.#rewritten, "rewritten")}, with ${
              percent(this.#bytesRewritten)
            } of the backup's bytes`),
      shrunk: bytesLost * 2 > bytes && (command || bytesLost >= MIN_BYTES_LOST) &&
        (command
          ? `the command's output shrank by ${percent(bytesLost)}`
          : `files lost ${percent(bytesLost)} of the backup's bytes`),
      // A dump may be all new every night, but it does not turn into noise.
      scrambled: looksPlain && scrambled * 2 > bytes && scrambled >= MIN_BYTES_LOST &&
        `${
          percent(scrambled)
        } of the backup's bytes were replaced by data that looks encrypted or compressed`,
    };
  }
}
