// Retention measures time by a backup's own snapshots, because the backup may have stopped and a clock may be wrong.
import { plural } from "../base/text.ts";
import { shortId } from "../format/ids.ts";
import type { Snapshot } from "../format/snapshot.ts";
import { DAY, MINUTE, onLocalClock } from "../base/time.ts";

/** How long retention keeps the snapshot from before a mass change, which an archive promises in its warning. */
export const PROTECTED_DAYS = 90;

/** The clocks of two machines may differ by this much without either being wrong. */
const CLOCK_SKEW = 15 * MINUTE;
const MONTH = 30 * DAY;
const YEAR = 365 * DAY;
/** A gap between two snapshots is a pause if it is this many times the usual one. */
const PAUSE_FACTOR = 10;
/** With fewer gaps than this, the jump itself could pass for the usual one. */
const ENOUGH_GAPS = 4;

function isInFuture({ time }: Snapshot, now: number): boolean {
  return Date.parse(time) > now + CLOCK_SKEW;
}

/** Returns a warning for each backup that has snapshots dated in the future. */
export function futureWarnings(snapshots: readonly Snapshot[], now: number): string[] {
  const byName = Map.groupBy(snapshots.filter((snapshot) => isInFuture(snapshot, now)), ({ name }) => name);
  return [...byName].map(([name, [{ id, time }, ...others]]) => {
    const date = onLocalClock(time).toISOString().slice(0, 16).replace("T", " ");
    const more = others.length > 0 ? `, like ${plural(others.length, "other")}` : "";
    return `Snapshot ${shortId(id)} of ${name} is dated in the future (${date})${more}. ` +
      `Check this machine's clock. If it is right, \`firn forget ${shortId(id)}\` removes that snapshot.`;
  });
}

/**
 * Says where a snapshot of a given time joins a history: before the first one that is newer. It then shares the
 * number of the one before it, so no other snapshot has to change. `finished` is in the history's order.
 */
export function placeByTime(
  finished: readonly Snapshot[],
  time: string,
): { parent?: Snapshot; sequence: number; isLatest: boolean } {
  const newer = finished.findIndex((snapshot) => Date.parse(snapshot.time) > Date.parse(time));
  const isLatest = newer < 0;
  const parent = finished[(isLatest ? finished.length : newer) - 1] as Snapshot | undefined;
  return { parent, sequence: (parent?.sequence ?? 0) + Number(isLatest), isLatest };
}

/** Returns the snapshots' times, corrected so that none is after `now` or before the one that it follows. */
function plausibleTimes(history: readonly Snapshot[], now: number): number[] {
  const times = history.map(({ time }) => Date.parse(time));
  for (let at = times.length - 1; at >= 0; at--) if (times[at] > now) times[at] = times[at + 1] ?? now;
  for (let at = 1; at < times.length; at++) times[at] = Math.max(times[at], times[at - 1]);
  return times;
}

/** The finished snapshots of one backup, in time. */
export class Timeline {
  readonly #places: Map<Snapshot, number>;
  readonly #times: number[];
  /** For each snapshot but the latest, the time to the next. Forgotten snapshots in between share it. */
  readonly #gaps: number[];
  /** A longer gap means that the backup stopped, or that the clock jumped. The two look the same. */
  readonly #longestUsualGap: number;

  /** `history` is oldest first. */
  constructor(readonly history: readonly Snapshot[], private readonly now: number) {
    const times = this.#times = plausibleTimes(history, now);
    this.#places = new Map(history.map((snapshot, at) => [snapshot, at]));
    this.#gaps = history.slice(1).map(({ sequence }, at) =>
      (times[at + 1] - times[at]) / Math.max(1, sequence - history[at].sequence)
    );
    const sorted = this.#gaps.filter((gap) => gap > 0).sort((a, b) => a - b);
    this.#longestUsualGap = sorted.length < ENOUGH_GAPS
      ? Math.min(YEAR, PAUSE_FACTOR * (sorted.length > 1 ? sorted[0] : 0))
      : PAUSE_FACTOR * sorted[sorted.length >> 1];
  }

  /**
   * Returns a test of whether a snapshot was replaced within `span` of the latest one, not counting pauses.
   * `replaced` gives the time where the snapshot that replaced it may have been forgotten.
   */
  replacedWithin(span: number): (snapshot: Snapshot, replaced?: string) => boolean {
    const times = this.#times;
    const isPause = (at: number): boolean =>
      this.#gaps[at] > Math.max(this.#longestUsualGap, Math.min(span, MONTH));
    const ages = times.map(() => 0);
    for (let at = times.length - 2; at >= 0; at--) {
      ages[at] = ages[at + 1] + (isPause(at) ? 0 : times[at + 1] - times[at]);
    }
    return (snapshot, replaced) => {
      const at = this.#places.get(snapshot)!;
      if (at === times.length - 1) return true;
      const earlier = replaced && !isPause(at)
        ? times[at + 1] - Math.max(Date.parse(replaced), times[at])
        : 0;
      return ages[at + 1] + Math.max(0, earlier) <= span;
    };
  }

  /** Returns the snapshots whose dates may be wrong: those in the future, and those just after a leap of years. */
  doubtful(): Set<Snapshot> {
    const leap = this.#gaps.findLastIndex((gap) => gap > Math.max(this.#longestUsualGap, YEAR));
    const isRecent = leap >= 0 && this.now - this.#times[leap + 1] <= MONTH;
    return new Set(this.history.filter((one, at) => isInFuture(one, this.now) || (isRecent && at > leap)));
  }
}
