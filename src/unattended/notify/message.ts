import { hostname } from "node:os";
import { achievement, type Run, type RunResult } from "../../api/runs/history.ts";
import { formatCount, plural, printable } from "../../base/text.ts";
import { EVENTS, FIELDS, type Message, type NotifyEvent } from "../../settings/config/webhook.ts";

const EVENT_OF: Record<RunResult, NotifyEvent> = {
  running: "start",
  success: "success",
  partial: "partial",
  offline: "partial",
  skipped: "skipped",
  failure: "failure",
  interrupted: "failure",
  killed: "failure",
};

/** A mass change leaves the run's result as it is, and yet must reach every webhook that listens for `partial`. */
function eventFor({ result, summary }: Run, listensFor: readonly NotifyEvent[]): NotifyEvent {
  const event = EVENT_OF[result];
  const isMissed = summary.massChange && (event === "success" || !listensFor.includes(event));
  return isMissed && listensFor.includes("partial") ? "partial" : event;
}

/** Chat services cut off or refuse long messages. */
const MAX_WARNINGS = 5;
const MAX_TEXT = 500;

/** By an error's code. Its own message may name files. */
const REASONS: Record<string, string> = {
  "after-failed": "The after command failed.",
  "after-timeout": "The after command did not finish within hook-timeout, and was stopped.",
  "before-failed": "The before command failed, so nothing was archived.",
  "before-timeout": "The before command did not finish within hook-timeout, so nothing was archived.",
  "busy": "Another run of this backup is still going.",
  "command-failed": "The backup's command failed, so its output was not kept.",
  "command-timeout": "The backup's command printed nothing within hook-timeout, and was stopped.",
  "copy-failed": "The backup is stored, but its copy to another repository failed.",
  "credentials": "Signing in to the store failed.",
  "damaged": "The repository is damaged.",
  "different-source": "The source looks like other data than the last snapshot has.",
  "empty-source": "The source is empty.",
  "interrupted": "The run was interrupted.",
  "no-passphrase": "The repository needs a passphrase, and the run was given none.",
  "no-repository": "There is no repository at its location. Check that its disk is mounted.",
  "other-host": "The backup's last snapshot came from another host.",
  "repository-changed":
    "Its location is now empty, or holds another repository. Check that the right disk is mounted.",
  "sentinel-missing": "A sentinel is missing, so the source's disk may not be mounted.",
  "source-missing": "The source is not there. Check that its disk is mounted.",
  "source-unmounted": "The source's disk is no longer mounted.",
  "store-full": "The store is full.",
  "unfinished-restore": "A restore into the source is unfinished.",
  "unreachable": "The store could not be reached.",
  "wrong-passphrase": "The passphrase does not open the repository.",
};

function reasonOf({ error, summary }: Run): string | null {
  if (error === null) return null;
  const code = String(summary.errorCode ?? summary.status);
  return REASONS[code] ?? `The reason is "${code}".`;
}

function countsOf({ summary, warningCount }: Run): string[] {
  const files = ["added", "modified", "deleted", "unreadable", "failed"]
    .filter((field) => Number(summary[field]) > 0)
    .map((field) => `${formatCount(Number(summary[field]))} ${field}`);
  return [...files, ...warningCount > 0 ? [plural(warningCount, "warning")] : []];
}

/** Looks like a success to a template, so that a URL with {{exitCode}} in it works. */
export function testMessage(name: string): Message {
  const host = hostname();
  return {
    ...Object.fromEntries(FIELDS.map((field) => [field, null])),
    ...{ event: "test", command: "archive", name, host, time: new Date().toISOString() },
    ...{ exitCode: 0, warningCount: 0, warnings: [] },
    message: `firn ${name} on ${host}: test. This webhook works. No backup was run.`,
  };
}

export function messageFor(run: Run, listensFor: readonly NotifyEvent[] = EVENTS): Message {
  const shown = (text: string): string =>
    printable(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);
  const { command, exitCode, warningCount, started, finished } = run;
  const [event, name, host] = [eventFor(run, listensFor), shown(run.name ?? ""), hostname()];
  const warnings = run.warnings.slice(0, MAX_WARNINGS).map(shown);
  const error = reasonOf(run);
  const facts = [achievement(run), ...countsOf(run)].filter(Boolean).join(", ");
  const sentences = [
    `firn ${command} ${name} on ${host}: ${event}.`,
    error,
    facts && `${facts}.`,
    (error || warningCount > 0) && "`firn history` there has the details.",
  ];
  return {
    ...Object.fromEntries(FIELDS.map((field) => [field, run.summary[field] ?? null])),
    event,
    command,
    name,
    host,
    time: new Date(finished ?? started).toISOString(),
    message: sentences.filter(Boolean).join(" "),
    exitCode,
    seconds: finished && (finished - started) / 1000,
    error,
    errorDetail: run.error && shown(run.error),
    warningCount,
    warnings,
  };
}
