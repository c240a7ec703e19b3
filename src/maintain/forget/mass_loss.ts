// A wiped, encrypted or half-written source is archived like any other, and must not push out the last good snapshot.
import { shortId } from "../../format/ids.ts";
import { isMassChange, type Snapshot } from "../../format/snapshot.ts";
import { DAY } from "../../base/time.ts";
import type { Keep } from "./retention.ts";
import type { Timeline } from "../../repository/timeline.ts";

export const PROTECTED_DAYS = 90;

type Stays = (snapshot: Snapshot) => boolean;

/** Where the snapshots between the two are gone, only their numbers of files can tell. */
function lostOverHalf(before: Snapshot, after: Snapshot): boolean {
  const deleted = after.parent === before.id ? after.counts.deleted : 0;
  return Math.max(deleted, before.counts.files - after.counts.files) * 2 > before.counts.files;
}

function between(before: Snapshot, after: Snapshot): number {
  return Date.parse(after.time) - Date.parse(before.time);
}

/**
 * Keeps the last snapshot before a mass change, or before a loss of over half the files however usual. The one
 * after it stays too, as the only record of the loss and its date, unless the next one that stays tells the same.
 */
export function keepBeforeLosses(timeline: Timeline, stays: Stays, keep: Keep): void {
  const { history } = timeline;
  const isRecent = timeline.replacedWithin(PROTECTED_DAYS * DAY);
  const byId = new Map(history.map((snapshot) => [snapshot.id, snapshot]));
  for (let at = history.length - 1; at > 0 && isRecent(history[at - 1]); at--) {
    const after = history[at];
    const parent = byId.get(after.parent ?? "");
    const before = parent ?? history[at - 1];
    const lostFiles = lostOverHalf(before, after);
    // Across a gap the shrinking may have been gradual, so it matters only to a snapshot that would go.
    if (!isMassChange(after) && (!lostFiles || (!parent && stays(before)))) continue;
    keep(
      before,
      `next ${lostFiles ? "lost over half its files" : "was a mass change"} (${PROTECTED_DAYS} days)`,
    );
    if (stays(after)) continue;
    const next = history.find((later, place) => place > at && stays(later));
    if (next && lostOverHalf(before, next) && Math.abs(between(before, next)) < DAY) continue;
    keep(after, `dates the ${lostFiles ? "loss of files" : "mass change"} since ${shortId(before.id)}`);
  }
}

/** Keeps the last whole version of each file that a staying snapshot stored while it changed. */
export function keepWholeVersions(timeline: Timeline, stays: Stays, keep: Keep): void {
  const isRecent = timeline.replacedWithin(PROTECTED_DAYS * DAY);
  const bySequence = Map.groupBy(timeline.history, ({ sequence }) => sequence);
  const holders = timeline.history.filter(stays).flatMap(({ wholeVersions = [] }) => wholeVersions)
    .flatMap(({ sequence, replaced }) =>
      bySequence.get(sequence)?.filter((holder) => isRecent(holder, replaced)) ?? []
    );
  for (const holder of new Set(holders)) {
    keep(holder, `last whole version of a changing file (${PROTECTED_DAYS} days)`);
  }
}
