// The status as text, and as metrics for Prometheus.
import type { Status } from "../../api/status.ts";
import { type BackupStatus, PROBLEM_KINDS, type RepositoryStatus } from "../../api/status_verdict.ts";
import {
  formatBytes,
  formatDuration,
  formatMinute,
  formatTable,
  plural,
  printable,
  wrap,
} from "../../base/text.ts";
import { MINUTE } from "../../base/time.ts";
import { formatMoney } from "../../retrieval/price_text.ts";

const COPY_WORDS = { current: "up to date", behind: "behind", failed: "failed", never: "not made yet" };

function when(time: number, now: number): string {
  const span = formatDuration(Math.round(Math.abs(now - time) / MINUTE) * MINUTE);
  const distance = Math.abs(now - time) < MINUTE ? "now" : time > now ? `in ${span}` : `${span} ago`;
  return `${formatMinute(time)} (${distance === "now" && time <= now ? "just now" : distance})`;
}

function backupLines(
  backup: BackupStatus,
  repository: RepositoryStatus,
  showsHost: boolean,
  now: number,
): string[] {
  const { name, host, problems, running, lastGood, nextRun, latest, lastCheck, monthlyCost, sizes } = backup;
  const cost = monthlyCost === undefined
    ? ""
    : `, about ${formatMoney(monthlyCost, repository.prices!)} a month`.replace("about <", "under ");
  const rows = [
    ["Last good run", lastGood === undefined ? repository.error ? "unknown" : "never" : when(lastGood, now)],
    nextRun !== undefined && ["Next run", when(nextRun, now)],
    latest && [
      "Size",
      `${formatBytes(latest.counts.bytes)} in ${plural(latest.counts.files, "file")}, ${
        plural(sizes.length, "snapshot")
      }${cost}`,
    ],
    !repository.error && [
      "Last check",
      lastCheck
        ? `${when(lastCheck.time, now)}, ${lastCheck.damaged ? "found damage" : "no damage"}`
        : "never",
    ],
    ...backup.copies.map(({ location, state }) => ["Copy", `${COPY_WORDS[state]} at ${location}`]),
  ].filter((row) => Array.isArray(row));
  const state = `${problems.length > 0 ? "NEEDS ATTENTION" : "ok"}${running ? ", running now" : ""}`;
  return [
    `${name}${showsHost ? ` on ${host}` : ""}: ${state}`,
    ...problems.flatMap(({ message }) =>
      wrap(message.replaceAll("\n", " "), 75).map((line, at) => `  ${at === 0 ? "!" : " "} ${line}`)
    ),
    ...formatTable(rows, "ll").map((line) => `  ${line}`),
    "",
  ];
}

function repositoryLine({ location, error, storedBytes, monthlyCost, prices }: RepositoryStatus): string {
  const cost = monthlyCost === undefined ? "" : `, and costs ${formatMoney(monthlyCost, prices!)} a month`;
  return `${location || "The repository"} ${
    error ? "cannot be read" : `holds ${formatBytes(storedBytes!)}${cost}`
  }.`;
}

function verdictLines({ backups, repositories: [repository], needsAttention }: Status): string[] {
  if (backups.length === 0) {
    const damage = needsAttention ? "It is damaged. Run `firn check`." : "It has no snapshots yet.";
    return (repository.error?.message ?? damage).split("\n");
  }
  const bad = backups.filter(({ problems }) => problems.length > 0).length;
  if (backups.length === 1) return [`The backup ${bad ? "needs attention" : "is OK"}.`];
  if (bad === 0) return [`${backups.length === 2 ? "Both" : `All ${backups.length}`} backups are OK.`];
  return [`${bad} of ${backups.length} backups ${bad === 1 ? "needs" : "need"} attention.`];
}

/** What needs attention comes last, where it stays on the screen. `quiet` leaves out all else. */
export function statusLines(status: Status, now: number, quiet = false): string[] {
  const { backups, repositories, needsAttention } = status;
  if (quiet && !needsAttention) return [];
  const showsHost = new Set(backups.map(({ host }) => host.toLowerCase())).size > 1;
  const { good = [], bad = [] } = Object.groupBy(
    backups,
    ({ problems }) => problems.length > 0 ? "bad" : "good",
  );
  return [
    ...[...quiet ? [] : good, ...bad].flatMap((backup) =>
      backupLines(
        backup,
        repositories.find(({ location }) => location === backup.repository)!,
        showsHost,
        now,
      )
    ),
    ...repositories.map(repositoryLine),
    ...verdictLines(status),
  ];
}

type Sample = [labels: Record<string, string>, value: number | boolean | undefined];

function seconds(time: number | undefined): number | undefined {
  return time === undefined ? undefined : Math.floor(time / 1000);
}

/** Output would escape a control character in a way that Prometheus refuses, so that is done first. */
function labelsOf(labels: Record<string, string>): string {
  const pairs = Object.entries(labels).map(([key, text]) =>
    `${key}="${printable(text).replace(/["\\]/g, "\\$&")}"`
  );
  return pairs.length > 0 ? `{${pairs.join(",")}}` : "";
}

/** A value that is not known has no sample. */
function gauge(name: string, help: string, samples: Sample[]): string[] {
  const lines = samples.filter(([, value]) => value !== undefined)
    .map(([labels, value]) => `firn_${name}${labelsOf(labels)} ${Number(value)}`);
  return lines.length > 0 ? [`# HELP firn_${name} ${help}`, `# TYPE firn_${name} gauge`, ...lines] : [];
}

export function prometheusLines({ needsAttention, backups, repositories }: Status): string[] {
  const labels = ({ name, host, repository }: BackupStatus) => ({ name, host, repository });
  const ofBackup = (name: string, help: string, value: (backup: BackupStatus) => Sample[1]): string[] =>
    gauge(`backup_${name}`, help, backups.map((backup) => [labels(backup), value(backup)]));
  const ofRepository = (name: string, help: string, value: (one: RepositoryStatus) => Sample[1]): string[] =>
    gauge(`repository_${name}`, help, repositories.map((one) => [{ repository: one.location }, value(one)]));
  return [
    ...gauge("needs_attention", "1 if any backup or repository needs attention.", [[{}, needsAttention]]),
    ...ofBackup(
      "ok",
      "1 if nothing about the backup needs attention.",
      ({ problems }) => problems.length === 0,
    ),
    ...gauge(
      "backup_problem",
      "1 if the backup has this kind of problem.",
      backups.flatMap((backup) =>
        PROBLEM_KINDS.map((
          kind,
        ): Sample => [{ ...labels(backup), kind }, backup.problems.some((one) => one.kind === kind)])
      ),
    ),
    ...ofBackup("overdue", "1 if the backup is overdue.", ({ overdue }) => overdue),
    ...ofBackup("running", "1 while this machine archives it.", ({ running }) => running),
    ...ofBackup(
      "last_good_timestamp_seconds",
      "When the last good run ended.",
      (one) => seconds(one.lastGood),
    ),
    ...ofBackup(
      "next_run_timestamp_seconds",
      "When the next run is scheduled.",
      (one) => seconds(one.nextRun),
    ),
    ...ofBackup(
      "last_check_timestamp_seconds",
      "When its repository was last checked.",
      (one) => seconds(one.lastCheck?.time),
    ),
    ...ofBackup("snapshots", "Finished snapshots.", ({ latest, sizes }) => latest && sizes.length),
    ...ofBackup("files", "Files in the latest snapshot.", ({ latest }) => latest?.counts.files),
    ...ofBackup("size_bytes", "The size of those files.", ({ latest }) => latest?.counts.bytes),
    ...ofBackup(
      "unreadable_files",
      "Paths that could not be read.",
      ({ latest }) => latest?.counts.unreadable,
    ),
    ...ofBackup("monthly_cost", "Its estimated share of the monthly cost.", ({ monthlyCost }) => monthlyCost),
    ...gauge(
      "backup_copy_current",
      "1 if the copy at this destination has the latest snapshot.",
      backups.flatMap((backup) =>
        backup.copies.map((
          { location, state },
        ): Sample => [{ ...labels(backup), destination: location }, state === "current"])
      ),
    ),
    ...ofRepository("up", "1 if the repository could be read.", ({ error }) => !error),
    ...ofRepository("size_bytes", "What the repository holds.", ({ storedBytes }) => storedBytes),
    ...ofRepository(
      "monthly_cost",
      "What it costs a month, in the store's currency.",
      (one) => one.monthlyCost,
    ),
  ];
}
