import { DAY, onLocalClock } from "../../base/time.ts";
import { shortId } from "../../format/ids.ts";
import { compareSnapshots, isMassChange, machineOf, type Snapshot } from "../../format/snapshot.ts";
import { filterSnapshots, historiesOf, type SnapshotFilter } from "../../repository/select_snapshot.ts";
import { PROTECTED_DAYS, Timeline } from "../../repository/timeline.ts";
import { badPolicy, checkPolicy, keepsUntagged, type RetentionPolicy } from "./policy.ts";

export interface Fate {
  snapshot: Snapshot;
  keep: boolean;
  /** Every rule that keeps it, or the one reason why it goes. */
  reasons: string[];
}

/** Gives a snapshot one more reason to stay. */
type Keep = (snapshot: Snapshot, reason: string) => void;

function monday(date: Date): Date {
  return new Date(date.getTime() - (date.getUTCDay() + 6) % 7 * DAY);
}

/** Periods are in local time, as output shows times. */
const CALENDAR_RULES = [
  ["keepHourly", "hourly", (date: Date): string => date.toISOString().slice(0, 13)],
  ["keepDaily", "daily", (date: Date): string => date.toISOString().slice(0, 10)],
  ["keepWeekly", "weekly", (date: Date): string => monday(date).toISOString().slice(0, 10)],
  ["keepMonthly", "monthly", (date: Date): string => date.toISOString().slice(0, 7)],
  ["keepYearly", "yearly", (date: Date): string => date.toISOString().slice(0, 4)],
] as const;

function applyCalendar(newestFirst: readonly Snapshot[], policy: RetentionPolicy, keep: Keep): void {
  const oldest = newestFirst.at(-1)!;
  for (const [rule, reason, periodOf] of CALENDAR_RULES) {
    const places = policy[rule] ?? 0;
    const periods = Map.groupBy(newestFirst, ({ time }) => periodOf(onLocalClock(time)));
    const chosen = [...periods.values().take(places)].map(([newest]) => newest);
    for (const snapshot of chosen) keep(snapshot, reason);
    if (chosen.length < places && !chosen.includes(oldest)) keep(oldest, `oldest ${reason}`);
  }
}

function applyRules(
  newestFirst: readonly Snapshot[],
  policy: RetentionPolicy,
  timeline: Timeline,
  keep: Keep,
): void {
  const { keepLast = 0, keepWithin = 0, keepTag = [], requireAll } = policy;
  const isRecent = timeline.replacedWithin(keepWithin);
  newestFirst.forEach((snapshot, at) => {
    const inCount = at < keepLast;
    const inAge = keepWithin > 0 && isRecent(snapshot);
    if (inCount && (inAge || !requireAll)) keep(snapshot, `last ${keepLast}`);
    if (inAge && (inCount || !requireAll)) keep(snapshot, "within the age");
    for (const tag of snapshot.tags) if (keepTag.includes(tag)) keep(snapshot, `tag ${tag}`);
  });
  // A snapshot with a wrong date must not take the place of one with a right date.
  const doubtful = timeline.doubtful();
  for (const group of Map.groupBy(newestFirst, (snapshot) => doubtful.has(snapshot)).values()) {
    applyCalendar(group, policy, keep);
  }
}

/** `history` is all of one name's snapshots from one machine, oldest first; `judged` are those that the policy applies to. */
function planName(history: Snapshot[], judged: Snapshot[], policy: RetentionPolicy, now: number): Fate[] {
  const kept = new Map<Snapshot, string[]>();
  const keep: Keep = (snapshot, reason) => void kept.getOrInsert(snapshot, []).push(reason);
  const finished = history.filter(({ partial }) => !partial);
  for (const snapshot of finished) {
    if (snapshot.sequence === finished.at(-1)!.sequence) keep(snapshot, "latest");
  }
  const timeline = new Timeline(finished, now);
  applyRules(judged.filter(({ partial }) => !partial).reverse(), policy, timeline, keep);
  const mayGo = new Set(judged);
  const stays = (snapshot: Snapshot): boolean => kept.has(snapshot) || !mayGo.has(snapshot);
  keepBeforeLosses(timeline, stays, keep);
  keepWholeVersions(timeline, stays, keep);
  // A later run may have been stopped sooner, so each run's last partial snapshot stays until one finishes.
  const unfinished = history.slice(history.findLastIndex(({ partial }) => !partial) + 1);
  for (const run of Map.groupBy(unfinished, ({ time }) => time).values()) {
    keep(run.at(-1)!, "partial, and no run has finished since");
  }
  return judged.map((snapshot) => ({
    snapshot,
    keep: kept.has(snapshot),
    reasons: kept.get(snapshot) ??
      [snapshot.partial ? "partial, and a later one exists" : "no rule keeps it"],
  }));
}

/** A misspelt tag must not cost the snapshots that it was meant to keep. */
function checkTags(all: readonly Snapshot[], fates: readonly Fate[], policy: RetentionPolicy): void {
  const { keepTag = [] } = policy;
  const known = new Set(all.flatMap(({ tags }) => tags));
  const unknown = keepTag.find((tag) => !known.has(tag));
  const going = fates.filter(({ keep, snapshot }) => !keep && !snapshot.partial).map(({ snapshot }) =>
    snapshot
  );
  if (unknown !== undefined && (!keepsUntagged(policy) || going.some(({ tags }) => tags.length > 0))) {
    const hint = known.size > 0 ? `The tags are: ${[...known].sort().join(", ")}.` : "None has any tag.";
    throw badPolicy(`No snapshot has the tag "${unknown}", so nothing was forgotten. ${hint}`);
  }
  if (keepsUntagged(policy)) return;
  const tagged = fates.filter(({ snapshot }) => snapshot.tags.some((tag) => keepTag.includes(tag)));
  const withTag = new Set(tagged.map(({ snapshot }) => snapshot));
  const safe = new Set(historiesOf(all).filter((history) => history.some((one) => withTag.has(one))).flat());
  const bare = going.find((snapshot) => !safe.has(snapshot));
  if (bare) {
    throw badPolicy(
      `This policy keeps nothing of "${bare.name}": none of its snapshots has the tag ${
        keepTag.join(" or ")
      }. ` +
        "Add a rule such as --keep-last, or choose a backup with --name.",
    );
  }
}

/** The fate of each snapshot that the filter picks, by history and oldest first. `all` is the whole repository's. */
export function planRetention(
  all: readonly Snapshot[],
  filter: SnapshotFilter,
  policy: RetentionPolicy,
  now: number,
): Fate[] {
  checkPolicy(policy);
  const fates = historiesOf(all).flatMap((history) => {
    history.sort(compareSnapshots);
    return planName(history, filterSnapshots(history, filter), policy, now);
  });
  checkTags(all, fates, policy);
  return fates;
}

// A wiped, encrypted or half-written source is archived like any other, and must not push out the last good snapshot.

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
function keepBeforeLosses(timeline: Timeline, stays: Stays, keep: Keep): void {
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
function keepWholeVersions(timeline: Timeline, stays: Stays, keep: Keep): void {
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

/** What is known of a snapshot that has not been made. Without `counts`, it is taken to be like the last. */
export interface NextSnapshot extends Pick<Snapshot, "massChange" | "wholeVersions"> {
  name: string;
  /** The machine that would make it. Without it, that of the last snapshot. */
  host?: string;
  tags?: string[];
  counts?: Snapshot["counts"];
}

/**
 * What a backup's policy would do with its snapshots if a run committed one more now. Those that go and hold
 * cloud-only files may yet be spared.
 */
export function fatesAfterNextRun(
  all: readonly Snapshot[],
  { name, host, tags = [], counts, massChange, wholeVersions }: NextSnapshot,
  policy: RetentionPolicy,
  now: number,
): Fate[] {
  const latest = filterSnapshots(all, { name, host }).at(-1);
  if (!latest) return [];
  const time = new Date(now).toISOString();
  const next: Snapshot = {
    ...latest,
    id: "next",
    parent: latest.id,
    sequence: latest.sequence + 1,
    time,
    finished: time,
    tags,
    partial: false,
    massChange,
    wholeVersions: counts ? wholeVersions : latest.wholeVersions,
    counts: counts ?? { ...latest.counts, deleted: 0 },
  };
  return planRetention([...all, next], { name, host: machineOf(latest) }, policy, now).filter((
    { snapshot },
  ) => snapshot !== next);
}
