// A job that is under way, and the words for how a run has ended.
import type { VNode } from "preact";
import type { RunResult } from "../../../api/runs/history.ts";
import type { JobView } from "../../jobs.ts";
import { post, useAction } from "../api.ts";
import { useShared } from "../shared.ts";
import { capitalized, dateAndTime, formatBytes, formatCount, fromNow, plural } from "../words.ts";
import { OwnersQuestion, PriceQuestion } from "./job_questions.tsx";
import { Badge, Banner, Message, Problem, type Tone } from "./states.tsx";
import { Unlock } from "./unlock.tsx";

const COMMANDS: Partial<Record<string, string>> = {
  archive: "Backup",
  restore: "Restore",
  check: "Check",
  prune: "Prune",
  copy: "Copy",
};

export const RESULTS: Record<RunResult, [words: string, tone?: Tone]> = {
  success: ["Done", "good"],
  partial: ["Incomplete", "warn"],
  skipped: ["Skipped", "warn"],
  failure: ["Failed", "bad"],
  offline: ["Needs the Archive tier", "info"],
  interrupted: ["Stopped"],
  killed: ["Cut off", "bad"],
  running: ["Running", "info"],
};

export function jobTitle({ command, name }: { command: string; name?: string | null }): string {
  return `${COMMANDS[command] ?? capitalized(command)}${name ? ` of ${name}` : ""}`;
}

export function JobProgress({ job: { state, progress, readyAt } }: { job: JobView }): VNode {
  if (state === "waiting") {
    const when = readyAt ? ` It should be ready by ${dateAndTime(readyAt)}.` : "";
    return <p class="muted">Waiting for the Archive tier.{when}</p>;
  }
  const { phase, files, totalFiles, bytes, totalBytes, transfer } = progress;
  const share = totalBytes ? (bytes ?? 0) / totalBytes : totalFiles ? (files ?? 0) / totalFiles : undefined;
  const facts = [
    files !== undefined &&
    (totalFiles ? `${formatCount(files)} of ${plural(totalFiles, "file")}` : plural(files, "file")),
    bytes !== undefined && formatBytes(bytes) + (totalBytes ? ` of ${formatBytes(totalBytes)}` : ""),
    transfer && `${formatBytes(transfer.bytes)} ${transfer.verb}`,
  ];
  const label = state === "stopping" ? "Stopping" : phase || "Working";
  return (
    <div class="progress">
      {share === undefined
        ? <progress key="endless" aria-label={label} />
        : <progress aria-label={label} value={share} />}
      <div class="row spread muted">
        <span>{label}…</span>
        <span>{facts.filter(Boolean).join(" · ")}</span>
      </div>
    </div>
  );
}

export function JobCard({ job }: { job: JobView }): VNode {
  const { id, state, price, notices, noticeCount } = job;
  const [{ refresh }, action] = [useShared(), useAction()];
  const cancel = (): Promise<void> => action.run(() => post("jobs/cancel", { id }).finally(refresh));
  return (
    <article class={`card stack job-${state}`} aria-label={jobTitle(job)}>
      <header class="row top">
        <div class="grow">
          <h3>{jobTitle(job)}</h3>
          <small>{job.target ? `Into ${job.target}` : job.repository} · started {fromNow(job.started)}</small>
        </div>
        {state === "asking"
          ? <Badge tone="warn">Needs your decision</Badge>
          : (
            <button type="button" disabled={state === "stopping"} onClick={cancel}>
              {state === "failed" ? "Dismiss" : "Cancel"}
            </button>
          )}
      </header>
      {state === "failed" ? <Banner tone="bad">{job.error}</Banner> : state === "locked"
        ? (
          <>
            <p>firn was restarted, and needs the passphrase again to carry on.</p>
            <Unlock repository={job.repository} />
          </>
        )
        : state === "asking" && job.owners
        ? (
          <OwnersQuestion
            lines={job.owners}
            onChoose={(owners) => post("jobs/owners", { id, owners }).finally(refresh)}
            onCancel={cancel}
          />
        )
        : state === "asking"
        ? (
          <PriceQuestion
            price={price!}
            onAgree={({ priority, cap }) => post("jobs/agree", { id, priority, cap }).finally(refresh)}
            onCancel={cancel}
          />
        )
        : <JobProgress job={job} />}
      <Problem error={action.error} />
      {noticeCount > 0 && (
        <details open={price?.subject === "metadata"}>
          <summary>{plural(noticeCount, "message")}</summary>
          <ul class="messages">
            {notices.map(({ message }, at) => (
              <li key={at}>
                <Message text={message} />
              </li>
            ))}
          </ul>
        </details>
      )}
    </article>
  );
}
