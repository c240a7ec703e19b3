import { hostname } from "node:os";
import type { Run, RunResult } from "../runs/history.ts";

export const EVENTS = ["start", "success", "partial", "skipped", "failure"] as const;
export type NotifyEvent = typeof EVENTS[number];

/** The default JSON body, and the placeholders of a template. */
export const FIELDS = [
  "event",
  "command",
  "name",
  "host",
  "time",
  "message",
  "exitCode",
  "seconds",
  "error",
  "warningCount",
  "warnings",
  "status",
  "snapshot",
  "files",
  "bytes",
  "added",
  "modified",
  "deleted",
  "unreadable",
  "massChange",
  "bytesUploaded",
] as const;

export type Message =
  & Partial<Record<typeof FIELDS[number], string | number | boolean | string[] | null>>
  & { event: NotifyEvent };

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

/** `detail` says in a few words how the run went. `clean` makes users' text fit to be shown. */
export function messageFor(
  run: Run,
  detail: string,
  clean: (text: string) => string,
  listensFor: readonly NotifyEvent[] = EVENTS,
): Message {
  const shown = (text: string): string =>
    clean(text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}…` : text);
  const { command, exitCode, warningCount, started, finished } = run;
  const [event, name, host] = [eventFor(run, listensFor), shown(run.name ?? ""), hostname()];
  const warnings = run.warnings.slice(0, MAX_WARNINGS).map(shown);
  const more = warningCount > warnings.length ? [`…and ${warningCount - warnings.length} more.`] : [];
  const headline = `firn ${command} ${name} on ${host}: ${event}.${detail && ` ${shown(detail)}`}`;
  return {
    ...Object.fromEntries(FIELDS.map((field) => [field, run.summary[field] ?? null])),
    event,
    command,
    name,
    host,
    time: new Date(finished ?? started).toISOString(),
    message: [headline, ...warnings, ...more].join("\n"),
    exitCode,
    seconds: finished && (finished - started) / 1000,
    error: run.error && shown(run.error),
    warningCount,
    warnings,
  };
}
