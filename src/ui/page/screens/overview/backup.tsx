// One backup's card.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { BackupCard } from "../../../routes/overview.ts";
import { linkTo } from "../../address.ts";
import { post, useAction } from "../../api.ts";
import { Dialog, Form } from "../../components/forms.tsx";
import { Icon } from "../../components/icon.tsx";
import { JobProgress, RESULTS } from "../../components/job.tsx";
import { SizeChart } from "../../components/size_chart.tsx";
import { Badge, Banner, Message, Problem, type Tone } from "../../components/states.tsx";
import { useShared } from "../../shared.ts";
import { dateAndTime, formatBytes, fromNow, plural } from "../../words.ts";

const PROBLEMS: Partial<Record<BackupCard["problems"][number]["kind"], [words: string, tone: Tone]>> = {
  "unreachable": ["Out of reach", "bad"],
  "damaged": ["Damaged", "bad"],
  "lost": ["Files lost", "bad"],
  "failed": ["Failed", "bad"],
  "skipped": ["Skipped", "warn"],
  "no-snapshot": ["No backup yet", "warn"],
  "overdue": ["Overdue", "warn"],
  "mass-change": ["Mass change", "warn"],
};

const COPY_STATES = { current: "up to date", behind: "behind", failed: "failed", never: "not made yet" };

function RecentRuns({ backup: { name, runs } }: { backup: BackupCard }): VNode {
  const good = runs.filter(({ result }) => result === "success").length;
  return (
    <a class="runs" href={linkTo("jobs", { name })}>
      <small>
        {runs.length === 1
          ? `Last run: ${RESULTS[runs[0].result][0].toLowerCase()}`
          : good === runs.length
          ? `The last ${good} runs went well`
          : `${good} of the last ${runs.length} runs went well`}
      </small>
      <span>
        {runs.map(({ id, started, result, achievement }) => (
          <i
            key={id}
            class={RESULTS[result][1]}
            title={`${dateAndTime(started)}: ${RESULTS[result][0]}. ${achievement}`}
          />
        ))}
      </span>
    </a>
  );
}

/** Does what --force does. */
function ForceButton({ name, reason }: { name: string; reason: string }): VNode {
  const [[isAsking, setAsking], { refresh }, action] = [useState(false), useShared(), useAction()];
  const close = (): void => setAsking(false);
  const force = (): Promise<void> => post("backup", { name, force: true }).then(close).finally(refresh);
  return (
    <>
      <button type="button" onClick={() => setAsking(true)}>Force…</button>
      {isAsking && (
        <Dialog title={`Back up ${name} anyway?`} onClose={close}>
          <Form action={action} submit="Back up anyway" onSubmit={force} onCancel={close}>
            <p class="message">
              <Message text={reason} />
            </p>
            <p>
              What is there now becomes the latest snapshot. Older ones stay until your retention rules forget
              them.
            </p>
          </Form>
        </Dialog>
      )}
    </>
  );
}

export function Backup({ backup }: { backup: BackupCard }): VNode {
  const { name, host, repository, problems, lastGood, nextRun, latest, sizes, runs, skipped, isConfigured } =
    backup;
  const [{ jobs, refresh, canSetUp }, action] = [useShared(), useAction()];
  const job = jobs.find((job) => job.command === "archive" && job.name === name && job.state !== "failed");
  const [words, tone]: [string, Tone] = job || backup.running
    ? ["Running", "info"]
    : problems.length > 0
    ? PROBLEMS[problems[0].kind] ?? ["Needs attention", "warn"]
    : skipped
    ? PROBLEMS.skipped!
    : ["All right", "good"];
  const startOrCancel = (): Promise<unknown> =>
    (job ? post("jobs/cancel", { id: job.id }) : post("backup", { name })).finally(refresh);
  return (
    <article class="card stack" aria-label={name}>
      <header class="row top">
        <div class="grow">
          <h2>{name}</h2>
          <small>
            {latest ? `${latest.source} on ${host} · ${plural(backup.snapshots, "snapshot")}` : repository}
          </small>
        </div>
        <Badge tone={tone}>{words}</Badge>
      </header>
      {problems.filter(({ kind }) => kind !== "skipped" || !skipped).map(({ kind, message }) => (
        <Banner
          key={message}
          tone={PROBLEMS[kind]?.[1] ?? "warn"}
          action={kind === "mass-change" && (
            <a
              class="button"
              href={linkTo("browse", { repository, snapshot: backup.massChange, since: "previous" })}
            >
              Show
            </a>
          )}
        >
          {message}
        </Banner>
      ))}
      {skipped && !job && <Banner tone="warn" title="The last run was skipped">{skipped.reason}</Banner>}
      <dl class="facts">
        <div>
          <dt>Last good run</dt>
          <dd title={lastGood ? dateAndTime(lastGood) : undefined}>
            {lastGood ? fromNow(lastGood) : problems[0]?.kind === "unreachable" ? "unknown" : "none"}
          </dd>
        </div>
        {nextRun && (
          <div>
            <dt>Next run</dt>
            <dd title={dateAndTime(nextRun)}>{fromNow(nextRun)}</dd>
          </div>
        )}
        {latest && (
          <div>
            <dt>{plural(latest.files, "file")}</dt>
            <dd>{formatBytes(latest.bytes)}</dd>
          </div>
        )}

        {backup.monthlyCost && (
          <div>
            <dt>A month</dt>
            <dd>{backup.monthlyCost}</dd>
          </div>
        )}
        {backup.copies.map(({ location, state }) => (
          <div key={location}>
            <dt>Copy at {location}</dt>
            <dd>{COPY_STATES[state]}</dd>
          </div>
        ))}
      </dl>
      {sizes.length > 1 && <SizeChart sizes={sizes} />}
      {job ? <JobProgress job={job} /> : runs.length > 0 && <RecentRuns backup={backup} />}
      <Problem error={action.error} />
      <footer class="row wrap">
        {isConfigured && (
          <button type="button" onClick={() => action.run(startOrCancel)}>
            <Icon name={job ? "close" : "upload"} />
            {job ? "Cancel" : "Back up now"}
          </button>
        )}
        {isConfigured && skipped?.canForce && !job && <ForceButton name={name} reason={skipped.reason} />}
        {latest && (
          <a class="button" href={linkTo("browse", { repository, snapshot: latest.id })}>
            <Icon name="folder" />Browse
          </a>
        )}
        {isConfigured && canSetUp && (
          <a
            class="button quiet"
            href={linkTo("setup", { backup: name })}
            aria-label="Settings"
            title="Settings"
          >
            <Icon name="settings" />
          </a>
        )}
      </footer>
    </article>
  );
}
