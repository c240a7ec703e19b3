// What the facts about one backup come to: its last good run, its next one, and all that needs attention.
import { UsageError } from "../base/errors.ts";
import { formatDuration, formatMinute, plural } from "../base/text.ts";
import { DAY, HOUR } from "../base/time.ts";
import type { StoreUsage } from "../browse/stats.ts";
import type { RecordedSettings } from "../format/backup_rules.ts";
import { shortId } from "../format/ids.ts";
import type { LastCheck, UnchangedRun } from "../format/records.ts";
import { isMassChange, type Snapshot } from "../format/snapshot.ts";
import { tracelessUntil } from "../repository/unchanged_runs.ts";
import { nextTime, readSchedule, type Schedule } from "../settings/config/schedule.ts";
import type { Tariff } from "../store/tariff.ts";
import type { Run } from "./runs/history.ts";

export interface RepositoryStatus {
  location: string;
  /** Why it could not be read. Nothing else is known of it then. */
  error?: { code: string; message: string };
  storedBytes?: number;
  /** These three are for a store with tiers. */
  tiers: StoreUsage["tiers"];
  monthlyCost?: number;
  prices?: Tariff;
  /** On any machine. */
  lastCheck?: LastCheck;
  damagedSnapshots: number;
}

export const PROBLEM_KINDS = [
  "unreachable",
  "damaged",
  "no-snapshot",
  "failed",
  "skipped",
  "overdue",
  "clock",
  "mass-change",
  "lost",
  "unreadable",
  "copy",
] as const;

export interface StatusProblem {
  kind: typeof PROBLEM_KINDS[number];
  /** What is wrong, and what to do. */
  message: string;
}

/** How far this machine has got with copying a backup to one destination. */
export interface CopyStatus {
  location: string;
  /** "behind" if there is a snapshot that is newer than the last whole copy. */
  state: "current" | "behind" | "failed" | "never";
  lastGood?: number;
}

/** Times are in milliseconds since 1970. */
export interface BackupStatus {
  name: string;
  host: string;
  /** The `location` of its repository. */
  repository: string;
  /** The worst first. With none, the backup is all right. */
  problems: StatusProblem[];
  /** Whether this machine is archiving it now. */
  running: boolean;
  /** When a run last made a snapshot, or found nothing changed. */
  lastGood?: number;
  overdue: boolean;
  nextRun?: number;
  latest?: Snapshot;
  /** The latest snapshot with a mass change, while that is news. */
  massChange?: Snapshot;
  lastCheck?: LastCheck;
  copies: CopyStatus[];
  /** Its share of the repository's cost, in a store with tiers. */
  monthlyCost?: number;
  /** Its finished snapshots, oldest first. */
  sizes: { id: string; time: number; files: number; bytes: number; added?: number }[];
  /** This machine's latest archives of it, oldest first. */
  runs: Run[];
}

export interface BackupFacts {
  name: string;
  host: string;
  repository: RepositoryStatus;
  /** Oldest first. */
  snapshots: readonly Snapshot[];
  unchanged?: UnchangedRun;
  monthlyCost?: number;
  /** This machine's runs of the backup and on its repository, oldest first. */
  runs: readonly Run[];
  /** These two are from the config file. */
  schedules?: readonly Schedule[];
  destinations?: readonly string[];
}

/** A scheduled run may wait behind others, and takes time itself. */
const GRACE = 6 * HOUR;
/** For a backup with no schedule that has run on one day only. */
const UNKNOWN_RHYTHM_LIMIT = 8 * DAY;
const LONGEST_USUAL_RUN = 2 * DAY;
const GAPS_COUNTED = 6;
const MASS_CHANGE_IS_NEWS = 7 * DAY;
/** A disk that is away may be back for the next run. These guards stop every run until somebody decides. */
const LASTING_SKIPS = ["empty-source", "different-source", "other-host", "unfinished-restore"];

/** An imported snapshot was finished by its import, which says nothing of when the files were last read. */
function endOfRun({ original, time, finished }: Snapshot): number {
  const [start, end] = [Date.parse(time), Date.parse(finished)];
  return original !== undefined && end - start > LONGEST_USUAL_RUN ? start : end;
}

function nextArchive(schedules: readonly Schedule[], after: number): number | undefined {
  const times = schedules.flatMap(({ archive, timezone }) =>
    archive ? nextTime(archive, timezone, after) : []
  );
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** How long a backup without a schedule may be silent: well over the longest of its recent gaps. */
function usualLimit(finished: readonly Snapshot[], good: readonly Run[], unchanged?: UnchangedRun): number {
  const recent = finished.slice(-GAPS_COUNTED - 1);
  // Forgotten snapshots in between share a gap.
  const betweenSnapshots = recent.slice(1).map(({ time, sequence }, at) =>
    (Date.parse(time) - Date.parse(recent[at].time)) / Math.max(1, sequence - recent[at].sequence)
  );
  const betweenRuns = good.slice(1).map(({ started }, at) => started - good[at].started).slice(-GAPS_COUNTED);
  // Snapshots alone overstate the gaps of a backup that seldom changes.
  const gaps = betweenRuns.length > 0
    ? betweenRuns
    : unchanged
    ? [unchanged.time - unchanged.previous]
    : betweenSnapshots;
  const times = [...finished.map(({ time }) => Date.parse(time)), ...good.map(({ started }) => started)];
  const isYoung = !unchanged && times.every((time) => Math.abs(time - times[0]) < DAY / 2);
  return isYoung ? UNKNOWN_RHYTHM_LIMIT : 2 * Math.max(0, ...gaps) + 2 * DAY;
}

/** The schedule that the snapshot's machine had. Another version may have written one that this one cannot read. */
function recordedSchedules(settings: RecordedSettings | undefined): Schedule[] {
  const written = settings?.schedule;
  try {
    return written ? [readSchedule(written, { directory: "", env: {} })] : [];
  } catch (error) {
    if (error instanceof UsageError) return [];
    throw error;
  }
}

function firstLine({ error, result }: Run): string {
  return error?.split("\n")[0] ?? (result === "killed" ? "It was killed, or the machine went down." : "");
}

/** The last run of each kind, if it failed. One that was skipped or cancelled puts nothing right. */
function failures(runs: readonly Run[]): Run[] {
  const decided = runs.filter(({ result }) => ["success", "partial", "failure", "killed"].includes(result));
  return [...Map.groupBy(decided, ({ command }) => command).values()].map((ofKind) => ofKind.at(-1)!)
    .filter(({ result }) => result === "failure" || result === "killed");
}

function* repositoryProblems(
  { error, lastCheck, damagedSnapshots }: RepositoryStatus,
): Generator<StatusProblem> {
  if (error) yield { kind: "unreachable", message: `The repository cannot be read. ${error.message}` };
  if (lastCheck?.damaged) {
    const message = `The check of ${formatMinute(lastCheck.time)} found damage in the repository. ` +
      "Run `firn repair`, and then `firn check`.";
    yield { kind: "damaged", message };
  } else if (damagedSnapshots > 0) {
    const count = plural(damagedSnapshots, "damaged or missing snapshot");
    yield { kind: "damaged", message: `The repository has ${count}. Run \`firn check\`.` };
  }
}

function* contentProblems({ latest, massChange }: BackupStatus): Generator<StatusProblem> {
  if (massChange) {
    const { id, time, parent } = massChange;
    const look = parent
      ? ` If you did not expect that, see \`firn diff ${shortId(parent)} ${shortId(id)}\`.`
      : "";
    yield {
      kind: "mass-change",
      message: `Most of its files were changed or deleted on ${formatMinute(time)}.${look}`,
    };
  }
  if (!latest) return;
  const { lost, unreadable } = latest.counts;
  if (lost > 0) {
    yield { kind: "lost", message: `The content of ${plural(lost, "file")} is lost. Run \`firn check\`.` };
  }
  if (unreadable > 0) {
    const list = `\`firn ls --unreadable --snapshot ${shortId(latest.id)}\``;
    yield { kind: "unreadable", message: `${plural(unreadable, "path")} could not be read. See ${list}.` };
  }
}

function hasStoredSince({ command, committed, summary, started }: Run, copy: Run | undefined): boolean {
  return command === "archive" && committed && summary.status !== "unchanged" &&
    started > (copy?.started ?? 0);
}

/** Without a config file, the destinations are those that the backup was once copied to. */
function* judgeCopies(facts: BackupFacts, now: number): Generator<[CopyStatus, problem?: string]> {
  const copies = facts.runs.filter(({ command }) => command === "copy");
  const known = copies.filter(({ committed }) => committed).map(({ repository }) => repository);
  for (const location of new Set(facts.destinations ?? known)) {
    const runs = copies.filter(({ repository }) => repository === location);
    const good = runs.findLast(({ committed }) => committed);
    const [failure] = failures(runs);
    const missing = facts.snapshots.find(({ partial, finished }) =>
      !partial && Date.parse(finished) > (good?.started ?? 0)
    );
    // While the repository cannot be read, only the history knows of newer snapshots.
    const isBehind = missing ||
      (facts.repository.error && facts.runs.some((run) => hasStoredSince(run, good)));
    const state = failure ? "failed" : !good ? "never" : isBehind ? "behind" : "current";
    // A copy that somebody makes by hand now and then is meant to be behind.
    const isLate = facts.destinations && missing && now - Date.parse(missing.finished) > DAY &&
      runs.at(-1)?.result !== "running";
    const problem = failure
      ? `The copy to ${location} failed on ${formatMinute(failure.started)}. ${firstLine(failure)}`
      : isLate
      ? `The copy at ${location} lacks the snapshots since ${formatMinute(missing.time)}.`
      : undefined;
    yield [{ location, state, lastGood: good?.finished ?? undefined }, problem];
  }
}

/** `stale` takes the place of the schedule: it is how old the last good run may be. */
export function judgeBackup(
  facts: BackupFacts,
  { now, stale }: { now: number; stale?: number },
): BackupStatus {
  const { name, host, repository, snapshots, unchanged, monthlyCost } = facts;
  const finished = snapshots.filter(({ partial }) => !partial);
  const latest = finished.at(-1);
  const runs = facts.runs.filter(({ command }) => command === "archive");
  const good = runs.filter(({ committed }) => committed);
  const schedules = facts.schedules ?? recordedSchedules(unchanged?.settings ?? latest?.settings);
  // Another machine's three o'clock may be any hour here.
  const isZoneUnknown = !facts.schedules && runs.length === 0 && schedules.some(({ timezone }) => !timezone);
  const copies = [...judgeCopies(facts, now)];

  const traced = latest && Math.max(endOfRun(latest), unchanged?.time ?? 0);
  const recorded = good.at(-1)?.finished ?? good.at(-1)?.started;
  const lastGood = traced === undefined ? recorded : Math.max(traced, recorded ?? 0);
  const running = runs.some(({ result }) => result === "running");

  let due: number | undefined;
  if (lastGood !== undefined) {
    // Only this machine's history has every run.
    const silentFrom = latest && (recorded ?? 0) < traced! ? tracelessUntil(latest, unchanged) : lastGood;
    const scheduled = nextArchive(schedules, silentFrom);
    due = stale !== undefined
      ? lastGood + stale
      : scheduled !== undefined
      ? scheduled + GRACE + (isZoneUnknown ? DAY : 0)
      : lastGood + usualLimit(finished, good, unchanged);
  }
  const partialTime = snapshots.at(-1)?.partial ? Date.parse(snapshots.at(-1)!.finished) : -Infinity;
  // A run that has hung for days is no excuse.
  const isUnderWay = stale === undefined && (now - partialTime < DAY ||
    runs.some(({ result, started }) => result === "running" && now - started < DAY));
  const status: BackupStatus = {
    ...{
      name,
      host,
      repository: repository.location,
      problems: [],
      running,
      lastGood,
      latest,
      monthlyCost,
      runs,
    },
    overdue: due !== undefined && now > due && !isUnderWay,
    nextRun: nextArchive(schedules, now),
    massChange: finished.findLast((one) =>
      isMassChange(one) && now - Date.parse(one.time) < MASS_CHANGE_IS_NEWS
    ),
    lastCheck: repository.lastCheck,
    copies: copies.map(([copy]) => copy),
    sizes: finished.map(({ id, time, counts: { files, bytes, added } }) => (
      { id, time: Date.parse(time), files, bytes, added }
    )),
  };

  const { problems } = status;
  const add = (kind: StatusProblem["kind"], message: string): void => void problems.push({ kind, message });
  problems.push(...repositoryProblems(repository), ...contentProblems(status));
  if (!latest && !repository.error && !running) {
    add(
      "no-snapshot",
      snapshots.length > 0 ? "No run has finished yet." : "The repository has no snapshot of it.",
    );
  }
  for (const run of failures(facts.runs.filter(({ command }) => command !== "copy"))) {
    // Another machine, or another user of this one, may have put it right.
    const later = run.command === "archive"
      ? traced
      : run.command === "check"
      ? repository.lastCheck?.time
      : 0;
    if ((later ?? 0) > (run.finished ?? run.started) && !run.committed) continue;
    if (run.command === "check" && repository.lastCheck?.damaged) continue;
    add("failed", `The ${run.command} of ${formatMinute(run.started)} failed. ${firstLine(run)}`.trim());
  }
  const skip = runs.findLast(({ committed, summary }) =>
    committed || LASTING_SKIPS.includes(String(summary.errorCode))
  );
  if (skip && !skip.committed && skip.started > (traced ?? 0)) {
    add("skipped", `The archive of ${formatMinute(skip.started)} was skipped. ${firstLine(skip)}`);
  }
  if (status.overdue) {
    add("overdue", `It is overdue: it has had no good run for ${formatDuration(now - lastGood!)}.`);
  }
  if (lastGood !== undefined && lastGood > now + HOUR) {
    add("clock", `Its last run is dated in the future (${formatMinute(lastGood)}). Check the clocks.`);
  }
  for (const [, problem] of copies) if (problem) add("copy", problem);
  problems.sort((a, b) => PROBLEM_KINDS.indexOf(a.kind) - PROBLEM_KINDS.indexOf(b.kind));
  return status;
}
