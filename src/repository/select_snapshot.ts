// Which snapshot a user means by a name, a host, an id, a date or `latest`. Where that is in doubt, firn asks for more.
import { DamageError, FirnError, UsageError } from "../base/errors.ts";
import { onLocalClock } from "../base/time.ts";
import { shortId } from "../format/ids.ts";
import {
  answersTo,
  CI_MACHINE,
  compareSnapshots,
  isFromHost,
  machineOf,
  type Snapshot,
} from "../format/snapshot.ts";
import type { SnapshotList } from "./snapshots.ts";

export interface SnapshotFilter {
  name?: string;
  host?: string;
  /** The host that asks. It decides what `latest` means where several machines share a name. */
  ownHost?: string;
  /** A CI runner's host name says nothing about which snapshots are its own. */
  inCi?: boolean;
  /** A snapshot must have them all. */
  tags?: readonly string[];
}

function belongsTo(snapshot: Snapshot, host: string): boolean {
  return isFromHost(snapshot, host) || machineOf(snapshot) === host.toLowerCase();
}

/** Splits snapshots into histories, one for each name and machine. The order is kept. */
export function historiesOf(snapshots: readonly Snapshot[]): Snapshot[][] {
  return [
    ...Map.groupBy(snapshots, (snapshot) => JSON.stringify([snapshot.name, machineOf(snapshot)])).values(),
  ];
}

export function filterSnapshots(
  snapshots: readonly Snapshot[],
  { name, host, tags = [] }: SnapshotFilter,
): Snapshot[] {
  return snapshots.filter((snapshot) =>
    (name === undefined || snapshot.name === name) && (host === undefined || belongsTo(snapshot, host)) &&
    tags.every((tag) => snapshot.tags.includes(tag))
  );
}

const DATE_PREFIX =
  /^(\d{4})(?:[-/.](\d\d?)(?:[-/.](\d\d?)(?:[t ](\d\d?)(?::(\d\d)(?::(\d\d)(?:\.(\d{3})\d*)?)?)?)?)?)?(z?)$/;

/** Negative for a snapshot before the date, 0 within it. Dates are local, as output shows them, unless they end in Z. */
function dateComparer(text: string): ((snapshot: Pick<Snapshot, "time">) => number) | undefined {
  const match = DATE_PREFIX.exec(text);
  if (!match) return undefined;
  const wanted = match.slice(1, 8).filter((part) => part !== undefined).map(Number);
  return ({ time }) => {
    const parts = (match[8] ? new Date(time) : onLocalClock(time)).toISOString().split(/\D/).map(Number);
    return wanted.map((part, at) => parts[at] - part).find((difference) => difference !== 0) ?? 0;
  };
}

/** Whether a date exists and has begun. One that does not is a slip, or the id of a snapshot that has gone. */
function isPastDate(text: string): boolean {
  const [year, month = 1, day = 1, hour = 0, minute = 0] = text.split(/\D/).filter(Boolean).map(Number);
  const date = new Date(Date.UTC(year, month - 1, day));
  return date.getUTCMonth() === month - 1 && date.getUTCDate() === day && hour < 24 && minute < 60 &&
    dateComparer(text)!({ time: new Date().toISOString() }) >= 0;
}

function namesOf(snapshots: readonly Snapshot[]): string[] {
  return [...new Set(snapshots.map((snapshot) => snapshot.name))];
}

function lines(items: readonly string[]): string {
  return items.map((item) => `\n  ${item}`).join("");
}

function hostLines(snapshots: readonly Snapshot[]): string {
  return lines([...new Set(snapshots.map(machineOf))]);
}

/** Whether its machine took the backup over knowingly: with `--force`, or in CI. */
function tookOver({ machine, host }: Snapshot): boolean {
  return machine === host || machine === CI_MACHINE;
}

/**
 * Narrows one name's snapshots, oldest first, to those that `latest` or a date can mean. Fails where that could
 * give another machine's files unasked.
 */
function ofOneMachine(snapshots: Snapshot[], { host, ownHost, inCi }: SnapshotFilter): Snapshot[] {
  if (host !== undefined || historiesOf(snapshots).length <= 1) return snapshots;
  const isOwn = (snapshot: Snapshot): boolean => ownHost !== undefined && isFromHost(snapshot, ownHost);
  const own = snapshots.filter(isOwn);
  const newest = snapshots.at(-1)!;
  if (snapshots.some(({ perHost }) => perHost)) {
    if (own.length > 0) return own;
  } else if (inCi) return snapshots;
  else if (isOwn(newest)) {
    // What came before this machine's first snapshot is the backup from before a move.
    const first = snapshots.findIndex((snapshot) => machineOf(snapshot) === machineOf(newest));
    return snapshots.filter((snapshot, at) => at < first || machineOf(snapshot) === machineOf(newest));
  } else if (
    tookOver(newest) && own.every((snapshot) => machineOf(snapshot) === machineOf(newest))
  ) {
    return snapshots;
  }
  throw new UsageError(
    "ambiguous-host",
    `"${newest.name}" has snapshots from several hosts. Choose one with --host:${hostLines(snapshots)}`,
  );
}

/** A day without a change has no snapshot, so the last of the `earlier` ones is most likely what is meant. */
function noSnapshot(
  { snapshots }: SnapshotList,
  filter: SnapshotFilter,
  wanted: string,
  earlier: readonly Snapshot[],
): FirnError {
  const lastOfEach = [...new Map(earlier.map((snapshot) => [snapshot.name, snapshot])).values()]
    .map(({ id, time, name }) => `${shortId(id)}  ${onLocalClock(time).toISOString().slice(0, 10)}  ${name}`);
  const advice = earlier.length > 0
    ? `The last before it:${lines(lastOfEach)}`
    : "`firn snapshots` lists them.";
  const names = namesOf(snapshots);
  const named = filterSnapshots(snapshots, { name: filter.name });
  const message = names.length === 0
    ? "This repository has no snapshots yet."
    : filter.name !== undefined && !names.includes(filter.name)
    ? `No snapshot is named "${filter.name}". The names are:${lines(names)}`
    : filter.host !== undefined && !named.some((snapshot) => belongsTo(snapshot, filter.host!))
    ? `No snapshot is from the host "${filter.host}". The hosts are:${hostLines(named)}`
    : `No snapshot matches "${wanted}"${
      filter.tags?.length ? ` with the tag ${filter.tags.join(" and ")}` : ""
    }. ${advice}`;
  return new FirnError("no-snapshot", message);
}

/** An unreadable snapshot may be the one that is meant, unless its child shows it to be older, or of another backup. */
function refuseIfHidden(
  { snapshots, unreadable }: SnapshotList,
  filter: SnapshotFilter,
  choice: Snapshot | undefined,
): void {
  const rulesOutParent = (child: Snapshot): boolean =>
    child.name === choice?.name
      ? compareSnapshots(child, choice) <= 0
      : filter.name !== undefined && child.name !== filter.name;
  const hidden = unreadable.find(({ id }) =>
    !snapshots.some((child) => child.parent === id && rulesOutParent(child))
  );
  if (!hidden) return;
  throw new DamageError(
    `Snapshot ${shortId(hidden.id)} cannot be read, and may be the one you mean: ${hidden.reason}\n` +
      (choice ? `To use the best readable match, give its id: ${shortId(choice.id)}. ` : "") +
      "`firn check` tells what is damaged.",
  );
}

function byId(list: SnapshotList, candidates: readonly Snapshot[], prefix: string): Snapshot | undefined {
  const matches = candidates.filter((snapshot) => answersTo(snapshot, prefix));
  const broken = list.unreadable.find(({ id }) => id.startsWith(prefix));
  if (broken) throw new DamageError(`Snapshot ${shortId(broken.id)} cannot be read: ${broken.reason}`);
  if (matches.length <= 1) return matches[0];
  throw new UsageError(
    "ambiguous-snapshot",
    `Several snapshot ids start with "${prefix}":${lines(matches.map(({ id }) => id))}`,
  );
}

/**
 * `wanted` is `latest`, `latest~N`, an id prefix or a date prefix. A partial snapshot goes only by its id. A date
 * without a snapshot stands for the last one before it, unless `dates` is "within".
 */
export function selectSnapshot(
  list: SnapshotList,
  filter: SnapshotFilter,
  wanted = "latest",
  dates: "as-of" | "within" = "as-of",
): Snapshot {
  const text = wanted.trim().toLowerCase();
  const candidates = filterSnapshots(list.snapshots, filter);
  const back = /^latest(?:~(\d+))?$/.exec(text);
  const toDate = dateComparer(text);
  // Someone who writes 7d means a week ago, not whichever id starts with that.
  const isId = /^[0-9a-f]{1,32}$/.test(text) && !/^\d{1,3}d$/.test(text);
  if (!back && !toDate && !isId) {
    throw new UsageError(
      "bad-snapshot",
      `"${wanted}" is not a snapshot. Use latest, latest~N, the start of an id, or a date such as 2026-06-30.`,
    );
  }
  const whole = candidates.filter((snapshot) => !snapshot.partial);
  const isWanted = (snapshot: Snapshot): boolean => back !== null || toDate?.(snapshot) === 0;
  const identified = isId ? byId(list, candidates, text) : undefined;
  if (identified && whole.some(isWanted)) {
    throw new UsageError(
      "ambiguous-snapshot",
      `"${wanted}" could be a year or the start of an id. Add the month, or more of the id.`,
    );
  }
  if (identified) return identified;
  const isEarlier = (snapshot: Snapshot): boolean => toDate !== undefined && toDate(snapshot) < 0;
  // A run that finds no change makes no snapshot, so the last one before still holds.
  const takesEarlier = toDate !== undefined && dates === "as-of" && isPastDate(text);
  const matchesIn = (some: Snapshot[]): Snapshot[] =>
    some.filter(some.some(isWanted) || !takesEarlier ? isWanted : isEarlier);
  const names = namesOf(matchesIn(whole));
  if (names.length > 1) {
    throw new UsageError(
      "ambiguous-name",
      `There are several backups. Choose one with --name:${lines(names)}`,
    );
  }
  const meant = ofOneMachine(whole.filter(({ name }) => name === names[0]), filter);
  const choice = matchesIn(meant).at(-1 - Number(back?.[1] ?? 0));
  if (back || toDate) refuseIfHidden(list, filter, choice);
  if (choice) return choice;
  throw noSnapshot(list, filter, wanted, whole.filter(isEarlier));
}
